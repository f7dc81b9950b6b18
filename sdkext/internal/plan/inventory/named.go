package inventory

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// shortNodeID is how much of an ID the nomad command shows.
const shortNodeID = 8

// FindMachine gives the one machine that an operator means by a node's name or
// ID, or by the cloud's name or ID for it.
func FindMachine(v *Inventory, name string) (*Member, error) {
	var found []*Member
	for m := range v.Members {
		if m.MachineID != "" && m.State >= provider.Starting && !m.Departing() && m.goesBy(name) {
			found = append(found, m)
		}
	}
	switch len(found) {
	case 0:
		return nil, fmt.Errorf("the group has no machine or node called %s", name)
	case 1:
		return found[0], nil
	default:
		return nil, fmt.Errorf("%s may mean %s or %s; give the node's ID", name, found[0].ID, found[1].ID)
	}
}

func (m *Member) goesBy(name string) bool {
	if n := m.node.latest; n != nil {
		if strings.EqualFold(n.Name, name) || len(name) >= shortNodeID && strings.HasPrefix(n.ID, strings.ToLower(name)) {
			return true
		}
	}
	return name == m.MachineID || name == m.ID || strings.HasSuffix(m.ID, "/"+name)
}

// WhyProtected says why nothing may remove the machine, or is empty.
func (m *Member) WhyProtected() string {
	switch n := m.node.latest; {
	case n != nil && n.RunsAgent:
		return "it runs the agent"
	case n != nil && n.Keep:
		return "its node has capacity_keep"
	case m.Keep:
		return "the cloud protects it, or it has several nodes"
	default:
		return ""
	}
}

// Retirement is the way in which a named machine leaves.
type Retirement int

// The ways.
const (
	// Replace launches first.
	Replace Retirement = iota
	// Drain is for a machine that someone has cordoned, and that so has left the count.
	Drain
	// Terminate is for one that has no node to drain.
	Terminate
	// Wait is for one that has none, and may have had one since it was named.
	Wait
)

// Named is the machines that an operator has asked to have replaced.
type Named struct {
	byMachine map[string]*naming
}

type naming struct {
	// at is when the operator named the machine, and lifeless is set if it was so
	// then. One that goes down later may only be cut off, and nobody has chosen to
	// lose its work.
	at       time.Time
	lifeless bool
	drained  bool
}

// lifeless reports whether the machine has no node to drain, and none is expected.
func (m *Member) lifeless(now time.Time) bool {
	neverJoined := m.Ran && !m.Joined && !m.Claimed && !m.MayYetJoin(now)
	return !m.node.live && !m.Followed && (m.Unusable == NodeDown || m.State == provider.Stopped || neverJoined)
}

// Add notes a machine that was named at the given time, and says how it will leave.
func (n *Named) Add(now, at time.Time, m *Member) Retirement {
	n.Restore([]string{m.MachineID})
	*n.byMachine[m.MachineID] = naming{at: at, lifeless: m.lifeless(now)}
	switch {
	case n.Undrainable(now, m):
		return Terminate
	case m.lifeless(now):
		return Wait
	case m.Unusable == Cordoned:
		return Drain
	default:
		return Replace
	}
}

// Has reports whether the machine was named.
func (n *Named) Has(m *Member) bool { return n.byMachine[m.MachineID] != nil }

// Any reports whether one is still there.
func (n *Named) Any() bool { return len(n.byMachine) > 0 }

// Undrainable reports whether the machine is to be ended without a drain.
func (n *Named) Undrainable(now time.Time, m *Member) bool {
	named := n.byMachine[m.MachineID]
	if named == nil || !m.lifeless(now) || m.WhyProtected() != "" || m.Joined && !named.lifeless {
		return false
	}
	// While Nomad could not be read, its node may have been back.
	return !Latest(m.node.quietSince, m.Pool.inventory.Nomad.ReadableSince).After(named.at)
}

// Follow forgets the machines that have gone, and those whose drain was given up.
// So cancelling the drain is how an operator changes their mind.
func (n *Named) Follow(v *Inventory) {
	if !n.Any() || !v.Nomad.Readable {
		return
	}
	present := map[string]bool{}
	for m := range v.Members {
		named := n.byMachine[m.MachineID]
		if named == nil {
			continue
		}
		if named.drained && !m.Draining {
			delete(n.byMachine, m.MachineID)
		}
		present[m.MachineID] = true
		named.drained = m.Draining
	}
	if !slices.ContainsFunc(v.Pools, func(p *Pool) bool { return !p.Readable() }) {
		maps.DeleteFunc(n.byMachine, func(id string, _ *naming) bool { return !present[id] })
	}
}

// Conditions names the machines that have lost their nodes before their turn came.
func (n *Named) Conditions(now time.Time, v *Inventory) []event.Condition {
	if !n.Any() {
		return nil
	}
	var machines []string
	for m := range v.Members {
		if n.Has(m) && m.Standing() != Gone && m.lifeless(now) && !n.Undrainable(now, m) {
			machines = append(machines, m.ID)
		}
	}
	if len(machines) == 0 {
		return nil
	}
	return []event.Condition{{
		Kind: "replace_waits", Machines: machines,
		Message: "these machines were to be replaced, and have no live node to drain",
	}}
}

// Stored gives the IDs of the machines.
func (n *Named) Stored() []string { return slices.Sorted(maps.Keys(n.byMachine)) }

// Restore takes over from an earlier process. A node that was down may have been
// back meanwhile, so none is ended undrained on that process's word.
func (n *Named) Restore(machineIDs []string) {
	if n.byMachine == nil {
		n.byMachine = map[string]*naming{}
	}
	for _, id := range machineIDs {
		n.byMachine[id] = &naming{}
	}
}
