//go:build integration && linux

package nodes

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
)

// busyNode is a real client that runs the job "work" in the namespace "team-a".
type busyNode struct {
	nomad   *testbed.Nomad
	id      string
	allocID string
}

func TestIntegrationNodes(t *testing.T) {
	t.Setenv("NOMAD_ALLOC_ID", "")
	nomad := testbed.StartNomad(t)
	nomad.StartClient(cloudtest.Machine{ID: "42", Name: "worker", Zone: "europe-west1-b", Type: "e2-small"}, "batch")
	_, err := nomad.Admin.Namespaces().Register(&api.Namespace{Name: "team-a"}, nil)
	require.NoError(t, err)
	node := busyNode{nomad: nomad, id: nomad.AwaitNodes(t, 1)[0].ID}
	// A drain leaves a batch job running, so one job serves until a drain is forced.
	nomad.Run(t, testbed.Job{Name: "work", Namespace: "team-a", Type: api.JobTypeBatch, Count: 1, CPU: 100})
	node.allocID = nomad.AwaitRunning(t, "work", 1)[0].ID

	t.Run("hidden work never makes a node look empty", node.hiddenWork)
	t.Run("the documented policy sees all work", node.visibleWork)
	t.Run("a workload identity may scale in", node.workloadIdentity)
	t.Run("a running drain is taken back", node.takenBack)
	t.Run("a drain is paused for batch work", node.paused)
	t.Run("a complete drain is not the end of its tasks", node.forcedDrain)
	t.Run("a drain that Nomad has forgotten is resubmitted", node.forgottenDrain)
	t.Run("only a later cordon voids our mark", node.cordons)
	t.Run("a purged job leaves a trace", node.purged)
}

func TestIntegrationNodesWithoutACLs(t *testing.T) {
	nomad := testbed.StartNomadWithoutACLs(t)
	proved, err := nomadapi.CheckSight(t.Context(), nomad.Admin, func(string) error {
		return errors.New("the first call should have shown that ACLs are off")
	})
	assert.NoError(t, err)
	assert.True(t, proved)

	// A task's socket to Nomad asks for its identity even so.
	nomad.StartClient(cloudtest.Machine{ID: "42", Name: "worker", Zone: "europe-west1-b", Type: "e2-small"}, "batch")
	nomad.Run(t, testbed.Job{Name: "work", Count: 1, CPU: 100})
	identity := &api.Config{Address: nomad.Address, SecretID: nomad.WorkloadToken(t, api.DefaultNamespace, "work", "")}
	proved, err = nomadapi.CheckSight(t.Context(), clusterOf(t, identity).client, nil)
	assert.NoError(t, err)
	assert.True(t, proved, "with a workload identity")
}

// The list of allocations gives resources by task, where the agent's selector reads their sum.
func TestIntegrationListsAgreeWithEachNodesOwnCall(t *testing.T) {
	t.Setenv("NOMAD_ALLOC_ID", "")
	nomad, clients := testbed.StartNomadWithFakeNodes(t)
	clients.RunAllocations()
	random := rand.New(rand.NewPCG(1, 0))
	var ids []string
	for i := range 20 {
		node := testbed.NewNode(fmt.Sprint("worker-", i), "batch")
		node.ReservedResources.Cpu.CpuShares, node.ReservedResources.Memory.MemoryMB = random.Uint64N(2000), random.Uint64N(4000)
		require.NoError(t, clients.Add(node))
		if ids = append(ids, node.ID); i%5 == 0 {
			continue
		}
		group := api.NewTaskGroup("main", 1)
		for j := range 1 + random.IntN(3) {
			task := api.NewTask(fmt.Sprint("task-", j), "docker").Require(&api.Resources{CPU: new(50 + random.IntN(500)), MemoryMB: new(50 + random.IntN(1000))})
			group.AddTask(task)
		}
		job := &api.Job{ID: &node.Name, Type: new([]string{"service", "batch", "system"}[i%3]), TaskGroups: []*api.TaskGroup{group}}
		_, _, err := nomad.Admin.Jobs().Register(job.Constrain(api.NewConstraint("${node.unique.id}", "=", node.ID)), nil)
		require.NoError(t, err)
		nomad.AwaitRunning(t, node.Name, 1)
	}
	cluster := clusterOf(t, &api.Config{Address: nomad.Address, SecretID: nomad.Token(t, testbed.DocumentedPolicy(t))})
	assertRanksAsStock(t, cluster, ids[1:])

	earlier := inspectEach(t, cluster, ids)
	require.NoError(t, clients.Finish("worker-1"))
	var together []*removal.Task
	for _, task := range earlier {
		together = append(together, &removal.Task{NodeID: task.NodeID, Earlier: &task.Work})
	}
	assert.Empty(t, cluster.inspectTogether(t.Context(), together), "the list serves for all")
	for i, alone := range inspectEach(t, cluster, ids) {
		assert.Equal(t, alone.Work, together[i].Work)
	}
}

func (n busyNode) cluster(t *testing.T, rules string) *Cluster {
	return clusterOf(t, &api.Config{Address: n.nomad.Address, SecretID: n.nomad.Token(t, rules)})
}

