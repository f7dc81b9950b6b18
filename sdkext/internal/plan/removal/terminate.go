package removal

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// Ending lists the members of the pool that may be terminated now: drained ones
// and, with undrained, those whose nodes never joined or stayed down. ok is unset
// if nothing at all may be taken out of the pool.
func (rs *Removals) Ending(now time.Time, p *inventory.Pool, undrained bool) (members []*inventory.Member, ok bool) {
	if !rs.inventory.Nomad.Readable || !p.Writable(now) || !rs.refused.allowsPool(now, p) {
		return nil, false
	}
	for _, m := range p.Members {
		if r := rs.byMember[m]; r != nil && r.state == drained && r.refusals < terminateAttempts && !m.Keep && m.Standing() != inventory.Gone {
			members = append(members, m)
		}
	}
	if undrained {
		members = append(members, rs.Config.JoinTimeout.Expired(now, p)...)
		for _, m := range append(rs.inventory.Dead.Expired(now, p), undrainable(now, rs.inventory, p)...) {
			if !slices.Contains(members, m) {
				members = append(members, m)
			}
		}
	}
	return members, true
}

// undrainable lists the pool's machines that an operator has named, and that have no live node.
func undrainable(now time.Time, v *inventory.Inventory, p *inventory.Pool) []*inventory.Member {
	if !v.Named.Any() || v.Nomad.Unidentified > 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.Members), func(m *inventory.Member) bool {
		return m.Standing() == inventory.Gone || !v.Named.Undrainable(now, m)
	})
}

// Terminated notes that the cloud has agreed to end the members. Machines that
// never joined are a failure of their pool, which the report says.
func (rs *Removals) Terminated(p *inventory.Pool, members []*inventory.Member) inventory.Report {
	delete(rs.refused.denials, p)
	var unjoined []string
	var failed []*inventory.Member
	for _, m := range members {
		switch r := rs.byMember[m]; {
		case r != nil && r.state == drained:
			rs.events.Add(event.Terminated{Pool: p.Name, NodeID: r.nodeID, Machine: m.ID, Reason: string(r.reason)})
			if cause := r.drain.terms.Replaced; cause != "" {
				rs.events.Add(event.Replaced{Pool: p.Name, Reason: string(cause)})
			}
		case rs.inventory.Named.Has(m) && m.Ran:
			rs.events.Add(event.NamedTerminated{Pool: p.Name, Machine: m.ID})
			rs.events.Add(event.Replaced{Pool: p.Name, Reason: string(inventory.Commanded)})
		case rs.inventory.Dead.Has(m):
			rs.events.Add(event.DeadTerminated{Pool: p.Name, Machine: m.ID})
			rs.events.Add(event.Replaced{Pool: p.Name, Reason: string(inventory.NodeDown)})
		case r == nil && m.Ran:
			unjoined, failed = append(unjoined, m.ID), append(failed, m)
		}
	}
	if len(unjoined) == 0 {
		return inventory.Report{Pool: p}
	}
	rs.events.Add(event.NeverJoinedTerminated{Pool: p.Name, Machines: unjoined, Reason: string(NeverJoined)})
	return inventory.JoinFailure(failed, rs.Config.JoinTimeout.After)
}

// Note takes in what a reading or a write has shown.
func (rs *Removals) Note(now time.Time, report inventory.Report) {
	if report.RemovalRefused == nil {
		return
	}
	p := report.Pool
	if cause := *report.RemovalRefused; cause.Class.NeedsOperator() && len(p.Writes.Last.Members) > 0 {
		rs.refused.denials[p] = denial{cause, now}
	}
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
