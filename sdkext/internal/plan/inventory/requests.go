package inventory

import (
	"fmt"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// transientGrace is how long the cloud may retry an internal error by itself
// before it counts as a refusal.
const transientGrace = time.Minute

// Requests follows what a pool has been asked for until it is filled or refused.
type Requests struct {
	pool *Pool
	ask  Ask
	// fullAt is when the pool was last seen with no unfilled request, and
	// shortAt when it first had one after that.
	fullAt, shortAt time.Time
}

// Ask describes the pool's unfilled requests, and is zero when there are none.
type Ask struct {
	At    time.Time `json:"at"`
	Units int       `json:"units"`
	// Retry is set if the pool had an unresolved refusal when it was asked.
	Retry bool `json:"retry,omitempty"`
	// Refused and Stalled apply to the requests that have no name. Stalled is
	// for errors that hold nothing, such as throttling.
	Refused bool `json:"refused,omitempty"`
	Stalled bool `json:"stalled,omitempty"`
}

// Ours reports whether the pool's unfilled requests come of a launch of ours.
func (r *Requests) Ours() bool { return !r.ask.At.IsZero() }

// UnnamedStanding is what the requests that have no member count as.
func (r *Requests) UnnamedStanding() Standing {
	switch {
	case r.ask.Refused:
		return Parked
	case r.ask.Retry || r.ask.Stalled || r.pool.Writes.Last.InDoubt():
		return Trying
	default:
		return Coming
	}
}

// Within reports whether a request in the scope stands at or below the given standing.
func (r *Requests) Within(scope refusal.Scope, atMost Standing) bool {
	p := r.pool
	if r.UnnamedStanding() <= atMost && p.Offers(scope) && p.Tally().Unnamed > 0 {
		return true
	}
	return slices.ContainsFunc(p.Members, func(m *Member) bool { return m.Standing() <= atMost && scope.Covers(m.Offering) })
}

// Lost is the capacity that the cloud is trying to recreate.
func (r *Requests) Lost() int {
	units := 0
	for _, m := range r.pool.Members {
		if m.Park && m.Standing() <= Coming {
			units += m.Weight
		}
	}
	return units
}

func (r *Requests) newMember(now time.Time) *Member {
	m := &Member{Pool: r.pool, Since: now, AskedAt: now, Ours: !r.ask.At.IsZero(), retry: r.ask.Refused}
	if !r.ask.At.IsZero() && !r.ask.Refused {
		m.AskedAt, m.retry = r.ask.At, r.ask.Retry
	}
	return m
}

// Follow notes which requests were filled and which refused. It comes after
// nodes are matched, since a node proves that a starting machine runs.
func (r *Requests) Follow(now time.Time) Report {
	p := r.pool
	causes, askedAt := r.followNamed(now)

	t, writing := p.Tally(), p.Writes.Last.Open()
	p.Size.Peak = min(max(p.Size.Peak, t.Machines), t.Size)
	if t.Unfilled() == 0 && !writing {
		r.ask, r.fullAt, r.shortAt = Ask{}, now, time.Time{}
	}
	if t.Unnamed == 0 {
		r.ask.Refused, r.ask.Stalled, r.shortAt = false, false, time.Time{}
	} else if r.shortAt.IsZero() {
		r.shortAt = now
	}
	if t.Unnamed > 0 && !r.ask.Refused && !writing {
		since := Latest(r.ask.At, r.shortAt)
		found := r.causes(now, p.Seen.Refusals, since)
		r.ask.Refused, r.ask.Stalled = len(found) > 0, len(p.Seen.Refusals) > 0
		causes, askedAt = append(causes, found...), Latest(askedAt, since)
	}

	report := Report{Pool: p}
	if len(causes) > 0 {
		t = p.Tally()
		asked := max(r.ask.Units, t.Unfilled())
		report.Failures = []Failure{{Causes: causes, AskedAt: askedAt, Asked: asked, Got: asked - t.Parked}}
	}
	return report
}

// followNamed gives the causes of the members that have just been refused, and
// when the last of them was asked for.
func (r *Requests) followNamed(now time.Time) (causes refusal.List, askedAt time.Time) {
	for _, m := range r.pool.Members {
		switch {
		case m.State == provider.Running && !m.Ran:
			if m.refused {
				m.AskedAt = now // The cloud's own retry got it.
			}
			m.Ran, m.refused, m.Since = true, false, now
		case m.State > provider.Starting || m.refused || m.Ran:
		case (m.State == provider.Starting || m.State == provider.Requested && len(m.Refusals) > 0) && !r.pool.inventory.Overdue(now, m.Since):
			// Any errors are of an earlier attempt, and this one may yet succeed.
		default:
			if found := r.causes(now, m.Refusals, m.Since); len(found) > 0 {
				if m.refused = true; !m.OldDefinition {
					causes, askedAt = append(causes, found...), Latest(askedAt, m.AskedAt)
				}
			}
		}
	}
	return causes, askedAt
}

// OfOldDefinition gives the parked units that say nothing of what a new request would get.
func (r *Requests) OfOldDefinition() (units int) {
	for _, m := range r.pool.Members {
		if m.OldDefinition && m.Standing() == Parked {
			units += m.Weight
		}
	}
	return units
}

// causes gives the errors of an unfilled request that call for a hold.
func (r *Requests) causes(now time.Time, errors refusal.List, since time.Time) refusal.List {
	if v := r.pool.inventory; len(errors) == 0 && v.Overdue(now, since) {
		return refusal.List{{
			Class:   refusal.Unknown,
			Code:    "LaunchTimeout",
			Message: fmt.Sprintf("no machine and no error after %s", v.launchTimeout),
		}}
	}
	causes := errors.Digest()
	for i, cause := range causes {
		// No rate limit lasts so long, so the error's words mislead.
		if cause.Class == refusal.Throttle && r.pool.inventory.Overdue(now, since) {
			causes[i].Class, causes[i].Scope = refusal.Unknown, refusal.Scope{}
		}
	}
	return slices.DeleteFunc(causes, func(r refusal.Refusal) bool {
		return r.Class == refusal.Throttle || r.Class == refusal.Transient && now.Sub(since) < transientGrace
	})
}
