package inventory

import (
	"maps"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
)

// leftBehindAfter is longer than Nomad takes to notice that a machine has died.
const leftBehindAfter = 2 * time.Minute

// LeftBehind remembers the nodes that were on members, so that one whose
// machine has left the pools alive is not paid for unnoticed.
type LeftBehind struct {
	byNode map[string]formerMember
}

type formerMember struct {
	machine string
	seenAt  time.Time
}

func (l *LeftBehind) follow(now time.Time, v *Inventory) {
	if l.byNode == nil {
		l.byNode = map[string]formerMember{}
	}
	for m := range v.Members {
		if m.Node != nil {
			l.byNode[m.Node.ID] = formerMember{m.ID, now}
		}
	}
	maps.DeleteFunc(l.byNode, func(id string, _ formerMember) bool {
		n := v.Nomad.Node(id)
		return n == nil || !n.Ready || !n.InPool
	})
}

// Conditions names the machines that no pool lists and whose nodes are still ready.
func (l *LeftBehind) Conditions(now time.Time, v *Inventory) []event.Condition {
	var machines []string
	for _, former := range l.byNode {
		if now.Sub(former.seenAt) > leftBehindAfter &&
			!slices.ContainsFunc(v.Pools, func(p *Pool) bool { return p.Member(former.machine) != nil }) {
			machines = append(machines, former.machine)
		}
	}
	if len(machines) == 0 {
		return nil
	}
	return []event.Condition{{
		Kind: "left_behind", Machines: machines,
		Message: "these machines still run but are in none of the group's pools any more; drain and remove them yourself",
	}}
}
