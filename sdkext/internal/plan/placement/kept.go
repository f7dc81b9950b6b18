package placement

import (
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// WhyKept explains candidates among which Victims found none for the units. The
// ranking is nil if none could have gone whatever the selector said.
func WhyKept(candidates []*inventory.Member, ranking *Ranking, units int) (causes event.Causes) {
	accepted, aboveMin := map[*inventory.Member]bool{}, map[*inventory.Pool]int{}
	if ranking != nil {
		for _, c := range Ranked(candidates, *ranking) {
			accepted[c.Member] = true
		}
	}
	for _, m := range candidates {
		if _, known := aboveMin[m.Pool]; !known {
			aboveMin[m.Pool] = newShrinkingPool(m.Pool, Withdrawal{}).aboveMin
		}
		switch {
		case m.Weight > aboveMin[m.Pool]:
			causes.Add("its pool is at the cloud's minimum size", m.ID)
		case m.Weight > units:
			causes.Add("it weighs more than the surplus", m.ID)
		case ranking != nil && !accepted[m]:
			causes.Add("it has work, and only empty nodes may go", m.ID)
		default:
			causes.Add("without it the cloud would even out its pool's zones or markets, and end other machines", m.ID)
		}
	}
	return causes
}
