package plan

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/placement"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/replacement"
)

// conditions asks each part what an operator should know of.
func conditions(now time.Time, g *Group) []event.Condition {
	all := slices.Concat(
		g.inventory.Claims.Conditions(),
		unevenAtMax(g.inventory),
		g.otherAgent.Conditions(),
		g.removals.Conditions(),
		g.inventory.Usability.Conditions(g.inventory),
		g.inventory.LeftBehind.Conditions(now, g.inventory),
		g.inventory.Dead.Conditions(),
		g.inventory.Named.Conditions(now, g.inventory),
		inventory.NotJoining(now, g.inventory),
		inventory.OnFallback(g.inventory),
		g.unshrunk.conditions(),
		g.unasked.conditions(),
		replacement.Conditions(now, g.replacements),
		g.goal.Conditions(),
		g.holds.Conditions(),
		placement.Capped(g.situation(now)),
	)
	for _, p := range g.inventory.Pools {
		all = append(all, p.Churn.Conditions()...)
	}
	return g.events.Conditions(now, all)
}

// SeesOtherAgent reports whether the group has lately seen drains that another agent began.
func SeesOtherAgent(g *Group) bool { return len(g.otherAgent.Conditions()) > 0 }
