//go:build integration && linux

package fakenomad_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
)

// original is a real Nomad with one client, to check what the fake copies.
type original struct {
	*testbed.Nomad
	id string
}

var worker = cloudtest.Machine{ID: "42", Name: "worker", Zone: "europe-west1-b", Type: "e2-small"}

func startOriginal(t *testing.T, nomad *testbed.Nomad) *original {
	nomad.StartClient(worker, "batch")
	return &original{nomad, nomad.AwaitNodes(t, 1)[0].ID}
}

func (o *original) runBatch(t *testing.T, name string) {
	t.Helper()
	o.Run(t, testbed.Job{Name: name, Type: api.JobTypeBatch, Count: 1, CPU: 100})
	o.AwaitRunning(t, name, 1)
}

func (o *original) drain(t *testing.T, options api.DrainOptions) {
	t.Helper()
	_, err := o.Admin.Nodes().UpdateDrainOpts(o.id, &options, nil)
	require.NoError(t, err)
}

func (o *original) awaitNode(t *testing.T, what string, accept func(*api.Node) bool) (node *api.Node) {
	t.Helper()
	testbed.Await(t, what, func() (err error) {
		if node, _, err = o.Admin.Nodes().Info(o.id, nil); err == nil && !accept(node) {
			return fmt.Errorf("the node is %s, and its last drain %+v", node.Status, node.LastDrain)
		}
		return err
	})
	return node
}

func drainIsComplete(n *api.Node) bool { return n.LastDrain.Status == api.DrainStatusComplete }

func (o *original) reported(t *testing.T, job string) (statuses []string) {
	t.Helper()
	allocs, _, err := o.Admin.Nodes().Allocations(o.id, nil)
	require.NoError(t, err)
	for _, a := range allocs {
		if a.JobID == job {
			statuses = append(statuses, a.ClientStatus)
		}
	}
	return statuses
}

func TestIntegrationNomadDrainsAsTheFakeDoes(t *testing.T) {
	t.Parallel()
	o := startOriginal(t, testbed.StartNomad(t))
	t.Run("an allocation moves the index of the list", o.index)
	t.Run("a node tells of its drivers and its age, and a job of its allocations", o.facts)
	t.Run("a deadline stops batch work", o.deadline)
	t.Run("a purge hides tasks", o.purge)
	t.Run("a shutdown replaces the metadata", o.shutdown)
}

func (o *original) index(t *testing.T) {
	// A node changes a few times as it starts, so it may take another allocation.
	jobs := 0
	testbed.Await(t, "the list's index is past its only node's", func() error {
		jobs++
		o.runBatch(t, fmt.Sprint("index-", jobs))
		nodes, list, err := o.Admin.Nodes().List(nil)
		if err == nil && list.LastIndex <= nodes[0].ModifyIndex {
			return fmt.Errorf("both are %d", list.LastIndex)
		}
		return err
	})
}

func (o *original) facts(t *testing.T) {
	nodes, _, err := o.Admin.Nodes().List(nil)
	require.NoError(t, err)
	require.Contains(t, nodes[0].Drivers, "raw_exec")
	assert.True(t, nodes[0].Drivers["raw_exec"].Detected && nodes[0].Drivers["raw_exec"].Healthy)
	node, _, err := o.Admin.Nodes().Info(o.id, nil)
	require.NoError(t, err)
	assert.Equal(t, "Cluster: Node registered", node.Events[0].Subsystem+": "+node.Events[0].Message)
	assert.WithinDuration(t, time.Now(), node.Events[0].Timestamp, 10*time.Minute)

	summary, _, err := o.Admin.Jobs().Summary("index-1", nil)
	require.NoError(t, err)
	assert.Equal(t, []api.TaskGroupSummary{{Running: 1}}, slices.Collect(maps.Values(summary.Summary)))
	_, _, err = o.Admin.Jobs().Summary("absent", nil)
	assert.ErrorContains(t, err, "404")
}

