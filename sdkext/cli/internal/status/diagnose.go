package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/plain"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// state is the one word for a group.
type state string

const (
	stale      state = "stale"
	unreadable state = "unreadable"
	blocked    state = "blocked"
	full       state = "full"
	short      state = "short"
	growing    state = "growing"
	shrinking  state = "shrinking"
	replacing  state = "replacing"
	waiting    state = "waiting"
	degraded   state = "degraded"
	dryRun     state = "dry-run"
	steady     state = "steady"
)

// diagnose answers "why is it not growing?" with the first cause that applies.
func diagnose(r *ledger.Group, g group, now time.Time) (state, string) {
	wanted := g.Goal
	if g.Wanted != nil {
		wanted = max(wanted, *g.Wanted)
	}
	missing := wanted - g.Count
	lack := fmt.Sprintf("%d short of its goal", missing)
	if wanted > g.Goal {
		lack = fmt.Sprintf("%d short of the %d that the strategy wants", missing, wanted)
	}

	switch {
	case !r.Fresh(now):
		return stale, fmt.Sprintf("last heard of %s ago: the agent is down, or the policy is disabled, removed or switched to or from dry-run", span(now.Sub(r.Written)))
	case len(g.Pools) > 0 && !slices.ContainsFunc(g.Pools, func(p pool) bool { return p.Unreadable == "" }):
		return unreadable, "no pool can be read, so nothing is scaled"
	case g.DryRun:
		return dryRun, fmt.Sprintf("it has %d and a goal of %d, and changes nothing; its plan is in the agent's log", g.Count, g.Goal)
	case missing > 0 && r.Blocked != nil:
		return blocked, fmt.Sprintf("%s, and every pool is refused: %s", lack, holdOf(*r.Blocked, now).summary(now))
	case missing > 0 && r.Room == 0 && g.Trying == 0:
		return full, lack + ", and no pool may grow: each is at its maximum, or cannot be resized"
	case g.Shortfall > 0:
		return short, lack + shortCause(g, now)
	case g.Joined < g.Count && g.Count <= g.Goal:
		return growing, fmt.Sprintf("%d of %d have yet to join Nomad", g.Count-g.Joined, g.Count)
	case g.beingReplaced() > 0 && missing <= 0 && g.Count <= g.Goal:
		return replacing, plain.Count(g.beingReplaced(), "machine", "machines") + " being replaced"
	case g.Draining > 0 || g.Count > g.Goal:
		return shrinking, fmt.Sprintf("on its way down to %d, with %d draining", g.Goal, g.Draining)
	case g.NotReady != "":
		return waiting, "the agent does not evaluate the policy while " + g.NotReady
	case missing > 0:
		return waiting, lack + ", which the agent has not asked for: a cooldown is running, or that is above the policy's max"
	default:
		return atRest(g)
	}
}

// atRest keeps "steady" for a group with nothing wrong.
func atRest(g group) (state, string) {
	var faults []string
	for _, c := range g.Conditions {
		if !slices.Contains(faults, c.Kind) {
			faults = append(faults, c.Kind)
		}
	}
	if slices.ContainsFunc(g.Pools, func(p pool) bool { return p.Unreadable != "" }) {
		faults = append(faults, "a pool cannot be read")
	}
	if g.Demand != nil && g.Demand.Unsure != "" {
		faults = append(faults, "nomad-demand cannot see all work")
	}
	if len(faults) > 0 {
		return degraded, "it has all that the agent asked for, but needs attention: " + strings.Join(faults, ", ")
	}
	return steady, "it has all that the agent asked for; more needs a higher metric or max, or the end of a cooldown"
}

func shortCause(g group, now time.Time) string {
	switch {
	case len(g.Holds) > 0:
		return ", and the pools with room are asked next: " + g.Holds[0].summary(now)
	case g.NotReady != "":
		return ", and " + g.NotReady
	default:
		return ", and no refusal is held: the request is yet to be made, or the API is throttling"
	}
}

func (h hold) summary(now time.Time) string {
	text := strings.TrimSpace(h.Class+" "+h.Code) + ", " + h.nextTry(now)
	if refusal.Class(h.Class).NeedsOperator() {
		text += "; waiting will not cure it"
	}
	return text
}

func (h hold) nextTry(now time.Time) string {
	if h.Active {
		return "next try in " + span(h.NextTry.Sub(now))
	}
	return "may be tried again now"
}

func span(d time.Duration) string { return max(d.Round(time.Second), time.Second).String() }
