package ledger

import (
	"context"
	"encoding/binary"
	"hash/fnv"
	"slices"
	"time"
)

// Members is what a target publishes for the nomad-demand APM. It repeats the
// group's counts, because they must be of the same moment as its nodes, and is
// apart from Group, because either can fill a record.
type Members struct {
	Header
	Group string `json:"group"`
	// DryRun marks the record of a dry run, which is kept apart from that of a
	// live group of the same name.
	DryRun bool `json:"dry_run,omitempty"`
	// Interval is the policy's evaluation interval, and GoalTTL its goal_ttl.
	Interval time.Duration `json:"interval_ns"`
	GoalTTL  time.Duration `json:"goal_ttl_ns"`

	Goal  int `json:"goal"`
	Count int `json:"count"`
	// Coming is the part of Count that has yet to have a ready and eligible
	// node, and is still within launch_timeout.
	Coming int `json:"coming"`
	// Blocked is set from a refusal that leaves no pool to ask until a launch succeeds.
	Blocked bool `json:"blocked,omitempty"`
	// Paused is set if an operator has paused the group, or each of its pools.
	Paused bool `json:"paused,omitempty"`

	// NodeClass, Datacenter and NodePool are the target block's, where it has them.
	NodeClass  string `json:"node_class,omitempty"`
	Datacenter string `json:"datacenter,omitempty"`
	NodePool   string `json:"node_pool,omitempty"`
	// Revisions has, for every pool by name, a text that changes when the pool's
	// definition does. It is empty for a pool that has yet to be read.
	Revisions map[string]string `json:"revisions"`
	// Nodes are the ready and eligible nodes of the machines in Count.
	Nodes []NodeSet `json:"nodes,omitempty"`
	// NodesDropped is set if Nodes did not fit the record.
	NodesDropped bool `json:"nodes_dropped,omitempty"`
}

// NodeKind is what the nodes of a set have in common.
type NodeKind struct {
	Pool        string `json:"pool"`
	MachineType string `json:"machine_type,omitempty"`
	// Weight is each node's capacity in the group's units.
	Weight int `json:"weight"`
	// Kept is set if no scale-in would take the node, however empty.
	Kept bool `json:"kept,omitempty"`
}

// NodeSet is some of a group's nodes.
type NodeSet struct {
	NodeKind
	// Packed has the differences between their sorted keys, as varints. Ten
	// thousand nodes then take 40 kB, where their IDs would take 390.
	Packed []byte `json:"keys"`
}

// NodeKey stands for a node's ID. Among 20,000 nodes, two share a key once in
// twenty clusters, which misjudges the room on one node.
type NodeKey uint32

// KeyOf gives the key of a node's ID.
func KeyOf(nodeID string) NodeKey {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(nodeID)) // A hash takes any write.
	return NodeKey(hash.Sum32())
}

// NewNodeSet packs the IDs. Their order does not matter.
func NewNodeSet(kind NodeKind, nodeIDs []string) NodeSet {
	keys := make([]NodeKey, len(nodeIDs))
	for i, id := range nodeIDs {
		keys[i] = KeyOf(id)
	}
	slices.Sort(keys)
	set, last := NodeSet{NodeKind: kind}, NodeKey(0)
	for _, key := range keys {
		set.Packed, last = binary.AppendUvarint(set.Packed, uint64(key-last)), key
	}
	return set
}

// Keys gives the nodes' keys, in order.
func (s NodeSet) Keys() []NodeKey {
	keys, last := make([]NodeKey, 0, len(s.Packed)/3), NodeKey(0)
	for rest := s.Packed; len(rest) > 0; {
		step, size := binary.Uvarint(rest)
		if size <= 0 {
			break
		}
		last += NodeKey(step)
		keys, rest = append(keys, last), rest[size:]
	}
	return keys
}

func (m *Members) shed() bool {
	had := len(m.Nodes) > 0
	m.Nodes, m.NodesDropped = nil, true
	return had
}

// PutMembers publishes a group's nodes. It is cheap to call with nothing new,
// if the sets come in the same order.
func (l *Ledger) PutMembers(ctx context.Context, m Members) {
	l.put(ctx, membersKey(m.Group, m.DryRun), &m, l.lifetime(m.Interval))
}

// ReadMembers gives a group's record, fresh or not, as ReadGroup does. A dry
// run's stands in while the group has no fresh one.
func (l *Ledger) ReadMembers(ctx context.Context, group string) (*Members, error) {
	live, err := read[Members](ctx, l, membersKey(group, false))
	if err != nil || live != nil && live.Fresh(time.Now()) {
		return live, err
	}
	if trial, _ := read[Members](ctx, l, membersKey(group, true)); trial != nil && trial.Fresh(time.Now()) {
		return trial, nil
	}
	return live, nil
}
