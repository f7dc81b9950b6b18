// Package nodes is a target's view of Nomad: it lists and identifies nodes,
// ranks them with the agent's selectors, and drains them.
package nodes

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/sdk"
	"github.com/hashicorp/nomad-autoscaler/sdk/helper/scaleutils"
	"github.com/hashicorp/nomad-autoscaler/sdk/helper/scaleutils/nodeselector"
	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// keepMeta is the node metadata with which an operator shields a node from scale-in.
const keepMeta = "capacity_keep"

// Cluster is shared by all groups of a plugin.
type Cluster struct {
	client   *api.Client
	identify func(attributes map[string]string) provider.Identity
	listing  atomic.Pointer[listing]

	mu sync.Mutex
	// details spares a read of every node at every evaluation: the list does
	// not say which machine a node is on.
	details map[string]detail
	// allocID is the agent's allocation until ownNodeID has been looked up.
	allocID, ownNodeID string
	hostname           string
}

type detail struct {
	version  uint64
	identity provider.Identity
	keep     bool
	// elsewhere is set if the node names a machine of another cloud.
	elsewhere bool
	// markVoid is set if the latest drain no longer explains the node's state.
	markVoid bool
}

// machineAttribute matches the attribute in which any of Nomad's cloud
// fingerprints puts the machine's ID. The others prove nothing: with those
// alone, the node may be on a machine of ours whose fingerprint half failed.
var machineAttribute = regexp.MustCompile(`^unique\.platform\.[^.]+\.(instance-)?id$`)

func namesAMachine(attributes map[string]string) bool {
	for key, value := range attributes {
		if value != "" && machineAttribute.MatchString(key) {
			return true
		}
	}
	return false
}

// NewCluster returns a cluster that has read nothing yet.
func NewCluster(client *api.Client, identify func(map[string]string) provider.Identity) *Cluster {
	hostname, _ := os.Hostname() // Without one, no node is taken for ours by name.
	return &Cluster{
		client: client, identify: identify, details: map[string]detail{},
		allocID: os.Getenv("NOMAD_ALLOC_ID"), hostname: hostname,
	}
}

// Read gives the nodes that bear on a policy. With everyNode it gives those of
// other pools and dead ones too, which is what proves that a machine has none.
func (c *Cluster) Read(ctx context.Context, policy *Policy, everyNode bool) inventory.NomadReading {
	all, err := c.list(ctx)
	if err != nil {
		return inventory.NomadReading{Err: err}
	}
	stubs := all
	if !everyNode {
		stubs = relevant(all, policy)
	}
	if err := c.readDetails(ctx, stubs); err != nil {
		return inventory.NomadReading{Err: err}
	}

	_, unsettled := scaleutils.FilterNodesWithOptions(all, policy.pool.IsPoolMember, policy.filter)
	reading := inventory.NomadReading{Unsettled: unsettled != nil, Nodes: make([]inventory.Node, 0, len(stubs))}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, stub := range stubs {
		reading.Nodes = append(reading.Nodes, c.node(stub, policy))
	}
	c.forgetAllBut(all)
	return reading
}

// relevant keeps the pool's live nodes, those with a drain of ours, and any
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
		if stub.Status != api.NodeStatusDown && (policy.pool.IsPoolMember(stub) || addresses[stub.Address]) || markOf(stub) != nil {
			stubs = append(stubs, stub)
		}
	}
	return stubs
}

// readDetails reads each node that is new or has changed. A node that keeps
// its disk keeps its ID, and may come back on another machine.
func (c *Cluster) readDetails(ctx context.Context, stubs []*api.NodeListStub) error {
	var unknown []*api.NodeListStub
	c.mu.Lock()
	for _, stub := range stubs {
		if d, ok := c.details[stub.ID]; !ok || d.version != stub.ModifyIndex {
			unknown = append(unknown, stub)
		}
	}
	c.mu.Unlock()

	for _, err := range guard.Each(unknown, nomadapi.Concurrency, func(stub *api.NodeListStub) error {
		d := detail{version: stub.ModifyIndex}
		node, _, err := c.client.Nodes().Info(stub.ID, new(api.QueryOptions).WithContext(ctx))
		if err == nil {
			d.identity = c.identify(node.Attributes)
			d.elsewhere = d.identity == provider.Identity{} && namesAMachine(node.Attributes)
			d.markVoid = cordonedSinceDrain(node)
			d.keep, _ = strconv.ParseBool(strings.ToLower(node.Meta[keepMeta]))
		} else if nomadapi.StatusCode(err) != http.StatusNotFound {
			return fmt.Errorf("reading node %s: %w", stub.ID, err)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.details[stub.ID] = d
		return nil
	}) {
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) node(stub *api.NodeListStub, policy *Policy) inventory.Node {
	d := c.details[stub.ID]
	n := inventory.Node{
		ID: stub.ID, Name: stub.Name, Identity: d.identity, Version: stub.ModifyIndex,
		InPool:   policy.pool.IsPoolMember(stub) && !d.elsewhere,
		Ready:    stub.Status == api.NodeStatusReady,
		Down:     stub.Status == api.NodeStatusDown,
		Eligible: stub.SchedulingEligibility == api.NodeSchedulingEligible,
		Draining: stub.Drain,
	}
	if !d.markVoid {
		n.Mark = markOf(stub)
	}
	own := stub.ID == c.ownNodeID || stub.Name == c.hostname
	n.Selectable = n.InPool && n.Ready && !n.Draining && (n.Eligible || policy.takeCordoned) && !own && !d.keep
	return n
}

func (c *Cluster) forgetAllBut(stubs []*api.NodeListStub) {
	if len(c.details) <= len(stubs) {
		return
	}
	listed := make(map[string]bool, len(stubs))
	for _, stub := range stubs {
		listed[stub.ID] = true
	}
	maps.DeleteFunc(c.details, func(id string, _ detail) bool { return !listed[id] })
}

// Rank orders the candidates by the policy's selector, best victim first, and
// leaves out those that it does not accept.
func (c *Cluster) Rank(ctx context.Context, policy *Policy, candidates []string, log hclog.Logger) ([]string, error) {
	if err := c.checkSight(ctx); err != nil {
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

	selector, err := nodeselector.NewSelector(map[string]string{sdk.TargetConfigNodeSelectorStrategy: policy.Selector}, c.client, log)
	if err != nil {
		return nil, err
	}
	var ranked []string
	for _, stub := range selector.Select(stubs, len(stubs)) {
		ranked = append(ranked, stub.ID)
	}
	return ranked, nil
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
