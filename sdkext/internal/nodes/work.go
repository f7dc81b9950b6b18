package nodes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
)

const (
	// defaultKillTimeout is Nomad's, for a task that names none.
	defaultKillTimeout = 5 * time.Second
	// lookMaxAge is how old a last look's list may get before it is asked for again.
	lookMaxAge = time.Second
	// maxLookLists lets a look end where Nomad is slow and some node always changes.
	maxLookLists = 3
)

// work lists a node's allocations, as far as the token may see them.
func (c *Cluster) work(ctx context.Context, nodeID string) (work removal.Work, err error) {
	allocs, _, err := c.client.Nodes().Allocations(nodeID, new(api.QueryOptions).WithContext(ctx))
	if err != nil {
		return work, fmt.Errorf("listing the allocations of node %s: %w", nodeID, err)
	}
	return workOf(allocs), nil
}

func workOf(allocs []*api.Allocation) (work removal.Work) {
	for _, alloc := range allocs {
		job := cmp.Or(alloc.Job, &api.Job{})
		work.Allocations = append(work.Allocations, removal.Allocation{
			ID: alloc.ID, Kind: kindOf(valueOr(job.Type, "")), Phase: phaseOf(alloc),
			StopsWithin: stopsWithin(job, alloc.TaskGroup), JobVersion: valueOr(job.Version, 0),
		})
	}
	return work
}

// kindOf takes a type that it does not know for work that no deadline may stop.
func kindOf(jobType string) removal.Kind {
	switch jobType {
	case api.JobTypeService:
		return removal.Service
	case api.JobTypeSystem:
		return removal.System
	default:
		return removal.Batch
	}
}

// phaseOf goes by what the client reports. An allocation that the server has
// told to stop may be writing its last data for minutes yet.
func phaseOf(alloc *api.Allocation) removal.Phase {
	switch {
	case alloc.ClientStatus == api.AllocClientStatusLost && !tasksAreDead(alloc):
		return removal.Lost
	case alloc.ClientTerminalStatus():
		return removal.Ended
	case alloc.ServerTerminalStatus():
		return removal.Stopping
	default:
		return removal.Wanted
	}
}

func tasksAreDead(alloc *api.Allocation) bool {
	for _, state := range alloc.TaskStates {
		if state == nil || state.State != "dead" {
			return false
		}
	}
	return len(alloc.TaskStates) > 0
}

// stopsWithin adds the tasks up, since leaders and sidecars stop in turn.
func stopsWithin(job *api.Job, groupName string) (total time.Duration) {
	i := slices.IndexFunc(job.TaskGroups, func(g *api.TaskGroup) bool { return g != nil && valueOr(g.Name, "") == groupName })
	if i < 0 {
		return defaultKillTimeout
	}
	for _, task := range job.TaskGroups[i].Tasks {
		total += task.ShutdownDelay + valueOr(task.KillTimeout, defaultKillTimeout)
	}
	return total + valueOr(job.TaskGroups[i].ShutdownDelay, 0)
}

func valueOr[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}

// completeInspections adds what holds for the whole cluster, with one set of
// calls for all nodes. Finding nothing proves little without it.
func (c *Cluster) completeInspections(ctx context.Context, tasks []*removal.Task) {
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(t *removal.Task) bool {
		return t.Action != removal.Inspect || t.Err != nil || !t.First && t.Work.Has(removal.Stopping, removal.Service, removal.Batch)
	})
	if len(tasks) == 0 {
		return
	}
	var proved bool
	var stoppedAt time.Time
	err := guard.Call(func() (err error) {
		if proved, err = nomadapi.CheckSight(ctx, c.client, nil); err == nil && slices.ContainsFunc(tasks, func(t *removal.Task) bool { return t.First }) {
			stoppedAt = c.jobStoppedAt(ctx)
		}
		return err
	})
	for _, task := range tasks {
		if task.Err, task.Work.Partial = err, !proved; task.First {
			task.Work.JobStoppedAt = stoppedAt
		}
	}
}

// jobStoppedAt gives the last time that a job was stopped, or the present if
// Nomad will not say. The evaluation is all that a purge leaves of a job, and
// does not say where its tasks were.
func (c *Cluster) jobStoppedAt(ctx context.Context) time.Time {
	query := &api.QueryOptions{Namespace: api.AllNamespacesNamespace, Filter: `TriggeredBy == "job-deregister"`, Reverse: true, PerPage: 1}
	evals, _, err := c.client.Evaluations().List(query.WithContext(ctx))
	switch {
	case err != nil:
		return time.Now()
	case len(evals) == 0:
		return time.Time{}
	default:
		return time.Unix(0, evals[0].CreateTime)
	}
}

// LastLook reads the work on the nodes, and then all nodes, sharing no list with
// any other reader. In that order, a node that is still ineligible cannot have
// been given work in between.
func (c *Cluster) LastLook(ctx context.Context, policy *Policy, nodeIDs []string) (removal.View, error) {
	found, places := make([]removal.Work, len(nodeIDs)), make([]int, len(nodeIDs))
	for i := range places {
		places[i] = i
	}
	if err := cmp.Or(guard.Each(places, nomadapi.Concurrency, func(i int) (err error) {
		found[i], err = c.work(ctx, nodeIDs[i])
		return err
	})...); err != nil {
		return removal.View{}, err
	}
	nodes, err := c.presentNodes(ctx, policy)
	view := removal.View{Nodes: nodes, Work: make(map[string]removal.Work, len(nodeIDs))}
	for i, id := range nodeIDs {
		view.Work[id] = found[i]
	}
	return view, err
}

// presentNodes lists again if the list has aged while its nodes were read, as
// when thousands are new to us or another group is reading its own. The next
// round reads only those that have changed since.
func (c *Cluster) presentNodes(ctx context.Context, policy *Policy) ([]inventory.Node, error) {
	for lists := 1; ; lists++ {
		all, err := c.listings.fetch(ctx)
		if err != nil {
			return nil, err
		}
		listedAt := time.Now()
		nodes, err := c.nodes(ctx, policy, all.stubs, all.stubs)
		if err != nil || time.Since(listedAt) <= lookMaxAge || lists == maxLookLists {
			return nodes, err
		}
	}
}
