package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// patience covers the longest wait that the defaults allow: goal_ttl for a pool
// whose machines kept failing to join, and launch_timeout on top.
const patience = time.Hour

// awaitGoal fails unless the cluster comes to rest at the demand, and stays so
// for an evaluation, with nothing left half done.
func (r *run) awaitGoal() {
	deadline, restingSince := time.Now().Add(patience), time.Now()
	for !r.Failed() && time.Since(restingSince) <= 20*time.Second {
		if amiss := r.amiss(); amiss != "" {
			restingSince = time.Now()
			r.replaceDuds()
			if restingSince.After(deadline) {
				r.broke("%s after the last trouble, %s", patience, amiss)
			}
		}
		r.pass(5 * time.Second)
	}

	machines := r.world.Machines()
	for _, n := range r.untouchable {
		assert.True(r, slices.ContainsFunc(machines, func(m cloudtest.Machine) bool { return m.ID == n.MachineID }) || n.MachineID == r.rebalanceable,
			"the machine of node %s is gone", n.ID)
	}
	for _, g := range r.groups {
		assert.NoError(r, g.running.Err())
	}
	assert.Empty(r, r.agent.Log.Lines("internal error:"))
	assert.True(r, r.decrementByOne || len(r.agent.Log.Lines(byOneWarning)) == 0, "AWS was blamed wrongly")
}

func (r *run) amiss() string {
	if r.dryRun {
		return ""
	}
	requested, rounding := 0, 0
	for _, g := range r.groups {
		requested += r.requested(g)
		if !g.running.Status().Ready {
			return g.name + " is not ready"
		}
	}
	for _, p := range r.pools() {
		if p.weighted {
			rounding += heavy - 1
		}
		if p.untidy != nil && p.untidy() != "" {
			return p.untidy()
		}
	}
	if joined, demand := r.joined(), r.wanted(); joined != requested || joined < demand || joined > demand+rounding && !r.cannotShedWeights() {
		return fmt.Sprintf("%d have joined and %d are requested, for a demand of %d", joined, requested, demand)
	}
	return ""
}

const byOneWarning = "desired capacity by only 1"

// cannotShedWeights reports whether the plugin has rightly said that AWS
// replaces every weighted instance that it terminates.
func (r *run) cannotShedWeights() bool {
	return r.decrementByOne && len(r.agent.Log.Lines(byOneWarning)) > 0
}

// replaceDuds does as an operator must with the machines that never joined and
// that the plugins may not remove: those whose loss would make the cloud
// rebalance or replace them, and those of a group of which Nomad knows nothing.
func (r *run) replaceDuds() {
	for _, g := range r.groups {
		machines := r.world.Machines()
		known := slices.ContainsFunc(machines, func(m cloudtest.Machine) bool { return m.NodeID != "" && g.owns(m) })
		for _, p := range g.pools {
			for _, m := range machines {
				if p.owns(m) && m.NodeID == "" && time.Since(m.Started) > 3*joinTimeout && (p.rebalances || !known || r.cannotShedWeights()) {
					r.note("the operator replaces %s", m.Name)
					over := r.refusing()
					p.preempt(m)
					over()
				}
			}
		}
	}
}
