package placement

import (
	"cmp"
	"slices"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// Candidate is a member that a scale-in may take.
type Candidate struct {
	*inventory.Member
	// Rank is its place in the node selector's order, or zero before that is known.
	Rank int
	// Idle is set if it has no work, and that is to count for more than its place.
	Idle bool
}

// units is what the group's count loses with the candidate.
func (c Candidate) units() int {
	if c.Unusable != "" {
		return 0
	}
	return c.Weight
}

// soonerGone orders machines that will not last anyway before the others.
func soonerGone(a, b Candidate) int {
	return cmp.Or(first(a.Notice == provider.AtRisk, b.Notice == provider.AtRisk), first(a.Due != "", b.Due != ""))
}

// Ranking is the node selector's answer.
type Ranking struct {
	// NodeIDs are those that it accepts, best victim first, and Idle those with no work.
	NodeIDs, Idle []string
	// IdleFirst is set if no work is to be evicted for the sake of tidy pools.
	IdleFirst bool
	// OnlyIdle is set if no work is to be evicted at all.
	OnlyIdle bool
	// TakeCordoned is set if empty machines that someone has cordoned go too.
	TakeCordoned bool
}

// Unranked makes equal candidates of the members that count.
func Unranked(members []*inventory.Member) (candidates []Candidate) {
	for _, m := range members {
		if m.Unusable == "" {
			candidates = append(candidates, Candidate{Member: m})
		}
	}
	return candidates
}

// Ranked keeps the members whose nodes the selector accepted, best first.
func Ranked(members []*inventory.Member, r Ranking) (candidates []Candidate) {
	ranks, idle := make(map[string]int, len(r.NodeIDs)), make(map[string]bool, len(r.Idle))
	for i, id := range r.NodeIDs {
		ranks[id] = i + 1
	}
	for _, id := range r.Idle {
		idle[id] = true
	}
	for _, m := range members {
		id := m.Node.ID
		if ranks[id] > 0 && (idle[id] || !r.OnlyIdle) && (m.Unusable == "" || r.TakeCordoned && idle[id]) {
			candidates = append(candidates, Candidate{Member: m, Rank: ranks[id], Idle: idle[id] && (r.IdleFirst || m.Unusable != "")})
		}
	}
	slices.SortFunc(candidates, func(a, b Candidate) int {
		return cmp.Or(first(a.Unusable != "", b.Unusable != ""), first(a.Idle, b.Idle), soonerGone(a, b), cmp.Compare(a.Rank, b.Rank))
	})
	return candidates
}

// first orders that of which something holds before that of which it does not.
func first(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}

// byPreference picks up to the given units, in the order that shrinkingPool.before gives
// for pools and shrinkingPool.zoneBefore for zones.
func byPreference(s Situation, candidates []Candidate, units int) (victims []*inventory.Member) {
	pools := shrinkingPools(slices.SortedStableFunc(slices.Values(candidates), formerFirst), Withdrawals(s))
	for {
		var from *shrinkingPool
		var next Candidate
		for _, d := range pools {
			c, ok := d.next(units)
			if ok && (from == nil || d.before(c, from, next)) {
				from, next = d, c
			}
		}
		if from == nil {
			return victims
		}
		from.take(next)
		units -= next.units()
		victims = append(victims, next.Member)
	}
}

func formerFirst(a, b Candidate) int {
	switch {
	case a.Former == b.Former:
		return 0
	case a.Former:
		return -1
	default:
		return 1
	}
}

// shrinkingPool is a pool as victims are taken from it.
type shrinkingPool struct {
	pool *inventory.Pool
	// load is the pool's capacity, and aboveMin what the cloud's minimum lets go.
	load, aboveMin int
	// zoneLoads are, if the pool rebalances, its slots less the requests that
	// will be withdrawn along with the victims.
	zoneLoads map[string]int
	zones     []string
	queues    map[string][]Candidate
}

func shrinkingPools(candidates []Candidate, withdrawals map[*inventory.Pool]Withdrawal) (pools []*shrinkingPool) {
	byPool := map[*inventory.Pool]*shrinkingPool{}
	for _, c := range candidates {
		d := byPool[c.Pool]
		if d == nil {
			d = newShrinkingPool(c.Pool, withdrawals[c.Pool])
			byPool[c.Pool], pools = d, append(pools, d)
		}
		zone := c.Offering.Zone
		if d.queues[zone] == nil {
			d.zones = append(d.zones, zone)
		}
		d.queues[zone] = append(d.queues[zone], c)
	}
	return pools
}

func newShrinkingPool(p *inventory.Pool, withdrawn Withdrawal) *shrinkingPool {
	t := p.Tally()
	d := &shrinkingPool{
		pool: p, load: t.Count(), aboveMin: t.Size - t.Draining - p.Seen.Min,
		zoneLoads: p.ZoneLoads(), queues: map[string][]Candidate{},
	}
	if len(p.Seen.Rebalances) > 0 {
		d.zoneLoads = p.ZoneSlots()
		for _, m := range withdrawn.Members {
			d.zoneLoads[m.Offering.Zone]--
		}
		// The victims of an earlier scale-in may still wait for batch work.
		for _, m := range p.Members {
			if m.Standing() == inventory.Draining {
				d.zoneLoads[m.Offering.Zone] -= m.Weight
			}
		}
	}
	return d
}

// before reports whether the pool's candidate goes ahead of another pool's.
func (d *shrinkingPool) before(c Candidate, other *shrinkingPool, o Candidate) bool {
	return cmp.Or(
		formerFirst(c, o),
		first(d.load-c.units() >= d.pool.Min, other.load-o.units() >= other.pool.Min),
		first(c.Idle, o.Idle),
		soonerGone(c, o),
		cmp.Compare(other.pool.Priority, d.pool.Priority),
		cmp.Compare(other.load, d.load),
		cmp.Compare(c.Rank, o.Rank),
	) < 0
}

// next gives the pool's next victim that weighs no more than the units: one from
// the fullest zone, unless another has an idle one and the cloud would not mind.
func (d *shrinkingPool) next(units int) (next Candidate, ok bool) {
	for _, zone := range d.zones {
		for len(d.queues[zone]) > 0 && (d.queues[zone][0].units() > units || d.queues[zone][0].Weight > d.aboveMin) {
			d.queues[zone] = d.queues[zone][1:]
		}
		if len(d.queues[zone]) == 0 {
			continue
		}
		c := d.queues[zone][0]
		if !ok || d.zoneBefore(c, next) {
			next, ok = c, true
		}
	}
	if ok && len(d.pool.Seen.Rebalances) > 0 && !d.pool.Retired(next.Offering.Zone) {
		// Taking from any but a fullest zone would leave a gap of two.
		for zone, load := range d.zoneLoads {
			ok = ok && (load <= d.zoneLoads[next.Offering.Zone] || d.pool.Retired(zone))
		}
	}
	return next, ok
}

func (d *shrinkingPool) zoneBefore(a, b Candidate) bool {
	fuller, idle := cmp.Compare(d.zoneLoads[b.Offering.Zone], d.zoneLoads[a.Offering.Zone]), first(a.Idle, b.Idle)
	if len(d.pool.Seen.Rebalances) > 0 {
		retired := first(d.pool.Retired(a.Offering.Zone), d.pool.Retired(b.Offering.Zone))
		return cmp.Or(retired, fuller, idle, soonerGone(a, b), cmp.Compare(a.Rank, b.Rank)) < 0
	}
	return cmp.Or(formerFirst(a, b), idle, soonerGone(a, b), fuller, cmp.Compare(a.Rank, b.Rank)) < 0
}

func (d *shrinkingPool) take(c Candidate) {
	zone := c.Offering.Zone
	d.queues[zone] = d.queues[zone][1:]
	d.zoneLoads[zone] -= c.Weight
	d.load -= c.units()
	d.aboveMin -= c.Weight
}
