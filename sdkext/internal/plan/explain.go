package plan

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/goal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/placement"
)

// obstacle says why a demand began nothing that calls for a cooldown.
func obstacle(now time.Time, g *Group, demanded int) string {
	t := g.inventory.Tally()
	switch blocked := g.holds.BlockedBy(now, g.goal.Count); {
	case demanded < t.Count() && demanded >= t.Joined:
		return "the machines beyond that count have not joined Nomad, and so cannot be drained"
	case demanded < t.Count() && g.goal.OnlyEmpty:
		return "no node can be removed: each has work, or the selector, the cloud's limits or the balance of zones rule it out"
	case demanded < t.Count():
		return "no node can be removed: the selector, the cloud's limits or the balance of zones rule out each one"
	case demanded == t.Count():
		return "the group has that count, or has it on its way"
	case blocked != nil:
		return fmt.Sprintf("pool %s is held until %s: %s", blocked.Pool, blocked.Until.UTC().Format(time.RFC3339), blocked.Refusal)
	case t.Trying > 0:
		return "a retry is under way and has yet to succeed"
	}
	for _, p := range g.inventory.Pools {
		if retry := p.Writes.Retry; retry.Faults > 0 {
			return fmt.Sprintf("pool %s will be asked again shortly: %s", p.Name, retry.Cause)
		}
	}
	return "no pool can be asked just now: each is full, busy or within fallback_delay"
}

// preview logs what a count would lead to, and changes nothing.
func (p *pass) preview(d goal.Demand) {
	count, plan := d.Count, strings.Join(p.actionsFor(d), "; ")
	if plan == "" {
		plan = "nothing: " + cmp.Or(p.rankFailure, obstacle(p.host.Now(), p.Group, count))
	}
	p.events.Once("preview", fmt.Sprint(count, plan), event.DryRunPlan{Count: count, Plan: plan})
}

func (p *pass) actionsFor(d goal.Demand) (actions []string) {
	defer func(actual goal.Goal) { *p.goal = actual }(*p.goal)
	now := p.host.Now()
	if refused := p.setGoal(now, d); refused != "" {
		return []string{"nothing: " + refused}
	}
	withdrawals := placement.Withdrawals(p.situation(now))
	for _, pool := range p.inventory.Pools {
		if w := withdrawals[pool]; len(w.Members)+w.Unnamed > 0 {
			actions = append(actions, fmt.Sprintf("withdraw %d from %s", len(w.Members)+w.Unnamed, pool.Name))
		}
	}
	for _, share := range p.spreadShortfall(now) {
		action := fmt.Sprintf("request %d from %s", share.Units, share.Pool.Name)
		if share.Site.Zone != "" {
			action += " in " + share.Site.Zone
		}
		actions = append(actions, action)
	}
	if units, candidates := nextScaleIn(now, p.Group); units > 0 {
		for _, m := range p.pickVictims(now, units, candidates) {
			actions = append(actions, fmt.Sprintf("drain and terminate %s of %s", m.ID, m.Pool.Name))
		}
	}
	return actions
}
