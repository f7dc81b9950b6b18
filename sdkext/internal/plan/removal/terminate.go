package removal

import (
	"fmt"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Ending lists the members of the pool that may be terminated now: drained ones
// and, with includeNeverJoined, those that have never had a node. ok is unset
// if nothing at all may be taken out of the pool.
func (rs *Removals) Ending(now time.Time, p *inventory.Pool, includeNeverJoined bool) (members []*inventory.Member, ok bool) {
	if !rs.inventory.Nomad.Readable || !p.Writable(now) || !rs.refused.allowsPool(now, p) {
		return nil, false
	}
	for _, m := range p.Members {
		if r := rs.byMember[m]; r != nil && r.state == drained && r.refusals < terminateAttempts && !m.Keep && !m.Departing() {
			members = append(members, m)
		}
	}
	if includeNeverJoined {
		members = append(members, neverJoined(now, rs.inventory, p, rs.Config.JoinTimeout)...)
	}
	return members, true
}

// neverJoined lists the machines that have provably never had a node.
func neverJoined(now time.Time, v *inventory.Inventory, p *inventory.Pool, timeout time.Duration) (members []*inventory.Member) {
	// An unidentified node could be on any of them. And while Nomad was down, none could join.
	if timeout == 0 || v.Nomad.Unidentified > 0 || now.Sub(v.Nomad.ReadableSince) < timeout {
		return nil
	}
	for _, m := range p.Members {
		if m.Standing() == inventory.Running && m.Ran && !m.Joined && !m.Claimed && !m.Keep && now.Sub(m.Since) >= timeout {
			members = append(members, m)
		}
	}
	// If Nomad knows none of the group, it may be the wrong Nomad, and the
	// machines that were there before us may be working for the right one.
	if len(members) > 0 && v.Tally().Joined == 0 {
		members = slices.DeleteFunc(members, func(m *inventory.Member) bool { return m.AskedAt.IsZero() })
	}
	return members
}

// Sending notes that the members' termination is about to be sent.
func (rs *Removals) Sending(now time.Time, members []*inventory.Member) {
	for _, m := range members {
		if r := rs.byMember[m]; r != nil {
			r.sentAt = now
		}
	}
}

// Terminated notes that the cloud has agreed to end the members. Machines that
// never joined are a failure of their pool, which the report says.
func (rs *Removals) Terminated(p *inventory.Pool, members []*inventory.Member) inventory.Report {
	var unjoined []string
	for _, m := range members {
		if r := rs.byMember[m]; r != nil {
			rs.events.Add(event.Terminated{Pool: p.Name, NodeID: r.nodeID, Machine: m.ID, Reason: string(r.reason)})
		} else if m.Ran {
			unjoined = append(unjoined, m.ID)
		}
	}
	if len(unjoined) == 0 {
		return inventory.Report{Pool: p}
	}
	rs.events.Add(event.NeverJoinedTerminated{Pool: p.Name, Machines: unjoined, Reason: string(NeverJoined)})
	return inventory.Report{Pool: p, Failures: []inventory.Failure{{
		AskedAt: members[0].AskedAt, Asked: len(unjoined),
		Causes: refusal.List{{
			Class: refusal.Unknown, Code: inventory.CodeNeverJoined,
			Message: fmt.Sprintf("%s did not join Nomad within %s", unjoined[0], rs.Config.JoinTimeout),
		}},
	}}}
}

// Note takes in what a reading or a write has shown.
func (rs *Removals) Note(now time.Time, report inventory.Report) {
	if report.RemovalRefused == nil {
		return
	}
	p := report.Pool
	for _, r := range rs.list {
		// A failed lowering names no members, and stops them just as well.
		if r.mark.PoolID != p.ID || r.state != drained || !p.Writes.Last.Names(r.mark.MemberID) && !p.Seen.LowerFirst {
			continue
		}
		if r.refusals++; r.refusals >= terminateAttempts || report.RemovalRefused.Class.NeedsOperator() {
			r.refusals, rs.refused.pools[p] = terminateAttempts, now.Add(rs.Config.BackoffMax)
		}
	}
}
