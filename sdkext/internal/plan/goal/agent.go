package goal

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// lapseEvaluations is how many evaluations may pass with no call of Scale before
// unfilled growth lapses.
const lapseEvaluations = 3

// Agent follows whether the agent still asks for the goal. No plugin sees a
// policy's max or its cooldown, so silence is the only sign of either.
type Agent struct {
	// MayBeCoolingDown is set if the last Scale returned nil, which starts a
	// cooldown of unknown length.
	MayBeCoolingDown bool

	// unconfirmed is set for a goal from before this process, whose demand may be long gone.
	unconfirmed bool
	// evaluations counts all since the last Scale, or the start.
	evaluations int
	// silent counts the evaluations since the last Scale, the one under way
	// included, and ignored those in which nothing kept the agent from asking.
	silent, ignored int
	countedAt       time.Time
}

func (a *Agent) asked(now time.Time) {
	a.unconfirmed, a.evaluations, a.silent, a.ignored, a.countedAt = false, 0, 0, 0, now
}

// Restore takes over the goal of an earlier process.
func (g *Goal) Restore(now time.Time, stored Stored) {
	stored.AskedAt = inventory.Past(now, stored.AskedAt)
	g.Stored, g.Agent.unconfirmed = stored, true
}

// AwaitConfirmation keeps the goal from launching until the policy asks again.
// Its demand may have gone while the policy was not evaluated.
func (g *Goal) AwaitConfirmation() { g.Agent.unconfirmed, g.Agent.evaluations = true, 0 }

// Evaluated notes that the agent is being told that the group is ready, and
// lets growth lapse that it has stopped asking for. heldBack is set if the
// strategy will not let a raise through.
func (g *Goal) Evaluated(now time.Time, interval time.Duration, heldBack bool) {
	a, t := &g.Agent, g.inventory.Tally()
	a.evaluations++
	switch {
	case t.Count() >= g.Count || t.Joined == 0 || a.MayBeCoolingDown:
		// It has nothing to ask, has no metrics to ask by, or may not ask.
		a.silent, a.ignored = 0, 0
		return
	case g.inventory.Nomad.Unsettled:
		return // Stock's Nomad APM fails just now, so the silence says nothing.
	case now.Sub(a.countedAt) < interval*3/4:
		return // Another policy of the same group is being evaluated.
	}
	a.silent, a.countedAt = a.silent+1, now
	if !heldBack {
		a.ignored++
	}
	if a.ignored < lapseEvaluations {
		return
	}
	if a.unconfirmed {
		// Of what ran before this process, only the cloud's own requests stand.
		g.Filled = min(g.Filled, t.Pursued()+t.Parked)
	}
	g.dropUnfilled(g.Filled, "the agent no longer asks for it")
}

// Confirmed is as much of the goal as may be launched now.
func (g *Goal) Confirmed() int {
	switch a := g.Agent; {
	case a.unconfirmed && g.inventory.Tally().Joined == 0:
		// One node brings the group's metrics back.
		return min(g.Count, max(g.Floor, 1))
	case a.unconfirmed:
		return min(g.Count, g.Floor)
	case a.silent > 1 && g.inventory.Tally().Joined > 0:
		return min(g.Count, max(g.Floor, g.Filled))
	default:
		return g.Count
	}
}

// Conditions says so if a goal from before this process is kept from launching
// for longer than the agent usually takes to confirm it.
func (g *Goal) Conditions() []event.Condition {
	if !g.Agent.unconfirmed || g.Agent.evaluations < lapseEvaluations || g.Shortfall() == 0 || g.Confirmed() == g.Count {
		return nil
	}
	return []event.Condition{{
		Kind: "goal_unconfirmed", Message: "the goal dates from before the agent's start or a pause, and the rest of it is launched only once the policy asks again",
	}}
}
