package placement

import (
	"cmp"
	"slices"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// Candidate is a member that a scale-in may take.
type Candidate struct {
	*inventory.Member
	// Rank is its place in the node selector's order, or zero before that is known.
	Rank int
}

// Unranked makes equal candidates of the members.
func Unranked(members []*inventory.Member) []Candidate {
	candidates := make([]Candidate, len(members))
	for i, m := range members {
		candidates[i].Member = m
	}
	return candidates
}

// Ranked keeps the members whose nodes the selector accepted, best first.
func Ranked(members []*inventory.Member, nodeIDs []string) (candidates []Candidate) {
	ranks := make(map[string]int, len(nodeIDs))
	for i, id := range nodeIDs {
		ranks[id] = i + 1
	}
	for _, m := range members {
		if rank := ranks[m.Node.ID]; rank > 0 {
			candidates = append(candidates, Candidate{Member: m, Rank: rank})
		}
	}
	slices.SortFunc(candidates, func(a, b Candidate) int { return cmp.Compare(a.Rank, b.Rank) })
	return candidates
}

// byPreference picks up to the given units: first machines of former pools, then
// from the worst priority, there from the fullest pool, there from the fullest
// zone, and there in the candidates' order.
func byPreference(s Situation, candidates []Candidate, units int) (victims []*inventory.Member) {
	donors := donorsOf(slices.SortedStableFunc(slices.Values(candidates), formerFirst), Withdrawals(s))
	for {
		var from *donor
		var next Candidate
		for _, d := range donors {
			c, ok := d.next(units)
			if ok && (from == nil || cmp.Or(formerFirst(c, next), cmp.Compare(from.pool.Priority, d.pool.Priority), cmp.Compare(from.load, d.load), cmp.Compare(c.Rank, next.Rank)) < 0) {
				from, next = d, c
			}
		}
		if from == nil {
			return victims
		}
		from.take(next)
		units -= next.Weight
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

// donor is a pool as victims are taken from it.
type donor struct {
	pool *inventory.Pool
	// load is the pool's capacity, and aboveMin what the cloud's minimum lets go.
	load, aboveMin int
	// zoneLoads are, if the pool rebalances, its slots less the requests that
	// will be withdrawn along with the victims.
	zoneLoads map[string]int
	zones     []string
	queues    map[string][]Candidate
}

func donorsOf(candidates []Candidate, withdrawals map[*inventory.Pool]Withdrawal) (donors []*donor) {
	byPool := map[*inventory.Pool]*donor{}
	for _, c := range candidates {
		d := byPool[c.Pool]
		if d == nil {
			d = newDonor(c.Pool, withdrawals[c.Pool])
			byPool[c.Pool], donors = d, append(donors, d)
		}
		zone := c.Offering.Zone
		if d.queues[zone] == nil {
			d.zones = append(d.zones, zone)
		}
		d.queues[zone] = append(d.queues[zone], c)
	}
	return donors
}

func newDonor(p *inventory.Pool, withdrawn Withdrawal) *donor {
	t := p.Tally()
	d := &donor{
		pool: p, load: t.Count(), aboveMin: t.Size - t.Draining - p.Seen.Min,
		zoneLoads: p.ZoneLoads(), queues: map[string][]Candidate{},
	}
	if len(p.Seen.Rebalances) > 0 {
		d.zoneLoads = p.ZoneSlots()
		for _, m := range withdrawn.Members {
			d.zoneLoads[m.Offering.Zone]--
		}
	}
	return d
}

// next gives the pool's next victim that weighs no more than the units.
func (d *donor) next(units int) (next Candidate, ok bool) {
	for _, zone := range d.zones {
		for len(d.queues[zone]) > 0 && d.queues[zone][0].Weight > min(units, d.aboveMin) {
			d.queues[zone] = d.queues[zone][1:]
		}
		if len(d.queues[zone]) == 0 {
			continue
		}
		c := d.queues[zone][0]
		if !ok || cmp.Or(formerFirst(c, next), cmp.Compare(d.zoneLoads[next.Offering.Zone], d.zoneLoads[zone]), cmp.Compare(c.Rank, next.Rank)) < 0 {
			next, ok = c, true
		}
	}
	if ok && len(d.pool.Seen.Rebalances) > 0 {
		// Taking from any but a fullest zone would leave a gap of two.
		for _, load := range d.zoneLoads {
			ok = ok && load <= d.zoneLoads[next.Offering.Zone]
		}
	}
	return next, ok
}

func (d *donor) take(c Candidate) {
	zone := c.Offering.Zone
	d.queues[zone] = d.queues[zone][1:]
	d.zoneLoads[zone] -= c.Weight
	d.load -= c.Weight
	d.aboveMin -= c.Weight
}
