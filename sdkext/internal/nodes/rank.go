package nodes

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"

	"github.com/hashicorp/nomad-autoscaler/sdk"
	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
)

// load is what a candidate for a scale-in holds.
type load struct {
	*detail
	// cpu and memoryMB are those of its running allocations.
	cpu, memoryMB int64
	// work and system are set if it has an allocation of that kind that is not already stopping.
	work, system bool
}

func (l *load) add(a *allocation) {
	if a.DesiredStatus == api.AllocDesiredStatusRun {
		l.work, l.system = l.work || a.JobType != api.JobTypeSystem, l.system || a.JobType == api.JobTypeSystem
	}
	if a.ClientStatus == api.AllocClientStatusRunning {
		for _, task := range a.AllocatedResources.Tasks {
			l.cpu, l.memoryMB = l.cpu+task.CPU.Shares, l.memoryMB+task.Memory.MemoryMB
		}
	}
}

// busy is the measure of the agent's least_busy, with its rounding.
func (l *load) busy() float64 {
	percent := func(used, of int64) float64 {
		if of <= 0 {
			return 100
		}
		return math.Ceil(100 * float64(used) / float64(of))
	}
	return math.Ceil((percent(l.cpu, l.allocatableCPU) + percent(l.memoryMB, l.allocatableMemoryMB)) / 2)
}

// Rank orders the candidates as the agent's selector of that name does, best victim
// first, and leaves out those that it would not accept. idle are those of them that
// have no work but system jobs. The agent's selectors make a call for each node,
// where this reads one list.
func (c *Cluster) Rank(ctx context.Context, strategy string, candidates []string) (ranked, idle []string, err error) {
	if _, err := nomadapi.CheckSight(ctx, c.client, nil); err != nil {
		return nil, nil, err
	}
	loads, err := c.loads(ctx, candidates, strategy == sdk.TargetNodeSelectorStrategyLeastBusy)
	if err != nil {
		return nil, nil, err
	}
	switch strategy {
	case sdk.TargetNodeSelectorStrategyLeastBusy:
		slices.SortStableFunc(loads, func(a, b *load) int { return cmp.Compare(a.busy(), b.busy()) })
	case sdk.TargetNodeSelectorStrategyEmpty:
		loads = slices.DeleteFunc(loads, func(l *load) bool { return l.work || l.system })
	case sdk.TargetNodeSelectorStrategyEmptyIgnoreSystemJobs:
		loads = slices.DeleteFunc(loads, func(l *load) bool { return l.work })
	case sdk.TargetNodeSelectorStrategyOldestCreateIndex:
		slices.Reverse(loads)
	case sdk.TargetNodeSelectorStrategyNewestCreateIndex:
	default:
		return nil, nil, fmt.Errorf("there is no node selector %q", strategy)
	}
	for _, l := range loads {
		if ranked = append(ranked, l.id); !l.work {
			idle = append(idle, l.id)
		}
	}
	return ranked, idle, nil
}

// loads gives the newest node first, and leaves out the agent's own.
func (c *Cluster) loads(ctx context.Context, candidates []string, withResources bool) ([]*load, error) {
	ownNodeID, err := c.ownNode(ctx)
	if err != nil {
		return nil, err
	}
	all, err := c.listings.latest(ctx)
	if err != nil {
		return nil, err
	}
	wanted := make(map[string]bool, len(candidates))
	for _, id := range candidates {
		wanted[id] = id != ownNodeID
	}
	stubs := slices.DeleteFunc(slices.Clone(all), func(stub *api.NodeListStub) bool { return !wanted[stub.ID] })
	details, err := c.details.of(ctx, c.client, stubs, all)
	if err != nil || len(details) == 0 {
		return nil, err
	}

	loads, byID := make([]*load, len(details)), make(map[string]*load, len(details))
	for i, d := range details {
		loads[i] = &load{detail: d}
		byID[d.id] = loads[i]
	}
	return loads, c.eachAllocation(ctx, allocationQuery{nodeIDs: candidates, unended: true, withResources: withResources}, func(a *allocation) {
		if l := byID[a.NodeID]; l != nil {
			l.add(a)
		}
	})
}

// ownNode gives the node that runs the agent, if it is a Nomad job. While that
// is unknown any victim could be the agent itself, so there is none.
func (c *Cluster) ownNode(ctx context.Context) (string, error) {
	c.mu.Lock()
	allocID, nodeID := c.allocID, c.ownNodeID
	c.mu.Unlock()
	if allocID == "" {
		return nodeID, nil
	}

	alloc, _, err := c.client.Allocations().Info(allocID, new(api.QueryOptions).WithContext(ctx))
	switch {
	case err == nil:
		nodeID = alloc.NodeID
	case nomadapi.StatusCode(err) != http.StatusNotFound: // Not found means a job of another cluster.
		return "", fmt.Errorf("finding the agent's own node: %w", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.allocID, c.ownNodeID = "", nodeID
	return nodeID, nil
}
