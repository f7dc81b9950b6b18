package plan

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/placement"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal"
)

// action is something to do, and the reading that it rests on, if any.
type action struct {
	do    func()
	pool  *inventory.Pool
	nomad bool
}

// act takes the most pressing action, and reports whether there was one. If its
// reading is too old, that is taken again instead, and the action planned anew.
func (p *pass) act() bool {
	mode := p.host.Mode()
	if !p.started || mode != Active && mode != Finishing {
		return false
	}
	a := p.next(p.host.Now(), mode == Active)
	// Between a reading and its action, a slow watch would outdate the reading again and again.
	if mode == Active && (a == nil || !p.refreshed) {
		if pools := p.unwatched(p.host.Now()); len(pools) > 0 {
			p.read(false, pools, false)
			return true
		}
	}
	if a == nil {
		return false
	}
	if p.refreshed = a.pool != nil && p.refreshPool(a.pool) || a.nomad && p.refreshNomad(); !p.refreshed {
		a.do()
	}
	return true
}

// next is the order of all decisions. A group that is not active only finishes
// what it began, and one that is paused only keeps the cloud from ending
// work, or from launching what it had refused.
func (p *pass) next(now time.Time, active bool) *action {
	if active {
		removal.DrainDoomed(now, p.removals)
	}
	if active && !p.inventory.Paused {
		p.takeBackDrains(now)
	}
	for _, pool := range p.inventory.Pools {
		if pool.Writes.TidyDue(now) {
			return &action{do: func() { p.tidy(pool) }}
		}
	}
	if l := p.takeIns.next(now, p.inventory, p.goal.Count); l != nil && active {
		return &action{pool: l.Pool, do: func() { p.takeIn(l) }}
	}
	for _, pool := range p.inventory.Pools {
		if members := removal.Emptied(now, p.removals, pool); len(members) > 0 && !p.inventory.Paused {
			return &action{do: func() { p.letGo(pool, members) }}
		}
	}
	// Requests are withdrawn before anything is drained or asked of another pool.
	if r := nextReduction(now, p.Group, active); r != nil {
		return &action{pool: r.Pool, do: func() { p.reduce(r) }}
	}
	if tasks := p.removals.Tasks(now); len(tasks) > 0 {
		return &action{nomad: true, do: func() { p.doNodeTasks(tasks) }}
	}
	if !active || p.inventory.Paused {
		return nil
	}
	if l := placement.Grow(now, p.situation(now)); l != nil {
		return &action{pool: l.Pool, do: func() { p.launch(l) }}
	}
	if probe, l := nextProbe(now, p.Group); l != nil {
		return &action{pool: l.Pool, do: func() { p.probe(probe, l) }}
	}
	if units, candidates := nextScaleIn(now, p.Group); units > 0 {
		// A node that we have only just put back to work would be taken for a cordoned one.
		if p.inventory.Nomad.Outdated {
			return &action{do: func() { p.read(true, nil, false) }}
		}
		if strays := placement.Strays(p.situation(now), placement.Unranked(candidates)); len(strays) > 0 && strays[0].Pool.Churn.Returning() {
			return &action{nomad: true, do: func() { p.removals.Replace(now, strays, inventory.EndedByCloud, true) }}
		}
		return &action{do: func() { p.scaleIn(now, units, candidates) }}
	}
	return replacer{p}.next(now)
}

func (g *Group) takeBackDrains(now time.Time) {
	if !g.removals.Any() || !g.inventory.Nomad.Readable {
		return
	}
	if shortfall := g.goal.Shortfall(); shortfall > 0 {
		for _, m := range placement.TakeBack(g.situation(now), shortfall, g.removals.Reversible()) {
			g.removals.TakeBack(m)
		}
	}
}

// nextReduction terminates drained machines and, if the group may start new
// things, withdraws requests and removes machines that never joined.
func nextReduction(now time.Time, g *Group, active bool) *inventory.Reduction {
	withdrawals := placement.Withdrawals(g.situation(now))
	for _, p := range g.inventory.Pools {
		ending, ok := g.removals.Ending(now, p, active)
		if g.inventory.Paused {
			// The cloud would fill what we asked for before the pause. What an operator asks for is theirs.
			ending, ok = nil, ok && p.Requests.Ours()
		}
		if !ok || !active && len(ending) == 0 {
			continue
		}
		w := withdrawals[p]
		if !active {
			w.Unnamed = 0
		}
		ending = g.removals.WithoutKept(now, ending)
		inPlace := func(m *inventory.Member) bool { return m.InPlace && p.Recreates }
		leaving := append(slices.DeleteFunc(slices.Clone(ending), inPlace), g.removals.WithoutKept(now, w.Members)...)
		if r := placement.Reduce(p, leaving, w.Unnamed); r != nil && !g.otherAgent.Forbids(r) {
			return r
		}
		// A useless machine whose loss the pool's balance or minimum forbids is recreated too.
		useless := func(m *inventory.Member) bool {
			return g.inventory.Dead.Has(m) || g.inventory.Named.Has(m) && (m.Unusable != "" || !m.Followed)
		}
		if r := placement.Recreate(p, slices.DeleteFunc(ending, func(m *inventory.Member) bool { return !inPlace(m) && !useless(m) })); r != nil {
			return r
		}
	}
	return nil
}

// nextProbe tests the reach of a hold while part of the goal has nowhere else to go.
func nextProbe(now time.Time, g *Group) (*inventory.Probe, *inventory.Launch) {
	shortfall := g.goal.Confirmed() - g.inventory.Tally().Pursued()
	if shortfall <= 0 || placement.Unplaced(g.situation(now), shortfall) == 0 {
		return nil, nil
	}
	probe := g.holds.NextProbe(now, g.goal.Count)
	if probe == nil || now.Before(probe.At) {
		return nil, nil
	}
	return probe, placement.Probe(now, probe)
}

// nextScaleIn gives the units to drain, or zero if no node could be a victim.
func nextScaleIn(now time.Time, g *Group) (units int, candidates []*inventory.Member) {
	units = g.goal.Surplus()
	if units <= 0 || !g.inventory.Nomad.Readable || g.removals.Draining() {
		return 0, nil
	}
	candidates = g.candidates(now)
	if len(placement.Victims(g.situation(now), placement.Unranked(candidates), units)) == 0 {
		return 0, nil
	}
	return units, candidates
}

// candidates are the members that may be drained. A replacement is none while its predecessor is there.
func (g *Group) candidates(now time.Time) []*inventory.Member {
	members := g.otherAgent.Removable(g.removals.Candidates(now))
	if g.inventory.Ahead == 0 {
		return members
	}
	replacements := g.replacements.Newest()
	return slices.DeleteFunc(members, func(m *inventory.Member) bool { return slices.Contains(replacements, m) })
}

func (g *Group) spreadShortfall(now time.Time) []*placement.Share {
	return placement.Spread(g.situation(now), g.goal.Shortfall(), inventory.Unlimited)
}
