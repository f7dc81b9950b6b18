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
	// DrainDeadline is zero if drains may take for ever.
	DrainDeadline       time.Duration
	JoinTimeout         inventory.JoinTimeout
	GoalTTL, BackoffMax time.Duration
	// OnlyEmpty is set if a victim that turns out to hold work is let go.
	OnlyEmpty bool
	Purge     bool
}

// Removals are those of one group.
type Removals struct {
	Config Config

	list     []*removal
	byMember map[*inventory.Member]*removal
	refused  refusedByCloud
	// searched has the pools for which Nomad has been searched for our earlier drains.
	searched map[*inventory.Pool]bool

	inventory *inventory.Inventory
	events    *event.Recorder
	jitter    func() float64
}

// New returns no removals. jitter gives numbers in [0, 1).
func New(v *inventory.Inventory, events *event.Recorder, jitter func() float64) *Removals {
	return &Removals{refused: newRefusedByCloud(), inventory: v, events: events, jitter: jitter}
}

// Candidates lists the members that Nomad and the cloud would let go.
func (rs *Removals) Candidates(now time.Time) (members []*inventory.Member) {
	for m := range rs.inventory.Members {
		if m.Pool.Readable() && rs.refused.allowsMember(now, m) && (m.Standing() == inventory.Running || m.Standing() == inventory.Uncounted && m.Unusable == inventory.Cordoned) &&

			rs.byMember[m] == nil && !m.Keep && m.Node != nil && m.Node.Selectable {
			members = append(members, m)
		}
	}
	return members
}

// Begin starts the removal of the victims.
func (rs *Removals) Begin(now time.Time, victims []*inventory.Member, reason Reason) {
	for _, m := range victims {
		rs.list = append(rs.list, &removal{group: rs, nodeID: m.Node.ID, reason: reason, mark: inventory.Mark{
			Group: rs.Config.Group, PoolID: m.Pool.ID, MemberID: m.ID, MachineID: m.MachineID,
			WasEligible: m.Node.Eligible, At: now.Truncate(time.Second),
		}})
	}
	rs.link()
}

// Follow moves every removal on by the latest readings. It gives the units of
// those that were given up.
func (rs *Removals) Follow(now time.Time) (kept int) {
	if nomad := &rs.inventory.Nomad; nomad.Readable && !nomad.Outdated {
		rs.resume(now)
		drainingIn := map[string]bool{}
		for _, r := range rs.list {
			drainingIn[r.mark.PoolID] = drainingIn[r.mark.PoolID] || r.state < drained
		}
		for _, r := range rs.list {
			kept += r.follow(now, drainingIn[r.mark.PoolID])
		}
	}
	rs.refused.expire(now)
	rs.link()
	return kept
}

// link forgets finished removals, and marks the members of the others.
func (rs *Removals) link() {
	for m := range rs.byMember {
		m.Followed, m.Draining = false, false
	}
	rs.list = slices.DeleteFunc(rs.list, func(r *removal) bool { return r.state == finished })
	rs.byMember = make(map[*inventory.Member]*removal, len(rs.list))
	for _, r := range rs.list {
		if _, m := r.machine(); m != nil {
			rs.byMember[m], r.weight = r, m.Weight
			m.Followed, m.Draining = true, r.state != releasing
		}
	}
}

// Reversible lists the members whose drains can still be undone.
func (rs *Removals) Reversible() (members []*inventory.Member) {
	for m := range rs.inventory.Members {
		if r := rs.byMember[m]; r != nil && r.state <= drained && r.sentAt.IsZero() && r.mark.WasEligible &&
			m.Node != nil && m.State == provider.Running {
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

// Draining reports whether any victim has yet to be terminated.
func (rs *Removals) Draining() bool {
	return slices.ContainsFunc(rs.list, func(r *removal) bool { return r.state <= drained })
}

// WaitsFor reports whether a removal needs the pool to be read to go on.
func (rs *Removals) WaitsFor(p *inventory.Pool) bool {
	return slices.ContainsFunc(rs.list, func(r *removal) bool { return r.mark.PoolID == p.ID && r.state >= drained })
}

// Finished reports whether the rest would happen without us.
func (rs *Removals) Finished() bool {
	return !slices.ContainsFunc(rs.list, func(r *removal) bool { return r.state != terminating || rs.Config.Purge })
}
