package plan

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/placement"
)

// act takes the most pressing action, and reports whether there was one.
func (p *pass) act() bool {
	now, mode := p.host.Now(), p.host.Mode()
	if !p.started || mode != Active && mode != Finishing {
		return false
	}
	active := mode == Active
	if active {
		p.takeBackDrains(now)
	}

	for _, pool := range p.inventory.Pools {
		if pool.Writes.TidyDue(now) {
			return p.tidy(pool)
		}
	}
	if l := p.takeIns.next(now, p.inventory); l != nil && active {
		return p.refreshPool(l.Pool) || p.takeIn(l)
	}
	// Requests are withdrawn before anything is drained or asked of another pool.
	if r := nextReduction(now, p.Group, active); r != nil {
		return p.refreshPool(r.Pool) || p.reduce(r)
	}
	if tasks := p.removals.Tasks(now); len(tasks) > 0 {
		return p.refreshNomad() || p.doNodeTasks(tasks)
	}
	if !active {
		return false
	}
	if l := placement.Grow(now, p.situation(now)); l != nil {
		return p.refreshPool(l.Pool) || p.launch(l)
	}
	if probe, l := nextProbe(now, p.Group); l != nil {
		return p.refreshPool(l.Pool) || p.probe(probe, l)
	}
	if units, candidates := nextScaleIn(now, p.Group); units > 0 {
		return p.scaleIn(now, units, candidates)
	}
	if l := nextReturn(now, p.Group); l != nil {
		return p.refreshPool(l.Pool) || p.launchAhead(l)
	}
	return false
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
		if !ok || !active && len(ending) == 0 {
			continue
		}
		w := withdrawals[p]
		if !active {
			w.Unnamed = 0
		}
		if r := placement.Reduce(p, g.removals.WithoutKept(now, append(ending, w.Members...)), w.Unnamed); r != nil && !g.otherAgent.Forbids(r) {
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
	candidates = g.otherAgent.Removable(g.removals.Candidates(now))
	if len(placement.Victims(g.situation(now), placement.Unranked(candidates), units)) == 0 {
		return 0, nil
	}
	return units, candidates
}

func nextReturn(now time.Time, g *Group) *inventory.Launch {
	if !g.config.ReturnToPreferred || !g.returns.Due() || !g.atRest() {
		return nil
	}
	s := g.situation(now)
	l := placement.Return(now, s, placement.Victims(s, placement.Unranked(g.removals.Candidates(now)), inventory.Unlimited))
	switch {
	case l == nil:
	case g.goal.Raised:
		// While nodes cannot be drained, each step would only add to the last.
		g.events.Once("return", "postponed", event.ReturnPostponed{})
		return nil
	default:
		g.events.Ended("return")
	}
	return l
}

func (g *Group) spreadShortfall(now time.Time) []*placement.Share {
	return placement.Spread(g.situation(now), g.goal.Shortfall(), inventory.Unlimited)
}
