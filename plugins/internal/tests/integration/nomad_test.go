//go:build integration && linux

package integration

import (
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

func TestIntegrationGrowFallBackShrinkAndCrash(t *testing.T) {
	c := startCluster(t, 1)
	agent := c.startAgent(c.nomad.Token(t, testbed.DocumentedPolicy(t)))

	// One of these fills a node, and three ask for a fourth, which the quota refuses.
	load := testbed.Job{Name: "load", Count: 3, CPU: 550}
	c.nomad.Run(t, load)
	c.nomad.AwaitRunning(t, "load", 3)
	c.awaitSizes(3, 1)
	awaitLog(t, agent.Log, "[warn]", "class=quota", "pool=preferred")
	c.awaitRecord("the ledger shows the goal met and the quota held", func(g *ledger.Group) bool {
		return g.Goal == 4 && g.Joined == 4 && len(g.Holds) == 1 && g.Holds[0].Class == refusal.Quota
	})

	// Whichever nodes are chosen have work to move, and the rest may take it.
	web := testbed.Job{Name: "web", Count: 4, CPU: 50, OnePerNode: true}
	c.nomad.Run(t, web)
	before := c.nomad.AwaitRunning(t, "web", 4)
	web.OnePerNode = false
	c.nomad.Run(t, web)

	c.crashInMidDrain(agent, func() {
		load.Count = 0
		c.nomad.Run(t, load)
	})
	c.awaitSizes(1, 0)
	c.assertMigrated(before)
	c.awaitRecord("the ledger shows one machine", func(g *ledger.Group) bool {
		return g.Goal == 1 && g.Counts == ledger.Counts{Count: 1, Running: 1, Joined: 1}
	})
	assert.Empty(t, agent.Log.Entries("Permission denied"))
	assert.Empty(t, agent.Log.Entries("keeping a node"))
}

// crashInMidDrain kills the agent during the scale-in that shrink provokes. The
// next agent finds the fallback node still at work, and any other victim empty.
func (c *cluster) crashInMidDrain(agent *rig.Rig, shrink func()) {
	slow, release := c.machineOf("fallback").Name, map[string]func(){}
	for _, m := range c.world.Machines() {
		release[m.Name] = c.nomad.Hold(c, "web", m.Name)
	}
	shrink()
	c.awaitBusyVictims("the fallback node is draining", func(names []string) bool { return slices.Contains(names, slow) })
	agent.Kill()
	require.Len(c, c.world.Machines(), 4)

	for name, release := range release {
		if name != slow {
			release()
		}
	}
	c.awaitBusyVictims("the other victims are empty", func(names []string) bool { return slices.Equal(names, []string{slow}) })
	log := agent.Log.FromNow()
	require.NoError(c, agent.Run())
	awaitLog(c.T, log, "resuming a drain", slow)
	c.awaitRecord("the slow drain is the only one left", func(g *ledger.Group) bool {
		return g.Written.After(log.Entries()[0].Time) && g.Draining == 1
	})
	require.Equal(c, 1, c.fallback.Running(), "its task is still shutting down")
	release[slow]()
}

// assertMigrated checks that each allocation, or its successor, runs on a node
// that is left, and that none of any job ended badly.
func (c *cluster) assertMigrated(before []*api.AllocationListStub) {
	survivor := c.machineOf("preferred").Name
	var want, got []string
	for _, a := range before {
		want = append(want, a.Name+" on "+survivor)
	}
	for _, a := range c.nomad.AwaitRunning(c, "web", len(before)) {
		got = append(got, a.Name+" on "+a.NodeName)
	}
	assert.ElementsMatch(c, want, got)

	all, err := c.nomad.Allocations("")
	require.NoError(c, err)
	migrated := 0
	for _, a := range all {
		assert.Contains(c, []string{api.AllocClientStatusRunning, api.AllocClientStatusComplete}, a.ClientStatus, "%s on %s", a.Name, a.NodeName)
		if a.JobID == "web" && a.NodeName != survivor {
			assert.Equal(c, "alloc is being migrated", a.DesiredDescription, "%s on %s", a.Name, a.NodeName)
			migrated++
		}
	}
	assert.GreaterOrEqual(c, migrated, len(before)-1)
}

// To this token the cluster looks idle, so the agent wants to halve it.
func TestIntegrationTokenWithoutReadJobRemovesNothing(t *testing.T) {
	c := startCluster(t, 2)
	c.nomad.Run(t, testbed.Job{Name: "web", Count: 2, CPU: 500, OnePerNode: true})
	c.nomad.AwaitRunning(t, "web", 2)
	agent := c.startAgent(c.nomad.Token(t, `
node { policy = "write" }
namespace "*" { capabilities = ["read-job"] }
namespace "default" {
  capabilities = ["list-scaling-policies"]
  variables {
    path "*" { capabilities = ["list", "read", "write"] }
  }
}`))

	awaitLog(t, agent.Log, "[error]", "cannot choose nodes to drain", `lacks read-job in namespace "default"`)
	// The agent has tried again if a later Scale has come and gone.
	_, err := agent.Log.FromNow().WaitN(testbed.Patience, 2, "scaling target")
	require.NoError(t, err)
	for _, node := range c.nomad.AwaitNodes(t, 2) {
		assert.Nil(t, node.LastDrain, node.Name)
	}
	assert.Zero(t, c.world.Count(cloudtest.Match{Service: fakegce.Service, WritesOnly: true}))
}
