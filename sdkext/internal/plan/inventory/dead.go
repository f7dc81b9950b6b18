package inventory

import (
	"maps"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// together is how far apart the nodes of one partition may be found down.
const together = 3 * time.Minute

// Dead follows the machines whose nodes are down, for node_down_timeout.
type Dead struct {
	// Timeout is zero if such machines are left alone.
	Timeout time.Duration

	// since is when each was first seen so, and versions has its node's version then.
	since    map[*Member]time.Time
	versions map[*Member]uint64
	// partitioned has the IDs of the machines that went down with too many others.
	partitioned map[string]bool
	// judgedAt is when an operator last said that those which were down are dead.
	judgedAt time.Time
}

// Follow comes after nodes are matched.
func (d *Dead) Follow(now time.Time, v *Inventory) {
	if d.Timeout == 0 || !v.Nomad.Readable {
		return
	}
	since, versions := map[*Member]time.Time{}, map[*Member]uint64{}
	for m := range v.Members {
		if m.node.live {
			delete(d.partitioned, m.MachineID)
		} else if m.node.down != nil && m.State == provider.Running && !m.node.booting(now, v) {
			// A node that has changed may have been back between two readings.
			if since[m], versions[m] = d.since[m], m.node.down.Version; since[m].IsZero() || versions[m] != d.versions[m] {
				since[m] = now
			}
		}
	}
	if d.since, d.versions = since, versions; len(since) > 0 {
		d.findPartitions(now, v)
	}
	if len(d.partitioned) > 0 && !slices.ContainsFunc(v.Pools, func(p *Pool) bool { return !p.Readable() }) {
		present := map[string]bool{}
		for m := range v.Members {
			present[m.MachineID] = true
		}
		maps.DeleteFunc(d.partitioned, func(id string, _ bool) bool { return !present[id] })
	}
}

// findPartitions compares the machines that have just gone down with those that
// there were at the time. Nomad's index tells which have registered only since,
// even to a process that was not there.
func (d *Dead) findPartitions(now time.Time, v *Inventory) {
	const wholeGroup = "*"
	down, all := map[string][]*Member{}, map[string]int{}
	var wentDownAt uint64
	for m, since := range d.since {
		if now.Sub(since) <= together && since.After(d.judgedAt) {
			down[wholeGroup], down[m.Offering.Zone] = append(down[wholeGroup], m), append(down[m.Offering.Zone], m)
			if wentDownAt == 0 || m.node.down.Version < wentDownAt {
				wentDownAt = m.node.down.Version
			}
		}
	}
	// A disconnect window puts off the time at which a node of the same partition is down.
	cutOff := map[string]int{}
	for m := range v.Members {
		for _, place := range []string{wholeGroup, m.Offering.Zone} {
			switch {
			case m.Departing():
			case m.Node != nil && m.Node.Created <= wentDownAt:
				all[place]++
			case m.node.disconnected || d.partitioned[m.MachineID] && now.Sub(d.since[m]) > together:
				cutOff[place]++
			}
		}
	}
	for place, members := range down {
		if lost := len(members) + cutOff[place]; lost < 2 || lost <= all[place] {
			continue
		}
		for _, m := range members {
			d.mark(m.MachineID)
		}
	}
}

func (d *Dead) mark(machineID string) {
	if d.partitioned == nil {
		d.partitioned = map[string]bool{}
	}
	d.partitioned[machineID] = true
}

// Expired lists the pool's machines that are to be ended.
func (d *Dead) Expired(now time.Time, p *Pool) (members []*Member) {
	// While Nomad could not be read, the nodes may have been back.
	if len(d.since) == 0 || d.Timeout == 0 || now.Sub(p.inventory.Nomad.ReadableSince) < d.Timeout {
		return nil
	}
	for _, m := range p.Members {
		since, down := d.since[m]
		// Those that go down with it may not have been found yet.
		if down && now.Sub(since) >= max(d.Timeout, together) && !d.partitioned[m.MachineID] && m.Standing() != Gone &&
			m.node.down != nil && !m.node.live && !m.Keep && !m.node.down.Keep && !m.node.down.RunsAgent {
			members = append(members, m)
		}
	}
	return members
}

// TakeForDead lets the timeout apply to the machines that look partitioned and
// were down when an operator said so, and counts them.
func (d *Dead) TakeForDead(saidAt time.Time) (machines int) {
	for m, since := range d.since {
		if d.partitioned[m.MachineID] && d.Timeout > 0 && !since.After(saidAt) {
			delete(d.partitioned, m.MachineID)
			machines, d.judgedAt = machines+1, Latest(d.judgedAt, saidAt)
		}
	}
	return machines
}

// Has reports whether the member's node is down.
func (d *Dead) Has(m *Member) bool { return !d.since[m].IsZero() }

// Conditions names the machines that are kept because so many went down at once.
func (d *Dead) Conditions() []event.Condition {
	var machines []string
	for m := range d.since {
		if d.partitioned[m.MachineID] {
			machines = append(machines, m.ID)
		}
	}
	if len(machines) == 0 || d.Timeout == 0 {
		return nil
	}
	return []event.Condition{{
		Kind: "looks_partitioned", Machines: machines,
		Message: "more than half of the group's or of a zone's nodes went down together, so they may only be cut off; " +
			"node_down_timeout does not apply to them, and they are kept until they return",
	}}
}

// Stored gives the machines that look partitioned. Once most have returned, a
// successor could not tell the rest from dead ones.
func (d *Dead) Stored() []string { return slices.Sorted(maps.Keys(d.partitioned)) }

// Restore takes over from an earlier process.
func (d *Dead) Restore(partitioned []string) {
	for _, id := range partitioned {
		d.mark(id)
	}
}
