package holds

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// quotaPriorityWait bounds how long a group that is short on a quota keeps
// less important groups out of it. The quota may never be large enough.
const quotaPriorityWait = 10 * time.Minute

// sharedHold is a neighbour's hold as far as it binds this group.
type sharedHold struct {
	refusal.Hold
	// anySize is unset for a quota hold that leaves out machines smaller than
	// the refused one, which may well fit.
	anySize bool
	// waitsTurn is set if the group is kept out for the sake of quota_priority.
	waitsTurn bool
}

func (s *sharedHold) binds(o refusal.Offering) bool {
	asLarge := s.VCPUs > 0 && o.VCPUs >= s.VCPUs
	if s.GPUs > 0 {
		asLarge = o.GPUs >= s.GPUs
	}
	return s.Scope.Covers(o) && (s.anySize || asLarge)
}

type sharedHolds []sharedHold

// closing gives the hold that keeps the offering closed longest, or nil.
func (l sharedHolds) closing(now time.Time, o refusal.Offering) (longest *refusal.Hold) {
	for i := range l {
		if s := &l[i]; s.Active(now) && s.binds(o) {
			longest = endsLast(longest, &s.Hold)
		}
	}
	return longest
}

// turn gives the hold by which the offering waits for a more important group, or nil.
func (l sharedHolds) turn(now time.Time, o refusal.Offering) *refusal.Hold {
	for i := range l {
		if s := &l[i]; s.waitsTurn && s.Active(now) && s.binds(o) {
			return &s.Hold
		}
	}
	return nil
}

// Heed takes in the fresh records of all other groups.
func (hs *Holds) Heed(now time.Time, neighbours []inventory.Neighbour) {
	freed := slices.Clone(hs.freed)
	for _, n := range neighbours {
		freed = append(freed, n.Freed...)
	}
	hs.endFreedQuotas(now, freed)

	hs.shared = nil
	binding := map[string]event.Event{}
	for _, n := range neighbours {
		for _, h := range n.Holds {
			s, shareable := hs.Config.share(now, n, h, freed)
			if shareable && (s.waitsTurn || s.At.After(hs.endedAt)) && slices.ContainsFunc(hs.inventory.Pools, func(p *inventory.Pool) bool { return slices.ContainsFunc(p.Seen.Offerings, s.binds) }) {
				hs.shared = append(hs.shared, s)
				binding[s.Pool+s.Scope.String()] = event.HoldShared{Hold: s.Hold}
			}
		}
	}
	hs.events.Standing("shared holds", binding)
}

func (c Config) share(now time.Time, n inventory.Neighbour, h refusal.Hold, freed freedList) (sharedHold, bool) {
	h.Since, h.At = inventory.Past(now, h.Since), inventory.Past(now, h.At)
	s := sharedHold{Hold: h, anySize: h.Class == refusal.Capacity}
	s.Pool = n.Name + "/" + h.Pool
	// A neighbour's clock or back-off must not close a pool for longer than ours would.
	if limit := h.At.Add(c.Backoff.Max); s.Until.After(limit) {
		s.Until = limit
	}

	turnEnds := h.Since.Add(quotaPriorityWait)
	switch {
	case h.Class == refusal.Quota && n.Short && n.QuotaPriority < c.QuotaPriority && now.Before(turnEnds):
		s.anySize, s.waitsTurn, s.Until = true, true, turnEnds
	case freed.relieves(&h):
		s.Until = time.Time{}
	}
	return s, (h.Class == refusal.Capacity || h.Class == refusal.Quota) && h.Scope != refusal.Scope{}
}
