package inventory

import (
	"fmt"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// downGrace is how long a node may be down and still count. A restart of its
// client takes less.
const downGrace = time.Minute

// Unusable is why a running machine can take no work. The values are also the
// kinds of the conditions that name such machines.
type Unusable string

// The reasons.
const (
	Cordoned    Unusable = "cordoned"
	NodeDown    Unusable = "node_down"
	NeverJoined Unusable = "never_joined"
)

var unusableMessages = map[Unusable]string{
	Cordoned:    "someone else has drained or cordoned these machines; they are not counted, and a scale-in ends those that are empty",
	NodeDown:    "the Nomad nodes of these machines are down; they are not counted, and are kept until they return or node_down_timeout passes",
	NeverJoined: "these machines have not joined Nomad within launch_timeout, and are not counted",
}

// nodeHistory is what has been seen of a machine's nodes.
type nodeHistory struct {
	// live is set while it has one that is not down, and seenLive once it has had.
	live, seenLive bool
	disconnected   bool
	seenEligible   bool
	downSince      time.Time
	// down is the newest of its nodes that are down, and latest the newest of all, or nil.
	down, latest *Node
	// quietSince is since when it has been seen with no live node and no change of
	// the one that is down, whose version is downVersion.
	quietSince  time.Time
	downVersion uint64
	// startedAt is when the machine was last seen to start, until a node of it is live.
	startedAt time.Time
	// replaced is set if it became unusable while the cloud had launched a
	// replacement ahead, and so is probably the one that is to go.
	replaced bool
}

// booting reports whether a dead node, or none, says nothing yet. A machine from
// a warm pool, or one that was stopped, has a dead node until its client is back.
func (h nodeHistory) booting(now time.Time, v *Inventory) bool {
	return !h.startedAt.IsZero() && !v.Overdue(now, h.startedAt)
}

// followQuiet comes after nodes are matched. A node that has changed may have
// been back between two readings.
func (h *nodeHistory) followQuiet(now time.Time) {
	changed := h.down != nil && h.downVersion != 0 && h.down.Version != h.downVersion
	if h.live {
		h.quietSince = time.Time{}
	} else if changed || h.quietSince.IsZero() {
		h.quietSince = now
	}
	if h.down != nil {
		h.downVersion = h.down.Version
	}
}

// Usability keeps track of the machines that can take no work.
type Usability struct {
	unusable map[*Member]bool
	// missingSince is when the pools that were never read came to lack nodes.
	missingSince time.Time
}

// Units adds up the machines.
func (u *Usability) Units() (units int) {
	for m := range u.unusable {
		units += m.Weight
	}
	return units
}

// UsabilityChange is in capacity units.
type UsabilityChange struct {
	// Left can no longer take work, and Returned can again. Vanished could not,
	// and now no longer runs.
	Left, Returned, Vanished int
	// Reports name the pools whose new machines have failed to join.
	Reports []Report
}

// Follow judges every running machine by its node.
func (u *Usability) Follow(now time.Time, v *Inventory) (change UsabilityChange) {
	for m := range u.unusable {
		if v.Pool(m.Pool.Name) != m.Pool {
			delete(u.unusable, m)
		} else if m.Pool.Member(m.ID) != m || m.State != provider.Running || m.Standing() == Gone || m.Doomed() {
			m.Unusable, change.Vanished = "", change.Vanished+m.Weight
			delete(u.unusable, m)
		}
	}
	if !v.Nomad.Readable || v.Nomad.Outdated {
		return change
	}
	if u.unusable == nil {
		u.unusable = map[*Member]bool{}
	}

	othersJoined := false
	for m := range v.Members {
		othersJoined = othersJoined || m.Joined
	}
	if othersJoined {
		u.recallUnjoined(now, v)
	}
	for m := range v.Members {
		if s := m.Standing(); m.Followed || s != Running && s != Uncounted {
			continue
		}
		switch m.Unusable = whyUnusable(now, v, m, othersJoined); {
		case m.Unusable == "" && u.unusable[m]:
			change.Returned += m.Weight
			delete(u.unusable, m)
		case m.Unusable != "" && !u.unusable[m]:
			change.Left, u.unusable[m], m.node.replaced = change.Left+m.Weight, true, m.Pool.Seen.Surge > 0
			if m.Unusable == NeverJoined && !m.AskedAt.IsZero() {
				change.Reports = append(change.Reports, JoinFailure([]*Member{m}, v.launchTimeout))
			}
		}
	}
	u.followUnread(now, v, &change)
	return change
}

func whyUnusable(now time.Time, v *Inventory, m *Member, othersJoined bool) Unusable {
	h := &m.node
	if h.live {
		h.seenLive, h.downSince = true, time.Time{}
	} else if m.Joined && h.downSince.IsZero() {
		h.downSince = now
	}
	h.seenEligible = h.seenEligible || m.Node != nil && m.Node.Eligible

	switch {
	case m.Node != nil && !m.Node.Eligible && (h.seenEligible || m.Node.Cordoned):
		return Cordoned
	case m.Node == nil && h.live && m.Unusable != NeverJoined:
		return m.Unusable // Its client is starting or out of touch, which settles nothing.
	case h.booting(now, v):
		return ""
	case m.Joined && !h.live && (!h.seenLive || now.Sub(h.downSince) >= min(downGrace, v.launchTimeout)):
		// One that was down when we first saw it has probably been so for long.
		return NodeDown
	case !m.Joined && m.Ran && othersJoined && v.Nomad.Unidentified == 0 && v.Overdue(now, Latest(m.Since, v.Nomad.ReadableSince)):
		return NeverJoined
	case !m.Joined:
		return m.Unusable
	default:
		return ""
	}
}

// Conditions names the machines, by pool and reason.
func (u *Usability) Conditions(v *Inventory) (conditions []event.Condition) {
	if len(u.unusable) == 0 {
		return nil
	}
	for _, p := range v.Pools {
		machines := map[Unusable][]string{}
		for _, m := range p.Members {
			if m.Standing() == Uncounted {
				machines[m.Unusable] = append(machines[m.Unusable], m.ID)
			}
		}
		for _, why := range []Unusable{NodeDown, NeverJoined, Cordoned} {
			if len(machines[why]) > 0 {
				conditions = append(conditions, event.Condition{Kind: string(why), Pool: p.Name, Machines: machines[why], Message: unusableMessages[why]})
			}
		}
	}
	return conditions
}

// JoinFailure makes a failure of their pool out of machines that never joined.
func JoinFailure(members []*Member, within time.Duration) Report {
	first := members[0]
	return Report{Pool: first.Pool, Failures: []Failure{{
		AskedAt: first.AskedAt, Asked: len(members),
		Causes: refusal.List{{
			Class: refusal.Unknown, Code: CodeNeverJoined, Message: fmt.Sprintf("%s did not join Nomad within %s", first.ID, within),
		}},
	}}}
}
