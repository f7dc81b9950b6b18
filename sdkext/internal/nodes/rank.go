package nodes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/sdk"
	"github.com/hashicorp/nomad-autoscaler/sdk/helper/scaleutils/nodeselector"
	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
)

// Rank orders the candidates by one of the agent's selectors, best victim first, and
// leaves out those that it does not accept.
func (c *Cluster) Rank(ctx context.Context, strategy string, candidates []string, log hclog.Logger) ([]string, error) {
	if _, err := nomadapi.CheckSight(ctx, c.client, nil); err != nil {
		return nil, err
	}
	ownNodeID, err := c.ownNode(ctx)
	if err != nil {
		return nil, err
	}
	query := &api.QueryOptions{Params: map[string]string{"resources": "true"}}
	stubs, _, err := c.client.Nodes().List(query.WithContext(ctx))
	if err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	wanted := make(map[string]bool, len(candidates))
	for _, id := range candidates {
		wanted[id] = id != ownNodeID
	}
	stubs = slices.DeleteFunc(stubs, func(stub *api.NodeListStub) bool { return !wanted[stub.ID] })

	failure := &selectorLog{Logger: log}
	selector, err := nodeselector.NewSelector(map[string]string{sdk.TargetConfigNodeSelectorStrategy: strategy}, c.client, failure)
	if err != nil {
		return nil, err
	}
	var ranked []string
	for _, stub := range selector.Select(stubs, len(stubs)) {
		ranked = append(ranked, stub.ID)
	}
	if failure.first != nil {
		return nil, failure.first
	}
	return ranked, nil
}

// Idle gives those of the nodes that have no work but system jobs. It takes one
// call, however many there are.
func (c *Cluster) Idle(ctx context.Context, nodeIDs []string) ([]string, error) {
	query := &api.QueryOptions{
		Namespace: api.AllNamespacesNamespace, Params: map[string]string{"task_states": "false"},
		Filter: `ClientStatus != "complete" and ClientStatus != "failed" and ClientStatus != "lost"`,
	}
	allocs, _, err := c.client.Allocations().List(query.WithContext(ctx))
	if err != nil {
		return nil, fmt.Errorf("listing allocations: %w", err)
	}
	busy := map[string]bool{}
	for _, alloc := range allocs {
		// One that is already stopping would not be evicted.
		if alloc.JobType != api.JobTypeSystem && alloc.DesiredStatus == api.AllocDesiredStatusRun {
			busy[alloc.NodeID] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(nodeIDs), func(id string) bool { return busy[id] }), nil
}

// selectorLog catches the errors of the agent's selectors, which only log them,
// once for each node, and then answer as if no node qualified.
type selectorLog struct {
	hclog.Logger
	first error
}

func (l *selectorLog) Error(message string, fields ...any) {
	if l.first != nil {
		return
	}
	l.first = errors.New(message)
	for _, field := range fields {
		if err, ok := field.(error); ok {
			l.first = fmt.Errorf("%s: %w", message, err)
		}
	}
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
