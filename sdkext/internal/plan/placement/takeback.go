package placement

import (
	"cmp"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// TakeBack gives the draining member that should go back to work to lessen the
// shortfall, or nil. That is quicker and surer than a launch.
func TakeBack(s Situation, shortfall int, draining []*inventory.Member) (best *inventory.Member) {
	shares := Spread(s, shortfall, inventory.Unlimited)
	var bestLoad int
	for _, p := range s.Pools {
		m := inEmptiestZone(p, draining)
		if m == nil {
			continue
		}
		load := p.Tally().Count()
		if (best == nil || cmp.Or(cmp.Compare(p.Priority, best.Pool.Priority), cmp.Compare(load, bestLoad)) < 0) && !outgrows(p, load, shares) {
			best, bestLoad = m, load
		}
	}
	return best
}

func inEmptiestZone(p *inventory.Pool, members []*inventory.Member) (best *inventory.Member) {
	loads := p.ZoneLoads()
	for _, m := range members {
		if m.Pool == p && (best == nil || loads[m.Offering.Zone] < loads[best.Offering.Zone]) {
			best = m
		}
	}
	return best
}

// outgrows reports whether one more unit in the pool would leave it two ahead
// of an equal pool that could have been asked instead.
func outgrows(p *inventory.Pool, load int, shares []*Share) bool {
	growth := map[*inventory.Pool]int{}
	for _, share := range shares {
		if share.Pool != p && share.Pool.Priority == p.Priority && !share.Site.Suspect {
			growth[share.Pool] += share.Units
		}
	}
	for peer, units := range growth {
		if peer.Tally().Pursued()+units <= load {
			return true
		}
	}
	return false
}
