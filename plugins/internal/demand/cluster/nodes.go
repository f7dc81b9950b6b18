package cluster

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/fit"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
)

// nodeList has every node that is not down.
type nodeList struct {
	paced
	byID map[string]versionedNode
}

type versionedNode struct {
	Node
	version uint64
}

// nodeStub leaves out most of an entry, which takes half the time to decode.
type nodeStub struct {
	ID, Status  string
	ModifyIndex uint64
}

// read takes each node in full only when it has changed: no list gives a node's
// attributes or meta.
func (l *nodeList) read(ctx context.Context, client *api.Client) error {
	var stubs []nodeStub
	reading := l.begin()
	meta, err := client.Raw().Query(nodesPath, &stubs, options(ctx))
	if reading.end(err); err != nil {
		return fmt.Errorf("listing nodes: %w", err)
	}

	live := make(map[string]versionedNode, len(stubs))
	var changed []string
	for _, stub := range stubs {
		switch known, ok := l.byID[stub.ID]; {
		case stub.Status == api.NodeStatusDown:
		case ok && known.version == stub.ModifyIndex:
			live[stub.ID] = known
		default:
			changed = append(changed, stub.ID)
		}
	}
	var mu sync.Mutex
	err = cmp.Or(guard.Each(changed, concurrency, func(id string) error {
		node, _, err := client.Nodes().Info(id, options(ctx))
		if err != nil {
			return unlessMissing(err, "reading node "+id)
		}
		n := versionedNode{nodeOf(node), node.ModifyIndex}
		mu.Lock()
		defer mu.Unlock()
		live[id], l.byID[id] = n, n // A failed reading need not fetch it again.
		return nil
	})...)
	if err == nil {
		l.byID, l.index, l.asOf = live, meta.LastIndex, reading.began
	}
	return err
}

func nodeOf(node *api.Node) Node {
	n := Node{
		Node: fit.NodeOf(node), Key: ledger.KeyOf(node.ID), Joined: node.CreateIndex,
		Place: node.Datacenter + " " + node.Attributes["platform.gce.zone"] + node.Attributes["platform.aws.placement.availability-zone"],
		Ready: node.Status == api.NodeStatusReady, Eligible: node.SchedulingEligibility == api.NodeSchedulingEligible,
		Draining: node.DrainStrategy != nil,
	}
	if last := node.LastDrain; last != nil && !n.Eligible {
		n.Retired = last.Meta["drained_by"] == "nomad-autoscaler" || last.Meta["capacity_format"] != ""
	}
	return n
}

// unlessMissing passes over what was removed after it was listed.
func unlessMissing(err error, doing string) error {
	if nomadapi.StatusCode(err) == http.StatusNotFound {
		return nil
	}
	return fmt.Errorf("%s: %w", doing, err)
}
