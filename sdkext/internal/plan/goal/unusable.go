package goal

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// unusable is what has left the goal, since it was set, with machines that can
// take no work.
type unusable struct {
	units int
	// leftAt is when the last of them left, and evaluations the agent's count then.
	leftAt      time.Time
	evaluations int
}

// declined reports whether the policy could have made them up by now, and has not.
func (u unusable) declined(now time.Time, g *Goal) bool {
	return now.Sub(u.leftAt) >= g.TTL || !g.Agent.MayBeCoolingDown && g.Agent.evaluations-u.evaluations >= lapseEvaluations
}

// FollowUsability takes machines that can take no work out of the goal, so that
// the policy decides whether to make them up. Until it has decided, one that
// dies is replaced like any other.
func (g *Goal) FollowUsability(now time.Time, change inventory.UsabilityChange) {
	if change.Left+change.Returned+change.Vanished == 0 {
		return
	}
	defer g.Explain(g.Count, "machines can take no work, or can again")
	// What comes back is settled first, as if the others had yet to leave.
	t, u := g.inventory.Tally(), &g.unusable
	returned := min(change.Returned, u.units)
	vanished := min(change.Vanished, u.units-returned)
	u.units -= returned + vanished
	if u.declined(now, g) {
		// What the cloud has put in their place stays, and one node brings metrics back.
		vanished = max(0, min(vanished, max(1, t.Pursued()+change.Left)-g.Count-returned))
	}
	g.Count, g.Filled = g.Count+returned+vanished, g.Filled+returned+vanished
	// One that returns after it was made up is for the policy to scale in.
	g.Count += max(0, min(change.Returned-returned, t.Count()+change.Left-g.Count))

	// A surplus goes first, and the policy's min is made up in any case.
	left := g.Count - max(g.Count-change.Left, min(g.Count, t.Count()), g.Floor)
	if left > 0 {
		*u = unusable{units: u.units + left, leftAt: now, evaluations: g.Agent.evaluations}
	}
	g.Count -= left
	g.Filled = min(g.Count, max(0, g.Filled-left))
}

// Cover takes in a pool's first reading. A stored goal may be older than the last
// launch, and does not say which unusable machines were made up. Trusting it must
// never cost a machine, unless it knew of a surplus.
func (g *Goal) Cover(surplusExpected bool) {
	g.unusable = unusable{units: g.inventory.Usability.Units()}
	if !surplusExpected {
		g.Raise(g.inventory.Tally().Count() - g.Count)
	}
}
