package plan

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/goal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/replacement"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Checkpoint is what a group would miss after a restart. It is stored as JSON,
// so its field names, and those of the types within, are a stored format.
type Checkpoint struct {
	Goal   goal.Stored `json:"goal"`
	Growth goal.Growth `json:"growth"`
	// Surplus is set if machines beyond the goal are to be expected.
	Surplus bool `json:"surplus,omitempty"`
	// Ahead is all that the first release stored of a step.
	Ahead        int                `json:"ahead,omitempty"`
	Replacements replacement.Stored `json:"replacements,omitzero"`
	Notices      []inventory.Notice `json:"notices,omitempty"`
	Partitioned  []string           `json:"partitioned,omitempty"`
	// Named are the machines that an operator has asked to have replaced.
	Named []string `json:"named,omitempty"`
	// Pools is keyed by pool ID.
	Pools  map[string]inventory.StoredPool `json:"pools"`
	Claims inventory.StoredClaims          `json:"claims,omitzero"`
}

func (g *Group) checkpoint() *Checkpoint {
	if !g.started {
		return nil
	}
	t := g.inventory.Tally()
	c := &Checkpoint{
		Goal: g.goal.Stored, Growth: g.growth, Replacements: g.replacements.Stored, Pools: g.inventory.Stored(),
		Claims: g.inventory.Claims.Stored(), Notices: g.inventory.Notices.Stored(), Partitioned: g.inventory.Dead.Stored(),
		Named: g.inventory.Named.Stored(), Surplus: t.Pursued()+t.Parked > g.goal.Count && !g.goal.ScalingIn,
	}
	// A record that changed at every renewal would be written at every evaluation.
	c.Goal.AskedAt = c.Goal.AskedAt.Truncate(g.config.GoalTTL / 10)
	return c
}

// Restore takes over from an earlier process, before the first pass.
func (g *Group) Restore(now time.Time, c Checkpoint, holds []refusal.Hold) {
	g.holds.Restore(now, holds)
	RestoreLasting(now, g, c)
	if g.inventory.Restore(now, c.Pools) {
		g.goal.Restore(now, c.Goal)
		if c.Ahead > 0 {
			c.Replacements = replacement.Launched(now, c.Ahead)
		}
		g.replacements.Restore(now, c.Replacements)
		g.growth = goal.Growth{Reached: c.Growth.Reached, Since: inventory.Past(now, c.Growth.Since)}
		g.surplusExpected = c.Surplus
	}
}

// RestoreLasting is Restore for a checkpoint so old that its goal would have
// lapsed. What it says of machines and of a bad image holds all the same.
func RestoreLasting(now time.Time, g *Group, c Checkpoint) {
	g.inventory.Notices.Restore(now, c.Notices)
	g.inventory.Dead.Restore(c.Partitioned)
	g.inventory.Named.Restore(c.Named)
	g.replacements.Restore(now, replacement.Stored{Stop: c.Replacements.Stop})
	g.inventory.Claims.Restore(c.Claims, c.Pools)
	g.inventory.RestoreMemos(c.Pools)
}

// RestoreConditions lets those that still hold keep their age.
func RestoreConditions(now time.Time, g *Group, earlier []event.Condition) {
	g.events.RestoreConditions(now, earlier)
}
