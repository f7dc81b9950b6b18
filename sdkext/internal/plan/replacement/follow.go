package replacement

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// Follow marks the machines that are due, and moves the step on. Whatever the
// group has beyond its goal, up to the step's units, is taken for the step's
// replacements. So a rise in demand or a lost machine uses them first.
func (r *Replacements) Follow(now time.Time, goal int) {
	r.goal = goal
	r.Backlog.follow(now)
	if r.Stop != nil && r.Stop.over(now, r.inventory, r.Config, r.restoredAt) {
		r.Stop = nil
	}
	if r.inventory.Paused {
		r.pausedAt = now
	}
	switch s := r.Step; {
	case s == nil:
	case s.Phase == launching:
		r.followLaunch(now, goal+s.Rounding)
	case s.Phase == draining:
		r.followDrains(now, goal)
	case len(s.Services) == 0:
		r.end()
	}
}

// waited is how long the step has been in its phase. Its time limits start anew after a pause.
func (r *Replacements) waited(now time.Time) time.Duration {
	if r.inventory.Paused {
		return 0
	}
	return now.Sub(inventory.Latest(r.Step.Since, r.pausedAt))
}

func (r *Replacements) followLaunch(now time.Time, goal int) {
	v := r.inventory
	t := v.WholeTally()
	v.Ahead = max(0, min(t.Pursued()-goal, r.Step.Units))
	switch {
	case r.neverJoined(now):
	case v.Ahead == 0 && !v.Writing():
		r.end()
	case v.Ahead == 0 || t.Joined < goal+v.Ahead:
		r.joinedAt = time.Time{}
	case r.joinedAt.IsZero():
		r.joinedAt = now
	}
	r.watch(now)
}

// followDrains does not wait for a predecessor that only batch work keeps.
func (r *Replacements) followDrains(now time.Time, goal int) {
	s, v := r.Step, r.inventory
	for m := range v.Members {
		switch {
		case !slices.Contains(s.Leaving, m.MachineID) || m.Standing() >= inventory.Stopped:
		case !m.Draining && s.Cause == inventory.Return:
			r.end() // It waits for the policy to deal with the surplus.
			return
		case !m.Draining:
			r.stop(now, fmt.Sprintf("the drain of %s was given up", m.ID))
			return
		case s.InPlace || m.Node == nil || m.Node.Mark == nil || !m.Node.Mark.Waiting:
			s.Since = now
			return
		}
	}
	if s.InPlace {
		if t := v.Tally(); r.neverJoined(now) || t.Joined < min(goal, t.Pursued()+t.Parked) || t.Pursued() < goal && r.waited(now) < r.Config.LaunchTimeout {
			return
		}
		r.joinedAt = cmp.Or(r.joinedAt, now)
		if r.watch(now); len(flawed(r)) > 0 {
			r.Unfit(now)
			return
		}
	}
	s.Phase, s.Since = settling, now
}
