package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/plain"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/redact"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// state is the one word for a group.
type state string

// The states. Others come of a condition, and are listed in advice.go.
const (
	finishing  state = "finishing"
	stale      state = "stale"
	paused     state = "paused"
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

type diagnosis struct {
	state  state
	reason string
	// since is zero if it is unknown.
	since  time.Time
	advice string
}

// diagnose gives the first state that applies.
func diagnose(r *ledger.Group, g group, now time.Time) diagnosis {
	if d, found := notScaling(r, g, now); found {
		return d
	}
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
	case missing > 0 && r.Blocked != nil:
		return diagnosis{
			state: blocked, since: r.Blocked.Since, advice: blockedAdvice(r.Blocked.Class),
			reason: fmt.Sprintf("%s, and every pool is refused: %s", lack, holdOf(*r.Blocked, now).summary(now)),
		}
	case missing > 0 && r.Room == 0 && g.Trying == 0:
		return diagnosis{state: full, reason: lack + ", and no pool may grow: each is at its maximum, is paused, or cannot be resized"}
	case g.Shortfall > 0:
		return diagnosis{state: short, reason: lack + shortCause(g, now)}
	}
	// These would otherwise read as growth or a scale-in that never ends.
	if d, found := byCondition(g, stuckStates); found {
		return d
	}
	switch {
	case g.Joined < g.Count && g.Count <= g.Goal:
		return diagnosis{state: growing, reason: fmt.Sprintf("%d of %d have yet to join Nomad", g.Count-g.Joined, g.Count)}
	case g.beingReplaced() > 0 && missing <= 0 && g.Count <= g.Goal:
		return diagnosis{state: replacing, reason: plain.Count(g.beingReplaced(), "machine", "machines") + " being replaced"}
	case g.Draining > 0 || g.Count > g.Goal:
		return diagnosis{state: shrinking, reason: fmt.Sprintf("on its way down to %d, with %d draining", g.Goal, g.Draining)}
	}
	switch d, found := byCondition(g, restingStates); {
	case found:
		return d
	case g.NotReady != "":
		return diagnosis{state: waiting, reason: "the agent does not evaluate the policy while " + g.NotReady}
	case missing > 0:
		return diagnosis{state: waiting, reason: lack + ", which the agent has not asked for: a cooldown is running, or that is above the policy's max"}
	default:
		return atRest(g)
	}
}

// notScaling finds the states in which the goal is not pursued at all.
func notScaling(r *ledger.Group, g group, now time.Time) (d diagnosis, found bool) {
	switch {
	case r.Disabled && r.Finished:
		return diagnosis{state: stale, since: r.Written, reason: "the policy is disabled or removed, and " + leftBehind(g)}, true
	case r.Finishing(now):
		d = diagnosis{
			state: finishing, advice: "keep the agent running until this is over; stock would not finish these drains",
			reason: fmt.Sprintf("the policy is disabled or removed, and the target is finishing its removals, with %d draining", g.Draining),
		}
		if r.Paused() {
			d.advice = "resume the group, which finishes nothing while it is paused"
		}
		return d, true
	case !r.Fresh(now):
		return diagnosis{
			state: stale, since: r.Written,
			reason: fmt.Sprintf("last heard of %s ago: the agent is down, or the policy is disabled, removed or switched to or from dry-run", plain.Span(now.Sub(r.Written))),
		}, true
	case len(g.Pools) > 0 && !slices.ContainsFunc(g.Pools, func(p pool) bool { return p.Unreadable == "" }) && !r.Paused():
		return diagnosis{state: unreadable, reason: "no pool can be read, so nothing is scaled"}, true
	case g.DryRun:
		return diagnosis{state: dryRun, reason: fmt.Sprintf("it has %d and changes nothing; %s", g.Count, cmp.Or(redact.Hide(r.Plan), "the policy asks for no other count"))}, true
	}
	for _, p := range g.Pauses {
		if p.Pool == "" {
			return diagnosis{state: paused, since: p.Since, reason: "it launches, drains and terminates nothing", advice: "run resume when it should scale again"}, true
		}
	}
	return d, false
}

func leftBehind(g group) string {
	if g.Parked+g.Trying > 0 {
		return fmt.Sprintf("no drain is left, but the cloud still has refused requests for %d, on which stock would be stuck", g.Parked+g.Trying)
	}
	return "nothing is left half done: it is safe to go back to stock"
}

func blockedAdvice(class refusal.Class) string {
	switch {
	case class == refusal.Quota:
		return "ask for a higher quota and then run retry, or add a pool that does not share it"
	case class.NeedsOperator():
		return "fix what the message names, and then run retry"
	default:
		return "wait, or add a pool in another zone, of another type or in another market"
	}
}

// atRest keeps "steady" for a group with nothing wrong.
func atRest(g group) diagnosis {
	var faults []string
	for _, c := range g.Conditions {
		faults = append(faults, c.Kind)
	}
	for _, p := range g.Pauses {
		faults = append(faults, "pool "+p.Pool+" is paused")
	}
	for _, h := range g.Holds {
		if refusal.Class(h.Class).NeedsOperator() {
			faults = append(faults, "a "+h.Class+" error in pool "+h.Pool)
		}
	}
	if slices.ContainsFunc(g.Pools, func(p pool) bool { return p.Unreadable != "" }) {
		faults = append(faults, "a pool cannot be read")
	}
	if g.Demand != nil && g.Demand.Unsure != "" {
		faults = append(faults, "nomad-demand cannot see all work")
	}
	if len(faults) > 0 {
		return diagnosis{state: degraded, reason: "it has all that the agent asked for, but needs attention: " + strings.Join(slices.Compact(faults), ", ")}
	}
	return diagnosis{state: steady, reason: "it has all that the agent asked for; more needs a higher metric or max, or the end of a cooldown"}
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
		return "next try in " + plain.Span(h.NextTry.Sub(now))
	}
	return "may be tried again now"
}
