// Package cluster keeps a copy of what Nomad runs and cannot place, at a cost to
// Nomad that does not depend on how often it is used.
package cluster

import (
	"cmp"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/fit"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// Snapshot is the cluster as last read. It never changes.
type Snapshot struct {
	// Nodes are those that are not down, newest first.
	Nodes   []Node
	Waiting []Waiting
	// System is the work that runs on every node it suits.
	System []*fit.Work
	// Abandoned is what deployments had yet to place at their progress deadline.
	Abandoned []ledger.Work
}

// Node is a Nomad node with the allocations that have not ended on it.
type Node struct {
	*fit.Node
	Key ledger.NodeKey
	// Joined is the Raft index at which the node registered.
	Joined uint64
	// Place is its datacenter and its cloud's zone.
	Place                     string
	Ready, Eligible, Draining bool
	// Retired is set if an autoscaler has drained the node to remove it.
	Retired bool

	Allocs []fit.Alloc
	// Busy is set if any of them is not of a system job.
	Busy bool
}

// Schedulable reports whether Nomad would place work on the node.
func (n *Node) Schedulable() bool { return n.Ready && n.Eligible && !n.Draining }

// Waiting is a task group with allocations that need a node.
type Waiting struct {
	fit.Waiting
	// Queued is set if Nomad has failed to place some. The rest must leave a
	// draining node, and have yet to be tried.
	Queued bool
	// Version changes when the job does, and Placed grows with each placement.
	Version uint64
	Placed  int
}

// TaskGroup names work, whatever its job's version.
type TaskGroup struct{ Namespace, Job, Name string }

// TaskGroupOf names the work.
func TaskGroupOf(w *fit.Work) TaskGroup { return TaskGroup{w.Namespace, w.Job, w.Group} }

func nodesWithAllocs(nodes *nodeList, allocs *allocList) []Node {
	all := make([]Node, 0, len(nodes.byID))
	for _, n := range nodes.byID {
		all = append(all, n.Node)
	}
	slices.SortFunc(all, func(a, b Node) int { return cmp.Or(cmp.Compare(b.Joined, a.Joined), cmp.Compare(a.ID, b.ID)) })
	byID := make(map[string]*Node, len(all))
	for i := range all {
		byID[all[i].ID] = &all[i]
	}
	for a := range allocs.all() {
		if n := byID[a.nodeID.Value()]; n != nil {
			n.Allocs, n.Busy = append(n.Allocs, a.Alloc), n.Busy || !a.system
		}
	}
	return all
}

// mustLeave counts the services on draining nodes. Nomad moves them a few at a
// time, and shows only those few as queued.
func mustLeave(nodes *nodeList, allocs *allocList) map[TaskGroup]int {
	leaving := map[TaskGroup]int{}
	for a := range allocs.all() {
		if a.migrates && nodes.byID[a.nodeID.Value()].Draining {
			leaving[a.taskGroup.Value()]++
		}
	}
	return leaving
}

// work fills in all of a snapshot but its nodes.
func (s *Snapshot) work(jobs *jobList, allocs *allocList, leaving map[TaskGroup]int) {
	for _, id := range slices.SortedFunc(maps.Keys(jobs.specs), jobID.compare) {
		job := jobs.byID[id]
		if job == nil {
			continue
		}
		for _, w := range jobs.specs[id].work {
			if job.Type == api.JobTypeSystem {
				s.System = append(s.System, w)
				continue
			}
			summary, moving := job.summary(w.Group), leaving[TaskGroupOf(w)]
			count := summary.Queued + moving
			if allocs.outdated[familyOf(w.Job)] {
				count = max(summary.Queued, moving) // One that was to leave may be queued by now.
			}
			if count > 0 {
				s.Waiting = append(s.Waiting, Waiting{
					Waiting: fit.Waiting{Work: w, Count: count}, Queued: summary.Queued > 0, Version: job.JobModifyIndex,
					Placed: summary.Starting + summary.Running + summary.Complete + summary.Failed + summary.Lost,
				})
			}
		}
	}
}
