package plan

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/placement"
)

// conditions asks each part what an operator should know of.
func conditions(now time.Time, g *Group) []event.Condition {
	var all []event.Condition
	all = append(all, g.inventory.Claims.Conditions()...)
	all = append(all, unevenAtMax(g.inventory)...)
	all = append(all, g.removals.Conditions()...)
	all = append(all, g.inventory.Usability.Conditions(g.inventory)...)
	all = append(all, g.inventory.LeftBehind.Conditions(now, g.inventory)...)
	all = append(all, g.goal.Conditions()...)
	all = append(all, g.holds.Conditions()...)
	all = append(all, placement.Capped(g.situation(now))...)
	for _, p := range g.inventory.Pools {
		all = append(all, p.Churn.Conditions()...)
	}

	return g.events.Conditions(now, all)
}
