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
}

func newRefusedByCloud() refusedByCloud {
	return refusedByCloud{map[*inventory.Pool]time.Time{}, map[*inventory.Member]time.Time{}}
}

func (r refusedByCloud) allowsPool(now time.Time, p *inventory.Pool) bool {
	return p.Seen.NoRemoval == "" && !now.Before(r.pools[p])
}

func (r refusedByCloud) allowsMember(now time.Time, m *inventory.Member) bool {
	return r.allowsPool(now, m.Pool) && !now.Before(r.members[m])
}

func (r refusedByCloud) expire(now time.Time) {
	maps.DeleteFunc(r.pools, func(_ *inventory.Pool, until time.Time) bool { return !now.Before(until) })
	maps.DeleteFunc(r.members, func(_ *inventory.Member, until time.Time) bool { return !now.Before(until) })
}

// Denied leaves a pool alone for a while, because it would deny a removal.
func (rs *Removals) Denied(now time.Time, p *inventory.Pool) {
	rs.refused.pools[p] = now.Add(rs.Config.BackoffMax)
}
