package removal

import (
	"cmp"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// releaseMemory is how long after an interrupted release a cordon is taken to
// be ours. Later it is more likely an operator's.
const releaseMemory = time.Hour

// resume picks up the drains that an earlier process began. It looks only once
// for each pool: a mark outlives its drain, and a later cordon is not ours.
func resume(now time.Time, rs *Removals) {
	v := rs.inventory
	if !slices.ContainsFunc(v.Pools, func(p *inventory.Pool) bool { return !rs.searched[p] }) {
		return
	}
	for _, n := range v.Nomad.Nodes {
		if n.Mark == nil || n.Eligible || slices.ContainsFunc(rs.list, func(r *removal) bool { return r.nodeID == n.ID }) {
			continue
		}
		// At the start, a drain of this group in a pool that it no longer has is undone.
		p := v.PoolByID(n.Mark.PoolID)
		if p != nil && rs.searched[p] || p == nil && (rs.searched != nil || n.Mark.Group != rs.Config.Group) {
			continue
		}
		if r := resumed(now, rs, n); r != nil {
			if p != nil && p.Writes.Last.Names(n.Mark.MemberID) {
				r.sentAt = p.Writes.Last.At
			}
			rs.list = append(rs.list, r)
		}
	}
	rs.searched = map[*inventory.Pool]bool{}
	for _, p := range v.Pools {
		rs.searched[p] = true
	}
}

// resumed gives the removal that the node's mark stands for, or nil if it is over.
func resumed(now time.Time, rs *Removals, n inventory.Node) *removal {
	r := &removal{group: rs, nodeID: n.ID, mark: *n.Mark, state: draining, waitingSince: now}
	if r.mark.Terms == nil {
		r.mark.Terms = new(rs.Config.Drain)
	}
	r.drain, r.reason = newDrain(now, *r.mark.Terms, &n), cmp.Or(Reason(r.mark.Terms.Replaced), Resumed)
	if n.DrainStarted.Before(now) {
		r.drain.since = n.DrainStarted
	}
	switch {
	case n.Mark.Keep && !n.Draining && (!n.Mark.WasEligible || now.Sub(n.Mark.At).Abs() > releaseMemory):
		return nil
	case n.Mark.Keep:
		r.state = releasing
	case !n.Down:
		// The earlier process may have sent a termination that does not show yet.
		r.calls.NotBefore = now.Add(inventory.StaleWindow)
		rs.events.Add(event.DrainResumed{NodeID: n.ID, Machine: n.Mark.MemberID})
	}
	return r
}
