package removal

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// Config is what a policy says about removals.
type Config struct {
	// Group is the name that drains are marked with.
	Group string
	// Drain is for the removals that begin from now on.
	Drain               inventory.DrainTerms
	JoinTimeout         inventory.JoinTimeout
	GoalTTL, BackoffMax time.Duration
}

// Removals are those of one group.
type Removals struct {
	Config Config

	list     []*removal
	byMember map[*inventory.Member]*removal
	refused  refusedByCloud
	kept     keptAtLastLook
	// searched has the pools for which Nomad has been searched for our earlier drains.
	searched map[*inventory.Pool]bool

	inventory *inventory.Inventory
	events    *event.Recorder
	jitter    func() float64
}

// New returns no removals. jitter gives numbers in [0, 1).
func New(v *inventory.Inventory, events *event.Recorder, jitter func() float64) *Removals {
	return &Removals{refused: newRefusedByCloud(), kept: keptAtLastLook{}, inventory: v, events: events, jitter: jitter}
}

// Candidates lists the members that Nomad and the cloud would let go.
func (rs *Removals) Candidates(now time.Time) (members []*inventory.Member) {
	obstacle := rs.Obstacles(now)
	for m := range rs.inventory.Members {
		inService := m.Standing() == inventory.Running || m.Standing() == inventory.Uncounted && m.Unusable == inventory.Cordoned
		if inService && obstacle(m) == "" {
			members = append(members, m)
		}
	}
	return members
}

// Obstacles gives a function that says why a member is no candidate, if it is none.
func (rs *Removals) Obstacles(now time.Time) func(*inventory.Member) string {
	nodes := indexNodes(rs.inventory.Nomad.Nodes)
	return func(m *inventory.Member) string {
		switch {
		case m.Node == nil:
			return "it has no ready node in the policy's pool"
		case m.WhyProtected() != "":
			return m.WhyProtected()
		case !m.Pool.Readable():
			return "its pool cannot be read"
		case m.Pool.Seen.NoRemoval != "":
			return m.Pool.Seen.NoRemoval
		case !rs.refused.allowsMember(now, m):
			return "the cloud has refused or would deny its termination"
		case rs.byMember[m] != nil:
			return "it is being put back to work"
		case !m.Node.Selectable && (m.Node.Draining || m.Node.Eligible || !rs.inventory.Named.Has(m)):
			return "its node is draining or ineligible"
		case nodes.shared(m.Member, m.Node):
			return anotherNode
		default:
			return ""
		}
	}
}

// Begin starts the removal of the victims. With onlyEmpty, one that turns out to
// hold work is let go, whatever the policy says.
func (rs *Removals) Begin(now time.Time, victims []*inventory.Member, reason Reason, onlyEmpty bool) {
	terms := rs.Config.Drain
	terms.OnlyEmpty = terms.OnlyEmpty || onlyEmpty
	rs.begin(now, victims, reason, terms)
}

// Replace starts the removal of machines that have a cause to go. They are
// drained whatever the selector, and only a return's deadline stops batch work.
func (rs *Removals) Replace(now time.Time, victims []*inventory.Member, cause inventory.Cause, inPlace bool) {
	terms := rs.Config.Drain
	terms.Replaced, terms.InPlace, terms.OnlyEmpty = cause, inPlace, false
	terms.DeadlineSet = terms.DeadlineSet && cause == inventory.Return
	rs.begin(now, victims, Reason(cause), terms)
}

func (rs *Removals) begin(now time.Time, victims []*inventory.Member, reason Reason, terms inventory.DrainTerms) {
	for _, m := range victims {
		rs.list = append(rs.list, &removal{
			group: rs, nodeID: m.Node.ID, reason: reason, drain: newDrain(now, terms, m.Node), waitingSince: now,
			mark: inventory.Mark{
				Group: rs.Config.Group, PoolID: m.Pool.ID, MemberID: m.ID, MachineID: m.MachineID,
				WasEligible: m.Node.Eligible, At: now.Truncate(time.Second), Terms: &terms,
			},
		})
	}
	rs.link()
}

