package inventory

import (
	"cmp"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Boot is a machine's way from its request to its node.
type Boot struct {
	At   time.Time
	Took time.Duration
}

// MatchNodes ties each member to its node.
func (v *Inventory) MatchNodes(now time.Time) {
	byMachine := groupNodes(v.Nomad.Nodes, func(n *Node) string { return n.MachineID })
	byMember := groupNodes(v.Nomad.Nodes, func(n *Node) string { return n.MemberID })

	for m := range v.Members {
		nodes := slices.Clip(byMachine[m.MachineID])
		m.Claimed = false
		for _, n := range byMember[m.ID] {
			// A recreated machine keeps its name, so a name alone may be its
			// predecessor's. It may also be a successor's that a stale list hides.
			m.Claimed = m.Claimed || !n.Down
			if n.MachineID == "" && !n.Down && m.State >= provider.Starting {
				nodes = append(nodes, n)
			}
		}
		m.match(nodes)
		m.node.followQuiet(now)
		booting := m.node.booting(now, v)
		if m.Joined && !booting && m.expected && m.Ours {
			v.LastBoot = Boot{At: now, Took: now.Sub(m.AskedAt)}
		}
		if !booting && (m.Joined || m.Ran && v.Overdue(now, m.Since)) {
			m.expected = false
		}
	}
	v.LeftBehind.follow(now, v)
	v.estimateUnreadPool()
}

// groupNodes leaves out those with no key. Nearly every group is of one node, so
// they share one array and take no allocation each.
func groupNodes(nodes []Node, keyOf func(*Node) string) map[string][]*Node {
	groups, each := make(map[string][]*Node, len(nodes)), make([]*Node, len(nodes))
	for i := range nodes {
		each[i] = &nodes[i]
		switch key := keyOf(each[i]); {
		case key == "":
		case groups[key] == nil:
			groups[key] = each[i : i+1 : i+1]
		default:
			groups[key] = append(groups[key], each[i])
		}
	}
	return groups
}

func (m *Member) match(nodes []*Node) {
	m.Node, m.node.down, m.node.latest, m.node.disconnected = nil, nil, nil, false
	live := 0
	for _, n := range nodes {
		m.Claimed, m.nodeMarket = true, cmp.Or(n.Market, m.nodeMarket)
		m.Joined = m.Joined || n.Ready || n.Down
		if m.node.latest == nil || n.Created > m.node.latest.Created {
			m.node.latest = n
		}
		if n.Down {
			if m.node.down == nil || n.Created > m.node.down.Created {
				m.node.down = n
			}
			continue
		}
		live++
		m.node.disconnected = m.node.disconnected || n.Disconnected
		if n.Ready && n.InPool {
			m.Node = n
		}
	}
	if m.node.live = live > 0; m.node.live {
		m.node.startedAt = time.Time{}
	}
	// Draining one of two clients on a machine would leave the other's work on it.
	m.Keep = m.Keep || live > 1
	if m.Node != nil && m.State == provider.Starting {
		m.State = provider.Running
	}
}

// estimateUnreadPool credits the nodes of no known machine to a pool that has
// never been read. Counted as empty, it would be launched again in the others.
func (v *Inventory) estimateUnreadPool() {
	unread := v.find(func(p *Pool) bool { return !p.Size.Known && p.Reads.Cause.Class != refusal.Config })
	if unread == nil {
		return
	}
	unclaimed := 0
	for _, n := range v.Nomad.Nodes {
		if n.InPool && n.Ready && n.Identity != (provider.Identity{}) {
			unclaimed++
		}
	}
	for _, p := range v.Pools {
		if p.Size.Known && !p.Observed() {
			unclaimed -= p.assumed.Running
		}
	}
	for m := range v.Members {
		if m.Node != nil {
			unclaimed--
		}
	}
	unread.assumed.Running = max(0, unclaimed)
}

// StopExpecting gives up waiting for the machines that have yet to join.
func (v *Inventory) StopExpecting() {
	for m := range v.Members {
		m.expected = false
	}
}
