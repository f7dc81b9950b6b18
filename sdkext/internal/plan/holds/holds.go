// Package holds knows what may not be asked of the cloud and until when: a
// group's own refusals, and those of other groups that bind it.
package holds

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

const (
	// memory is how long an ended hold still lengthens the next one.
	memory = 30 * time.Minute
	// messageLength keeps a ledger record with many holds within its limit.
	messageLength = 500
	// joinRounds is how many rounds of machines that never join are replaced at
	// the usual pace. Each round is paid for.
	joinRounds = 3
)

// Config is what a policy says about holds.
type Config struct {
	Backoff                    refusal.Backoff
	FallbackDelay, GoalTTL     time.Duration
	LaunchTimeout, JoinTimeout time.Duration
	QuotaPriority              int
}

// Holds are those of one group.
type Holds struct {
	Config Config

	own list
	// refusedAt is when a request of ours last failed.
	refusedAt time.Time
	// endedAt is when an operator last ended all holds.
	endedAt time.Time
	// diedAtLaunch is when a machine last did so, in each pool in which a launch is
	// therefore no proof that it works.
	diedAtLaunch map[*inventory.Pool]time.Time
	shared       sharedHolds
	freed        freedList
	proofs       proofs

	inventory *inventory.Inventory
	events    *event.Recorder
	jitter    func() float64
}

// New returns no holds. jitter gives numbers in [0, 1).
func New(v *inventory.Inventory, events *event.Recorder, jitter func() float64) *Holds {
	return &Holds{diedAtLaunch: map[*inventory.Pool]time.Time{}, proofs: newProofs(), inventory: v, events: events, jitter: jitter}
}

// Restore takes over the holds of an earlier process.
func (hs *Holds) Restore(now time.Time, stored []refusal.Hold) {
	for _, h := range stored {
		h.Since, h.At = inventory.Past(now, h.Since), inventory.Past(now, h.At)
		h.Until = h.At.Add(min(h.Until.Sub(h.At), hs.Config.longest(&h)))
		if hs.inventory.Pool(h.Pool) != nil {
			hs.own = append(hs.own, &h)
			hs.events.Add(event.HoldRestored{Hold: h})
		}
	}
}

// Published gives a copy of what other groups go by: the group's own holds,
// ended ones included, and the machines that have lately left.
func (hs *Holds) Published() (own []refusal.Hold, freed []inventory.Freed) {
	for _, h := range hs.own {
		own = append(own, *h)
	}
	return own, hs.freed.sorted()
}

// Any reports whether there is an unresolved refusal, the group's or another's.
func (hs *Holds) Any() bool { return len(hs.own)+len(hs.shared) > 0 }

// FollowPools takes a policy's new pools, before the inventory does. A hold
// goes with a pool that is renamed, and ends with one that has left.
func (hs *Holds) FollowPools(pools []inventory.PoolConfig) {
	hs.own = slices.DeleteFunc(hs.own, func(h *refusal.Hold) bool {
		id := hs.inventory.Pool(h.Pool).ID
		i := slices.IndexFunc(pools, func(p inventory.PoolConfig) bool { return p.ID == id })
		if i >= 0 {
			h.Pool = pools[i].Name
		}
		return i < 0
	})
}

// Note takes in what a reading or a write has shown.
func (hs *Holds) Note(now time.Time, r inventory.Report) {
	for _, o := range r.Freed {
		hs.freed.add(now, o)
	}
	if r.GaveUp {
		hs.refusedAt = now // Its share is for the pools that work.
	}
	if r.DiedAtLaunch {
		hs.diedAtLaunch[r.Pool] = now
	}
	for _, failure := range r.Failures {
		// A pool that does not exist says so at every reading, without being asked.
		if !failure.Unasked {
			hs.refusedAt = now
		}
		for _, cause := range failure.Causes.Digest() {
			hs.hold(now, r.Pool, cause, failure)
		}
	}
	if r.Redefined {
		hs.clear("the pool's configuration changed", func(h *refusal.Hold) bool {
			return awaitsChange(h, r.Pool)
		})
	}
}

func (hs *Holds) hold(now time.Time, p *inventory.Pool, cause refusal.Refusal, failure inventory.Failure) {
	// A hold that left the refused pool open would have it asked again at once.
	if cause.Scope == (refusal.Scope{}) || !p.Offers(cause.Scope) {
		cause.Scope = refusal.Scope{Pool: p.ID, Quota: cause.Scope.Quota}
	}
	cause.Message = fmt.Sprintf("%.*s", messageLength, cause.Message)

	hs.proofs.failed(now, p, cause, failure.Offerings)

	h := hs.own.find(p, cause)
	if h == nil {
		h = &refusal.Hold{Pool: p.Name, Since: now}
		hs.own = append(hs.own, h)
	}
	h.Refusal = cause
	// The errors of one request may trickle in for minutes, and are one failure.
	again := h.Failures == 0 || !h.Active(now) && !failure.AskedAt.Before(h.At)
	if again {
		h.Failures++
	}
	if !h.Active(now) {
		hs.start(now, h)
	}
	h.At = now
	if again {
		hs.events.Add(event.Refused{Hold: *h, Asked: failure.Asked, Got: failure.Got})
	}
}