func (n busyNode) inspect(t *testing.T, c *Cluster) removal.Work {
	t.Helper()
	task := do(t, c, removal.Task{Action: removal.Inspect, NodeID: n.id, First: true})
	require.NoError(t, task.Err)
	return task.Work
}

func awaitDrained(t *testing.T, c *Cluster) {
	t.Helper()
	testbed.Await(t, "the drain is complete", func() error {
		if readOnlyNode(t, c).Draining {
			return errors.New("it is still running")
		}
		return nil
	})
}

func (n busyNode) hiddenWork(t *testing.T) {
	const nodesOnly = `node { policy = "write" }` + "\n"
	documented := testbed.DocumentedPolicy(t)
	for name, c := range map[string]struct{ rules, blamed string }{
		"no namespace":            {nodesOnly, "*"},
		"the default namespace":   {nodesOnly + `namespace "default" { policy = "read" }`, "*"},
		"a closer rule":           {documented + `namespace "team-a" { capabilities = ["scale-job"] }`, "team-a"},
		"a rule for variables":    {documented + `namespace "team-a" { variables { path "x" { capabilities = ["read"] } } }`, "team-a"},
		"a denied namespace":      {documented + `namespace "team-a" { policy = "deny" }`, "team-a"},
		"a denied pattern":        {documented + `namespace "team-*" { policy = "deny" }`, "team-*"},
		"a denial given in JSON":  {`{"node": {"policy": "write"}, "namespace": {"*": {"policy": "read"}, "team-a": {"policy": "deny"}}}`, "team-a"},
		"a denial in a JSON list": {`{"node": {"policy": "write"}, "namespace": [{"*": {"policy": "read"}}, {"team-a": {"policy": "deny"}}]}`, "team-a"},
		"a comment in a denial":   {documented + `namespace /* secret */ "team-a" { policy = "deny" }`, "team-a"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, policy := n.cluster(t, c.rules), policyOf(t, "empty")
			allocs, _, err := cluster.client.Nodes().Allocations(n.id, nil)
			require.NoError(t, err, "Nomad gives no sign that it hides anything")
			require.Empty(t, allocs)

			want := `lacks read-job in namespace "` + c.blamed + `"`
			ranked, _, err := cluster.Rank(t.Context(), policy.Selector, []string{n.id})
			assert.ErrorContains(t, err, want)
			assert.Empty(t, ranked)
			assert.ErrorContains(t, do(t, cluster, removal.Task{Action: removal.Inspect, NodeID: n.id}).Err, want)
		})
	}
}

func (n busyNode) visibleWork(t *testing.T) {
	rank := func(selector string) []string {
		ranked, _, err := n.cluster(t, testbed.DocumentedPolicy(t)).Rank(t.Context(), policyOf(t, selector).Selector, []string{n.id})
		require.NoError(t, err)
		return ranked
	}
	assert.Empty(t, rank("empty"))
	assert.Equal(t, []string{n.id}, rank("least_busy"))
	t.Setenv("NOMAD_ALLOC_ID", n.allocID)
	assert.Empty(t, rank("least_busy"), "the agent's own node")
	t.Setenv("NOMAD_ALLOC_ID", "00000000-0000-0000-0000-000000000001")
	assert.Equal(t, []string{n.id}, rank("least_busy"), "the agent is a job of another cluster")
}

func (n busyNode) workloadIdentity(t *testing.T) {
	check := func(rules string) (bool, error) {
		token := n.nomad.WorkloadToken(t, "team-a", "work", rules)
		return nomadapi.CheckSight(t.Context(), clusterOf(t, &api.Config{Address: n.nomad.Address, SecretID: token}).client, nil)
	}
	proved, err := check(testbed.DocumentedPolicy(t))
	require.NoError(t, err)
	assert.Equal(t, n.nomad.Minor >= 11, proved)

	_, err = check(`node { policy = "write" }`)
	assert.ErrorContains(t, err, `lacks read-job in namespace "*"`)
	proved, err = check(testbed.DocumentedPolicy(t) + `namespace "team-b" { policy = "deny" }`)
	assert.True(t, err != nil || !proved, "a denial is either found or not ruled out")
}

func (n busyNode) takenBack(t *testing.T) {
	cluster := n.cluster(t, testbed.DocumentedPolicy(t))
	require.NoError(t, do(t, cluster, removal.Task{Action: removal.Drain, NodeID: n.id}).Err)
	node := readOnlyNode(t, cluster)
	assert.True(t, node.Draining)
	assert.Equal(t, &markWithTerms, node.Mark)
	assert.Equal(t, "42", node.MachineID)
	assert.True(t, n.inspect(t, cluster).Has(removal.Wanted, removal.Batch))

	require.NoError(t, do(t, cluster, removal.Task{Action: removal.Release, NodeID: n.id}).Err)
	node = readOnlyNode(t, cluster)
	assert.True(t, node.Selectable)
	assert.Nil(t, node.Mark)
	assert.Equal(t, n.allocID, n.nomad.AwaitRunning(t, "work", 1)[0].ID)
}

