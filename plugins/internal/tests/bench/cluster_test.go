//go:build bench && linux

package bench

import (
	"fmt"
	"slices"
	"sync"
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
	stepLimit = time.Minute
	// samples is how many evaluations are timed at a stretch.
	samples = 5
	victims = 10
)

// cluster is one agent with one policy, over a fake cloud of its own.
type cluster struct {
	*testing.T
	world    *cloudtest.World
	agent    *rig.Rig
	statuses *callTimes
	policy   rig.Policy
	nodes    int
	// server is nil with the World's fake Nomad.
	server *nomadLink
}

// nomadLink is the agent's way to a real Nomad.
type nomadLink struct {
	address, token string
	// calls is counted only if the address is that of a proxy.
	calls atomic.Int64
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
	// At the debug level stock would be slowed by several lines for each node.
	opts.LogLevel = "info"
	opts.AgentHCL += fmt.Sprintf("telemetry {\nstatsd_address = %q\n}\n", c.statuses.address)
	if c.server != nil {
		opts.NomadAddress, opts.Env = c.server.address, []string{"NOMAD_TOKEN=" + c.server.token}
	}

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
	// The agent drops a policy whose first Status is late, as it may be on a busy machine.
	for restarts := 0; c.agent.Log.Count(rig.Evaluated) == 0; time.Sleep(5 * time.Millisecond) {
		require.Less(c, time.Since(began), stepLimit)
		if c.agent.Log.Count("error starting the policy handler") > restarts {
			restarts, began = restarts+1, time.Now()
			require.Less(c, restarts, 5)
			require.NoError(c, c.agent.Restart())
		}
	}
	return time.Since(began)
}

func (c *cluster) awaitEvaluation() {
	_, err := c.agent.Log.FromNow().Wait(stepLimit, rig.Evaluated)
	require.NoError(c, err)
}

// cost is a time, and the calls made in it.
type cost struct {
	took         time.Duration
	cloud, nomad float64
}

// median takes each figure apart from the others.
func median(costs []cost) cost {
	if len(costs) == 0 {
		return cost{} // -run has left them out.
	}
	middle := func(figure func(cost) float64) float64 {
		figures := make([]float64, len(costs))
		for i, c := range costs {
			figures[i] = figure(c)
		}
		slices.Sort(figures)
		return figures[len(figures)/2]
	}
	return cost{
		time.Duration(middle(func(c cost) float64 { return float64(c.took) })),
		middle(func(c cost) float64 { return c.cloud }), middle(func(c cost) float64 { return c.nomad }),
	}
}

// takeCalls gives those since it was last called.
func (c *cluster) takeCalls() (cloud, nomad float64) {
	defer c.world.ResetCalls()
	count := func(service cloudtest.Service) float64 {
		return float64(c.world.Count(cloudtest.Match{Service: service}))
	}
	if nomad = count(fakenomad.Service); c.server != nil {
		nomad = float64(c.server.calls.Swap(0))
	}
	return count(fakegce.Service) + count(fakeaws.ServiceEC2) + count(fakeaws.ServiceAutoScaling), nomad
}

// evaluations gives the cost of Status in each of the next few.
func (c *cluster) evaluations() []cost {
	c.awaitEvaluation()
	c.takeCalls()
	costs := make([]cost, samples)
	for i := range costs {
		c.awaitEvaluation()
		costs[i].cloud, costs[i].nomad = c.takeCalls()
	}
	time.Sleep(statsdFlush)
	for i, took := range c.statuses.latest(samples) {
		costs[i].took = took
	}
	return costs
}

// every repeats a change in the background until the test ends.
func every(t *testing.T, pause time.Duration, change func()) {
	var changing sync.WaitGroup
	t.Cleanup(changing.Wait)
	changing.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(pause) {
			change()
		}
	})
}

// keepBusy starts and ends ten allocations a second, on a node outside the group.
func (c *cluster) keepBusy() {
	nomad := fakenomad.In(c.world)
	nodeID := nomad.AddNode("other", cloudtest.NodeConfig{Class: "other"}, nil)
	every(c.T, 100*time.Millisecond, func() { nomad.Place(nodeID, cloudtest.Alloc{RunFor: time.Second}) })
}

// scaleIn runs from the agent's decision until the machines are gone. The
// calls are those up to the next evaluation of a ready target.
func (c *cluster) scaleIn() cost {
	c.nodes -= victims
	var gone atomic.Int64
	c.world.OnMachineStop(func(cloudtest.Machine) { gone.Add(1) })
	c.awaitEvaluation()
	c.takeCalls()
	log := c.agent.Log.FromNow()
	c.agent.Prometheus.Set("demand", float64(c.nodes))
	called, err := log.Wait(stepLimit, rig.Evaluated, "scaling down")
	require.NoError(c, err)

	require.Eventually(c, func() bool { c.world.Sync(); return gone.Load() >= victims }, stepLimit, 2*time.Millisecond)
	took := time.Since(called.Time)
	c.awaitEvaluation()
	require.Len(c, c.world.Machines(), c.nodes)
	cloud, nomad := c.takeCalls()
	return cost{took, cloud, nomad}
}
