// Package plan decides what a target does next. A Group asks its parts, each of
// which owns its state, and hands the caller one Step at a time. It does no I/O
// and is given time and randomness, so any run can be replayed.
//
// Start with Pass in pass.go, then observe.go for the way of a reading and
// next.go for the order of decisions.
package plan

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/goal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/holds"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/placement"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/replacement"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Config is what a policy says about its group.
type Config struct {
	Name  string
	Pools []inventory.PoolConfig

	Backoff       refusal.Backoff
	LaunchTimeout time.Duration
	GoalTTL       time.Duration
	FallbackDelay time.Duration
	// WaitForJoin is set if the group is not ready until new machines have joined.
	WaitForJoin bool
	JoinTimeout inventory.JoinTimeout
	// IdleFirst is set if a scale-in takes a node without work before any with work.
	IdleFirst     bool
	Drain         inventory.DrainTerms
	QuotaPriority int
	// DownTimeout is zero if machines whose nodes are down are left alone.
	DownTimeout time.Duration
	Replace     replacement.Config
}

// Group is the state of what one policy scales.
type Group struct {
	config       Config
	inventory    *inventory.Inventory
	goal         *goal.Goal
	growth       goal.Growth
	noWait       goal.NoWait
	replacements *replacement.Replacements
	holds        *holds.Holds
	removals     *removal.Removals
	takeIns      takeIns
	otherAgent   removal.OtherAgent
	unshrunk     unshrunk
	unasked      unasked
	events       event.Recorder

	// started is set by the first reading.
	started bool
	// surplusExpected is set if the checkpoint knew of machines beyond the goal.
	surplusExpected bool
}

// New returns a group that has seen nothing yet. jitter gives numbers in [0, 1).
func New(config Config, jitter func() float64) *Group {
	g := &Group{takeIns: takeIns{}}
	g.inventory = inventory.New(&g.events, jitter)
	g.goal = goal.New(g.inventory, &g.events)
	g.holds = holds.New(g.inventory, &g.events, jitter)
	g.removals = removal.New(g.inventory, &g.events, jitter)
	g.replacements = replacement.New(g.inventory, &g.events)
	g.Configure(config)
	return g
}

// Configure applies a new policy, keeping all that is known of the pools that stay.
func (g *Group) Configure(c Config) {
	g.config, g.goal.TTL = c, c.GoalTTL
	g.holds.Config = holds.Config{
		Backoff: c.Backoff, FallbackDelay: c.FallbackDelay, GoalTTL: c.GoalTTL,
		LaunchTimeout: c.LaunchTimeout, JoinTimeout: c.JoinTimeout.After, QuotaPriority: c.QuotaPriority,
	}
	g.removals.Config = removal.Config{
		Group: c.Name, Drain: c.Drain, JoinTimeout: c.JoinTimeout,
		GoalTTL: c.GoalTTL, BackoffMax: c.Backoff.Max,
	}
	c.Replace.LaunchTimeout, c.Replace.GoalTTL = c.LaunchTimeout, c.GoalTTL
	g.replacements.Config, g.inventory.Dead.Timeout = c.Replace, c.DownTimeout
	g.holds.FollowPools(c.Pools)
	for _, p := range g.inventory.Configure(c.Pools, c.LaunchTimeout) {
		// Machines that left with their pool were not lost, so nothing replaces them.
		from := g.goal.Count
		g.goal.Lower(from - p.Tally().Count())
		g.goal.Explain(from, "a pool has left the policy")
	}
	for _, p := range g.inventory.Pools {
		p.Churn.Pause = c.GoalTTL
	}
}

// Finished reports whether the group could be forgotten with nothing left half done.
func (g *Group) Finished() bool {
	return g.removals.Finished() && !slices.ContainsFunc(g.inventory.Pools, func(p *inventory.Pool) bool {
		return p.Seen.Untidy && !p.Writes.TidyRetry.Exhausted()
	})
}

func (g *Group) situation(now time.Time) placement.Situation {
	return placement.Situation{
		Inventory: g.inventory, Goal: g.goal.Count, Confirmed: g.goal.Confirmed(), Filled: g.goal.Filled,
		Access:   func(p *inventory.Pool) inventory.Access { return g.holds.Access(now, p) },
		MayProbe: g.holds.MayProbe(now),
	}
}

// atRest reports whether the group has its goal in joined nodes, and nothing
// under way but waits for batch work.
func (g *Group) atRest() bool {
	t, nomad := g.inventory.Tally(), &g.inventory.Nomad
	return nomad.Readable && !nomad.Unsettled && !g.removals.Draining() && !g.inventory.Writing() &&
		t.Joined == t.Pursued() && t.Joined >= g.goal.Count && !couldShrinkBy(g.inventory, t.Joined-g.goal.Count)
}

// couldShrinkBy reports whether any machine weighs no more than the units.
func couldShrinkBy(v *inventory.Inventory, units int) bool {
	for m := range v.Members {
		if m.Standing() == inventory.Running && m.Weight <= units {
			return true
		}
	}
	return false
}
