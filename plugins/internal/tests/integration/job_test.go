//go:build integration && linux

package integration

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
)

func testTheJob(t *testing.T) {
	d := deploy(newBatchCluster(t, startScheduler(t), 0), 2, []string{"max=50", "dry_run=true"}, "idle_delay=1s")
	d.submitWork("first", 3)
	d.awaitLogLine("dry-run plan")
	d.awaitStatus("a dry run", func(g groupStatus) bool { return g.DryRun })
	require.Zero(t, d.machines())
	agent := d.AwaitRunning(t, agentJob, 1)[0]

	// An edit must reach the agent without a new allocation.
	d.editPolicy("max=2")
	d.awaitStatus("the group at its new max", func(g groupStatus) bool { return !g.DryRun && g.Goal == 2 && g.Joined == 2 })
	require.Equal(t, agent.ID, d.AwaitRunning(t, agentJob, 1)[0].ID)
	d.editPolicy("max=50")
	d.awaitMachines(3)
	assert.Equal(t, map[string]int{"batch-spot": 3}, d.awaitPlaced("first", 3))

	// Only a relaunched target can scale in.
	d.killTarget(agent)
	require.NoError(t, d.nodes.Finish("first"))
	d.awaitMachines(0)
	assert.Contains(t, strings.Join(taskEvents(d.AwaitRunning(t, agentJob, 1)[0]), "\n"), `check "target plugin" unhealthy`)
	d.awaitStatus("an empty group", func(g groupStatus) bool { return g.State == "steady" && g.Goal == 0 })
	assert.Empty(t, d.logLines(agent, "Permission denied"))

	// With no node to look at, only the ledger knows what one holds. An agent
	// without it would buy one node first.
	d.loseHost(agent)
	d.submitWork("second", 4)
	d.awaitMachines(4)
	d.awaitPlaced("second", 4)
	successor := d.AwaitRunning(t, agentJob, 1)[0]
	assert.NotEqual(t, agent.NodeName, successor.NodeName)
	requests := d.logLines(successor, "requested capacity")
	require.NotEmpty(t, requests)
	assert.Contains(t, requests[0], "goal=4")
}

func testTheJobWithoutACLs(t *testing.T) {
	nomad, nodes := testbed.StartOpenNomadWithFakeNodes(t)
	variables := []string{"idle_delay=1s"}
	if nomad.Minor < minorWithIdentity {
		variables = append(variables, "nomad_address="+nomad.Address)
	}
	d := deploy(newBatchCluster(t, scheduler{nomad, nodes}, 0), 1, []string{"max=50"}, variables...)
	d.submitWork("work", 1)
	d.awaitMachines(1)
	d.awaitPlaced("work", 1)
	require.NoError(t, d.nodes.Finish("work"))
	d.awaitMachines(0)
}

func testFailover(t *testing.T) {
	c := newBatchCluster(t, startScheduler(t), 0)
	if c.Minor < minorWithLocks {
		t.Skip("this Nomad has no variable locks")
	}
	d := deploy(c, 2, []string{"max=50"}, "ha=true", "idle_delay=1s")
	d.submitWork("first", 2)
	d.awaitMachines(2)
	d.awaitPlaced("first", 2)
	before := d.awaitStatus("the group grown", func(g groupStatus) bool { return g.Joined == 2 })

	// A check that a standby fails would keep the deployment from succeeding.
	d.await("Nomad finds both agents healthy", func() error {
		rollout, _, err := d.Admin.Jobs().LatestDeployment(agentJob, nil)
		if err == nil && rollout.Status != api.DeploymentStatusSuccessful {
			return errors.New(rollout.StatusDescription)
		}
		return err
	})
	agents := d.AwaitRunning(t, agentJob, 2)
	leader, standby := agents[0], agents[1]
	if !d.leads(leader) {
		leader, standby = standby, leader
	}
	require.True(t, d.leads(leader))
	require.False(t, d.leads(standby))

	d.loseHost(leader)
	d.submitWork("second", 1)
	d.awaitMachines(3)
	d.awaitPlaced("second", 1)
	d.awaitStatus("another holder of the lease", func(g groupStatus) bool { return g.Joined == 3 && g.LeaseHolder != before.LeaseHolder })
	require.NoError(t, d.nodes.Finish("first"))
	d.awaitMachines(1)
	assert.Equal(t, standby.ID, d.AwaitRunning(t, agentJob, 1)[0].ID)
	assert.True(t, d.leads(standby))
}

// leads reports whether an agent has launched its plugins since it last started.
func (d *deployment) leads(a *api.AllocationListStub) bool {
	log := strings.Join(d.logLines(a), "\n")
	return strings.LastIndex(log, "serving metrics") > strings.LastIndex(log, "running in HA mode")
}

func (d *deployment) awaitLogLine(text string) {
	d.Helper()
	d.await(fmt.Sprintf("an agent has logged %q", text), func() error {
		if !slices.ContainsFunc(d.agents(), func(a *api.AllocationListStub) bool { return len(d.logLines(a, text)) > 0 }) {
			return errors.New("none has")
		}
		return nil
	})
}

// killTarget kills the process that holds the lease, having made sure that it
// belongs to this allocation.
func (d *deployment) killTarget(a *api.AllocationListStub) {
	d.Helper()
	pid := regexp.MustCompile(`"lease_holder":"[^"]*\(pid (\d+)\)`)
	d.await("the target is killed", func() error {
		status, err := d.plugin("status", "-json")
		holder := pid.FindSubmatch(status)
		if holder == nil {
			return errors.Join(err, fmt.Errorf("nobody holds the lease: %s", status))
		}
		process, err := strconv.Atoi(string(holder[1]))
		require.NoError(d, err)
		environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", process))
		if !strings.Contains(string(environment), "NOMAD_ALLOC_ID="+a.ID) {
			return errors.Join(err, fmt.Errorf("process %d is not the allocation's", process))
		}
		return syscall.Kill(process, syscall.SIGKILL)
	})
}
