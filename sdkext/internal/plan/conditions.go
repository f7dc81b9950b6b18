package plan

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
)

// conditions asks each part what an operator should know of.
func conditions(now time.Time, g *Group) []event.Condition {
	var all []event.Condition
	all = append(all, g.inventory.Claims.Conditions()...)
	all = append(all, unevenAtMax(g.inventory)...)

	return g.events.Conditions(now, all)
}
