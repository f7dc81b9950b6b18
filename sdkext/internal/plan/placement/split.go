package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// mostDeadEnds bounds the search for an order. Only small pools have any.
const mostDeadEnds = 500

// keepingSplit gives as many of a pool's members as can go, up to the given units
// and earlier ones first, without upsetting the split between its markets. The
// cloud would answer that by launching in one market and ending a machine in the
// other. They are in the order in which to end them, and the markets and zones
// are in order after each, since the calls may stop anywhere. size is the pool's.
func keepingSplit(p *inventory.Pool, size int, members []*inventory.Member, units int) []*inventory.Member {
	if inventory.AwaitsMarket(p) {
		return nil
	}
	search := orderSearch{queues: queuesOf(members), deadEnds: map[string]bool{}}
	if len(p.Seen.Rebalances) > 0 {
		search.slots = p.BalancedSlots()
	}
	search.extend(inventory.MarketsOf(p, p.Members, size), units)
	return search.best
}

// orderSearch goes back on its choices, since the zone that must lose the next
// machine may have none left in the market that must.
type orderSearch struct {
	queues []*marketQueue
	// slots has only the zones that must stay even.
	slots       map[string]int
	order, best []*inventory.Member
	deadEnds    map[string]bool
}

// extend reports whether the search is over.
func (s *orderSearch) extend(markets inventory.Markets, units int) (over bool) {
	open := slices.DeleteFunc(slices.Clone(s.queues), func(q *marketQueue) bool { return !q.fits(units) })
	if len(open) == 0 {
		s.best = slices.Clone(s.order)
		return true
	}
	slices.SortFunc(open, func(a, b *marketQueue) int {
		// For as long as a retired zone has machines, the cloud launches to replace them.
		return cmp.Or(first(a.retired, b.retired), cmp.Compare(s.slots[b.zone], s.slots[a.zone]), cmp.Compare(a.places[a.next], b.places[b.next]))
	})
	for _, q := range open {
		m := q.members[q.next]
		after := markets.Without(m)
		if !markets.Allows(after) || !s.keepsZones(m) {
			continue
		}
		s.take(q, m, 1)
		if (len(s.deadEnds) == 0 || !s.deadEnds[s.position()]) && s.extend(after, units-m.Weight) {
			return true
		}
		s.take(q, m, -1)
	}
	if len(s.order) > len(s.best) {
		s.best = slices.Clone(s.order)
	}
	s.deadEnds[s.position()] = true
	return len(s.deadEnds) >= mostDeadEnds
}

// take moves the search forward by one member, or with -1 back.
func (s *orderSearch) take(q *marketQueue, m *inventory.Member, step int) {
	q.next += step
	s.order = append(s.order, m)[:len(s.order)+step]
	if _, balanced := s.slots[q.zone]; balanced {
		s.slots[q.zone] -= step * m.Weight
	}
}

func (s *orderSearch) position() (text string) {
	for _, q := range s.queues {
		text += fmt.Sprint(q.next, " ")
	}
	return text
}

// keepsZones is true for a member of a fullest zone, or of any but an emptiest.
func (s *orderSearch) keepsZones(m *inventory.Member) bool {
	own, balanced := s.slots[m.Offering.Zone]
	if !balanced {
		return true
	}
	loads := slices.Sorted(maps.Values(s.slots))
	return own == loads[len(loads)-1] || own-m.Weight >= loads[0]
}

// marketQueue has like members of one zone and market, with their places among all.
type marketQueue struct {
	zone    string
	retired bool
	market  refusal.Market
	weight  int
	members []*inventory.Member
	places  []int
	next    int
}

func queuesOf(members []*inventory.Member) (queues []*marketQueue) {
	for place, m := range members {
		i := slices.IndexFunc(queues, func(q *marketQueue) bool {
			return q.zone == m.Offering.Zone && q.market == m.Market() && q.weight == m.Weight
		})
		if i < 0 {
			i, queues = len(queues), append(queues, &marketQueue{
				zone: m.Offering.Zone, retired: m.Pool.Retired(m.Offering.Zone), market: m.Market(), weight: m.Weight,
			})
		}
		queues[i].members, queues[i].places = append(queues[i].members, m), append(queues[i].places, place)
	}
	return queues
}

func (q *marketQueue) fits(units int) bool { return q.next < len(q.members) && q.weight <= units }
