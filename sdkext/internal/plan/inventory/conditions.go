package inventory

import (
	"cmp"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// OutsidePolicy says why a machine that JoinedElsewhere is of no use.
const OutsidePolicy = "its node is not in the policy's node_class, datacenter or node_pool"

// JoinedElsewhere reports whether the machine's node is ready, and none of the policy's.
func (m *Member) JoinedElsewhere() bool {
	n := m.node.latest
	return m.Node == nil && n != nil && n.Ready && !n.InPool
}

// NotJoining names the machines that count, and whose nodes will not come by
// themselves. Where others of the group have joined, most leave the count instead.
func NotJoining(now time.Time, v *Inventory) []event.Condition {
	if !v.Nomad.Readable {
		return nil
	}
	var causes event.Causes
	for m := range v.Members {
		switch {
		case m.Node != nil || m.Standing() != Running || m.State != provider.Running:
		case m.JoinedElsewhere():
			causes.Add(OutsidePolicy, m.ID)
		case m.Joined || m.MayYetJoin(now):
		case v.Nomad.Unidentified > 0:
			causes.Add("no node names it, and some nodes name no machine at all", m.ID)
		default:
			causes.Add("no node of it has become ready within launch_timeout", m.ID)
		}
	}
	if len(causes) == 0 {
		return nil
	}
	return []event.Condition{{
		Kind: "not_joining", Causes: causes, Machines: causes.Machines(), Message: "these machines run and are counted, but take none of the group's work",
	}}
}

// OnFallback names the pools that run what a better one has room for.
func OnFallback(v *Inventory) (conditions []event.Condition) {
	var better *Pool
	for _, p := range v.Pools {
		if better == nil {
			if p.Priority < v.Pools[len(v.Pools)-1].Priority && hasRoomAtBest(p) {
				better = p
			}
			continue
		}
		if units := p.Tally().Running - p.Min; p.Priority > better.Priority && units > 0 {
			conditions = append(conditions, event.Condition{
				Kind: "on_fallback", Pool: p.Name, Count: units, Level: event.Info,
				Message: "this pool runs capacity that the preferred pool " + better.Name + " is meant to have",
			})
		}
	}
	return conditions
}

// hasRoomAtBest reports whether the pool's limits would let it grow. One that is
// full by design is meant to overflow.
func hasRoomAtBest(p *Pool) bool {
	lightest := 0
	for _, m := range p.Members {
		lightest = min(m.Weight, cmp.Or(lightest, m.Weight))
	}
	size := p.Tally().Count() + max(1, lightest)
	return size <= p.Max && (p.Seen.Max == nil || size <= *p.Seen.Max)
}
