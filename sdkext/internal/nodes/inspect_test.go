package nodes

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal"
)

// inspectAgain gives the next inspection of each task's node.
func inspectAgain(t *testing.T, c *Cluster, earlier []*removal.Task) (tasks []*removal.Task) {
	for _, task := range earlier {
		tasks = append(tasks, &removal.Task{NodeID: task.NodeID, Mark: markWithTerms, Earlier: &task.Work})
	}
	c.Do(t.Context(), tasks)
	return tasks
}

func inspectEach(t *testing.T, c *Cluster, nodeIDs []string) (tasks []*removal.Task) {
	for _, id := range nodeIDs {
		tasks = append(tasks, new(do(t, c, removal.Task{NodeID: id})))
	}
	return tasks
}

func addNodes(nomad *fakenomad.Nomad, n int, work ...cloudtest.Alloc) (ids []string) {
	for range n {
		ids = append(ids, nomad.AddNode("worker", cloudtest.NodeConfig{Class: "batch", Work: work}, nil))
	}
	return ids
}

func TestOneListFindsWhatEachNodesOwnCallWould(t *testing.T) {
	for name, c := range map[string]struct {
		change   func(*cloudtest.World, *removal.Task)
		ownCalls int
	}{
		"nothing changes": {func(*cloudtest.World, *removal.Task) {}, 0},
		"work ends":       {func(w *cloudtest.World, n *removal.Task) { fakenomad.In(w).FinishWork(n.NodeID) }, 0},
		"work is stopping": {func(w *cloudtest.World, n *removal.Task) {
			fakenomad.In(w).Drain(n.NodeID, api.DrainSpec{Deadline: -1}, nil)
		}, 0},
		"work is placed": {func(w *cloudtest.World, n *removal.Task) {
			fakenomad.In(w).Place(n.NodeID, cloudtest.Alloc{KillTimeout: time.Minute})
		}, 1},
		"work is purged": {func(w *cloudtest.World, n *removal.Task) { fakenomad.In(w).PurgeJobs(n.NodeID) }, 1},
		"work is lost":   {func(w *cloudtest.World, n *removal.Task) { fakenomad.In(w).Partition(n.NodeID) }, 1},
		"the job has changed": {func(_ *cloudtest.World, n *removal.Task) {
			n.Work.Allocations[0].JobVersion, n.Work.Allocations[0].StopsWithin = 7, time.Second
		}, 1},
		"the list fails": {func(w *cloudtest.World, _ *removal.Task) {
			w.Inject(cloudtest.Fault{Op: "allocations.list", Status: http.StatusInternalServerError})
		}, fewestForAList},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				world := cloudtest.New(t, cloudtest.Config{})
				ids := addNodes(fakenomad.In(world), fewestForAList, cloudtest.Alloc{KillTimeout: time.Hour})
				cluster := clusterOf(t, fakenomad.In(world).ClientConfig())
				earlier := inspectEach(t, cluster, ids)
				c.change(world, earlier[0])
				time.Sleep(time.Minute)

				world.ResetCalls()
				together := inspectAgain(t, cluster, earlier)
				assert.Equal(t, c.ownCalls, world.Count(cloudtest.Match{Op: "node.allocations"}))
				for i, alone := range inspectEach(t, cluster, ids) {
					require.NoError(t, together[i].Err)
					assert.Equal(t, alone.Work, together[i].Work)
				}
			})
		})
	}
}

func TestAListProvesNothingToATokenThatCannotSeeEverything(t *testing.T) {
	world := cloudtest.New(t, cloudtest.Config{})
	ids := addNodes(fakenomad.In(world), fewestForAList, cloudtest.Alloc{Hidden: true})
	config := fakenomad.In(world).ClientConfig()
	earlier := inspectEach(t, clusterOf(t, config), ids)
	config.HttpClient = &http.Client{Transport: refusing{world, "/v1/job/", http.StatusForbidden}}
	for _, task := range inspectAgain(t, clusterOf(t, config), earlier) {
		assert.ErrorContains(t, task.Err, "lacks read-job")
	}
}
