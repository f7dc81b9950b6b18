// Package goal knows what a group wants, and when that lapses.
package goal

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// Stored is what a goal keeps across a restart. Its JSON is a stored format.
type Stored struct {
	Count int `json:"count"`
	// Floor is the policy's minimum, if the agent had to raise a count to it.
	Floor int `json:"floor,omitempty"`
	// Filled is how much of the goal has had machines. That part never lapses:
	// a spot drought may outlast any time limit.
	Filled  int       `json:"filled"`
	AskedAt time.Time `json:"asked_at"`
	// Strategy is set if the capacity-aware strategy set the goal, and so may revise it.
	Strategy bool `json:"strategy,omitempty"`
	// Peers are the other members of its chain, and Total their joint demand.
	Peers []string `json:"peers,omitempty"`
	Total int      `json:"total,omitempty"`
	// OnlyEmpty is set if the count makes room for all running work, so that
	// only empty nodes may go to meet it.
	OnlyEmpty bool `json:"only_empty,omitempty"`
	// AskedForNone is set if the policy's last count was zero.
	AskedForNone bool `json:"asked_for_none,omitempty"`
	// Raised is set if Count was raised to cover machines that nobody asked for.
	Raised bool `json:"padded,omitempty"`
}

// Goal is the count that the group pursues.
type Goal struct {
	Stored
	// TTL is how long growth that never filled is pursued.
	TTL time.Duration
	// ScalingIn is set from a lower count until its victims are picked.
	ScalingIn bool
	Agent     Agent

	unusable unusable

	inventory *inventory.Inventory
	events    *event.Recorder
}

// New returns a goal of nothing, which the first reading replaces.
func New(v *inventory.Inventory, events *event.Recorder) *Goal {
	return &Goal{inventory: v, events: events}
}

// Demand is a call to Scale.
type Demand struct {
	Count int
	// Reason is the agent's, and is only passed on.
	Reason string
	// AtMin is set if the agent raised the count to the policy's minimum.
	AtMin bool
	// Strategy is set if the capacity-aware strategy chose the count, and
	// HeldBack if it wanted more.
	Strategy, HeldBack bool
	Peers              []string
	Total              int
	// KnowsOfBoots is set if the count allows for machines that have yet to join.
	KnowsOfBoots bool
	// OnlyEmpty is set if no work may be evicted to meet the count.
	OnlyEmpty bool
}

// Set replaces the goal.
func (g *Goal) Set(now time.Time, d Demand) {
	next := Stored{Count: d.Count, Filled: g.Filled, AskedAt: now, Strategy: d.Strategy, Peers: d.Peers, Total: d.Total, OnlyEmpty: d.OnlyEmpty}
	if next.AskedForNone = d.Count == 0 && !d.HeldBack; d.AtMin {
		next.Floor = d.Count
	}
	if d.HeldBack {
		next.Count = max(d.Count, g.Count)
	}
	g.Stored, g.unusable, g.ScalingIn = next, unusable{}, d.Count < g.inventory.Tally().Count()
	g.Agent.asked(now)
	if g.ScalingIn {
		g.Lower(d.Count)
	}
}

// Shortfall is the part of the goal that is neither there nor asked for.
func (g *Goal) Shortfall() int { return max(0, g.Count-g.inventory.Tally().Pursued()) }

// Surplus is how much should be drained. No working node makes way for a
// machine that has not joined, and perhaps never will.
func (g *Goal) Surplus() int { return g.inventory.Tally().Joined - g.Count }

// Unmet reports whether part of the goal is not credibly on its way.
func (g *Goal) Unmet() bool { return g.inventory.Tally().Count() < g.Count }

// Lower lowers the goal, filled or not.
func (g *Goal) Lower(count int) {
	g.Count = max(0, count)
	g.Filled, g.Floor = min(g.Filled, g.Count), min(g.Floor, g.Count)
}

// Raise raises the goal over machines that cannot be removed, or not yet. Less
// than any one of them is only rounding to weights.
func (g *Goal) Raise(units int) {
	if units <= 0 {
		return
	}
	g.Count += units
	for m := range g.inventory.Members {
		g.Raised = g.Raised || m.Weight <= units
	}
}

