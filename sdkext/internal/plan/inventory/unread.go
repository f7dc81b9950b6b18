package inventory

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// Working is a pool's machines whose nodes take work. Its JSON is a stored format.
type Working struct {
	Nodes int `json:"nodes"`
	Units int `json:"units"`
}

func workingOf(p *Pool) (w Working) {
	if !p.Observed() {
		return p.unread.stored
	}
	for _, m := range p.Members {
		if m.Node != nil && m.Node.Eligible && m.Standing() == Running {
			w.Nodes, w.Units = w.Nodes+1, w.Units+m.Weight
		}
	}
	return w
}

// unreadNodes follows a pool that only an earlier process has read. Its machines
// are unknown, but Nomad shows whether as many nodes are left.
type unreadNodes struct {
	stored Working
	// missing is the units that have left the count.
	missing int
}

// followUnread adds to the change what such pools have lost or got back.
func (u *Usability) followUnread(now time.Time, v *Inventory, change *UsabilityChange) {
	expected := 0
	for _, p := range v.Pools {
		if p.Observed() {
			endEstimate(p, change)
		}
		expected += p.unread.stored.Nodes
	}
	if expected == 0 {
		return
	}
	lacking := max(0, expected-workingElsewhere(v))
	if lacking == 0 {
		u.missingSince = time.Time{}
	} else if u.missingSince.IsZero() {
		u.missingSince = now
	}
	if now.Sub(u.missingSince) < min(downGrace, v.launchTimeout) {
		lacking = 0
	}
	for _, p := range v.Pools {
		stored, missing := p.unread.stored, 0
		if nodes := min(lacking, stored.Nodes); nodes > 0 {
			lacking, missing = lacking-nodes, max(0, min(p.assumed.Running, nodes*stored.Units/stored.Nodes))
		}
		change.Left += max(0, missing-p.unread.missing)
		change.Returned += max(0, p.unread.missing-missing)
		p.unread.missing = missing
	}
}

// endEstimate is for a pool that has been read, so that no machine
// leaves the goal twice.
func endEstimate(p *Pool, change *UsabilityChange) {
	if p.unread.missing > 0 {
		known := min(p.unread.missing, p.Tally().Uncounted, change.Left)
		change.Left, change.Vanished = change.Left-known, change.Vanished+p.unread.missing-known
	}
	p.unread = unreadNodes{}
}

// workingElsewhere counts the policy's nodes that take work and are on no known member.
func workingElsewhere(v *Inventory) (count int) {
	known := map[*Node]bool{}
	for m := range v.Members {
		known[m.Node] = true
	}
	for i := range v.Nomad.Nodes {
		if n := &v.Nomad.Nodes[i]; n.InPool && !n.Down && n.Eligible && !known[n] && n.Identity != (provider.Identity{}) {
			count++
		}
	}
	return count
}
