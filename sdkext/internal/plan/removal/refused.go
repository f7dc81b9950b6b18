package removal

import (
	"maps"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// refusedByCloud says until when pools and members are left alone after the
// cloud refused to terminate, so that no node is drained for nothing.
type refusedByCloud struct {
	pools   map[*inventory.Pool]time.Time
	members map[*inventory.Member]time.Time
	// forced is the same for the drains of machines that the cloud ends anyway.
	forced map[*inventory.Member]time.Time
	// denials stand until a removal works, since the next scale-in may be hours away.
	denials map[*inventory.Pool]denial
}

type denial struct {
	cause refusal.Refusal
	at    time.Time
}

// denialMemory ends a denial that nothing has put to the test again.
const denialMemory = 24 * time.Hour

func newRefusedByCloud() refusedByCloud {
	return refusedByCloud{
		pools: map[*inventory.Pool]time.Time{}, members: map[*inventory.Member]time.Time{},
		forced: map[*inventory.Member]time.Time{}, denials: map[*inventory.Pool]denial{},
	}
}

func (r refusedByCloud) conditions(v *inventory.Inventory) (conditions []event.Condition) {
	for _, p := range v.Pools {
		if d, denied := r.denials[p]; denied {
			conditions = append(conditions, event.Condition{
				// The call's failure has been logged as an error.
				Kind: "removal_denied", Pool: p.Name, Level: event.Debug,
				Message: "the cloud does not let the target end this pool's machines: " + d.cause.String(),
			})
		}
	}
	return conditions
}

func (r refusedByCloud) allowsPool(now time.Time, p *inventory.Pool) bool {
	return p.Seen.NoRemoval == "" && !now.Before(r.pools[p])
}

func (r refusedByCloud) allowsMember(now time.Time, m *inventory.Member) bool {
	return r.allowsPool(now, m.Pool) && !now.Before(r.members[m])
}

// forcePause keeps a drain that fails, or that someone cancels, from being begun again at once.
const forcePause = 30 * time.Second

func (r refusedByCloud) mayForce(now time.Time, m *inventory.Member) bool {
	if now.Before(r.forced[m]) {
		return false
	}
	r.forced[m] = now.Add(forcePause)
	return true
}

func (r refusedByCloud) expire(now time.Time) {
	maps.DeleteFunc(r.denials, func(_ *inventory.Pool, d denial) bool { return now.Sub(d.at) >= denialMemory })
	maps.DeleteFunc(r.forced, func(_ *inventory.Member, until time.Time) bool { return !now.Before(until) })
	maps.DeleteFunc(r.pools, func(_ *inventory.Pool, until time.Time) bool { return !now.Before(until) })
	maps.DeleteFunc(r.members, func(_ *inventory.Member, until time.Time) bool { return !now.Before(until) })
}

// Denied leaves a pool alone for a while, because it would deny a removal.
func (rs *Removals) Denied(now time.Time, p *inventory.Pool, cause refusal.Refusal) {
	rs.refused.pools[p], rs.refused.denials[p] = now.Add(rs.Config.BackoffMax), denial{cause, now}
}

// Retry forgets what the cloud has refused to remove, and reports whether there was anything.
func Retry(rs *Removals) bool {
	r := rs.refused
	rs.refused = newRefusedByCloud()
	return len(r.pools)+len(r.members)+len(r.denials) > 0
}
