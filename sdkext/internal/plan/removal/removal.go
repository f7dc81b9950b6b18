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

// Reason is why a machine is removed: one of these, or an inventory.Cause.
type Reason string

// The reasons.
const (
	// ScaleIn follows a lower count from the policy.
	ScaleIn Reason = "scale-in"
	// Surplus is capacity beyond the goal that nobody asked for, or not any more.
	Surplus Reason = "surplus"
	// NeverJoined has no node, and so needs no drain.
	NeverJoined Reason = "never joined"
	// Resumed was begun by an earlier process, for a reason that it did not record.
	Resumed Reason = "resumed"
)

// state is how far a removal has come.
//
//	state        task     leads to
//	chosen       Drain    draining, once Nomad has taken the drain
//	draining     Inspect  drained, once the drain is over and no work is left;
//	                      waiting, for batch work or for a silent or restarting client
//	waiting      Inspect  draining, by a new drain if the last was cancelled or replaced
//	drained               terminating, once the cloud shows it; draining, if the node changes
//	terminating           gone, once the cloud no longer lists the machine
//	gone         Purge    finished
//	releasing    Release  finished, with the node back at work
//
// Any of the first four leads to releasing if the removal is given up, and to
// finished if someone else takes over the node.
type state int

const (
	chosen state = iota
	draining
	waiting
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
	drain  drain
	// calls paces the tasks after one has failed, and failing is which.
	calls   inventory.Retry
	failing Action
	// changed is set if we may have changed the node since it was last read.
	changed bool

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

// machine gives the member that the removal is about, if it is still that
// machine. One that moved when its pool was renamed is found in its new pool.
func (r *removal) machine() (*inventory.Pool, *inventory.Member) {
	p := r.group.inventory.PoolByID(r.mark.PoolID)
	if m := memberOf(p, r.mark); m != nil {
		return p, m
	}
	for _, other := range r.group.inventory.Pools {
		if m := memberOf(other, r.mark); m != nil && m.MachineID == r.mark.MachineID {
			return other, m
		}
	}
	return p, nil
}

func memberOf(p *inventory.Pool, mark inventory.Mark) *inventory.Member {
	if p == nil {
		return nil
	}
	m := p.Member(mark.MemberID)
	if m == nil || m.State == provider.Gone || m.MachineID != mark.MachineID && m.State != provider.Leaving {
		return nil
	}
	return m
}

// marks reports whether the node is still out of work under this removal's drain.
func (r *removal) marks(n *inventory.Node) bool { return n != nil && marked(n, r.mark.At) }

func marked(n *inventory.Node, at time.Time) bool {
	return n.Mark != nil && n.Mark.At.Equal(at) && !n.Eligible
}

// selfDrained reports whether the node's client has drained itself on shutting
// down. That replaces our mark, but is nobody's wish to keep the node.
func selfDrained(n *inventory.Node) bool { return n.SelfDrained && !n.Eligible }

// follow moves the removal on by the latest readings. It gives the units that
// stay in the group, if it is given up.
func (r *removal) follow(now time.Time, nodes *nodesByMachine, othersDraining bool) (kept int) {
	n := r.node()
	if n == nil {
		r.state = finished
		return 0
	}
	r.changed = false
	r.drain.follow(now, n)

	switch p, m := r.machine(); {
	case r.state == releasing:
		if n.Mark == nil || n.Eligible {
			r.state = finished
		}
	case p != nil && (!p.Readable() || p.Size.Outdated):
		r.waitingSince = now
	case m == nil:
		r.followAbsent(now, n, p != nil)
	case m.State == provider.Leaving && !m.AwaitsDrain:
		r.state = terminating
	case m.Standing() == inventory.Gone && p.Writes.Last.Removes(m.ID) && !m.AwaitsDrain:
	case r.state == chosen && !r.marks(n):
		return r.followChosen(n)
	case !r.marks(n) && !selfDrained(n):
		return r.giveUp(finished, "someone else changed the node's drain or eligibility")
	case nodes.shared(m.Member, n):
		r.group.kept.note(now, m.ID, anotherNode)
		// Nomad would place work on a dead node until it misses its heartbeats.
		r.mark.WasEligible = r.mark.WasEligible && !nodes.superseded(n)
		return r.giveUp(releasing, anotherNode)
	case r.drain.terms.Replaced == inventory.Interrupted && m.Notice != provider.Interruption && !m.AwaitsDrain && r.sentAt.IsZero():
		return r.giveUp(releasing, "the cloud has not taken the machine back after all")
	case cameBack(now, m, r.mark):
		r.giveUp(releasing, "the cloud has put the machine back into service") // It was asked for, and so is in the goal.
	case r.state >= drained && r.emptyAt == n.Version && (m.AwaitsDrain || m.Doomed()):
		r.state, r.waitingSince = drained, now // However long it takes, it is of no more use.
	case r.state == drained && r.emptyAt == n.Version:
		return r.followDrained(now, m, othersDraining)
	case !r.marks(n) || n.Mark.Waiting || !heard(n, m) && !n.Draining:
		r.state, r.waitingSince = waiting, now
	default:
		if r.state == waiting {
			r.drain.since = now
		}
		r.state, r.waitingSince = draining, now
	}
	return 0
}

// forced reports whether the cloud will end the machine whatever we do.
func (r *removal) forced() bool {
	return r.drain.terms.Replaced == inventory.Interrupted || r.drain.terms.Replaced == inventory.EndedByCloud
}

// drainable is Selectable for such a machine, which capacity_keep cannot save.
func drainable(n *inventory.Node) bool { return n != nil && n.Ready && !n.Draining && !n.RunsAgent }

func (r *removal) followChosen(n *inventory.Node) (kept int) {
	switch {
	case r.calls.Exhausted():
		r.state = finished // The failure has been logged, once for all nodes.
		return r.weight
	case !n.Selectable && (!drainable(n) || !r.forced() && (n.Keep || r.drain.terms.Replaced != inventory.Commanded)):
		return r.giveUp(finished, "the node could not be drained")
	default:
		return 0
	}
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
	case r.group.inventory.Paused || othersDraining || !p.Writable(now) || !r.sentAt.IsZero() && p.Seen.NoRemoval == "" && now.Sub(r.sentAt) < inventory.WriteTimeout:
		r.waitingSince = now
	case r.waited(now) > strandedAfter:
		return r.giveUp(releasing, "the machine cannot be removed safely")
	}
	return 0
}

