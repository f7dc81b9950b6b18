package removal

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// DrainDoomed begins to drain the machines that the cloud is about to end. No
// budget or order applies to them.
func DrainDoomed(now time.Time, rs *Removals) {
	if nomad := &rs.inventory.Nomad; !nomad.Readable || nomad.Outdated {
		return
	}
	doomed, nodes := map[inventory.Cause][]*inventory.Member{}, indexNodes(rs.inventory.Nomad.Nodes)
	for m := range rs.inventory.Members {
		cause := inventory.EndedByCloud
		if m.Doomed() {
			cause = inventory.Interrupted
		}
		// One whose drain was given up is not fought over.
		if (m.Doomed() || m.AwaitsDrain) && rs.byMember[m] == nil && drainable(m.Node) && !nodes.shared(m.Member, m.Node) && rs.refused.mayForce(now, m) {
			doomed[cause] = append(doomed[cause], m)
		}
	}
	for _, cause := range []inventory.Cause{inventory.Interrupted, inventory.EndedByCloud} {
		if len(doomed[cause]) > 0 {
			rs.Replace(now, doomed[cause], cause, false)
		}
	}
}

// Urgent reports whether such a drain has yet to begin.
func Urgent(rs *Removals) bool {
	return slices.ContainsFunc(rs.list, func(r *removal) bool { return r.forced() && r.state == chosen })
}

// Postponed lists the pool's machines that the cloud should go on waiting for.
// One that cannot be drained is left to the cloud's own timeout.
func Postponed(now time.Time, p *inventory.Pool) (memberIDs []string) {
	for _, m := range p.Members {
		if m.AwaitsDrain && (m.Node != nil && !m.Node.RunsAgent || m.Disconnected() || m.MayYetJoin(now)) {
			memberIDs = append(memberIDs, m.ID)
		}
	}
	return memberIDs
}

// Emptied lists the pool's machines for which the cloud need wait no longer. One
// that boots is waited for, or it could join and get work after the last look.
func Emptied(now time.Time, rs *Removals, p *inventory.Pool) (members []*inventory.Member) {
	if !rs.inventory.Nomad.Readable || !p.Readable() {
		return nil
	}
	for _, m := range p.Members {
		r := rs.byMember[m]
		if m.AwaitsDrain && (r != nil && r.state == drained || r == nil && !m.Claimed && !m.MayYetJoin(now) && rs.inventory.Nomad.Unidentified == 0) {
			members = append(members, m)
		}
	}
	return rs.WithoutKept(now, members)
}

// LetGo takes in the cloud's answer. Whatever it was, the members are left
// alone until a reading has had time to show it.
func (t *Termination) LetGo(now time.Time, err error) {
	reached, _ := t.Outcome(now)
	for _, m := range t.members {
		t.group.kept.pause(now, m.ID)
	}
	for _, m := range reached {
		if err == nil {
			t.group.events.Add(event.LetGo{Pool: m.Pool.Name, Machine: m.ID})
		}
	}
}

// Replacing counts the machines that are leaving within the budget.
func Replacing(rs *Removals) (machines int) {
	for _, r := range rs.list {
		if r.drain.terms.Replaced != "" && !r.forced() && r.state <= drained {
			machines++
		}
	}
	return machines
}

// cameBack reports whether a machine that we drained for the cloud is in service
// again, as from a warm pool. Its node would stay ineligible for good.
func cameBack(now time.Time, m *inventory.Member, mark inventory.Mark) bool {
	// One that is drained in place, ahead of the cloud, has yet to leave.
	atHook := mark.Terms != nil && mark.Terms.Replaced == inventory.EndedByCloud && !mark.Terms.InPlace
	return atHook && !mark.Keep && mark.MachineID == m.MachineID &&
		m.State == provider.Running && !m.AwaitsDrain && now.Sub(mark.At) > inventory.StaleWindow
}

// resumeReused follows such nodes again, to put them back to work.
func resumeReused(now time.Time, rs *Removals) {
	for m := range rs.inventory.Members {
		if n := m.Node; n != nil && n.Mark != nil && !n.Eligible && cameBack(now, m, *n.Mark) &&
			!slices.ContainsFunc(rs.list, func(r *removal) bool { return r.nodeID == n.ID }) {
			rs.list = append(rs.list, resumed(now, rs, *n))
		}
	}
}
