package fakenomad_test

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

func (f *fixture) summary(t *testing.T, job string) api.TaskGroupSummary {
	t.Helper()
	summary, _, err := f.nomad.Jobs().Summary(job, nil)
	require.NoError(t, err)
	return summary.Summary["main"]
}

func TestNomadSummarisesJobs(t *testing.T) {
	withNode(t, cloudtest.NodeConfig{}, func(t *testing.T, f *fixture) {
		f.Place(f.nodeID, cloudtest.Alloc{Job: "placed"})
		f.Submit(fakenomad.Job{ID: "web", Type: "service", Count: 3, StartAfter: time.Minute})
		assert.Equal(t, api.TaskGroupSummary{Running: 1}, f.summary(t, "service"))
		assert.Equal(t, api.TaskGroupSummary{Running: 1}, f.summary(t, "placed"))
		assert.Equal(t, api.TaskGroupSummary{Queued: 1, Starting: 2}, f.summary(t, "web"))
		time.Sleep(time.Minute)
		assert.Equal(t, api.TaskGroupSummary{Queued: 1, Running: 2}, f.summary(t, "web"))
		_, _, err := f.nomad.Jobs().Summary("web", &api.QueryOptions{Namespace: "other"})
		assert.ErrorContains(t, err, "404")
	})
}

func TestNomadPlacesNothingOnABrokenDriver(t *testing.T) {
	withNode(t, cloudtest.NodeConfig{BrokenDriver: true}, func(t *testing.T, f *fixture) {
		f.Submit(fakenomad.Job{ID: "web", Type: "service"})
		assert.Equal(t, api.TaskGroupSummary{Queued: 1}, f.summary(t, "web"))
		nodes, _, err := f.nomad.Nodes().List(nil)
		require.NoError(t, err)
		assert.Equal(t, &api.DriverInfo{Detected: true}, nodes[0].Drivers["docker"])
		node, _ := f.Node(f.nodeID)
		assert.Zero(t, node.Work)
	})
}
