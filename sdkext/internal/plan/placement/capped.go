package placement

import (
	"fmt"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
)

// Capped names the pools that would take some of the shortfall but for the cap
// on overshoot.
func Capped(s Situation) (conditions []event.Condition) {
	shortfall := s.Goal - s.Tally().Pursued()
	if shortfall <= 0 {
		return nil
	}
	for _, p := range s.Pools {
		if p.Room() > 0 && p.RoomUnderCap(s.Goal) == 0 && Unplaced(s, shortfall) > 0 {
			conditions = append(conditions, event.Condition{Kind: "overshoot_capped", Pool: p.Name, Message: fmt.Sprintf(
				"the pool runs or has requested %d for a goal of %d, and is asked for no more though the group is short",
				p.Tally().Committed(), s.Goal)})
		}
	}
	return conditions
}
