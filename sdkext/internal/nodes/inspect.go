package nodes

import (
	"context"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal"
)

// fewestForAList is the number of nodes from which one list is asked for in place
// of a call for each. Nomad goes through all its allocations to make it.
const fewestForAList = 5

// inspectTogether does from one list what it can of the inspections of nodes that
// have had one before, and gives the tasks that are left. A list does not say
// how long a task may take to stop, so it serves only where that is known.
func (c *Cluster) inspectTogether(ctx context.Context, tasks []*removal.Task) []*removal.Task {
	repeats := func(t *removal.Task) bool { return t.Action == removal.Inspect && t.Earlier != nil }
	var nodeIDs []string
	for _, task := range tasks {
		if repeats(task) {
			nodeIDs = append(nodeIDs, task.NodeID)
		}
	}
	if len(nodeIDs) < fewestForAList || len(nodeIDs) > maxNamedNodes {
		return tasks
	}
	listed := map[string][]allocation{}
	if c.eachAllocation(ctx, allocationQuery{nodeIDs: nodeIDs}, func(a *allocation) { listed[a.NodeID] = append(listed[a.NodeID], *a) }) != nil {
		return tasks // Each node's own call finds the fault, if it lasts.
	}
	return slices.DeleteFunc(slices.Clone(tasks), func(task *removal.Task) (done bool) {
		if repeats(task) {
			task.Work, done = updated(*task.Earlier, listed[task.NodeID])
		}
		return done
	})
}

// updated moves the earlier work on by a list. It fails if any work is new, has
// another version of its job, is lost, or has vanished before its end.
func updated(earlier removal.Work, listed []allocation) (work removal.Work, ok bool) {
	open := map[string]removal.Allocation{}
	for _, a := range earlier.Allocations {
		if a.Phase != removal.Ended {
			open[a.ID] = a
		}
	}
	for _, entry := range listed {
		a, known := open[entry.ID]
		delete(open, entry.ID)
		phase := phaseOf(&api.Allocation{DesiredStatus: entry.DesiredStatus, ClientStatus: entry.ClientStatus})
		if phase == removal.Lost || phase != removal.Ended && (!known || a.JobVersion != entry.JobVersion) {
			return removal.Work{}, false
		}
		if !known {
			a = removal.Allocation{ID: entry.ID, Kind: kindOf(entry.JobType), JobVersion: entry.JobVersion}
		}
		a.Phase = phase
		work.Allocations = append(work.Allocations, a)
	}
	return work, len(open) == 0
}