// Follow moves every removal on by the latest readings. It gives the units of
// those that were given up.
func (rs *Removals) Follow(now time.Time) (kept int) {
	if nomad := &rs.inventory.Nomad; nomad.Readable && !nomad.Outdated {
		resume(now, rs)
		resumeReused(now, rs)
		nodes, drainingIn := indexNodes(nomad.Nodes), map[string]bool{}
		for _, r := range rs.list {
			drainingIn[r.mark.PoolID] = drainingIn[r.mark.PoolID] || r.state < drained
		}
		for _, r := range rs.list {
			kept += r.follow(now, nodes, drainingIn[r.mark.PoolID])
		}
	}
	rs.refused.expire(now)
	rs.kept.expire(now)
	rs.link()
	return kept
}

// link forgets finished removals, and marks the members of the others.
func (rs *Removals) link() {
	for m := range rs.byMember {
		m.Followed, m.Draining, m.InPlace = false, false, false
	}
	rs.list = slices.DeleteFunc(rs.list, func(r *removal) bool { return r.state == finished })
	rs.byMember = make(map[*inventory.Member]*removal, len(rs.list))
	for _, r := range rs.list {
		if p, m := r.machine(); m != nil {
			r.mark.PoolID = p.ID
			rs.byMember[m], r.weight = r, m.Weight
			m.Followed, m.Draining, m.InPlace = true, r.state != releasing, r.drain.terms.InPlace
		}
	}
}

// Reversible lists the members whose drains can still be undone.
func (rs *Removals) Reversible() (members []*inventory.Member) {
	for m := range rs.inventory.Members {
		if r := rs.byMember[m]; r != nil && r.state <= drained && r.sentAt.IsZero() && r.mark.WasEligible &&
			r.drain.terms.Replaced == "" && m.Notice != provider.Interruption && !rs.inventory.Named.Has(m) &&
			m.Node != nil && !selfDrained(m.Node) && m.State == provider.Running {
			members = append(members, m)
		}
	}
	return members
}

// TakeBack returns a reversible member to work.
func (rs *Removals) TakeBack(m *inventory.Member) {
	r := rs.byMember[m]
	rs.events.Add(event.DrainTakenBack{NodeID: r.nodeID, Machine: m.ID})
	r.state, r.calls, m.Draining = releasing, inventory.Retry{}, false
}

// Any reports whether any node is still followed.
func (rs *Removals) Any() bool { return len(rs.list) > 0 }

// Draining reports whether any victim has yet to be terminated, apart from those
// that wait, perhaps for hours, for their work or for a pool that cannot be read,
// those that the balance of zones ties to them, and those that the cloud ends anyway.
func (rs *Removals) Draining() bool {
	waitingIn := map[string]bool{}
	for _, r := range rs.list {
		waitingIn[r.mark.PoolID] = waitingIn[r.mark.PoolID] || r.state == waiting
	}
	return slices.ContainsFunc(rs.list, func(r *removal) bool {
		p := rs.inventory.PoolByID(r.mark.PoolID)
		return !r.forced() && (r.state < waiting || r.state == drained && !waitingIn[r.mark.PoolID] && (p == nil || p.Readable()))
	})
}

// Waiting reports whether any removal waits for batch work or for its client,
// and whether all do. The agent's evaluations are then often enough to look.
func (rs *Removals) Waiting() (some, all bool) {
	all = true
	for _, r := range rs.list {
		some, all = some || r.state == waiting, all && r.state == waiting && !r.changed
	}
	return some, some && all
}

// WaitsFor reports whether a removal needs the pool to be read to go on.
func (rs *Removals) WaitsFor(p *inventory.Pool) bool {
	return slices.ContainsFunc(rs.list, func(r *removal) bool { return r.mark.PoolID == p.ID && r.state >= drained })
}

// Finished reports whether the rest would happen without us.
func (rs *Removals) Finished() bool {
	return !slices.ContainsFunc(rs.list, func(r *removal) bool { return r.state != terminating || r.drain.terms.Purge })
}
