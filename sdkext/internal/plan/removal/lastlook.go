package removal

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// nodeChanged keeps a machine for a reason that is no news: it needs another inspection.
const nodeChanged = "its node has changed"

// View is a read of Nomad that nothing else has used.
type View struct {
	// Nodes are all of them, read after the work.
	Nodes []inventory.Node
	// Work is by node ID.
	Work map[string]Work
}

// LastLook decides, straight before each call that ends machines, which of them
// may stay in the call. It shares no memory with the planner's readings, since
// it runs inside a provider's Terminate.
type LastLook struct {
	// expected, kept and cleared are by member ID.
	expected map[string]expectation
	kept     map[string]string
	// cleared counts the looks that a member has passed.
	cleared map[string]int
}

// expectation is what made a member fit to be ended.
type expectation struct {
	// nodeID is empty for a member that is believed to have no node.
	nodeID       string
	version      uint64
	markedAt     time.Time
	ignoreSystem bool
	ran          bool
	// dead is set for a member whose node has stayed down.
	dead bool
}

// NodeIDs gives the nodes whose work a View must have.
func (l *LastLook) NodeIDs(members []provider.Member) (ids []string) {
	for _, m := range members {
		if id := l.expected[m.ID].nodeID; id != "" {
			ids = append(ids, id)
		}
	}
	return ids
}

// Confirm gives those of the members that may be ended, and remembers the others.
func (l *LastLook) Confirm(members []provider.Member, view View) (confirmed []provider.Member) {
	nodes := indexNodes(view.Nodes).build()
	for _, m := range members {
		expected, planned := l.expected[m.ID]
		if !planned || l.kept[m.ID] != "" {
			continue
		}
		if why := expected.objection(m, nodes, view.Work[expected.nodeID]); why != "" {
			l.kept[m.ID] = why
			continue
		}
		l.cleared[m.ID]++
		confirmed = append(confirmed, m)
	}
	return confirmed
}

func (e expectation) objection(m provider.Member, nodes *nodesByMachine, work Work) string {
	if e.dead {
		if !nodes.allDown(m) {
			return "its node is no longer down"
		}
		return ""
	}
	if e.nodeID == "" {
		if nodes.claimed(m) || e.ran && nodes.unidentified {
			return "a node has joined that is, or may be, on the machine"
		}
		return ""
	}
	switch n := nodes.byID[e.nodeID]; {
	case n == nil:
		return "Nomad no longer knows its node"
	case !marked(n, e.markedAt) || n.Mark.Keep:
		return "its node is no longer drained by us"
	case nodes.shared(m, n):
		return anotherNode
	case work.runs(e.ignoreSystem):
		return "its node runs work"
	case n.Version != e.version:
		return nodeChanged
	default:
		return ""
	}
}

// Termination is one call of a provider's Terminate, from its plan to its answer.
type Termination struct {
	Look *LastLook

	group   *Removals
	members []*inventory.Member
	// sentBefore is when an earlier termination was sent, for those that stay after all.
	sentBefore map[*removal]time.Time
}

// Terminate notes that the members' termination is about to be sent.
func (rs *Removals) Terminate(now time.Time, members []*inventory.Member) *Termination {
	t := &Termination{
		group: rs, members: members, sentBefore: map[*removal]time.Time{},
		Look: &LastLook{expected: map[string]expectation{}, kept: map[string]string{}, cleared: map[string]int{}},
	}
	for _, m := range members {
		e := expectation{ran: m.Ran, dead: rs.inventory.Dead.Has(m) || m.Claimed && rs.inventory.Named.Undrainable(now, m)}
		if r := rs.byMember[m]; r != nil {
			if r.state == drained {
				e = expectation{nodeID: r.nodeID, version: r.emptyAt, markedAt: r.mark.At, ignoreSystem: r.drain.terms.IgnoreSystemJobs}
			}
			t.sentBefore[r], r.sentAt = r.sentAt, now
		}
		t.Look.expected[m.ID] = e
	}
	return t
}

// Unsent takes in that the first look failed, or kept a member. The rest is
// planned anew, since a cloud that rebalances needs an even set.
func (t *Termination) Unsent(now time.Time, lookErr error) {
	t.Outcome(now)
	for r, before := range t.sentBefore {
		r.sentAt = before
	}
	if lookErr != nil {
		t.group.events.Once(lookSubject, "failed", event.LastLookFailed{Err: lookErr})
		for _, m := range t.members {
			t.group.kept.note(now, m.ID, nodeChanged)
		}
	}
}

const lookSubject = "last look"

// Outcome gives the members that the provider was sure to reach, and those that
// a look kept. A provider may stop at the first that is kept.
func (t *Termination) Outcome(now time.Time) (reached, kept []*inventory.Member) {
	if len(t.Look.cleared) > 0 {
		t.group.events.Ended(lookSubject)
	}
	for _, m := range t.members {
		why := t.Look.kept[m.ID]
		if why == "" {
			// The first look was the target's own.
			if len(kept) == 0 || t.Look.cleared[m.ID] > 1 {
				reached = append(reached, m)
			}
			continue
		}
		kept = append(kept, m)
		t.group.kept.note(now, m.ID, why)
		t.group.inventory.Nomad.Outdated = true
		if r := t.group.byMember[m]; r != nil {
			r.state, r.sentAt, r.changed = draining, t.sentBefore[r], true
		}
	}
	return reached, kept
}

// WithoutKept leaves out the members that a look has only just kept, so that the
// others can go while the readings catch up.
func (rs *Removals) WithoutKept(now time.Time, members []*inventory.Member) []*inventory.Member {
	return slices.DeleteFunc(members, func(m *inventory.Member) bool { return rs.kept.lately(now, m.ID) })
}
