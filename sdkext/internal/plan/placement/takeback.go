package placement

import (
	"cmp"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// TakeBack gives the draining members that should go back to work to lessen the
// shortfall. That is quicker and surer than a launch.
func TakeBack(s Situation, shortfall int, draining []*inventory.Member) (members []*inventory.Member) {
	if len(draining) == 0 {
		return nil
	}
	pools := drainingPools(draining, Spread(s, shortfall, inventory.Unlimited))
	for shortfall > 0 {
		var best *drainingPool
		for _, d := range pools {
			if d.left > 0 && d.load < d.limit &&
				(best == nil || cmp.Or(cmp.Compare(d.pool.Priority, best.pool.Priority), cmp.Compare(d.load, best.load)) < 0) {
				best = d
			}
		}
		if best == nil {
			break
		}
		m := best.takeFromEmptiestZone()
		members, shortfall = append(members, m), shortfall-m.Weight
	}
	return members
}

// drainingPool is a pool as its draining members are taken back.
type drainingPool struct {
	pool *inventory.Pool
	// limit is the load from which one more unit would leave it two ahead of an
	// equal pool that could have been asked instead.
	load, limit int
	zoneLoads   map[string]int
	zones       []string
	queues      map[string][]*inventory.Member
	left        int
}

func drainingPools(members []*inventory.Member, shares []*Share) (pools []*drainingPool) {
	grown := map[*inventory.Pool]int{}
	for _, share := range shares {
		if share.Site.Suspect {
			continue
		}
		if _, known := grown[share.Pool]; !known {
			grown[share.Pool] = share.Pool.Tally().Pursued()
		}
		grown[share.Pool] += share.Units
	}

	byPool := map[*inventory.Pool]*drainingPool{}
	for _, m := range members {
		d := byPool[m.Pool]
		if d == nil {
			d = newDrainingPool(m.Pool, grown)
			byPool[m.Pool], pools = d, append(pools, d)
		}
		zone := m.Offering.Zone
		if d.queues[zone] == nil {
			d.zones = append(d.zones, zone)
		}
		d.queues[zone], d.left = append(d.queues[zone], m), d.left+1
	}
	return pools
}

// newDrainingPool is given the load that each pool would reach by launches alone.
func newDrainingPool(p *inventory.Pool, grown map[*inventory.Pool]int) *drainingPool {
	d := &drainingPool{
		pool: p, load: p.Tally().Count(), limit: inventory.Unlimited,
		zoneLoads: p.ZoneLoads(), queues: map[string][]*inventory.Member{},
	}
	for peer, load := range grown {
		if peer != p && peer.Priority == p.Priority {
			d.limit = min(d.limit, load)
		}
	}
	return d
}

func (d *drainingPool) takeFromEmptiestZone() (m *inventory.Member) {
	for _, zone := range d.zones {
		if queue := d.queues[zone]; len(queue) > 0 && (m == nil || d.zoneLoads[zone] < d.zoneLoads[m.Offering.Zone]) {
			m = queue[0]
		}
	}
	zone := m.Offering.Zone
	d.queues[zone] = d.queues[zone][1:]
	d.zoneLoads[zone] += m.Weight
	d.load, d.left = d.load+m.Weight, d.left-1
	return m
}
