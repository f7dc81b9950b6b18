//go:build integration && linux

package integration

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/fit"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
)

// scheduler is a real Nomad server whose nodes are fake.
type scheduler struct {
	*testbed.Nomad
	nodes *testbed.FakeNodes
}

func startScheduler(t *testing.T) scheduler {
	nomad, nodes := testbed.StartNomadWithFakeNodes(t)
	return scheduler{nomad, nodes}
}

func newTask(name string, cpu, memoryMB int) *api.Task {
	return api.NewTask(name, "docker").Require(&api.Resources{CPU: &cpu, MemoryMB: &memoryMB})
}

// newJob returns a job with one group and one task, both called "main".
func newJob(id, jobType string, count, cpu, memoryMB int) *api.Job {
	group := api.NewTaskGroup("main", count).AddTask(newTask("main", cpu, memoryMB))
	return &api.Job{ID: &id, Type: &jobType, TaskGroups: []*api.TaskGroup{group}}
}

func (s scheduler) submit(t *testing.T, jobs ...*api.Job) {
	t.Helper()
	for _, job := range jobs {
		_, _, err := s.Admin.Jobs().Register(job, nil)
		require.NoError(t, err, *job.ID)
	}
}

// settle waits until the jobs that were submitted have been evaluated.
func (s scheduler) settle(t *testing.T) {
	t.Helper()
	require.Eventually(t, func() bool {
		pending, _, err := s.Admin.Evaluations().List(&api.QueryOptions{Params: map[string]string{"status": api.EvalStatusPending}})
		return err == nil && len(pending) == 0
	}, testbed.Patience, 50*time.Millisecond, "evaluations are pending")
}

// work returns a job's work as the plugin would read it, all of it waiting.
func (s scheduler) work(t *testing.T, id string) (waiting []fit.Waiting) {
	t.Helper()
	job, _, err := s.Admin.Jobs().Info(id, nil)
	require.NoError(t, err)
	for i, w := range fit.WorkOf(job) {
		waiting = append(waiting, fit.Waiting{Work: w, Count: *job.TaskGroups[i].Count})
	}
	return waiting
}

func (s scheduler) node(t *testing.T, id string) *fit.Node {
	t.Helper()
	node, _, err := s.Admin.Nodes().Info(id, nil)
	require.NoError(t, err)
	return fit.NodeOf(node)
}

// holding returns the allocations that hold room and match a filter.
func (s scheduler) holding(t *testing.T, filter string, args ...any) (stubs []*fit.AllocStub) {
	t.Helper()
	_, err := s.Admin.Raw().Query("/v1/allocations", &stubs, &api.QueryOptions{
		Params: map[string]string{"resources": "true", "task_states": "false"},
		Filter: `(ClientStatus == "pending" or ClientStatus == "running") and ` + fmt.Sprintf(filter, args...),
	})
	require.NoError(t, err)
	return stubs
}

// stored returns a shape as it comes back from the ledger.
func stored(t *testing.T, shape fit.Shape) (back fit.Shape) {
	t.Helper()
	text, err := json.Marshal(shape)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &back))
	return back
}

func total(waiting []fit.Waiting) (n int) {
	for _, item := range waiting {
		n += item.Count
	}
	return n
}
