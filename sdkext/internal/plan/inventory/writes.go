package inventory

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Writes follows a pool's writes, one at a time, from before each is sent until
// a reading shows its effect.
type Writes struct {
	Last *Write
	// Retry paces launches and removals, and TidyRetry calls of Tidy.
	Retry, TidyRetry Retry
	// EvenedAt is when something was last taken out of the pool while it was uneven.
	EvenedAt time.Time

	// throttledSince and throttledAt are the first and last of a run of throttled launches.
	throttledSince, throttledAt time.Time

	pool *Pool
}

// follow closes the last write once the observation shows its effect.
func (ws *Writes) follow(now time.Time, goal int, report *Report) {
	w, seen := ws.Last, ws.pool.Seen
	switch {
	case w == nil:
	case ws.shown():
		ws.Last = nil
	case w.State == abandoned:
		if now.Sub(w.At) > listingLag {
			ws.Last = nil
		}
	case len(seen.Rejected) > 0 && seen.Sized:
		ws.failed(now, seen.Rejected.Digest(), report)
	case w.State == doubtful && w.Request == nil:
		if now.Sub(w.At) > StaleWindow {
			w.abandon(now)
		}
	case now.Sub(w.At) <= WriteTimeout:
	case w.State == accepted && w.Request != nil, ws.membersRemain():
		ws.failed(now, refusal.List{{
			Class: refusal.Unknown, Code: "NoEffect", Message: "the cloud accepted a change and did not carry it out",
		}}, report)
	case w.InDoubt() && !w.GivenUp && w.Goal <= goal && ws.Retry.Cause.Class == refusal.Throttle:
		// It is still to be repeated, for as long as it is only throttled.
	default:
		report.GaveUp = w.GivenUp
		w.abandon(now)
	}
}

func (ws *Writes) shown() bool {
	w, size := ws.Last, ws.pool.Size.Units
	if !ws.pool.Seen.Sized {
		// Only its reply shows a launch, and there is no size to show a removal.
		return w.Request == nil && !ws.membersRemain()
	}
	// Beside machines launched ahead a termination leaves the size as it is. Waiting
	// for it to fall would keep them from being taken in.
	launchedAhead := len(w.Members) > 0 && ws.pool.Seen.LaunchesAhead && ws.pool.Tally().Machines > size
	return !ws.membersRemain() && (size == w.To || size != w.From || launchedAhead)
}

func (ws *Writes) membersRemain() bool {
	return slices.ContainsFunc(ws.Last.Members, func(id string) bool {
		m := ws.pool.byID[id]
		return m != nil && !m.Departing() && ws.Last.ends(m)
	})
}

func (ws *Writes) failed(now time.Time, causes refusal.List, report *Report) {
	if ws.Last.Request == nil {
		ws.reductionRefused(now, event.Remove, causes, report)
		return
	}
	ws.launchRefused(now, causes, 0, report)
	ws.Last.abandon(now)
}

// TidyDue reports whether the pool should now undo what its writes left behind.
func (ws *Writes) TidyDue(now time.Time) bool {
	return ws.pool.Seen.Untidy && ws.pool.Readable() && ws.TidyRetry.Due(now)
}

// Tidied takes in the answer to a call of Tidy.
func (ws *Writes) Tidied(now time.Time, err error) {
	v := ws.pool.inventory
	if err != nil {
		cause := refusal.From(err)[0]
		ws.TidyRetry.Fail(now, cause, v.jitter())
		v.events.Failed(event.Tidy, ws.pool.Name, cause)
		return
	}
	ws.TidyRetry = Retry{NotBefore: now.Add(PollInterval / 2)}
	v.events.Worked(event.Tidy, ws.pool.Name)
}
