// Package removal follows each machine on its way out, from its choice through
// its drain to its end, and says which machines may be chosen or ended.
package removal

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

const (
	// strandedAfter is how long a drained node waits for a termination that
	// nothing is about to allow.
	strandedAfter = 2 * time.Minute
	// terminateAttempts is how often an unexplained failure is borne before the
	// nodes are put back to work.
	terminateAttempts = 3
)

// Reason is why a machine is removed.
type Reason string

// The reasons.
const (
	// ScaleIn follows a lower count from the policy.
	ScaleIn Reason = "scale-in"
	// Surplus is capacity beyond the goal that nobody asked for, or not any more.
	Surplus Reason = "surplus"
	// Return has been replaced by a machine in a preferred pool.
	Return Reason = "return to a preferred pool"
	// NeverJoined has no node, and so needs no drain.
	NeverJoined Reason = "never joined"
	// Resumed was begun by an earlier process, for a reason that it did not record.
	Resumed Reason = "resumed"
)

// state is how far a removal has come.
//
//	state        task     leads to
//	chosen       Drain    draining, once Nomad has taken the drain
//	draining     Inspect  drained, once the drain is over and no work is left
//	drained               terminating, once the cloud shows it; draining, if the node changes
//	terminating           gone, once the cloud no longer lists the machine
//	gone         Purge    finished
//	releasing    Release  finished, with the node back at work
//
// Any of the first three leads to releasing if the removal is given up, and to
// finished if someone else takes over the node.
type state int

const (
	chosen state = iota
	draining
	drained
	terminating
	gone
	releasing
	finished
)

// removal follows one node apart from all others, so that one slow drain holds
// up nothing else.
type removal struct {
	group  *Removals
	nodeID string
	mark   inventory.Mark
	reason Reason
	weight int
	state  state
	calls  inventory.Retry

	// checked is set once a node chosen as empty has been seen to be so under its drain.
	checked       bool
	resubmittedAt time.Time
	// emptyAt is the version of the node that was last seen to hold no work.
	emptyAt uint64
	// waitingSince is when it last had any other reason to wait than being stranded.
	waitingSince time.Time
	// sentAt is when a termination was last sent. From then on the machine may
	// die at any moment, and must not be given work lightly.
	sentAt   time.Time
	refusals int
}

func (r *removal) node() *inventory.Node { return r.group.inventory.Nomad.Node(r.nodeID) }

// machine gives the member that the removal is about, if it is still that machine.
func (r *removal) machine() (*inventory.Pool, *inventory.Member) {
	p := r.group.inventory.PoolByID(r.mark.PoolID)
	if p == nil {
		return nil, nil
	}
	if m := p.Member(r.mark.MemberID); m != nil && m.State != provider.Gone &&
		(m.MachineID == r.mark.MachineID || m.State == provider.Leaving) {
		return p, m
	}
	return p, nil
}

// marks reports whether the node is still out of work under this removal's drain.
func (r *removal) marks(n *inventory.Node) bool {
	return n != nil && n.Mark != nil && n.Mark.At.Equal(r.mark.At) && !n.Eligible
}

// follow moves the removal on by the latest readings. It gives the units that
// stay in the group, if it is given up.
func (r *removal) follow(now time.Time, othersDraining bool) (kept int) {
	n := r.node()
	p, m := r.machine()
	marked := r.marks(n)

	switch {
	case n == nil:
		r.state = finished
	case r.state == releasing:
		if !marked && (n.Mark == nil || n.Eligible) {
			r.state = finished
		}
	case p != nil && (!p.Readable() || p.Size.Outdated):
		r.waitingSince = now
	case m == nil:
		r.followAbsent(now, n)
	case m.State == provider.Leaving:
		r.state = terminating
	case p.Writes.Last.Removes(m.ID):
	case r.state == chosen && !marked:
		if !n.Selectable || r.calls.Exhausted() {
			return r.giveUp(finished, "the node could not be drained")
		}
	case !marked:
		return r.giveUp(finished, "someone else changed the node's drain or eligibility")
	case r.state != drained || r.emptyAt != n.Version:
		r.state, r.waitingSince = draining, now
	default:
		return r.followDrained(now, m, othersDraining)
	}
	return 0
}

func (r *removal) followDrained(now time.Time, m *inventory.Member, othersDraining bool) (kept int) {
	switch p := m.Pool; {
	case r.refusals >= terminateAttempts:
		// Part of a refused batch may have gone through, and not show yet.
		if now.Sub(r.sentAt) > inventory.StaleWindow {
			// Being empty now, it would be the selector's first choice again.
			r.group.refused.members[m] = now.Add(r.group.Config.GoalTTL)
			return r.giveUp(releasing, "the cloud refuses to terminate the machine")
		}
	case othersDraining || !p.Writable(now) || !r.sentAt.IsZero() && p.Seen.NoRemoval == "" && now.Sub(r.sentAt) < inventory.WriteTimeout:
		r.waitingSince = now
	case now.Sub(r.waitingSince) > strandedAfter:
		return r.giveUp(releasing, "the machine cannot be removed safely")
	}
	return 0
}

// followAbsent handles a node whose machine the pool no longer lists. "Already
// gone" is success, but a live node says that it is not gone.
func (r *removal) followAbsent(now time.Time, n *inventory.Node) {
	replaced := n.MachineID != "" && n.MachineID != r.mark.MachineID
	switch {
	case r.state == chosen && n.Mark == nil:
		r.state = finished
	case !replaced && (n.Down || !r.sentAt.IsZero() || r.state == terminating || r.state == gone):
		r.state = gone
		if !r.group.Config.Purge {
			r.state = finished
		}
	case replaced || now.Sub(inventory.Latest(r.waitingSince, r.mark.At)) > strandedAfter:
		r.group.events.Add(event.MachineLeftPool{NodeID: r.nodeID, Machine: r.mark.MemberID})
		r.state = releasing
	}
}

func (r *removal) giveUp(next state, why string) (kept int) {
	r.group.events.Add(event.NodeKept{NodeID: r.nodeID, Machine: r.mark.MemberID, Reason: why})
	r.state, r.calls = next, inventory.Retry{}
	return r.weight
}
