package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/placement"
)

// lasting is how many evaluations make more than a passing state.
const lasting = 3

// unshrunk follows the lower counts for which no node could go. The agent repeats
// such a count at every evaluation, since it starts no cooldown.
type unshrunk struct {
	// asks counts them, and silent the evaluations since the last.
	asks, silent int
	since        time.Time
	causes       event.Causes
}

// asked takes why each node was kept, or nothing if the count was met or pursued.
func (u *unshrunk) asked(now time.Time, causes event.Causes) {
	if len(causes) == 0 {
		*u = unshrunk{}
		return
	}
	*u = unshrunk{asks: u.asks + 1, since: cmp.Or(u.since, now), causes: causes}
}

func (u *unshrunk) evaluated() {
	if u.silent++; u.silent > lasting {
		*u = unshrunk{}
	}
}

func (u *unshrunk) conditions() []event.Condition {
	if u.asks < lasting {
		return nil
	}
	return []event.Condition{{
		Kind: "cannot_shrink", Since: u.since, Count: len(u.causes.Machines()), Causes: u.causes,
		// With an "empty" selector it may be just what the operator wants.
		Level: event.Info, Message: "the policy asks for fewer machines, and none can go",
	}}
}

// whyKept explains, for each machine, a demand that began nothing.
func (p *pass) whyKept(now time.Time, demanded int) (causes event.Causes) {
	surplus := p.inventory.Tally().Joined - demanded
	if !couldShrinkBy(p.inventory, surplus) || p.removals.Draining() || p.inventory.Paused {
		return nil
	}
	var candidates []*inventory.Member
	replacements, obstacle := p.replacements.Newest(), p.removals.Obstacles(now)
	for m := range p.inventory.Members {
		switch why := obstacle(m); {
		case m.Standing() != inventory.Running:
		case why != "":
			causes.Add(why, m.ID)
		case len(p.otherAgent.Removable([]*inventory.Member{m})) == 0:
			causes.Add("another agent is scaling its pool", m.ID)
		case slices.Contains(replacements, m):
			causes.Add("it is a replacement whose predecessor has yet to leave", m.ID)
		case p.rankFailure != "":
			causes.Add(p.rankFailure, m.ID)
		default:
			candidates = append(candidates, m)
		}
	}
	return append(causes, placement.WhyKept(candidates, p.ranking, surplus)...)
}
