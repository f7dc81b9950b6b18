package simulation

import (
	"fmt"
	"slices"
	"time"
)

// settleTime covers the longest wait that the defaults allow: goal_ttl for a
// pool whose machines kept failing to join, and launch_timeout on top.
const settleTime = time.Hour

func (r *run) demandIsMet() bool { return r.dryRun || r.machines().working() >= r.wanted() }

// awaitDemand fails unless the plugins find the offerings that work.
func (r *run) awaitDemand() {
	// A node that has just died still looks well.
	r.pass(r.world.Delays().NodeDown * 3 / 2)
	met := r.passUntil(settleTime, func() bool {
		r.replaceNeverJoined()
		return r.demandIsMet()
	})
	if !met {
		r.broke("demand is not met, though some offering could meet it: %d work after %s, for a demand of %d", r.machines().working(), settleTime, r.wanted())
	}
}

// awaitRest fails unless the cluster comes to rest at the demand, and stays so
// for an evaluation, with nothing left half done.
func (r *run) awaitRest() {
	deadline, restingSince := time.Now().Add(settleTime), time.Now()
	for !r.Failed() && time.Since(restingSince) <= 20*time.Second {
		if reason := r.whyNotAtRest(); reason != "" {
			restingSince = time.Now()
			r.replaceNeverJoined()
			if restingSince.After(deadline) {
				r.broke("not at rest %s after the last disruption: %s", settleTime, reason)
			}
		}
		r.pass(5 * time.Second)
	}
	for _, a := range r.agents {
		for _, g := range r.groups {
			if err := a.policy(g).Err(); err != nil {
				r.broke("agent %d got an error: %v", a.number, err)
			}
		}
	}
}

func (r *run) whyNotAtRest() string {
	if r.dryRun {
		return ""
	}
	for _, g := range r.groups {
		if !slices.ContainsFunc(r.agents, func(a *agent) bool { return a.policy(g).Status().Ready }) {
			return g.name + " is not ready"
		}
	}
	rounding := 0
	for _, p := range r.pools() {
		if p.weighted {
			rounding += heavy - 1
		}
		if p.kind != asg || p.deleted.Load() {
			continue
		}
		for _, instance := range p.asg.Instances() {
			if instance.Protected {
				return instance.ID + " is still protected"
			}
		}
	}
	all := r.machines()
	if name := r.stillDue(all); name != "" {
		return name + " has yet to be replaced"
	}
	working, requested, demand := all.working(), all.requested(r.pools()...), r.wanted()
	if working != requested || working < demand || working > demand+rounding && !r.cannotShedWeights() && !r.noVictimKeepsTheBalance(all) {
		return fmt.Sprintf("%d work and %d are requested, for a demand of %d", working, requested, demand)
	}
	return ""
}

// noVictimKeepsTheBalance reports whether the loss of any machine of some Auto
// Scaling group would have AWS end another, for its zones or for its markets.
func (r *run) noVictimKeepsTheBalance(all machines) bool {
	return slices.ContainsFunc(r.pools(), func(p *pool) bool { return r.anyLossUpsets(p, all) })
}

func (r *run) anyLossUpsets(p *pool, all machines) bool {
	victims := all.where(func(m machine) bool { return m.pool == p && !r.isUntouchable(m.ID) })
	return p.splitsMarkets && len(victims) > 0 && !slices.ContainsFunc(victims, func(m machine) bool { return !p.asg.UpsetByLossOf(m.ID) })
}

const byOneWarning = "desired capacity by only 1"

// cannotShedWeights reports whether the plugin has rightly said that AWS
// replaces every weighted instance that it terminates.
func (r *run) cannotShedWeights() bool {
	return r.decrementByOne && len(r.log.Lines(byOneWarning)) > 0
}

// replaceNeverJoined does as an operator must with the machines that never
// joined and that the plugins may not remove: those whose loss would make the
// cloud rebalance or replace them, those of a group of which Nomad knows nothing,
// and the instances that only a lost ledger, or an agent that died, knew to be ours.
func (r *run) replaceNeverJoined() {
	all := r.machines()
	for _, m := range all.where(func(m machine) bool { return m.pool != nil && m.NodeID == "" && time.Since(m.Started) > 3*joinTimeout }) {
		p := m.pool
		known := slices.ContainsFunc(all, func(other machine) bool {
			return other.NodeID != "" && other.pool != nil && other.pool.group == p.group
		})
		forgotten := p.kind == instant && (p.forgottenAt.within(time.Since(m.Started)+noticeTime) ||
			r.agentDied.within(time.Since(m.Started)+noticeTime) && len(r.log.Lines("condition=unclaimed", m.ID)) > 0)
		if p.rebalances || !known || r.cannotShedWeights() || forgotten {
			r.replace(m)
		}
	}
}
