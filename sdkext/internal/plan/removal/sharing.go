package removal

import (
	"slices"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

const anotherNode = "another node has registered from the machine"

// nodesByMachine finds the nodes that are, or may be, on a machine.
type nodesByMachine struct {
	nodes []inventory.Node
	// The maps are built on first use: most readings have no removal to follow.
	byID                        map[string]*inventory.Node
	byMachine, byMember, byName map[string][]*inventory.Node
	// unidentified is set if a live node of the policy's pool names no machine.
	unidentified bool
}

func indexNodes(nodes []inventory.Node) *nodesByMachine { return &nodesByMachine{nodes: nodes} }

func (x *nodesByMachine) build() *nodesByMachine {
	if x.byID != nil {
		return x
	}
	x.byID = make(map[string]*inventory.Node, len(x.nodes))
	x.byMachine, x.byMember, x.byName = map[string][]*inventory.Node{}, map[string][]*inventory.Node{}, map[string][]*inventory.Node{}
	for i := range x.nodes {
		n := &x.nodes[i]
		x.byID[n.ID] = n
		if n.MachineID != "" {
			x.byMachine[n.MachineID] = append(x.byMachine[n.MachineID], n)
		}
		switch {
		case n.Down:
		case n.MemberID != "":
			x.byMember[n.MemberID] = append(x.byMember[n.MemberID], n)
		case n.MachineID == "":
			x.byName[n.Name] = append(x.byName[n.Name], n)
			x.unidentified = x.unidentified || n.InPool
		}
	}
	return x
}

// claimed reports whether any node may be on the member.
func (x *nodesByMachine) claimed(m provider.Member) bool {
	return len(x.build().byMachine[m.MachineID])+len(x.byMember[m.ID]) > 0
}

// allDown reports whether the member has a node, and none that may be alive.
func (x *nodesByMachine) allDown(m provider.Member) bool {
	nodes := x.build().byMachine[m.MachineID]
	return len(nodes) > 0 && len(x.byMember[m.ID]) == 0 && !x.unidentified && !slices.ContainsFunc(nodes, func(n *inventory.Node) bool { return !n.Down })
}

// shared reports whether ending the member could end a node besides this one.
func (x *nodesByMachine) shared(m provider.Member, own *inventory.Node) bool {
	return slices.ContainsFunc(x.build().byMachine[m.MachineID], func(n *inventory.Node) bool {
		// A client that loses its data directory leaves a node that can never
		// come back or be drained.
		formerSelf := n.Down && n.Name == own.Name && n.Created < own.Created
		return n.ID != own.ID && !formerSelf
	}) || slices.ContainsFunc(x.byMember[m.ID], func(n *inventory.Node) bool {
		// A recreated machine keeps its name, and it is the name that is deleted.
		return n.ID != own.ID && (n.MachineID == "" || n.Created > own.Created)
	}) || len(x.byName[own.Name]) > 0
}

// superseded reports whether the node's client has registered again under a new ID.
func (x *nodesByMachine) superseded(own *inventory.Node) bool {
	return slices.ContainsFunc(x.build().byMachine[own.MachineID], func(n *inventory.Node) bool {
		return n.Name == own.Name && n.Created > own.Created
	})
}
