package inventory

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Roster says which nodes are the group's, for an APM that fits work onto them.
type Roster struct {
	// Sets have the ready and eligible nodes of the machines that count.
	Sets []NodeSet
	// Coming is the part of the count that has yet to take work, and still may.
	Coming int
	// Revisions has, by pool, a text that changes with the pool's definition. It
	// is empty until the pool has been read.
	Revisions map[string]string
}

// NodeKind is what the nodes of a set have in common.
type NodeKind struct {
	Pool, MachineType string
	Weight            int
	// Kept is set if no scale-in would take the node.
	Kept bool
}

// NodeSet is the nodes of one kind.
type NodeSet struct {
	NodeKind
	IDs []string
}

// RosterOf gives the sets in the same order for as long as they stay the same.
func RosterOf(now time.Time, v *Inventory) Roster {
	t := v.Tally()
	r, working := Roster{Coming: t.Coming, Revisions: map[string]string{}}, 0
	for _, p := range v.Pools {
		if r.Revisions[p.Name] = ""; p.Observed() {
			r.Revisions[p.Name] = p.revision
		}
		ids := map[NodeKind][]string{}
		for _, m := range p.Members {
			switch {
			case m.Standing() != Running:
			case m.Node != nil && m.Node.Eligible:
				kind := NodeKind{Pool: p.Name, MachineType: m.Offering.MachineType, Weight: m.Weight, Kept: m.Keep || !m.Node.Selectable}
				ids[kind], working = append(ids[kind], m.Node.ID), working+m.Weight
			case soonAtWork(now, v, m):
				r.Coming += m.Weight
			}
		}
		for _, kind := range slices.SortedFunc(maps.Keys(ids), compareKinds) {
			r.Sets = append(r.Sets, NodeSet{kind, ids[kind]})
		}
	}
	r.Coming = max(0, min(r.Coming, t.Count()-working))
	return r
}

// soonAtWork judges a running machine that has no eligible node.
func soonAtWork(now time.Time, v *Inventory, m *Member) bool {
	if m.Node != nil && (m.Followed || v.Nomad.Outdated) {
		return true // Its drain is being taken back.
	}
	return (!m.Joined || m.Node != nil) && !v.Overdue(now, m.Since)
}

func compareKinds(a, b NodeKind) int {
	order := cmp.Or(cmp.Compare(a.MachineType, b.MachineType), cmp.Compare(a.Weight, b.Weight))
	switch {
	case order != 0 || a.Kept == b.Kept:
		return order
	case a.Kept:
		return 1
	default:
		return -1
	}
}
