package plan

import (
	"cmp"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
)

// checksPoll is the pace at which an empty group looks for signs of its checks.
const checksPoll = time.Minute

// unasked follows a group that has no machine, and is not asked for one. The agent
// applies a policy's min only to the result of a check, and Nomad's own APM has
// none for an empty pool. No plugin can see that min.
type unasked struct {
	evaluations      int
	since, checkedAt time.Time
	amiss            bool
}

// follow is for each evaluation of a ready group.
func (u *unasked) follow(p *pass) {
	// A policy that has asked for none has a min of 0.
	if now := p.host.Now(); p.goal.Count > 0 || p.inventory.Tally().Committed() > 0 || p.goal.AskedForNone && !p.goal.Strategy {
		*u = unasked{}
	} else if u.evaluations, u.since = u.evaluations+1, cmp.Or(u.since, now); u.evaluations > lasting && now.Sub(u.checkedAt).Abs() >= checksPoll {
		step := &ReadChecks{}
		p.host.Do(step)
		if u.checkedAt, u.amiss = now, !step.Working; step.Working {
			u.since = now
		}
	}
}

func (u *unasked) conditions() []event.Condition {
	if !u.amiss {
		return nil
	}
	return []event.Condition{{
		Kind: "stays_empty", Since: u.since,
		Message: "the group has no machine and the agent asks for none; if its checks have no data, as with Nomad's APM on an empty pool, even the policy's min is not applied",
	}}
}
