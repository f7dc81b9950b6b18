package inventory

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// Node is a Nomad node that is, or may be, on one of the group's machines.
type Node struct {
	ID, Name string
	provider.Identity
	// InPool is set if the policy's node_class, datacenter and node_pool match.
	InPool bool
	// Ready and Down are both unset for a node that initializes or is disconnected.
	Ready, Down, Disconnected bool
	Eligible                  bool
	Draining                  bool
	// Cordoned is set if the node shows that someone has made it ineligible at
	// some time, as opposed to having started out so.
	Cordoned bool
	// Selectable is set if a scale-in may choose the node. It may not if the node
	// has capacity_keep, or runs the agent.
	Selectable, Keep, RunsAgent bool
	// Drivers are the healthy ones, sorted.
	Drivers []string
	// Registered is no earlier than when the node first did, and zero if unknown.
	Registered time.Time
	// Mark is set if the node's latest drain is ours, and nobody else cancelled it.
	Mark *Mark
	// SelfDrained is set if its latest drain is its client's own, on shutting down.
	SelfDrained bool
	// DrainStarted is when its latest drain began, by Nomad's clock, and
	// DrainDeadline what a running one allows.
	DrainStarted  time.Time
	DrainDeadline time.Duration
	// Created orders the nodes by age, and Version changes whenever the node does.
	Created, Version uint64
	// Stops changes when its tasks have been seen to stop, which is worth an inspection.
	Stops int
}

// Mark is the intent that a drain carries, so that another process can finish it.
type Mark struct {
	Group, PoolID       string
	MemberID, MachineID string
	// Keep is set if the drain is being undone.
	Keep bool
	// Waiting is set if we cancelled the drain, to go on when batch work has ended.
	Waiting bool
	// WasEligible is unset if an operator had already cordoned the node.
	WasEligible bool
	At          time.Time
	// Terms is nil in a mark of the first release.
	Terms *DrainTerms
}

// DrainTerms are the keys of the policy that asked for a removal. Another policy
// of the same group may have others.
type DrainTerms struct {
	// Deadline counts only if DeadlineSet. It is zero for none, and negative to
	// stop all work at once.
	Deadline    time.Duration
	DeadlineSet bool
	// OnlyEmpty is set if a victim that turns out to hold work is let go.
	OnlyEmpty        bool
	IgnoreSystemJobs bool
	Purge            bool
	// Replaced is why the machine is being replaced, if it is. Growth then never
	// takes the drain back.
	Replaced Cause
	// InPlace is set if it keeps its place in the count until it is gone.
	InPlace bool
}

// NomadReading is the answer of Nomad.
type NomadReading struct {
	// At is when the answer came.
	At    time.Time
	Nodes []Node
	// Unsettled is set while nodes drain or initialize, unless the policy ignores that.
	// UnsettledByOthers leaves out new nodes, and the drains of any group of ours.
	Unsettled, UnsettledByOthers bool
	Err                          error
}

// Nomad is the last good reading of Nomad, with the time of the last attempt.
type Nomad struct {
	NomadReading
	// Readable is whether the last read worked, and ReadableSince how long they have.
	Readable      bool
	ReadableSince time.Time
	// Outdated is set if we have changed a node since. Our own drain would look
	// like one that someone else had cancelled.
	Outdated bool
	// Unidentified counts live nodes of the pool that do not say which machine they are on.
	Unidentified int

	byID map[string]*Node
	// machines is nil until it is asked for.
	machines []provider.Identity
	// unidentifiedAt is when a node of any pool that names no machine last appeared.
	unidentifiedAt time.Time
}

// Node gives the node with the ID, or nil.
func (n *Nomad) Node(id string) *Node { return n.byID[id] }

// machinesInPool gives those of the policy's live nodes. At a start every pool asks,
// so they share one slice.
func (n *Nomad) machinesInPool() []provider.Identity {
	if n.machines == nil {
		for i := range n.Nodes {
			if node := &n.Nodes[i]; node.InPool && !node.Down {
				n.machines = append(n.machines, node.Identity)
			}
		}
	}
	return slices.Clip(n.machines)
}

// namedUnidentified is how many such nodes get a line each. More have one cause.
const namedUnidentified = 10

// ObserveNomad takes in the state of the nodes.
func (v *Inventory) ObserveNomad(r NomadReading) {
	nomad := &v.Nomad
	if r.Err != nil {
		nomad.Readable, nomad.At = false, r.At
		v.events.Once("nomad", "unreadable", event.NomadUnreadable{Err: r.Err})
		return
	}
	if v.events.Ended("nomad") {
		v.events.Add(event.NomadReadable{})
	}
	if !nomad.Readable {
		nomad.Readable, nomad.ReadableSince = true, r.At
	}

	before := nomad.byID
	nomad.NomadReading, nomad.byID, nomad.Outdated = r, make(map[string]*Node, len(r.Nodes)), false
	nomad.machines = nil
	changed := len(before) != len(r.Nodes)
	unidentified := map[string]event.Event{}
	for i := range r.Nodes {
		n := &r.Nodes[i]
		nomad.byID[n.ID] = n
		if old := before[n.ID]; old == nil || old.Down != n.Down || old.SelfDrained != n.SelfDrained || old.Identity != n.Identity {
			changed = true
			if before != nil && n.Identity == (provider.Identity{}) && (old == nil || old.Identity != n.Identity) {
				nomad.unidentifiedAt = r.At
			}
		}
		if n.InPool && !n.Down && n.Identity == (provider.Identity{}) {
			unidentified[n.ID] = event.NodeUnidentified{NodeID: n.ID, Name: n.Name}
		}
	}
	if nomad.Unidentified = len(unidentified); nomad.Unidentified > namedUnidentified {
		unidentified = map[string]event.Event{"many": event.NodesUnidentified{Count: nomad.Unidentified}}
	}
	v.events.Standing("unidentified nodes", unidentified)
	for _, p := range v.Pools {
		p.recheck = p.recheck || changed
	}
}