// waited leaves out any time for which Nomad could not be read.
func (r *removal) waited(now time.Time) time.Duration {
	return now.Sub(inventory.Latest(r.waitingSince, r.group.inventory.Nomad.ReadableSince))
}

// followAbsent handles a node whose machine the pool no longer lists. "Already
// gone" is success, but a live node says that it is not gone. A pool that has left
// the policy says nothing either way.
func (r *removal) followAbsent(now time.Time, n *inventory.Node, poolRead bool) {
	replaced := n.MachineID != "" && n.MachineID != r.mark.MachineID
	switch {
	case r.state == chosen && n.Mark == nil:
		r.state = finished
	case !replaced && (poolRead && (n.Down || !r.sentAt.IsZero()) || r.state == terminating || r.state == gone):
		r.state = gone
		if !r.drain.terms.Purge {
			r.state = finished
		}
	case !replaced && n.Eligible:
		r.state = finished
	case replaced || r.waited(now) > strandedAfter:
		r.group.events.Add(event.MachineLeftPool{NodeID: r.nodeID, Machine: r.mark.MemberID})
		r.state = releasing
	}
}

func (r *removal) giveUp(next state, why string) (kept int) {
	r.group.events.Add(event.NodeKept{NodeID: r.nodeID, Machine: r.mark.MemberID, Reason: why})
	r.state, r.calls = next, inventory.Retry{}
	return r.weight
}