func (hs *Holds) start(now time.Time, h *refusal.Hold) {
	delay := hs.Config.Backoff.Delay(h.Failures, hs.jitter())
	if h.Class.NeedsOperator() || outOfJoinRounds(h) {
		delay = hs.Config.longest(h)
	}
	h.At, h.Until = now, now.Add(delay)
}

func (c Config) longest(h *refusal.Hold) time.Duration {
	if outOfJoinRounds(h) {
		return max(c.GoalTTL, c.Backoff.Max)
	}
	return c.Backoff.Max
}

// Renew starts anew each ended hold whose requests are still parked. It runs
// after the planning, so that a pool always gets its chance to be asked.
func (hs *Holds) Renew(now time.Time) {
	for _, h := range hs.own {
		if p := hs.inventory.Pool(h.Pool); !h.Active(now) && !neverJoined(h) && p.Writable(now) &&
			p.Requests.Within(h.Scope, inventory.Parked) && p.Tally().Trying == 0 {
			h.Failures++
			hs.start(now, h)
		}
	}
}

// Resolve clears the refusals that are over.
func (hs *Holds) Resolve(now time.Time) {
	hs.proofs.follow(now, hs.inventory, func(o refusal.Offering) bool {
		return hs.own.unresolved(o) || slices.ContainsFunc(hs.shared, func(s sharedHold) bool { return s.binds(o) })
	})
	hs.clear("a launch succeeded", func(h *refusal.Hold) bool { return disproved(hs, h) })
	hs.clear("it has not recurred", func(h *refusal.Hold) bool {
		// The next failure of the kind may be known only when its time is up.
		unknownFor := hs.Config.LaunchTimeout
		if neverJoined(h) {
			unknownFor += hs.Config.JoinTimeout
		}
		return now.Sub(h.Until) > memory+unknownFor
	})
	hs.endFreedQuotas(now, hs.freed)
	maps.DeleteFunc(hs.diedAtLaunch, func(p *inventory.Pool, at time.Time) bool {
		// A pool that goes on failing in another way must be probed again.
		return len(hs.own.of(p)) == 0 || now.Sub(at) > 2*hs.Config.Backoff.Max
	})
}

// disproved reports whether a request made after the refusal was filled whole.
// A partly filled one is what a quota looks like, and resets nothing.
func disproved(hs *Holds, h *refusal.Hold) bool {
	refused := hs.inventory.Pool(h.Pool)
	mustJoin := neverJoined(h) || !hs.diedAtLaunch[refused].IsZero()
	proves := func(m *inventory.Member) bool {
		return m.State == provider.Running && m.AskedAt.After(h.At) && h.Scope.Covers(m.Offering) &&
			(m.Joined || !mustJoin) && !hs.proofs.narrows(m)
	}
	return slices.ContainsFunc(hs.inventory.Pools, func(p *inventory.Pool) bool {
		return slices.ContainsFunc(p.Members, proves) && !p.Requests.Within(h.Scope, inventory.Coming)
	}) && !refused.Requests.Within(h.Scope, inventory.Coming)
}

// EndAll forgets the refusals so far, other groups' too, and counts them.
func (hs *Holds) EndAll(now time.Time) (ended int) {
	ended, hs.endedAt, hs.refusedAt = len(hs.own), now, time.Time{}
	for _, s := range hs.shared {
		if !s.waitsTurn {
			ended++
		}
	}
	for _, h := range hs.own {
		if h.Active(now) {
			h.Until = now
		}
	}
	// A parked request is not refused anew, so only its hold sends its share elsewhere.
	hs.clear("the retry command", func(h *refusal.Hold) bool {
		return !hs.inventory.Pool(h.Pool).Requests.Within(h.Scope, inventory.Parked)
	})
	return ended
}

func (hs *Holds) clear(reason string, over func(*refusal.Hold) bool) {
	hs.own = slices.DeleteFunc(hs.own, func(h *refusal.Hold) bool {
		if !over(h) {
			return false
		}
		hs.events.Add(event.HoldCleared{Hold: *h, Reason: reason})
		return true
	})
}

// AwaitsChange reports whether a change to the pool's definition would end a hold.
func (hs *Holds) AwaitsChange(p *inventory.Pool) bool {
	return slices.ContainsFunc(hs.own, func(h *refusal.Hold) bool { return awaitsChange(h, p) })
}

func awaitsChange(h *refusal.Hold, p *inventory.Pool) bool {
	return h.Pool == p.Name && (h.Class.NeedsOperator() || neverJoined(h))
}

func neverJoined(h *refusal.Hold) bool { return h.Code == inventory.CodeNeverJoined }

func outOfJoinRounds(h *refusal.Hold) bool { return neverJoined(h) && h.Failures > joinRounds }
