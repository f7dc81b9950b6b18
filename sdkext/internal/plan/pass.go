package plan

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/goal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/placement"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal"
)

// maxActions ends a pass that would otherwise keep Status waiting.
const maxActions = 500

// pass is one round of reading, answering and acting.
type pass struct {
	*Group
	reader
	host Host
	// demand is the Scale that has yet to be answered, and count what the group
	// had when it came.
	demand *goal.Demand
	count  int
	asked  *askedFor
	// rankFailure is set if the node selector could not choose.
	rankFailure string
	// ranking is its answer for a scale-in, if it was asked.
	ranking *placement.Ranking
	// refreshed is set if the last thing done was to read again for an action.
	refreshed bool
}

// Pass reads, answers the agent, and acts until there is nothing more to do. It
// gives the time until the next pass is needed, or zero if the agent's next
// evaluation is soon enough.
func (g *Group) Pass(host Host, trigger Trigger) time.Duration {
	p := &pass{Group: g, reader: newReader(g, host), host: host, demand: trigger.Demand}
	controls := &ReadControls{}
	host.Do(controls)
	p.obeyPauses(controls)
	p.readFor(trigger)
	p.obeyCommands(controls.Commands)
	if host.Mode() == Active { // A dry run may well stand beside a live agent.
		g.otherAgent.Follow(host.Now(), g.removals)
	}
	if p.demand != nil {
		p.takeDemand()
	} else {
		p.heedStrategy(trigger.Status)
	}
	p.heedNeighbours()
	if due := g.replacements.Backlog.Machines(); host.Mode() == DryRun && due > 0 {
		g.events.Once("replacement preview", fmt.Sprint(due), event.WouldReplace{Machines: due})
	}

	// The strategy runs as soon as Status returns, and must find this reading.
	summary := p.publish()
	p.count = summary.Count
	if trigger.Status {
		if summary.NotReady == "" {
			g.evaluated(host.Now(), trigger.Interval, summary)
		}
		host.Do(&AnswerStatus{Ready: summary.NotReady == "", Count: summary.Count})
		if summary.NotReady == "" && host.Mode() != DryRun {
			g.unasked.follow(p)
		}
	}

	for range maxActions {
		if !p.act() {
			break
		}
	}
	wait := watchUneven(g.inventory, host.Mode(), g.rest(host.Now(), host.Mode()))
	if p.explainDemand(); p.demand != nil {
		g.unshrunk.asked(host.Now(), p.whyKept(host.Now(), p.demand.Count))
	}
	p.publish()
	if p.demand != nil {
		p.answerScale(cmp.Or(p.rankFailure, obstacle(host.Now(), g, p.demand.Count)))
	}
	return wait
}

func (p *pass) takeDemand() {
	now := p.host.Now()
	if p.host.Mode() == DryRun {
		p.preview(goal.Demand{Count: p.demand.Count, OnlyEmpty: p.demand.OnlyEmpty})
		p.answerScale("dry-run")
		return
	}
	if !p.noWait.Admits(*p.demand) {
		p.answerScale(yetToJoin + ", and the count does not allow for them")
		return
	}
	p.asked = &askedFor{from: p.goal.Count, reason: p.demand.Reason}
	rises := p.demand.Count > max(p.goal.Count, p.inventory.Tally().Count())
	if refused := p.setGoal(now, *p.demand); refused != "" {
		p.answerScale(refused)
		return
	}
	// A lower count is told of once its victims are known. There may be none, at every evaluation.
	if p.unasked = (unasked{}); !p.goal.ScalingIn {
		p.explainDemand()
	}
	if p.demand.Strategy && !p.noWait.Heard {
		// The group is about to grow or to drain, and to say whether it is ready.
		step := &ReadStrategy{}
		p.host.Do(step)
		p.noWait.Heard = step.NoWait
	}
	if rises && p.demand.KnowsOfBoots {
		p.growth.Renew(now)
	}
	p.replacements.Follow(now, p.goal.Count)
	p.followChurn(now)
}

// askedFor is a count of the agent's that has yet to be told of.
type askedFor struct {
	from   int
	reason string
}

