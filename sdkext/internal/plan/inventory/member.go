package inventory

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Member is a machine, or a named request for one, with its history and its node.
type Member struct {
	provider.Member
	Pool *Pool
	// Since is when it was first seen as a request, or first seen running.
	Since time.Time
	// AskedAt is when the attempt that produced it began, and is zero for a
	// machine that was there before us. Only one asked for after a refusal
	// proves that the refusal is over.
	AskedAt time.Time
	// Ran is set once the cloud has delivered it, and Joined once it has had a node.
	Ran, Joined bool
	// Node is the machine's ready node in the policy's pool, or nil.
	Node *Node
	// Claimed is set if any node might be on this member.
	Claimed bool
	// Ours is set if it is known to have come of our own request.
	Ours bool
	// Followed is set, by the group's removals, while one of them is about the
	// member, and Draining unless that one is being undone.
	Followed, Draining bool
	// Unusable is why the machine can take no work, or empty.
	Unusable Unusable
	// InPlace is set, beside Draining, if nothing is to be launched for it until it is gone.
	InPlace bool
	// Due is set, by the group's replacements, if there is cause to replace the machine.
	Due Cause
	// Notice is the gravest that the cloud has given of the machine, or empty.
	Notice provider.NoticeKind

	// nodeMarket is the market that its node has named, if any.
	nodeMarket refusal.Market
	// retry is set for a request made under an unresolved refusal.
	retry   bool
	refused bool
	// expected is set for a machine whose node has yet to join for the first time.
	expected bool
	node     nodeHistory
}

// Standing is what a unit of capacity is worth to the group.
type Standing int

// The standings. Those of requests come first, least credible first.
const (
	// Parked was refused and is still requested.
	Parked Standing = iota
	// Trying is requested but has yet to prove itself.
	Trying
	// Coming is credibly on its way.
	Coming
	Running
	// Uncounted runs, but can take no work or is someone else's surplus.
	Uncounted
	Draining
	Stopped
	Gone
)

// Standing says what the member counts as.
func (m *Member) Standing() Standing {
	switch {
	case m.Departing() || m.Pool.Writes.Last.Open() && m.Pool.Writes.Last.ends(m):
		return Gone
	case m.Doomed() && m.Pool.Seen.ReplacesInterrupted:
		return Gone // Its place is that of the cloud's own replacement.
	case m.Draining || m.Doomed():
		return Draining
	case m.State == provider.Stopped:
		return Stopped
	case m.State == provider.Running && (m.Unusable != "" || m.Pool.Churn.tolerates(m)):
		return Uncounted
	case m.State == provider.Running:
		return Running
	case m.refused:
		return Parked
	case m.retry || len(m.Refusals) > 0:
		return Trying
	default:
		return Coming
	}
}

// update takes in the member's next state. isNew is set if it has only just appeared.
func (m *Member) update(now time.Time, latest provider.Member, isNew bool) {
	if m.MachineID != latest.MachineID {
		m.Joined = false // A stale list may have tied the slot to its last machine's node.
	}
	if m.State == provider.Stopped && latest.State < provider.Stopped {
		m.expected = true
	}
	if latest.State == provider.Starting || latest.State == provider.Running && (isNew || m.ID != "" && m.State != provider.Running) {
		m.node.startedAt = now
	}
	m.Member = latest
	m.Weight = max(1, m.Weight)
}

// Departing reports whether the cloud is ending the machine, or has.
func (m *Member) Departing() bool { return m.State == provider.Leaving || m.State == provider.Gone }

// Disconnected reports whether its node is out of touch, and Nomad expects its work to run on.
func (m *Member) Disconnected() bool { return m.node.disconnected }

// MayYetJoin reports whether it has had no node, and launch_timeout has not passed.
func (m *Member) MayYetJoin(now time.Time) bool {
	return !m.Joined && !m.Pool.inventory.Overdue(now, Latest(m.Since, m.node.startedAt))
}

// Doomed reports whether the machine still runs, and the cloud is about to take it back.
func (m *Member) Doomed() bool {
	return m.Notice == provider.Interruption && (m.State == provider.Starting || m.State == provider.Running)
}

// Cause is why a machine is replaced. The values are stored, and are metric labels.
type Cause string

// The causes.
const (
	Interrupted Cause = "interruption"
	// EndedByCloud waits at a hook, since the cloud itself is scaling in.
	EndedByCloud Cause = "ended by the cloud"
	// Commanded was named in an operator's replace.
	Commanded   Cause = "the replace command"
	Maintenance Cause = "maintenance"
	Outdated    Cause = "outdated"
	AboveMax    Cause = "above the pool's max"
	MaxAge      Cause = "node_max_age"
	Return      Cause = "return to a preferred pool"
	// Unfit is a replacement that lacks a driver of its predecessor's.
	Unfit Cause = "unfit replacement"
)
