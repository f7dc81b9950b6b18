// Package nodes is a target's view of Nomad: it lists and identifies nodes,
// ranks them as the agent's selectors do, and drains them.
package nodes

import (
	"context"
	"os"
	"sync"

	"github.com/hashicorp/nomad-autoscaler/sdk/helper/scaleutils"
	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/semaphore"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// Cluster is shared by all groups of a plugin.
type Cluster struct {
	client   *api.Client
	listings *listings
	details  *details
	watches  *watches
	hostname string

	mu sync.Mutex
	// allocID is the agent's allocation until ownNodeID has been looked up.
	allocID, ownNodeID string
}

// NewCluster returns a cluster that has read nothing yet.
func NewCluster(client *api.Client, identify func(map[string]string) provider.Identity) *Cluster {
	hostname, _ := os.Hostname() // Without one, no node is taken for ours by name.
	return &Cluster{
		client: client, listings: &listings{client: client, turn: semaphore.NewWeighted(1)},
		details: &details{identify: identify, turn: semaphore.NewWeighted(1), byID: map[string]*detail{}},
		watches: &watches{nodeIDs: map[string]bool{}},
		allocID: os.Getenv("NOMAD_ALLOC_ID"), hostname: hostname,
	}
}

// Inherit takes over, before the first read, what the cluster from before a
// reload knows of each node. That is safe whatever the new client talks to,
// since it is used only for a node with the same ID and index.
func (c *Cluster) Inherit(former *Cluster) { c.details = former.details }

// Read gives the nodes that bear on a policy. With everyNode it gives those of
// other pools and dead ones too, which is what proves that a machine has none.
func (c *Cluster) Read(ctx context.Context, policy *Policy, everyNode bool) (reading inventory.NomadReading) {
	all, err := c.listings.get(ctx, policy)
	if err != nil {
		return inventory.NomadReading{Err: err}
	}
	// A notice may call for a drain at any time. A failure is left to the next
	// reading, and to Rank, which does not go on without the answer.
	_, _ = c.ownNode(ctx)
	stubs := all
	if !everyNode {
		stubs = relevant(all, policy)
	}
	reading.Nodes, reading.Err = c.nodes(ctx, policy, stubs, all)
	unsettled := func(counts func(*api.NodeListStub) bool) bool {
		_, err := scaleutils.FilterNodesWithOptions(all, counts, policy.filter)
		return err != nil
	}
	reading.Unsettled = unsettled(policy.pool.IsPoolMember)
	// The members of a chain share their nodes' class, so the drain may be any group's.
	reading.UnsettledByOthers = reading.Unsettled && unsettled(func(stub *api.NodeListStub) bool {
		return stub.Drain && markOf(stub.LastDrain) == nil && policy.pool.IsPoolMember(stub)
	})
	return reading
}

// relevant keeps the pool's live nodes, those whose drain is or may have been ours, and any
// other client that may share a machine with one of the pool.
func relevant(all []*api.NodeListStub, policy *Policy) []*api.NodeListStub {
	addresses := map[string]bool{}
	for _, stub := range all {
		if policy.pool.IsPoolMember(stub) && stub.Address != "" {
			addresses[stub.Address] = true
		}
	}
	var stubs []*api.NodeListStub
	for _, stub := range all {
		if stub.Status != api.NodeStatusDown && (policy.pool.IsPoolMember(stub) || addresses[stub.Address]) || markOf(stub.LastDrain) != nil || selfDrained(stub.LastDrain) {
			stubs = append(stubs, stub)
		}
	}
	return stubs
}

func (c *Cluster) nodes(ctx context.Context, policy *Policy, stubs, all []*api.NodeListStub) ([]inventory.Node, error) {
	details, err := c.details.of(ctx, c.client, stubs, all)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	ownNodeID := c.ownNodeID
	c.mu.Unlock()
	nodes := make([]inventory.Node, len(stubs))
	for i, stub := range stubs {
		nodes[i] = nodeOf(stub, details[i], policy)
		nodes[i].RunsAgent = stub.ID == ownNodeID || stub.Name == c.hostname
		nodes[i].Selectable = nodes[i].Selectable && !nodes[i].RunsAgent
	}
	return nodes, nil
}

func nodeOf(stub *api.NodeListStub, d *detail, policy *Policy) inventory.Node {
	n := inventory.Node{
		ID: stub.ID, Name: stub.Name, Identity: d.identity, Created: stub.CreateIndex, Version: stub.ModifyIndex,
		InPool:       policy.pool.IsPoolMember(stub) && !d.elsewhere,
		Ready:        stub.Status == api.NodeStatusReady,
		Down:         stub.Status == api.NodeStatusDown,
		Disconnected: stub.Status == api.NodeStatusDisconnected,
		Eligible:     stub.SchedulingEligibility == api.NodeSchedulingEligible,
		Cordoned:     d.cordoned, Draining: stub.Drain, DrainDeadline: d.drainDeadline,
		Keep: d.keep, Drivers: d.drivers, Registered: d.registered, Stops: d.stops,
	}
	if drain := stub.LastDrain; drain != nil && !d.markVoid {
		n.Mark, n.SelfDrained, n.DrainStarted = markOf(drain), selfDrained(drain), drain.StartedAt
	}
	n.Selectable = n.InPool && n.Ready && !n.Draining && (n.Eligible || policy.takeCordoned) && !d.keep
	return n
}
