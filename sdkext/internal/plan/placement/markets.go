package placement

import (
	"slices"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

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

// Strays gives the candidates in a retired zone if the pool's split lets none of
// them go. The cloud would launch for them again and again, so they are recreated.
func Strays(s Situation, candidates []Candidate) []*inventory.Member {
	for _, p := range s.Pools {
		if p.Seen.Split == nil || !p.Recreates || inventory.AwaitsMarket(p) {
			continue
		}
		strays := slices.DeleteFunc(membersIn(p, candidates), func(m *inventory.Member) bool { return !p.Retired(m.Offering.Zone) })
		if len(strays) > 0 && len(keepingSplit(p, p.Tally().Size, strays, inventory.Unlimited)) == 0 {
			return strays
		}
	}
	return nil
}

func membersIn(p *inventory.Pool, candidates []Candidate) (members []*inventory.Member) {
	for _, c := range candidates {
		if c.Pool == p {
			members = append(members, c.Member)
		}
	}
	return members
}