func (o *original) deadline(t *testing.T) {
	o.runBatch(t, "cut-short")
	other := cloudtest.Machine{ID: "43", Name: "other", Zone: worker.Zone, Type: worker.Type}
	o.StartClient(other, "batch")
	nodes := slices.DeleteFunc(o.AwaitNodes(t, 2), func(n *api.NodeListStub) bool { return n.ID == o.id })
	release := o.Hold(t, "cut-short", worker.Name)
	o.drain(t, api.DrainOptions{DrainSpec: &api.DrainSpec{Deadline: time.Second}})
	o.awaitNode(t, "the drain is complete", drainIsComplete)
	assert.Equal(t, []string{"running"}, o.reported(t, "cut-short"))

	want := []string{"complete"}
	if o.Minor < 11 {
		want = append(want, "running")
	}
	testbed.Await(t, "the scheduler has seen the drain", func() error {
		evals, _, err := o.Admin.Jobs().Evaluations("cut-short", nil)
		if err == nil && !slices.ContainsFunc(evals, func(e *api.Evaluation) bool {
			return e.TriggeredBy == "node-drain" && e.Status == api.EvalStatusComplete
		}) {
			return errors.New("it has not")
		}
		return err
	})
	release()
	testbed.Await(t, fmt.Sprint("the job's allocations are ", want), func() error {
		allocs, err := o.Allocations("cut-short")
		var got []string
		for _, a := range allocs {
			got = append(got, a.ClientStatus)
		}
		if slices.Sort(got); err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("they are %v", got)
		}
		return err
	})
	// Later jobs are for the first node.
	_, err := o.Admin.Nodes().ToggleEligibility(nodes[0].ID, false, nil)
	require.NoError(t, err)
	o.drain(t, api.DrainOptions{MarkEligible: true})
}

func (o *original) purge(t *testing.T) {
	o.runBatch(t, "purged")
	defer o.Hold(t, "purged", worker.Name)()
	evalID, _, err := o.Admin.Jobs().Deregister("purged", true, nil)
	require.NoError(t, err)
	if o.Minor < 8 {
		assert.Equal(t, []string{"running"}, o.reported(t, "purged"))
	} else {
		assert.Empty(t, o.reported(t, "purged"))
	}
	eval, _, err := o.Admin.Evaluations().Info(evalID, nil)
	require.NoError(t, err)
	assert.Equal(t, "job-deregister", eval.TriggeredBy)
}

func (o *original) shutdown(t *testing.T) {
	o.drain(t, api.DrainOptions{DrainSpec: &api.DrainSpec{Deadline: -1}, Meta: map[string]string{"by": "us"}})
	o.awaitNode(t, "the drain is complete", drainIsComplete)
	o.SignalClient(t, worker.Name, syscall.SIGINT)
	node := o.awaitNode(t, "our metadata is gone", func(n *api.Node) bool { return n.LastDrain.Meta["by"] == "" })
	assert.Equal(t, map[string]string{"message": "shutting down"}, node.LastDrain.Meta)
}

func TestIntegrationNomadLosesANodeAsTheFakeDoes(t *testing.T) {
	t.Parallel()
	o := startOriginal(t, testbed.StartNomadWithoutACLs(t))
	o.runBatch(t, "work")
	release := o.Hold(t, "work", worker.Name)
	meta := map[string]string{"by": "us"}
	o.drain(t, api.DrainOptions{DrainSpec: &api.DrainSpec{}, Meta: meta})

	o.SignalClient(t, worker.Name, syscall.SIGSTOP)
	o.awaitNode(t, "the node is down and drained", func(n *api.Node) bool { return n.Status == api.NodeStatusDown && drainIsComplete(n) })
	assert.Contains(t, o.reported(t, "work"), "lost")

	o.SignalClient(t, worker.Name, syscall.SIGCONT)
	back := o.awaitNode(t, "the node is back", func(n *api.Node) bool { return n.Status == api.NodeStatusReady })
	assert.Equal(t, api.NodeSchedulingIneligible, back.SchedulingEligibility)
	assert.Equal(t, meta, back.LastDrain.Meta)
	release()

	// A client of the testbed always starts with an empty data directory.
	o.StopClient(worker)
	o.StartClient(worker, "batch")
	testbed.Await(t, "a second node is eligible", func() error {
		nodes, _, err := o.Admin.Nodes().List(&api.QueryOptions{Filter: `SchedulingEligibility == "eligible"`})
		if err == nil && (len(nodes) != 1 || nodes[0].ID == o.id || nodes[0].Name != worker.Name) {
			return fmt.Errorf("%d nodes are", len(nodes))
		}
		return err
	})
}
