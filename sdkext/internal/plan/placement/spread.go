package placement

import (
	"slices"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// Share is the growth that goes to one site.
type Share struct {
	Pool  *inventory.Pool
	Site  *inventory.Site
	Units int
	// Retry is set if the site or its pool has an unresolved refusal.
	Retry bool
	// Shifted is set if a pool of equal or better priority is held.
	Shifted bool
}

// Spread divides growth among the pools with a priority number below the limit.
// Pools that must wait, for a throttle or an earlier write, get their share all
// the same: waiting never moves capacity.
func Spread(s Situation, units, priorityLimit int) []*Share {
	return newSpread(s, units, priorityLimit).shares
}

// Unplaced is how much of the growth no pool can take.
func Unplaced(s Situation, units int) int { return newSpread(s, units, inventory.Unlimited).left }

func newSpread(s Situation, units, priorityLimit int) *spread {
	sp, fallbackLimit := &spread{left: units}, inventory.Unlimited
	for _, p := range s.Pools {
		if p.Priority >= priorityLimit {
			break
		}
		t := newGrowingPool(p, s.Access(p), s.Goal)
		t.load, t.belowMin = t.load-s.Leaving[p], t.belowMin+s.Leaving[p]
		sp.pools = append(sp.pools, t)
		if t.DelaysFallback {
			fallbackLimit = min(fallbackLimit, p.Priority+1)
		}
	}

	// While other sites work, one that has failed gets one unit as a probe.
	proven := func(t *growingPool, site *inventory.Site) bool {
		return !site.Suspect || s.MayProbe && !t.probing && sp.shareOf(site) == nil
	}
	sp.fill(func(t *growingPool, site *inventory.Site) bool { return t.belowMin > 0 && proven(t, site) })
	sp.fill(func(t *growingPool, site *inventory.Site) bool {
		return t.pool.Priority < fallbackLimit && proven(t, site)
	})
	sp.fill(func(t *growingPool, _ *inventory.Site) bool { return t.pool.Priority < fallbackLimit })
	return sp
}

// growingPool is a pool as growth is added to it.
type growingPool struct {
	pool *inventory.Pool
	inventory.Access
	load, room, belowMin int
	// probing is set if a request that is already out is testing the pool.
	probing bool
	// parked is how many more units its parked requests stand for. The cloud
	// retries them itself, so asking again would double them.
	parked    int
	zoneLoads map[string]int
}

func newGrowingPool(p *inventory.Pool, a inventory.Access, goal int) *growingPool {
	tally := p.Tally()
	t := &growingPool{
		pool: p, Access: a, zoneLoads: p.ZoneLoads(),
		load: tally.Pursued() + tally.Uncounted, room: p.RoomUnderCap(goal), belowMin: p.Min - tally.Pursued(),
		probing: tally.Trying+tally.Parked > 0,
	}
	if !a.Spills {
		t.parked = max(0, tally.Parked-p.Requests.OfOldDefinition())
	}
	if a.OneAtATime {
		t.room = min(t.room, max(0, 1-(tally.Pursued()-tally.Joined)))
	}
	return t
}

type siteFilter func(*growingPool, *inventory.Site) bool

func (t *growingPool) emptiestSite(open siteFilter) (emptiest *inventory.Site) {
	for i := range t.Sites {
		if site := &t.Sites[i]; (emptiest == nil || t.zoneLoads[site.Zone] < t.zoneLoads[emptiest.Zone]) && open(t, site) {
			emptiest = site
		}
	}
	return emptiest
}

type spread struct {
	pools  []*growingPool
	shares []*Share
	left   int
}

// fill gives one unit at a time to the best priority, there to the emptiest
// pool, and there to the emptiest zone.
func (sp *spread) fill(open siteFilter) {
	for ; sp.left > 0; sp.left-- {
		var best *growingPool
		var bestSite *inventory.Site
		for _, t := range sp.pools {
			if best != nil && (t.pool.Priority > best.pool.Priority || t.load >= best.load) || t.room+t.parked == 0 {
				continue
			}
			if site := t.emptiestSite(open); site != nil {
				best, bestSite = t, site
			}
		}
		if best == nil {
			return
		}
		sp.give(best, bestSite)
	}
}

func (sp *spread) give(t *growingPool, site *inventory.Site) {
	t.load++
	t.belowMin--
	t.zoneLoads[site.Zone]++
	if t.parked > 0 {
		t.parked--
		return
	}
	t.room--
	if share := sp.shareOf(site); share != nil {
		share.Units++
		return
	}
	sp.shares = append(sp.shares, &Share{
		Pool: t.pool, Site: site, Units: 1, Retry: site.Suspect || t.pool.Seen.Sized && t.Refused,
		Shifted: slices.ContainsFunc(sp.pools, func(other *growingPool) bool {
			return other.ClosedBy != nil && other.pool.Priority <= t.pool.Priority
		}),
	})
}

func (sp *spread) shareOf(site *inventory.Site) *Share {
	for _, share := range sp.shares {
		if share.Site == site {
			return share
		}
	}
	return nil
}
