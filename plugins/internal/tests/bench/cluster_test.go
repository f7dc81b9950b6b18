//go:build bench && linux

package bench

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

const (
	waitLimit       = 3 * time.Minute
	idleEvaluations = 11
	victims         = 10
)

// cluster is one agent with one policy, over a fake cloud of its own.
type cluster struct {
	*testing.T
	world    *cloudtest.World
	agent    *rig.Rig
	statuses *callTimes
	policy   rig.Policy
	nodes    int
}

func newCluster(t *testing.T, driver string, nodes int) *cluster {
	return &cluster{
		T: t, nodes: nodes,
		world: cloudtest.New(t, cloudtest.Config{Delays: cloudtest.Delays{Drain: time.Second}}),
		policy: rig.Policy{
			Name: class, Max: nodes, Driver: driver, Target: rig.Keys{"node_class": class},
			// Status must fit into three quarters of this.
			Interval: time.Duration(1+nodes/10_000) * time.Second,
			Checks:   []rig.Check{{Query: "demand", Strategy: "pass-through"}},
		},
	}
}

// start gives the time until the first evaluation of a ready target.
func (c *cluster) start(stock bool) time.Duration {
	c.statuses = listenForTimes(c.T, "target.status")
	opts := rig.OptionsFor(c.policy)
	if stock {
		opts.Plugins, opts.AgentHCL = nil, fmt.Sprintf("target %[1]q {\ndriver = %[1]q\n}\n", c.policy.Driver)
	}
	opts.World, opts.Metrics = c.world, map[string]float64{"demand": float64(c.nodes)}
	opts.AgentHCL += fmt.Sprintf("telemetry {\nstatsd_address = %q\n}\n", c.statuses.address)

	var err error
	began := time.Now()
	c.agent, err = rig.Start(opts)
	require.NoError(c, err)
	c.Cleanup(func() {
		assert.NoError(c, c.agent.Close())
		if c.Failed() {
			c.Log(c.agent.Log)
		}
	})
	c.awaitEvaluations(1)
	return time.Since(began)
}

func (c *cluster) awaitEvaluations(n int) {
	_, err := c.agent.Log.FromNow().WaitN(waitLimit, n, rig.Ready)
	require.NoError(c, err)
}

// cost is a time, and the calls made in it.
type cost struct {
	took         time.Duration
	cloud, nomad float64
}

func (c *cluster) calls() (cloud, nomad float64) {
	count := func(service cloudtest.Service) float64 {
		return float64(c.world.Count(cloudtest.Match{Service: service}))
	}
	return count(fakegce.Service) + count(fakeaws.ServiceEC2) + count(fakeaws.ServiceAutoScaling), count(fakenomad.Service)
}

// idle gives the median time of Status and the mean calls of an evaluation.
// With churn, one node changes ahead of each.
func (c *cluster) idle(churn bool) cost {
	node := fakenomad.In(c.world).Nodes()[0].ID
	c.awaitEvaluations(2)
	c.world.ResetCalls()
	for range idleEvaluations {
		if churn {
			fakenomad.In(c.world).SetStatus(node, "ready")
		}
		c.awaitEvaluations(1)
	}
	cloud, nomad := c.calls()
	times := c.statuses.latest(idleEvaluations)
	slices.Sort(times)
	return cost{times[len(times)/2], cloud / idleEvaluations, nomad / idleEvaluations}
}

// scaleIn runs from the agent's call of Scale until the machines are gone. The
// calls are those up to the next evaluation of a ready target.
func (c *cluster) scaleIn() cost {
	c.nodes -= victims
	var gone atomic.Int64
	c.world.OnMachineStop(func(cloudtest.Machine) { gone.Add(1) })
	c.awaitEvaluations(1)
	c.world.ResetCalls()
	log := c.agent.Log.FromNow()
	c.agent.Prometheus.Set("demand", float64(c.nodes))
	called, err := log.Wait(waitLimit, rig.ScaleCalled)
	require.NoError(c, err)

	require.Eventually(c, func() bool { c.world.Sync(); return gone.Load() >= victims }, waitLimit, 10*time.Millisecond)
	took := time.Since(called.Time)
	c.awaitEvaluations(1)
	require.Len(c, c.world.Machines(), c.nodes)
	cloud, nomad := c.calls()
	return cost{took, cloud, nomad}
}

// restartWith changes the selector. A restart also ends the stock targets'
// wait for the cloud, during which they would not scale again.
func (c *cluster) restartWith(selector string) {
	c.policy.Target["node_selector_strategy"] = selector
	require.NoError(c, c.agent.SetPolicy(c.policy.Name, c.policy.HCL()))
	require.NoError(c, c.agent.Restart())
	c.awaitEvaluations(2)
}
