package placement

import (
	"cmp"
	"maps"
	"slices"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// Reduce gives the write that takes out as many of the members as the cloud
// allows, earlier ones first, or failing that the unnamed requests. It may be nil.
func Reduce(p *inventory.Pool, members []*inventory.Member, unnamed int) *inventory.Reduction {
	t := p.Tally()
	if p.Seen.LaunchesAhead && t.Unnamed > 0 && p.Requests.UnnamedStanding() != inventory.Parked {
		members = nil // What is about to land may make another zone or market the fullest.
	}
	members = evenSet(p, withinUnits(members, t.Size-p.Seen.Min))
	if p.Seen.LaunchesAhead && p.Seen.Split != nil {
		members = keepingSplit(p, t.Size, members, inventory.Unlimited)
	}
	if len(members) == 0 {
		if unnamed == 0 {
			return nil
		}
		return &inventory.Reduction{Pool: p, Lower: true, Size: t.Size - unnamed}
	}

	r, units := &inventory.Reduction{Pool: p, Members: members}, 0
	for _, m := range members {
		units += m.Weight
	}
	if p.Seen.Indivisible && units < t.Size {
		return nil
	}
	switch left := t.Machines - units; {
	case p.Seen.LowerFirst && p.Size.Units > left:
		r.Lower, r.Size = true, left
	case p.Seen.LowerFirst:
		r.Size = p.Size.Units
	case p.Seen.Sized:
		r.Size = max(0, p.Size.Units-units)
	}
	return r
}

func withinUnits(members []*inventory.Member, units int) (within []*inventory.Member) {
	for _, m := range members {
		if m.Weight <= units {
			within, units = append(within, m), units-m.Weight
		}
	}
	return within
}

// evenSet gives those of the members, earlier ones first, that can go without
// provoking the cloud. A group that rebalances answers an uneven removal by
// deleting working machines in its fuller zones.
func evenSet(p *inventory.Pool, members []*inventory.Member) []*inventory.Member {
	if len(p.Seen.Rebalances) == 0 || len(members) == 0 {
		return members
	}
	slots := p.ZoneSlots()
	listed := 0
	for _, n := range slots {
		listed += n
	}
	if p.Seen.ZonedRequests && listed != p.Size.Units {
		return nil // The list is stale or a rollout is surging: the counts mean nothing.
	}

	floors := p.BalancedSlots()
	for _, m := range members {
		if !p.Retired(m.Offering.Zone) {
			floors[m.Offering.Zone] -= m.Weight
		}
	}
	level := slices.Max(slices.Collect(maps.Values(floors))) - 1
	var even []*inventory.Member
	loads := map[*inventory.Member]int{}
	for _, m := range members {
		if loads[m] = slots[m.Offering.Zone]; loads[m] > level || p.Retired(m.Offering.Zone) {
			slots[m.Offering.Zone] -= m.Weight
			even = append(even, m)
		}
	}
	// The set may take several calls, and must be even wherever they stop.
	slices.SortStableFunc(even, func(a, b *inventory.Member) int { return cmp.Compare(loads[b], loads[a]) })
	return even
}
