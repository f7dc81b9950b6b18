package simulation

import (
	"maps"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

func (r *run) uncordon(m machine) {
	r.note("the operator puts %s back to work", m.name())
	r.harm.backAtWork(m, time.Now())
	r.nomad.SetEligible(m.NodeID, true)
}

func (r *run) uncordonAll(cordoned func(machine) bool) {
	for _, m := range r.members(func(m machine) bool { return cordoned(m) && m.node.ID != "" && !m.node.Eligible }) {
		r.uncordon(m)
	}
}

func (r *run) cancelDrains() {
	if !r.oneIn(3) {
		r.duringDrains(r.uncordon)
		return
	}
	r.duringDrains(func(m machine) {
		r.note("the operator cancels the drain of %s, and keeps it ineligible", m.name())
		r.nomad.CancelDrain(m.NodeID)
	})
	r.endAfter(r.seconds(91, 100), func() {
		r.uncordonAll(func(m machine) bool {
			return m.node.LastDrain != nil && m.node.LastDrain.Status == api.DrainStatusCanceled
		})
	})
}

// atTheLastMoment acts on the empty victims while the plugins wait for a slow
// cloud, on their way to ending them.
func (r *run) atTheLastMoment(onlyWrites bool, act func(machine)) {
	var left atomic.Int64
	left.Store(int64(r.between(2, 3)))
	remove := r.network.onCall(func(c call) {
		if !c.cloud || onlyWrites && !c.writes {
			return
		}
		empty := r.members(func(m machine) bool { return m.ourDrain() && m.node.Work == 0 && (!c.ends || !c.names(m)) })
		if len(empty) > 0 && left.Add(-1) >= 0 {
			for _, m := range empty[len(empty)/3:] {
				act(m)
			}
		}
	})
	r.endAfter(r.seconds(60, 80), together(remove, r.inject(cloudtest.Fault{Service: r.service(), WritesOnly: onlyWrites, Delay: r.seconds(1, 2)})))
}

func (r *run) uncordonDuringARead() { r.atTheLastMoment(false, r.uncordon) }

func (r *run) uncordonDuringAWrite() { r.atTheLastMoment(true, r.uncordon) }

func (r *run) cordon() {
	cordoned := r.some(r.members(machine.takesWork))
	for _, m := range cordoned {
		if r.oneIn(2) {
			r.note("the operator cordons %s", m.name())
			r.nomad.SetEligible(m.NodeID, false)
		} else {
			r.note("the operator drains %s", m.name())
			r.nomad.Drain(m.NodeID, api.DrainSpec{Deadline: time.Hour}, keys{"message": "maintenance"})
		}
	}
	r.endLast(func() { r.uncordonAll(cordoned.has) })
}

// replace ends a machine that is of no use, and that the plugins may not remove.
func (r *run) replace(m machine) {
	r.note("the operator replaces %s", m.name())
	defer r.refusing()()
	if m.pool.kind == mig && m.NodeID == "" && m.pool.mayBeOutdated(m) {
		// A repair would bring it back from its own template, which may be the fault.
		r.harm.noteReclaim(m)
		m.pool.mig.Recreate(m.Name)
		return
	}
	r.harm.reclaim(m)
}

func (r *run) resizePool() {
	p := r.anyPool()
	if p.resize == nil {
		return
	}
	r.resize(p, r.between(0, r.mostDemand))
}

func (r *run) resize(p *pool, size int) {
	r.note("the operator resizes %s from %d to %d", p.name, p.size(), size)
	r.harm.resized.mark()
	r.changeSize(p, func() { p.resize(size) })
}

func (r *run) deletePool() {
	p := r.anyPool()
	r.note("the operator deletes %s", p.name)
	r.changeSize(p, func() {
		p.deleted.Store(true)
		p.remove()
	})
}

// edit changes a group's target block on every agent, in place or under a new name.
func (r *run) edit(g *group, change func(target keys)) {
	target := maps.Clone(g.policy.Target)
	change(target)
	r.editPolicies(g, func(p *virtual.Policy) { p.Target = target })
}

func (r *run) editPolicies(g *group, change func(*virtual.Policy)) {
	renamed := r.oneIn(2)
	r.policyEdited.mark()
	r.mu.Lock()
	change(&g.policy)
	agents := r.agents
	r.mu.Unlock()
	r.note("the policy is now (renamed=%t) max=%d %v", renamed, g.policy.Max, g.policy.Target)
	for _, a := range agents {
		if running := a.policy(g); renamed {
			running.Rename(change)
		} else {
			running.Edit(change)
		}
	}
}

func (r *run) editPolicy() {
	p := r.anyPool()
	g, key := p.group, p.key
	line, listed := g.policy.Target[key]
	if !listed || p.unlisted.within(0) || p.capped.within(0) {
		return
	}
	if r.schedule.inFocus {
		r.lowerDemand()
		r.pass(r.seconds(10, 30))
	}
	switch r.between(1, 4) {
	case 1:
		r.edit(g, func(target keys) { target[key] = p.line(r.between(1, 3)) })
	case 2:
		r.edit(g, func(target keys) { target["node_selector_strategy"] = pick(r, "least_busy", "newest_create_index") })
	case 3:
		p.key += "_renamed"
		p.renamed.mark()
		r.edit(g, func(target keys) {
			delete(target, key)
			target[p.key] = line
		})
	case 4:
		for _, other := range g.pools {
			if other.unlisted.within(0) || other.deleted.Load() || len(g.pools) == 1 {
				return
			}
		}
		relisted := p.unlisted.begin()
		r.edit(g, func(target keys) { delete(target, key) })
		r.endLater(func() {
			r.edit(g, func(target keys) { target[key] = line })
			relisted()
		})
	}
}

// lowerMax stops the agent from asking for growth that was refused, and then
// lets the cloud deliver it.
func (r *run) lowerMax() {
	g := r.groups[0]
	most := g.policy.Max
	end := r.soldOut()
	r.want(r.mostDemand)
	r.passUntil(3*time.Minute, func() bool {
		scales := r.agents[0].policy(g).Scales()
		return len(scales) > 0 && scales[len(scales)-1].Err != nil
	})
	r.editPolicies(g, func(p *virtual.Policy) { p.Max = max(1, r.machines().working()) })
	r.pass((presentEvaluations + 1) * g.policy.Interval)
	end()
	r.pass(2 * time.Minute)
	r.moveDemand()
	r.editPolicies(g, func(p *virtual.Policy) { p.Max = most })
}

// dryRunCopy tries out another demand under the live group's name.
func (r *run) dryRunCopy() {
	p, demand := r.groups[0].policy, pick(r, 1, 2*r.mostDemand)
	r.note("a dry run of the policy wants %d", demand)
	p.Target = maps.Clone(p.Target)
	p.Target["dry-run"] = "true"
	p.Checks = []virtual.Check{{
		Strategy: "capacity-aware", Config: keys{"capacity_group": r.groups[0].name, "mode": "pass-through"},
		Metric: func() float64 { return float64(demand) },
	}}
	r.endLast(r.agents[0].Run(p).Stop)
	r.endLater(r.soldOut())
}
