package inventory

import (
	"cmp"
	"maps"
	"slices"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Markets is how a pool's machines stand against the split that the cloud keeps.
// The zero value is a pool with no split.
type Markets struct {
	split *provider.Split
	size  int
	// in and out are the units inside and outside the split's market. What they
	// leave of the size is requested, and can go to either.
	in, out int
	// rounding is what weights may leave misplaced without the cloud acting.
	rounding int
}

// Market is where the machine runs, by the cloud's word or its node's, or empty.
func (m *Member) Market() refusal.Market { return cmp.Or(m.Offering.Market, m.nodeMarket) }

// AwaitsMarket reports whether a new machine's node has yet to say which market
// it is in. Until then any removal may be the one that upsets the split.
func AwaitsMarket(p *Pool) bool {
	return slices.ContainsFunc(p.Members, func(m *Member) bool { return m.Market() == "" && m.expected && m.Standing() != Gone })
}

// MarketsOf weighs some of a pool's members, for a pool of the given size. Those
// of no known market are taken to be where the cloud would have put them.
func MarketsOf(p *Pool, members []*Member, size int) Markets {
	ms := Markets{split: p.Seen.Split, size: size}
	if ms.split == nil {
		return Markets{}
	}
	unknown := 0
	for _, m := range members {
		switch {
		case m.Standing() == Gone:
			continue
		case m.Market() == "":
			unknown += m.Weight
		case m.Market() == ms.split.Market:
			ms.in += m.Weight
		default:
			ms.out += m.Weight
		}
		ms.rounding = max(ms.rounding, m.Weight-1)
	}
	if present := ms.in + ms.out + unknown; present >= size {
		ms.size = present
		in := min(unknown, max(0, ms.split.Of(present)-ms.in))
		ms.in, ms.out = ms.in+in, ms.out+unknown-in
	}
	return ms
}

// misplaced is the units that run in a market beyond its share.
func (ms Markets) misplaced() int {
	if ms.split == nil {
		return 0
	}
	share := ms.split.Of(max(0, ms.size))
	return max(0, ms.in-share) + max(0, ms.out-(ms.size-share))
}

// Uneven reports whether the cloud has cause to move capacity between markets.
func (ms Markets) Uneven() bool { return ms.misplaced() > ms.rounding }

func (ms Markets) less(units int, inSplit bool) Markets {
	if ms.size -= units; inSplit {
		ms.in -= units
	} else {
		ms.out -= units
	}
	return ms
}

// Without gives the markets once the member has gone.
func (ms Markets) Without(m *Member) Markets {
	switch {
	case ms.split == nil:
		return ms
	case m.Market() == "":
		return ms.best(m.Weight)
	default:
		return ms.less(m.Weight, m.Market() == ms.split.Market)
	}
}

// best gives the markets without some units, taken from wherever keeps the split.
func (ms Markets) best(units int) Markets {
	size := ms.size - units
	fromSplit := min(max(ms.in-ms.split.Of(max(0, size)), units-ms.out, 0), units, ms.in)
	return ms.less(fromSplit, true).less(units-fromSplit, false)
}

// Allows reports whether a removal that leaves after keeps the split, or comes as
// near to it as any removal of that many units could.
func (ms Markets) Allows(after Markets) bool {
	return !after.Uneven() || after.misplaced() <= ms.best(ms.size-after.size).misplaced()
}

// Uneven reports whether the cloud has cause to launch ahead in a pool of just
// these members, to even out its zones or its markets.
func Uneven(p *Pool, members []*Member) bool {
	if !p.Seen.LaunchesAhead {
		return false
	}
	loads, heaviest := map[string]int{}, 1
	for _, zone := range p.Seen.Rebalances {
		loads[zone] = 0
	}
	for _, m := range members {
		if m.Standing() != Gone {
			loads[m.Offering.Zone] += m.Weight
			heaviest = max(heaviest, m.Weight)
		}
	}
	sorted := slices.Sorted(maps.Values(loads))
	// A zone that the pool no longer has is emptied in the same way.
	zones := len(p.Seen.Rebalances) > 0 && (sorted[len(sorted)-1]-sorted[0] > heaviest || len(loads) > len(p.Seen.Rebalances))
	return zones || MarketsOf(p, members, 0).Uneven()
}
