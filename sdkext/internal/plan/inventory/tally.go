package inventory

import (
	"maps"
	"slices"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// Tally adds up capacity units by their standing.
type Tally struct {
	Parked, Trying, Coming, Running, Uncounted, Draining int
	// Joined is the part of Running that has a ready node, and Expected the part
	// whose node is still to come.
	Joined, Expected int
	// Unnamed is the part of Parked, Trying or Coming that has no member.
	Unnamed int
	// InPlace is the part of a pool's Draining that the group counts as Coming.
	InPlace int
	// Machines is every member that has one, whatever its standing.
	Machines int
	// Size is what the cloud works towards once our last write lands.
	Size int
}

// Count is what exists or is credibly on its way.
func (t Tally) Count() int { return t.Running + t.Coming }

// Pursued is all that a launch must not take past the goal.
func (t Tally) Pursued() int { return t.Count() + t.Trying }

// Unfilled is all that is requested and has not been delivered.
func (t Tally) Unfilled() int { return t.Parked + t.Trying + t.Coming }

// Committed is all that runs or is requested, whether it counts or not.
func (t Tally) Committed() int { return t.Unfilled() + t.Running + t.Uncounted + t.Draining }

func (t *Tally) add(s Standing, units int) {
	switch s {
	case Parked:
		t.Parked += units
	case Trying:
		t.Trying += units
	case Coming:
		t.Coming += units
	case Running:
		t.Running += units
	case Uncounted:
		t.Uncounted += units
	case Draining:
		t.Draining += units
	case Stopped, Gone:
	}
}

// discount leaves out the surge of a rolling update, least real units first.
// staying is the part of Uncounted that the surge is not about. Taken for it, it
// would leave a working machine looking like a surplus.
func (t *Tally) discount(surge, staying int) {
	t.Uncounted -= staying
	for _, units := range []*int{&t.Uncounted, &t.Parked, &t.Trying, &t.Coming, &t.Running, &staying} {
		cut := min(surge, *units)
		*units -= cut
		surge -= cut
	}
	t.Uncounted += staying
	t.Joined = min(t.Joined, t.Running)
	t.Expected = min(t.Expected, t.Running-t.Joined)
}

// Tally adds up the pool.
func (p *Pool) Tally() Tally {
	if !p.Observed() {
		t := p.assumed
		t.Running, t.Uncounted = t.Running-p.unread.missing, p.unread.missing
		return t
	}
	var t Tally
	present, heaviest, staying := 0, 1, 0
	for _, m := range p.Members {
		s := m.Standing()
		if s == Gone {
			continue
		}
		t.add(s, m.Weight)
		present += m.Weight
		heaviest = max(heaviest, m.Weight)
		if m.State != provider.Requested && m.State != provider.Refused {
			t.Machines += m.Weight
		}
		switch {
		case s == Running && m.Node != nil:
			t.Joined += m.Weight
		case s == Running && m.expected:
			t.Expected += m.Weight
		case s == Draining && m.InPlace && !m.Doomed():
			t.InPlace += m.Weight
		case s == Uncounted && m.Unusable != "" && !m.node.replaced:
			staying += m.Weight
		}
	}

	t.Size = present + p.Writes.Last.doubtfulUnits()
	if p.Seen.Sized {
		t.Size = p.Writes.Last.sizeAfter(p.Size.Units)
	}
	t.Unnamed = max(0, t.Size-present)
	t.add(p.Requests.UnnamedStanding(), t.Unnamed)

	// With weights, an excess of up to one member is rounding, and is real.
	if excess := present - t.Size; p.Seen.SelfTrims && (excess > heaviest || excess == 1 && heaviest == 1) {
		t.discount(excess, staying)
	} else {
		surge := max(0, min(p.Seen.Surge, excess))
		t.discount(surge, staying)
		t.Size, t.Machines = max(t.Size, present-surge), t.Machines-surge
	}
	return t
}

// Tally adds up the group.
func (v *Inventory) Tally() Tally {
	t := v.WholeTally()
	ahead := v.Ahead
	for _, units := range []*int{&t.Trying, &t.Coming, &t.Running} {
		cut := min(ahead, *units)
		*units, ahead = *units-cut, ahead-cut
	}
	t.Joined = min(t.Joined, t.Running)
	t.Expected = min(t.Expected, t.Running-t.Joined)
	return t
}

// WholeTally is Tally with the replacements that were launched ahead.
func (v *Inventory) WholeTally() Tally {
	sum := Tally{Coming: len(v.former)}
	for _, p := range v.Pools {
		t := p.Tally()
		t.Coming += t.InPlace
		sum = Tally{
			Parked: sum.Parked + t.Parked, Trying: sum.Trying + t.Trying, Coming: sum.Coming + t.Coming,
			Running: sum.Running + t.Running, Uncounted: sum.Uncounted + t.Uncounted, Draining: sum.Draining + t.Draining,
			Joined: sum.Joined + t.Joined, Expected: sum.Expected + t.Expected,
			Unnamed: sum.Unnamed + t.Unnamed, Machines: sum.Machines + t.Machines, Size: sum.Size + t.Size,
		}
	}
	return sum
}

// ZoneLoads gives the capacity that each zone has or will have.
func (p *Pool) ZoneLoads() map[string]int {
	loads := map[string]int{}
	for _, m := range p.Members {
		if s := m.Standing(); s >= Trying && s <= Uncounted {
			loads[m.Offering.Zone] += m.Weight
		}
	}
	if w := p.Writes.Last; w.InDoubt() && len(w.Request.Offerings) > 0 {
		loads[w.Request.Offerings[0].Zone] += w.Request.Units
	}
	return loads
}

// ZoneSlots adds up the members by zone as a rebalancing cloud does: filled or not.
func (p *Pool) ZoneSlots() map[string]int {
	slots := map[string]int{}
	for _, zone := range p.Seen.Rebalances {
		slots[zone] = 0
	}
	for _, m := range p.Members {
		if m.Standing() != Gone {
			slots[m.Offering.Zone] += m.Weight
		}
	}
	return slots
}

// Retired reports whether a pool that rebalances no longer has the zone. It
// wants the machines there gone, so their loss upsets nothing.
func (p *Pool) Retired(zone string) bool {
	return p.Seen.LaunchesAhead && len(p.Seen.Rebalances) > 0 && !slices.Contains(p.Seen.Rebalances, zone)
}

// BalancedSlots is ZoneSlots without the retired zones.
func (p *Pool) BalancedSlots() map[string]int {
	slots := p.ZoneSlots()
	maps.DeleteFunc(slots, func(zone string, _ int) bool { return p.Retired(zone) })
	return slots
}