func (n busyNode) paused(t *testing.T) {
	cluster := n.cluster(t, testbed.DocumentedPolicy(t))
	require.NoError(t, do(t, cluster, removal.Task{Action: removal.Drain, NodeID: n.id, Deadline: time.Hour}).Err)
	assert.Equal(t, time.Hour, readOnlyNode(t, cluster).DrainDeadline)
	require.NoError(t, do(t, cluster, removal.Task{Action: removal.LiftDeadline, NodeID: n.id}).Err)
	lifted, _, err := n.nomad.Admin.Nodes().Info(n.id, nil)
	require.NoError(t, err)
	assert.Zero(t, lifted.DrainStrategy.Deadline)
	assert.True(t, lifted.DrainStrategy.ForceDeadline.IsZero())

	require.NoError(t, do(t, cluster, removal.Task{Action: removal.Pause, NodeID: n.id}).Err)
	node, want := readOnlyNode(t, cluster), markWithTerms
	want.Waiting = true
	assert.Equal(t, &want, node.Mark)
	assert.False(t, node.Eligible || node.Draining)
	assert.Equal(t, []removal.Allocation{{ID: n.allocID, Kind: removal.Batch, Phase: removal.Wanted, StopsWithin: 10 * time.Minute}}, n.inspect(t, cluster).Allocations)
}

func (n busyNode) purged(t *testing.T) {
	cluster := n.cluster(t, testbed.DocumentedPolicy(t))
	assert.Zero(t, n.inspect(t, cluster).JobStoppedAt)
	_, _, err := n.nomad.Admin.Jobs().Deregister("web", false, nil)
	require.NoError(t, err)
	before := time.Now()
	_, _, err = n.nomad.Admin.Jobs().Deregister("work", true, &api.WriteOptions{Namespace: "team-a"})
	require.NoError(t, err)
	after := time.Now()
	assert.WithinRange(t, n.inspect(t, cluster).JobStoppedAt, before, after)
}

func (n busyNode) forcedDrain(t *testing.T) {
	cluster := n.cluster(t, testbed.DocumentedPolicy(t))
	release := n.nomad.Hold(t, "work", "worker")
	require.NoError(t, do(t, cluster, removal.Task{Action: removal.Drain, NodeID: n.id, Deadline: -1}).Err)
	awaitDrained(t, cluster)
	assert.Equal(t, &markWithTerms, readOnlyNode(t, cluster).Mark, "the intent outlives the drain")
	assert.True(t, n.inspect(t, cluster).Has(removal.Stopping, removal.Batch))

	release()
	n.nomad.AwaitRunning(t, "work", 0)
	assert.False(t, n.inspect(t, cluster).Has(removal.Lost, removal.Batch))

	require.NoError(t, do(t, cluster, removal.Task{Action: removal.Release, NodeID: n.id}).Err)
	node := readOnlyNode(t, cluster)
	assert.True(t, node.Selectable)
	assert.True(t, node.Mark == nil || node.Mark.Keep, "a later cordon would pass for our finished drain")
}

// This is the usual order of a scale-in: a job shrinks, and its node is chosen
// while the task is still shutting down.
func (n busyNode) forgottenDrain(t *testing.T) {
	cluster := n.cluster(t, testbed.DocumentedPolicy(t))
	job := testbed.Job{Name: "web", Count: 1, CPU: 100}
	n.nomad.Run(t, job)
	id := n.nomad.AwaitRunning(t, "web", 1)[0].ID
	release := n.nomad.Hold(t, "web", "worker")
	job.Count = 0
	n.nomad.Run(t, job)
	testbed.Await(t, "the task is told to stop", func() error {
		alloc, _, err := n.nomad.Admin.Allocations().Info(id, nil)
		if err == nil && !alloc.ServerTerminalStatus() {
			return errors.New("it is not")
		}
		return err
	})
	require.NoError(t, do(t, cluster, removal.Task{Action: removal.Drain, NodeID: n.id}).Err)

	release()
	n.nomad.AwaitRunning(t, "web", 0)
	require.NoError(t, do(t, cluster, removal.Task{Action: removal.Resubmit, NodeID: n.id}).Err)
	awaitDrained(t, cluster)
	assert.Equal(t, &markWithTerms, readOnlyNode(t, cluster).Mark)
}

func (n busyNode) cordons(t *testing.T) {
	cluster := n.cluster(t, testbed.DocumentedPolicy(t))
	reopenAndCordon := func() {
		for _, eligible := range []bool{true, false} {
			_, err := n.nomad.Admin.Nodes().ToggleEligibility(n.id, eligible, nil)
			require.NoError(t, err)
		}
	}
	reopenAndCordon()
	require.NoError(t, do(t, cluster, removal.Task{Action: removal.Drain, NodeID: n.id}).Err)
	awaitDrained(t, cluster)
	assert.Equal(t, &markWithTerms, readOnlyNode(t, cluster).Mark)

	reopenAndCordon()
	assert.Nil(t, readOnlyNode(t, cluster).Mark)
}
