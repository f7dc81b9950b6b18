package removal

import (
	"maps"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// refusedByCloud says until when pools and members are left alone after the
// cloud refused to terminate, so that no node is drained for nothing.
type refusedByCloud struct {
	pools   map[*inventory.Pool]time.Time
	members map[*inventory.Member]time.Time
	// forced is the same for the drains of machines that the cloud ends anyway.
	forced map[*inventory.Member]time.Time
}

func newRefusedByCloud() refusedByCloud {
	return refusedByCloud{map[*inventory.Pool]time.Time{}, map[*inventory.Member]time.Time{}, map[*inventory.Member]time.Time{}}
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
	maps.DeleteFunc(r.forced, func(_ *inventory.Member, until time.Time) bool { return !now.Before(until) })
	maps.DeleteFunc(r.pools, func(_ *inventory.Pool, until time.Time) bool { return !now.Before(until) })
	maps.DeleteFunc(r.members, func(_ *inventory.Member, until time.Time) bool { return !now.Before(until) })
}

// Denied leaves a pool alone for a while, because it would deny a removal.
func (rs *Removals) Denied(now time.Time, p *inventory.Pool) {
	rs.refused.pools[p] = now.Add(rs.Config.BackoffMax)
}
