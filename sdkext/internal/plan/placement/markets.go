package placement

import (
	"slices"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// keepingSplit gives as many of a pool's members as can go, up to the given units
// and earlier ones first, without upsetting the split between its markets. The
// cloud would answer that by launching in one market and ending a machine in the
// other. They are in the order in which to end them. size is the pool's.
func keepingSplit(p *inventory.Pool, size int, members []*inventory.Member, units int) []*inventory.Member {
	start := inventory.MarketsOf(p, p.Members, size)
	markets, slots, queues := start, p.ZoneSlots(), queuesOf(members)
	var order []*inventory.Member
	allowed := 0
	for {
		var from *marketQueue
		var fromKey [3]int
		for _, q := range queues {
			m := q.head(units)
			if m == nil {
				continue
			}
			// Where the zones must stay even, the fullest may have no machine of the
			// right market. A later victim can make up for that.
			key := [3]int{0, 0, q.places[0]}
			if len(p.Seen.Rebalances) > 0 {
				key[0] = -slots[q.zone]
			}
			if !markets.Allows(markets.Without(m)) {
				key[1] = 1
			}
			if from == nil || slices.Compare(key[:], fromKey[:]) < 0 {
				from, fromKey = q, key
			}
		}
		if from == nil {
			return order[:allowed]
		}
		m := from.pop()
		order, markets, units = append(order, m), markets.Without(m), units-m.Weight
		slots[from.zone] -= m.Weight
		if start.Allows(markets) {
			allowed = len(order)
		}
	}
}

// marketQueue has the members of one zone and market, with their places among all.
type marketQueue struct {
	zone    string
	market  refusal.Market
	members []*inventory.Member
	places  []int
}

func queuesOf(members []*inventory.Member) (queues []*marketQueue) {
	for place, m := range members {
		i := slices.IndexFunc(queues, func(q *marketQueue) bool { return q.zone == m.Offering.Zone && q.market == m.Market() })
		if i < 0 {
			i, queues = len(queues), append(queues, &marketQueue{zone: m.Offering.Zone, market: m.Market()})
		}
		queues[i].members, queues[i].places = append(queues[i].members, m), append(queues[i].places, place)
	}
	return queues
}

// head gives the first member that weighs no more than the units, or nil.
func (q *marketQueue) head(units int) *inventory.Member {
	for len(q.members) > 0 {
		if q.members[0].Weight <= units {
			return q.members[0]
		}
		q.pop()
	}
	return nil
}

func (q *marketQueue) pop() *inventory.Member {
	m := q.members[0]
	q.members, q.places = q.members[1:], q.places[1:]
	return m
}

// Victims picks up to the given units, in the order of byPreference. A pool with a
// split offers only a set that keeps it, and a smaller set if that is not taken whole.
func Victims(s Situation, candidates []Candidate, units int) []*inventory.Member {
	limits := map[*inventory.Pool]int{}
	for _, p := range s.Pools {
		if p.Seen.Split != nil {
			limits[p] = units
		}
	}
	if len(limits) == 0 {
		return byPreference(s, candidates, units)
	}
	for _, c := range candidates {
		if c.Pool.Seen.Split != nil {
			limits[c.Pool] += c.Weight - c.units() // Cordoned machines go on top of the units.
		}
	}
	withdrawals := Withdrawals(s)
	for {
		offered, left := map[*inventory.Member]bool{}, map[*inventory.Pool]int{}
		for p, limit := range limits {
			limits[p] = 0
			for _, m := range keepingSplit(p, p.Tally().Size-withdrawals[p].Unnamed, membersIn(p, candidates), limit) {
				offered[m], left[p] = true, left[p]+m.Weight
			}
		}
		victims := byPreference(s, slices.DeleteFunc(slices.Clone(candidates), func(c Candidate) bool {
			return c.Pool.Seen.Split != nil && !offered[c.Member]
		}), units)
		for _, m := range victims {
			if offered[m] {
				limits[m.Pool] += m.Weight
				left[m.Pool] -= m.Weight
			}
		}
		if !slices.ContainsFunc(s.Pools, func(p *inventory.Pool) bool { return left[p] > 0 }) {
			return victims
		}
	}
}

func membersIn(p *inventory.Pool, candidates []Candidate) (members []*inventory.Member) {
	for _, c := range candidates {
		if c.Pool == p {
			members = append(members, c.Member)
		}
	}
	return members
}
