package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/replacement"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Counts are capacity units.
type Counts struct {
	// Count is what exists or is credibly on its way.
	Count                    int
	Running, Joined          int
	Trying, Parked, Draining int
}

func countsOf(t inventory.Tally) Counts {
	return Counts{t.Count(), t.Running, t.Joined, t.Trying, t.Parked, t.Draining}
}

// PoolSummary is the state of one pool.
type PoolSummary struct {
	inventory.PoolConfig
	Counts
	// Unreadable is why the last read failed, if it did.
	Unreadable string
	// CloudMax is the cloud's own bound, or nil.
	CloudMax       *int
	Market, Region string
	Machines       []inventory.MachineCount
	// Postponed are the members that the cloud should go on waiting for.
	Postponed []string
}

// Summary is the state of the group, for the agent and the ledger. It shares no
// memory that will change.
type Summary struct {
	// NotReady is why the agent should not evaluate the policy, or empty.
	NotReady string
	// Booting is set for as long as new machines are waited for, whether by the
	// agent or by the strategy.
	Booting bool
	Goal    int
	Counts
	// NoGrowth is set if an operator has paused the group, or each of its pools.
	NoGrowth bool
	// Room is how much more the pools could be asked for once their holds end.
	Room int
	// Blocked is set if every pool has an unresolved refusal, to the hold that
	// ends, or ended, first.
	Blocked *refusal.Hold
	Pools   []PoolSummary
	Holds   []refusal.Hold
	Freed   []inventory.Freed
	// Conditions are what an operator should know of, besides the holds.
	Conditions  []event.Condition
	Roster      inventory.Roster
	Replacement replacement.Progress
}

func summarize(now time.Time, g *Group) Summary {
	s := Summary{NotReady: notReady(now, g), Booting: booting(now, g), Goal: g.goal.Count, Counts: countsOf(g.inventory.Tally())}
	s.NoGrowth = g.inventory.Paused || !slices.ContainsFunc(g.inventory.Pools, func(p *inventory.Pool) bool { return !p.Paused })
	s.Holds, s.Freed = g.holds.Published()
	s.Conditions, s.Roster, s.Replacement = conditions(now, g), inventory.RosterOf(now, g.inventory), progress(g)
	for _, p := range g.inventory.Pools {
		summary := PoolSummary{PoolConfig: p.PoolConfig, Counts: countsOf(p.Tally()), Postponed: removal.Postponed(now, p)}
		summary.CloudMax, summary.Market, summary.Machines = p.Seen.Max, inventory.MarketOf(p), inventory.CountMachines(p)
		if len(p.Seen.Offerings) > 0 {
			summary.Region = p.Seen.Offerings[0].Region
		}
		if p.Reads.Faults > 0 {
			summary.Unreadable = p.Reads.Cause.String()
		}
		s.Pools = append(s.Pools, summary)
		s.Room += p.Room()
	}
	if s.Room > inventory.Unlimited/2 {
		s.Room = inventory.Unlimited
	}
	if h := cmp.Or(g.holds.BlockedBy(now, s.Goal), g.holds.BlockedBy(time.Time{}, s.Goal)); h != nil {
		s.Blocked = new(*h)
		// The strategy must let a raise through for a probe too.
		if probe := g.holds.NextProbe(now, s.Goal); probe != nil && probe.At.Before(h.Until) {
			s.Blocked.Until = probe.At
		}
	}
	return s
}

func progress(g *Group) replacement.Progress {
	return replacement.ProgressOf(g.replacements, removal.Replacing(g.removals))
}

func notReady(now time.Time, g *Group) string {
	switch reason := g.inventory.Unreadable(); {
	case g.inventory.Paused:
		return pausedByOperator
	case reason != "":
		return reason
	case g.noWait.Applies() && !g.inventory.Nomad.UnsettledByOthers:
		return ""
	case g.inventory.Nomad.Unsettled:
		return "nodes are draining or initializing"
	case booting(now, g):
		return yetToJoin
	default:
		return ""
	}
}

const yetToJoin = "new machines have yet to join Nomad"

func booting(now time.Time, g *Group) bool {
	return g.config.WaitForJoin && g.growth.Waits(now, g.inventory)
}
