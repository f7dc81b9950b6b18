package removal

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// OtherAgent notices drains with our kind of mark that this process did not
// begin. They are those of an agent that shares no ledger with us, and so no
// lease. Its launches and protection could land between our read and a lowered
// size, and the cloud would then pick the victims.
type OtherAgent struct {
	// machines are those last seen under its drains, and until is when it is forgotten.
	machines []string
	until    time.Time
	// ours has the time of each of our own marks, by node. A stale list can show a
	// machine again after its removal is over.
	ours map[string]time.Time
	// drained says since when each of its drains has been seen to be over, by node.
	drained map[string]time.Time
}

// Follow looks for its drains. One that is found is remembered for goal_ttl. One
// that it leaves drained for as long is taken over, as a restart would do, since
// an agent that was still at work would have ended or undone it.
func (o *OtherAgent) Follow(now time.Time, rs *Removals) {
	v, memory := rs.inventory, rs.Config.GoalTTL
	if !now.Before(o.until) {
		o.machines = nil
	}
	if !v.Nomad.Readable || v.Nomad.Outdated {
		return
	}
	maps.DeleteFunc(o.ours, func(id string, _ time.Time) bool { n := v.Nomad.Node(id); return n == nil || n.Down })
	var machines []string
	drained := map[string]time.Time{}
	for m := range v.Members {
		switch n := m.Node; {
		case n == nil || n.Mark == nil || n.Mark.Keep || n.Eligible:
		case m.Followed:
			if o.ours == nil {
				o.ours = map[string]time.Time{}
			}
			o.ours[n.ID] = n.Mark.At
		case !n.Mark.At.Equal(o.ours[n.ID]):
			machines = append(machines, m.ID)
			if n.Draining || n.Mark.Waiting || n.Mark.Group != rs.Config.Group {
				continue
			}
			if drained[n.ID] = cmp.Or(o.drained[n.ID], now); now.Sub(drained[n.ID]) >= max(memory, 2*strandedAfter) && m.Pool.ID == n.Mark.PoolID {
				rs.list = append(rs.list, resumed(now, rs, *n))
				rs.link()
			}
		}
	}
	o.drained = drained
	if len(machines) > 0 {
		o.machines, o.until = machines, now.Add(memory)
	}
}

// Forbids reports whether the write must not be made.
func (o *OtherAgent) Forbids(r *inventory.Reduction) bool { return len(o.machines) > 0 && r.Lower }

// Removable leaves out the members whose removal needs a lowered size.
func (o *OtherAgent) Removable(members []*inventory.Member) []*inventory.Member {
	return slices.DeleteFunc(members, func(m *inventory.Member) bool { return len(o.machines) > 0 && m.Pool.Seen.LowerFirst })
}

// Conditions says so while the other agent is remembered.
func (o *OtherAgent) Conditions() []event.Condition {
	if len(o.machines) == 0 {
		return nil
	}
	return []event.Condition{{
		Kind: "other_agent", Machines: o.machines,
		Message: "an agent with another ledger is draining this group's nodes, so this one lowers no size; stop one of them, or give both the same ledger",
	}}
}
