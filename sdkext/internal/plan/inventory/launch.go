package inventory

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Launch is a write that asks a pool for capacity.
type Launch struct {
	Pool    *Pool
	Request provider.Request
	Reason  string
	// Retry is set if the pool has an unresolved refusal.
	Retry bool
	// Repeat is set if the request was sent before, and its outcome is unknown.
	Repeat bool
	// Shifted is set if a pool of equal or better priority is held.
	Shifted bool
}

// MayRepeat reports whether the last launch got no answer and is still wanted,
// given the most that the group may pursue.
func (ws *Writes) MayRepeat(goal int) bool {
	p, w := ws.pool, ws.Last
	// After the goal fell, a request that never arrived is better left so.
	if !w.InDoubt() || w.GivenUp || w.Goal > goal {
		return false
	}
	// A damaged ledger must not set a size: a lower one would end machines.
	grows := w.Request.Units > 0 && w.Request.Size == w.To && (!p.Seen.Sized || w.To > p.Size.Units)
	return !w.restored || grows && p.inventory.Tally().Pursued() <= goal
}

// Repeat gives the last launch again, with its token.
func (ws *Writes) Repeat() *Launch {
	return &Launch{
		Pool: ws.pool, Request: *ws.Last.Request, Reason: "the last request got no answer",
		Retry: ws.pool.Requests.ask.Retry, Repeat: true,
	}
}

// BeginLaunch records the launch before it is sent, so that a checkpoint taken
// now lets a successor repeat it rather than launch a second time.
func (ws *Writes) BeginLaunch(now time.Time, l *Launch, goal int) {
	ws.Last = &Write{
		State: doubtful, At: now, From: ws.pool.Size.Units, To: l.Request.Size, Top: l.Request.Size,
		Request: new(l.Request), Goal: goal,
	}
	if ask := &ws.pool.Requests.ask; !l.Repeat || ask.At.IsZero() {
		*ask = Ask{At: now, Units: l.Request.Units, Retry: l.Retry}
	}
}

// EndLaunch takes in the answer, and reports whether capacity is now on its way.
func (ws *Writes) EndLaunch(now time.Time, l *Launch, launched []provider.Member, err error) (began bool, report Report) {
	p, causes, goal := ws.pool, refusal.From(err), ws.Last.Goal
	began, report = len(launched) > 0 || p.Seen.Sized && err == nil, Report{Pool: p}
	if !began && len(causes) == 0 {
		causes = refusal.List{{Class: refusal.Unknown, Code: "NoEffect", Message: "the cloud launched nothing and gave no error"}}
	}

	// Being throttled says nothing about what became of the first attempt.
	unanswered := !began && len(causes) == 1 &&
		(causes[0].Class == refusal.Transient || causes[0].Class == refusal.Throttle && l.Repeat)
	switch {
	case unanswered:
	case p.Seen.Sized && began:
		ws.Last.State = accepted
	case p.Seen.Sized && l.Repeat:
		ws.Last.abandon(now)
	default:
		ws.Last = nil
	}

	if len(launched) > 0 {
		p.unlisted.remember(p.Requests.ask.At, launched)
		p.takeMembers(now, false, &report)
		p.inventory.MatchNodes(now)
		if p.Seen.Budget != nil {
			p.Seen.Budget = new(*p.Seen.Budget - len(launched))
		}
	}
	if began {
		ws.Retry = Retry{}
		p.inventory.events.Add(l.event(goal))
	}
	if len(causes) > 0 {
		ws.launchRefused(now, widen(causes, l.Request.Offerings), len(launched), &report)
		for i := range report.Failures {
			report.Failures[i].Offerings = l.Request.Offerings
		}
	} else {
		p.inventory.events.Worked(event.Launch, p.Name)
	}
	return began, report
}

func (l *Launch) event(goal int) event.Requested {
	e := event.Requested{Pool: l.Pool.Name, Units: l.Request.Units, Goal: goal, Reason: l.Reason, Retry: l.Retry, Shifted: l.Shifted}
	offerings := l.Request.Offerings
	if !l.Pool.Seen.Sized && !slices.ContainsFunc(offerings, func(o refusal.Offering) bool { return o.Zone != offerings[0].Zone }) {
		e.Zone = &offerings[0].Zone
	}
	return e
}

// widen turns to the whole pool each refusal that covers nothing of what was
// asked for. Its hold would not stop the same request being sent again at once.
func widen(causes refusal.List, asked []refusal.Offering) refusal.List {
	for i, cause := range causes {
		if len(asked) > 0 && !slices.ContainsFunc(asked, cause.Scope.Covers) {
			causes[i].Scope = refusal.Scope{}
		}
	}
	return causes
}

func (ws *Writes) launchRefused(now time.Time, causes refusal.List, got int, report *Report) {
	p := ws.pool
	var holding refusal.List
	for _, cause := range causes {
		if cause.Class != refusal.Throttle && cause.Class != refusal.Transient {
			holding = append(holding, cause)
			continue
		}
		ws.Retry.Fail(now, cause, p.inventory.jitter())
		if cause.Class == refusal.Throttle && ws.throttleLasts(now) {
			cause.Class = refusal.Unknown
		} else if cause.Class == refusal.Throttle || !ws.Retry.Exhausted() {
			p.inventory.events.Failed(event.Launch, p.Name, cause)
			continue
		}
		cause.Scope = refusal.Scope{}
		holding = append(holding, cause)
		if ws.Last != nil {
			ws.Last.GivenUp = true
		}
	}
	if len(holding) > 0 {
		ask := p.Requests.ask
		report.Failures = append(report.Failures, Failure{Causes: holding, AskedAt: ask.At, Asked: ask.Units, Got: got})
	}
}

// throttleLasts notes a throttled launch, and reports whether the pool has
// launched nothing for launch_timeout. No rate limit lasts so long, so the
// error's words mislead, and the pool must not keep its share from the others.
func (ws *Writes) throttleLasts(now time.Time) bool {
	v := ws.pool.inventory
	if ws.Retry.Faults == 1 || v.Overdue(now, ws.throttledAt.Add(callBackoff.Max)) {
		ws.throttledSince = now
	}
	ws.throttledAt = now
	return v.Overdue(now, ws.throttledSince)
}