// Keep takes back into the goal machines whose removal was given up, or the
// next pass would choose them again. They make up any shortfall first.
func (g *Goal) Keep(units int) {
	if units > 0 {
		defer g.Explain(g.Count, "a removal was given up")
		g.Raise(min(units, g.inventory.Tally().Count()-g.Count))
	}
}

// Explain records a change from the given count, if there has been one.
func (g *Goal) Explain(from int, reason string) {
	if g.Count != from {
		g.events.Add(event.GoalChanged{From: from, To: g.Count, Reason: reason})
	}
}

// Revise renews or lowers the unfilled part of the goal to the count that the
// strategy wanted at the given time.
func (g *Goal) Revise(at time.Time, wanted int) {
	g.AskedAt = inventory.Latest(g.AskedAt, at)
	g.dropUnfilled(wanted, "demand fell")
}

// YieldTo gives up demand that another member of the chain has taken on. The
// strategy cannot say so while this group is not ready, for it is not run.
func (g *Goal) YieldTo(neighbours []inventory.Neighbour) {
	if len(g.Peers) == 0 {
		return
	}
	left := g.Total
	for _, n := range neighbours {
		if slices.Contains(g.Peers, n.Name) {
			left -= n.Pursued
		}
	}
	g.dropUnfilled(left, "another member of the chain took the demand")
}

func (g *Goal) dropUnfilled(wanted int, reason string) {
	if wanted >= g.Count {
		return
	}
	if count := max(wanted, g.Floor, g.inventory.Tally().Count()); count < g.Count {
		g.events.Add(event.GoalLowered{From: g.Count, To: count, Reason: reason})
		g.Count = count
	}
}

// Follow notes how much of the goal has filled, and lets the rest lapse.
func (g *Goal) Follow(now time.Time) {
	running := g.seenRunning()
	// Lost machines that come back are the policy's to judge: while they were
	// away it had no nodes to measure.
	from := g.Count
	g.Filled = max(g.Filled, min(running, g.Count))
	g.Count = max(g.Count, min(running, g.Filled))
	g.Explain(from, "lost machines have come back")

	// A group with no node has no metrics either, so nobody would ask again.
	if now.Sub(g.AskedAt) >= g.TTL && g.inventory.Tally().Joined > 0 && g.inventory.Nomad.Readable {
		g.dropUnfilled(g.Filled, "nothing has asked for it within goal_ttl")
	}
	if running >= g.Count {
		g.Agent.unconfirmed = false
	}
}

// seenRunning leaves out pools that this process has yet to read. Their counts
// come from the ledger, and would confirm a stored goal by its own word.
func (g *Goal) seenRunning() (units int) {
	for _, p := range g.inventory.Pools {
		if p.Observed() {
			units += p.Tally().Running
		}
	}
	return units
}

// Adopt makes a goal of the sizes that someone else has set. atStart is set for
// a process's first reading, which is no news.
func (g *Goal) Adopt(now time.Time, resized []*inventory.Pool, atStart bool) {
	adopted := Stored{AskedAt: now}
	for _, p := range g.inventory.Pools {
		t := p.Tally()
		count, filled := t.Pursued(), t.Running
		if slices.Contains(resized, p) {
			count, filled = count+t.Parked, filled+p.Requests.Lost()
			if !atStart && p.Seen.SelfTrims {
				// What the cloud is about to shed must not be asked for again.
				count = min(count, p.Size.Units)
			}
		}
		adopted.Count, adopted.Filled = adopted.Count+count, adopted.Filled+filled
	}
	if !atStart && adopted.Count != g.Count {
		g.events.Add(event.SizeAdopted{Pool: resized[0].Name, From: g.Count, To: adopted.Count})
	}
	adopted.Filled = min(adopted.Filled, adopted.Count)
	g.Stored, g.unusable, g.ScalingIn = adopted, unusable{units: g.inventory.Usability.Units()}, false
	g.Agent.asked(now)
	g.Agent.unconfirmed = atStart
}

// EndScaleIn notes that the victims are picked. The goal becomes what they
// leave, which is more than was asked by the units that none could be found for.
func (g *Goal) EndScaleIn(missing int) {
	g.Raise(missing)
	g.ScalingIn = false
}