func (p *pass) explainDemand() {
	if p.asked != nil {
		p.goal.Explain(p.asked.from, cmp.Or(p.asked.reason, "the policy asked for it"))
		p.asked = nil
	}
}

// setGoal replaces the goal, or says why it cannot just now.
func (g *Group) setGoal(now time.Time, d goal.Demand) (refused string) {
	if reason := g.inventory.Unreadable(); reason != "" {
		return reason
	}
	switch t := g.inventory.Tally(); {
	case g.inventory.Paused:
		return pausedByOperator
	case d.Count >= t.Count():
	case g.removals.Draining():
		return "the nodes of the last scale-in are still draining"
	case g.inventory.WholeTally().Joined > t.Joined:
		// They lower a utilisation, and are not in the count that it was applied to.
		return "replacements have joined, and their predecessors have yet to leave"
	}
	g.goal.Set(now, d)
	return ""
}

func (p *pass) answerScale(obstacle string) {
	p.host.Do(&AnswerScale{Obstacle: obstacle})
	p.goal.Agent.MayBeCoolingDown = obstacle == ""
	p.demand = nil
}

// began answers Scale, and so starts the cooldown, once the group has begun to
// move the way that it asked.
func (p *pass) began(growth bool) {
	if p.demand != nil && p.demand.Count != p.count && growth == (p.demand.Count > p.count) {
		p.unshrunk = unshrunk{}
		p.answerScale("")
	}
}

// heedStrategy reads the strategy's records if they may revise the goal, or lift
// a wait that the agent is about to be told of.
func (p *pass) heedStrategy(status bool) {
	revisable := p.goal.Strategy && p.goal.Unmet()
	if waits := p.growth.Underway() || p.inventory.Nomad.Unsettled; !revisable && (!status || !waits) {
		return
	}
	step := &ReadStrategy{}
	p.host.Do(step)
	if p.noWait.Heard = step.NoWait; revisable && !step.At.IsZero() {
		p.goal.Revise(inventory.Past(p.host.Now(), step.At), step.Wanted)
	}
}

func (p *pass) heedNeighbours() {
	if !p.holds.Any() && !p.config.Replace.ReturnToPreferred && !p.goal.Unmet() && p.replacements.Backlog.Machines() == 0 {
		return
	}
	step := &ReadNeighbours{}
	p.host.Do(step)
	p.goal.YieldTo(step.Neighbours)
	p.holds.Heed(p.host.Now(), step.Neighbours)
}

func (p *pass) publish() Summary {
	summary := summarize(p.host.Now(), p.Group)
	p.host.Do(&Publish{Events: p.events.Take(), Summary: summary, Checkpoint: p.checkpoint()})
	return summary
}

// rest ends a pass, and gives how long the group can go without another reading.
func (g *Group) rest(now time.Time, mode Mode) time.Duration {
	if g.goal.ScalingIn {
		// No victim could be found. The policy may ask again, but nothing is
		// drained hours later on the strength of this call.
		g.goal.EndScaleIn(g.goal.Surplus())
	}
	g.holds.Renew(now)
	if g.holds.Any() && placement.Unplaced(g.situation(now), g.goal.Shortfall()) > 0 {
		g.holds.Hasten(now)
	}

	_, onlyWaiting := g.removals.Waiting()
	switch t := g.inventory.Tally(); {
	case mode == DryRun, mode == Active && g.inventory.Paused && t.Coming+t.Trying == 0 && !removal.Urgent(g.removals):
		return 0
	case !g.Finished() && (mode != Active || !onlyWaiting):
		return inventory.PollInterval
	case mode != Active || !g.started:
		return 0
	case t.Coming+t.Trying > 0 || g.inventory.Writing() || g.replacements.Step != nil && !onlyWaiting:
		return inventory.PollInterval
	case g.goal.Confirmed() <= t.Pursued():
		return 0
	case len(g.spreadShortfall(now)) > 0:
		return inventory.PollInterval // A pool has room, and is waiting out a throttle.
	}
	wait := g.holds.NextOpening(now)
	if probe := g.holds.NextProbe(now, g.goal.Count); probe != nil {
		wait = min(wait, max(probe.At.Sub(now), inventory.PollInterval))
	}
	return wait
}
