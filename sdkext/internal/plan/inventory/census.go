package inventory

import (
	"cmp"
	"maps"
	"slices"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// MachineKind is what an operator tells a pool's machines apart by.
type MachineKind struct {
	Zone, Type string
	Market     refusal.Market
}

// MachineCount is how many machines of a kind run.
type MachineCount struct {
	MachineKind
	Count int
}

// CountMachines gives the pool's machines by kind, in a fixed order.
func CountMachines(p *Pool) (counts []MachineCount) {
	byKind := map[MachineKind]int{}
	for _, m := range p.Members {
		if m.State == provider.Running {
			byKind[MachineKind{m.Offering.Zone, m.Offering.MachineType, cmp.Or(m.Offering.Market, m.nodeMarket)}]++
		}
	}
	for _, kind := range slices.SortedFunc(maps.Keys(byKind), func(a, b MachineKind) int {
		return cmp.Or(cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.Type, b.Type), cmp.Compare(a.Market, b.Market))
	}) {
		counts = append(counts, MachineCount{kind, byKind[kind]})
	}
	return counts
}

// MarketOf gives that of all the pool's offerings, "mixed", or nothing if it is unknown.
func MarketOf(p *Pool) (market string) {
	for _, o := range p.Seen.Offerings {
		if p.Seen.Split != nil || market != "" && market != string(o.Market) {
			return "mixed"
		}
		market = string(o.Market)
	}
	return market
}
