package plan

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/goal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// observe takes a reading through the parts: inventory, removals, holds, goal.
func (g *Group) observe(now time.Time, reads []*PoolRead) {
	if !g.started && !g.inventory.Nomad.Readable {
		// Without Nomad the drains of an earlier process are invisible, and
		// their machines would be taken for part of the goal.
		return
	}

	var resized []*inventory.Pool
	firstReading := false
	for _, read := range reads {
		p := g.inventory.Pool(read.Name)
		firstReading = firstReading || !p.Observed() && read.Reading.Err == nil
		report := p.Observe(now, read.Reading, g.goal.Count, g.growth.Underway())
		g.note(now, report)
		if report.Resized {
			resized = append(resized, p)
		}
	}
	g.inventory.MatchNodes(now)
	g.inventory.Claims.Follow(now)
	g.inventory.Dead.Follow(now, g.inventory)
	g.followNotices(now)
	g.goal.Keep(g.removals.Follow(now))
	g.inventory.Named.Follow(g.inventory)
	for _, read := range reads {
		if p := g.inventory.Pool(read.Name); p.Readable() {
			g.note(now, p.Requests.Follow(now))
		}
	}
	usability := g.inventory.Usability.Follow(now, g.inventory)
	for _, report := range usability.Reports {
		g.note(now, report)
	}

	g.replacements.FollowUsability(now)
	g.goal.FollowUsability(now, usability)
	if len(resized) > 0 {
		g.goal.Adopt(now, resized, !g.started)
	} else if firstReading {
		g.goal.Cover(g.surplusExpected)
	}
	g.goal.Follow(now)
	if !g.started {
		g.growth.Start(g.goal)
	}
	g.settle(now)
	g.started = true
}

// note passes on what the inventory has learnt of a pool.
func (g *Group) note(now time.Time, report inventory.Report) {
	g.holds.Note(now, report)
	g.removals.Note(now, report)
	g.replacements.Note(now, report)
}

func (g *Group) followNotices(now time.Time) {
	for _, report := range g.inventory.Notices.Follow(now, g.inventory) {
		g.note(now, report)
	}
}

// settle draws the conclusions from any change of the inventory.
func (g *Group) settle(now time.Time) {
	g.replacements.Follow(now, g.goal.Count)
	g.followChurn(now)
	g.holds.Resolve(now)
	g.growth.Follow(now, g.inventory, g.goal.Count, g.holds.BlockedBy(now, g.goal.Count) != nil)
}

func (g *Group) followChurn(now time.Time) {
	beyondGoal := g.inventory.Tally().Pursued() - g.goal.Count
	for _, p := range g.inventory.Pools {
		p.Churn.Follow(now, beyondGoal)
	}
}

// evaluated notes that the agent is being told that the group is ready.
func (g *Group) evaluated(now time.Time, interval time.Duration, s Summary) {
	g.goal.Evaluated(now, interval, g.goal.Strategy && s.Blocked != nil && s.Blocked.Active(now))
	g.noWait.Evaluated(s.Booting)
	g.unshrunk.evaluated()
	if g.growth.Underway() && g.config.WaitForJoin && !s.Booting {
		var overdue event.JoinOverdue
		if g.inventory.Overdue(now, g.growth.Since) {
			overdue.LaunchTimeout = g.config.LaunchTimeout
		}
		g.events.Add(overdue)
		g.growth = goal.Growth{Reached: g.inventory.Tally().Count()}
		g.inventory.StopExpecting()
	}
	g.replacements.Evaluated(g.atRest())
}
