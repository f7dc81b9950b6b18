package nodes

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal"
)

const (
	// blockFor is well within the timeout of a call.
	blockFor = 20 * time.Second
	// watchFor ends the watch of a drain that is in no hurry.
	watchFor = 15 * time.Minute
	// maxWatches bounds the connections that they hold. Further drains are only polled.
	maxWatches = 16
)

// Watch waits, by blocking queries, until some drains are over and their tasks
// have stopped. It only brings the group's next reading forward: what is
// decided rests on that reading, and a watch that fails leaves it to the poll.
//
// A scale-in lasts as long as its slowest node, so one node is watched at a time.
type Watch struct {
	cluster *Cluster
	nodes   []watchedNode
}

type watchedNode struct {
	id string
	// drainIndex is that of the drain whose end is awaited, and zero if its tasks' is.
	drainIndex   uint64
	ignoreSystem bool
}

// watches keeps a node from being watched twice.
type watches struct {
	mu      sync.Mutex
	running int
	nodeIDs map[string]bool
}

// follow adds the task's node if it has begun to drain, or has only work that is about to end.
func (w *Watch) follow(task *removal.Task, drainIndex uint64) {
	if task.Err != nil {
		return
	}
	n := watchedNode{id: task.NodeID, drainIndex: drainIndex, ignoreSystem: task.Mark.Terms.IgnoreSystemJobs}
	if drainIndex > 0 || task.Action == removal.Inspect && task.Earlier != nil && n.isStopping(task.Work) {
		w.nodes = append(w.nodes, n)
	}
}

// isStopping allows for system jobs, which are told to stop just after a drain's end.
func (n watchedNode) isStopping(work removal.Work) bool {
	left := work.Has(removal.Stopping, removal.Service, removal.Batch) || !n.ignoreSystem && work.Has(removal.Stopping, removal.System)
	return left && !work.Has(removal.Wanted, removal.Service, removal.Batch)
}

// Start calls over, from another goroutine, if the wait ends well.
func (w *Watch) Start(ctx context.Context, over func()) {
	if !w.cluster.watches.begin(w) {
		return
	}
	go func() {
		ended := false
		_ = guard.Call(func() error { ended = w.await(ctx); return nil }) // The next reading meets the same fault.
		if w.cluster.watches.end(w); ended {
			w.cluster.listings.outdate()
			over()
		}
	}()
}

func (ws *watches) begin(w *Watch) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w.nodes = slices.DeleteFunc(w.nodes, func(n watchedNode) bool { return ws.nodeIDs[n.id] })
	if len(w.nodes) == 0 || ws.running == maxWatches {
		return false
	}
	ws.running++
	for _, n := range w.nodes {
		ws.nodeIDs[n.id] = true
	}
	return true
}

func (ws *watches) end(w *Watch) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.running--
	for _, n := range w.nodes {
		delete(ws.nodeIDs, n.id)
	}
}

func (w *Watch) await(ctx context.Context) bool {
	until := time.Now().Add(watchFor)
	for _, n := range w.nodes {
		look := w.cluster.tasksHaveStopped
		if n.drainIndex > 0 {
			look = w.cluster.drainIsOver
		}
		for seen := n.drainIndex; ; {
			askedAt := time.Now()
			ended, index, err := look(ctx, n, (&api.QueryOptions{WaitIndex: seen, WaitTime: blockFor}).WithContext(ctx))
			if ended {
				break
			}
			// Behind a proxy that drops the query's index, this would ask without a pause.
			if didNotBlock := index <= seen && time.Since(askedAt) < blockFor/2; err != nil || didNotBlock || time.Now().After(until) {
				return false
			}
			seen = max(seen, index)
		}
	}
	return true
}

// drainIsOver keeps the node that it reads, which spares the next reading that call.
func (c *Cluster) drainIsOver(ctx context.Context, n watchedNode, query *api.QueryOptions) (over bool, index uint64, err error) {
	if known := c.details.known(ctx, n.id); known != nil && known.version > n.drainIndex && !known.draining {
		return true, known.version, nil
	}
	node, meta, err := c.client.Nodes().Info(n.id, query)
	if err != nil {
		return false, 0, err
	}
	c.details.change(ctx, n.id, func(old *detail) *detail {
		if old.version >= node.ModifyIndex {
			return old
		}
		d := old.successor(node.ModifyIndex)
		c.details.fill(d, node)
		return d
	})
	return node.DrainStrategy == nil, meta.LastIndex, nil
}

func (c *Cluster) tasksHaveStopped(ctx context.Context, n watchedNode, query *api.QueryOptions) (stopped bool, index uint64, err error) {
	allocs, meta, err := c.client.Nodes().Allocations(n.id, query)
	if err != nil {
		return false, 0, err
	}
	if n.isStopping(workOf(allocs)) {
		return false, meta.LastIndex, nil
	}
	c.details.change(ctx, n.id, func(old *detail) *detail {
		d := *old
		d.stops++
		return &d
	})
	return true, meta.LastIndex, nil
}
