//go:build integration && linux

package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/sdk"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// Each kind of work has a datacenter of its own, and four allocations fill a node.
func TestIntegrationDemandCountsEachKindOfWaitingWork(t *testing.T) {
	t.Parallel()
	s := startScheduler(t)
	s.nodes.RunAllocations()
	jobIn := func(datacenter, id, jobType string, count int) *api.Job {
		job := newJob(id, jobType, count, 1000, 100)
		job.Datacenters = []string{datacenter}
		return job
	}
	nodeIn := func(datacenter string, i int) string {
		node := testbed.NewNode(fmt.Sprint(datacenter, i), "batch")
		node.Datacenter = datacenter
		require.NoError(t, s.nodes.Add(node))
		return node.ID
	}

	const oddID = `a/b.c+(d)["e\?`
	nodeIn("odd", 0)
	periodic := jobIn("periodic", "nightly", api.JobTypeBatch, 12).AddPeriodicConfig(&api.PeriodicConfig{Spec: new("0 0 1 1 *")})
	late := jobIn("late", "late", api.JobTypeService, 12)
	late.Update = &api.UpdateStrategy{MinHealthyTime: new(time.Millisecond), HealthyDeadline: new(time.Second), ProgressDeadline: new(2 * time.Second)}
	late.TaskGroups[0].Tasks[0].KillTimeout = new(time.Second)
	nodeIn("late", 0)
	leaving := []string{nodeIn("draining", 0), nodeIn("draining", 1), nodeIn("draining", 2)}
	s.submit(t, jobIn("odd", oddID, api.JobTypeBatch, 12), periodic, late, jobIn("draining", "web", api.JobTypeService, 12))
	_, _, err := s.Admin.Jobs().PeriodicForce("nightly", nil)
	require.NoError(t, err)
	s.AwaitRunning(t, "web", 12)

	block := map[string]string{"nomad_address": s.Address, "nomad_token": s.Token(t, testbed.DocumentedPolicy(t)), "state_dir": t.TempDir()}
	apm := demand.New(hclog.NewNullLogger(), nil)
	t.Cleanup(apm.Close)
	require.NoError(t, apm.SetConfig(block))
	records, err := ledger.Open(block, hclog.NewNullLogger(), nil)
	require.NoError(t, err)
	for _, id := range leaving {
		_, err = s.Admin.Nodes().UpdateDrain(id, &api.DrainSpec{Deadline: time.Hour}, false, nil)
		require.NoError(t, err)
	}

	needs := func(datacenter string, nodes int) func() error {
		return func() error {
			samples, err := apm.Query(fmt.Sprintf("datacenter=%s cpu=4000 memory=8192", datacenter), sdk.TimeRange{})
			if err == nil && int(samples[0].Value) != nodes {
				return fmt.Errorf("it needs %v", samples[0].Value)
			}
			return err
		}
	}
	testbed.Await(t, "a job with an odd ID needs three nodes", needs("odd", 3))
	testbed.Await(t, "a periodic job's child needs three", needs("periodic", 3))
	testbed.Await(t, "a service on three draining nodes needs three more", needs("draining", 6))
	testbed.Await(t, "a deployment past its deadline buys nothing, and is named", func() error {
		if err := needs("late", 1)(); err != nil {
			return err
		}
		all, err := records.Needs(t.Context())
		for _, n := range all {
			for _, w := range n.Unplaceable.Named {
				if w.Job == "late" && strings.Contains(w.Reason, "deadline") {
					return nil
				}
			}
		}
		return fmt.Errorf("no record names it (%w)", err)
	})
}
