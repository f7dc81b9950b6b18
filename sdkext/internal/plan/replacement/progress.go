package replacement

import (
	"fmt"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// Progress counts machines.
type Progress struct {
	Outdated, Due, Underway, Interrupted int
	// Waiting is what the present step waits for.
	Waiting string
}

// ProgressOf is as of the last call of Follow. leaving are the predecessors that are being drained.
func ProgressOf(r *Replacements, leaving int) Progress {
	p := Progress{Due: r.Backlog.machines, Underway: leaving}
	for m := range r.inventory.Members {
		if m.Due == inventory.Outdated || m.Due == inventory.AboveMax || m.Due != "" && (m.Outdated != "" || m.Former) {
			p.Outdated++
		}
		if m.Doomed() || m.AwaitsDrain {
			p.Interrupted++
		}
	}
	switch s := r.Step; {
	case s == nil:
	case s.Phase == launching:
		p.Underway, p.Waiting = p.Underway+r.inventory.Ahead, "the replacements to join"
	case s.Phase == draining && leaving > 0:
		p.Waiting = "the old nodes to drain"
	case s.Phase == draining:
		p.Waiting = "the replacements to join"
	default:
		p.Waiting = "the displaced services to run"
	}
	return p
}

// Conditions says why machines that are due are not being replaced.
func Conditions(now time.Time, r *Replacements) (conditions []event.Condition) {
	var kept []string
	for m := range r.inventory.Members {
		if r.Config.replaces(m.Due) && m.WhyProtected() != "" {
			kept = append(kept, m.ID)
		}
	}
	if len(kept) > 0 {
		conditions = append(conditions, event.Condition{
			Kind: "replacement_kept", Machines: kept,
			Message: "these machines are due to be replaced, and are left alone: they have capacity_keep, are protected, or run the agent",
		})
	}
	if why := whyStopped(now, r, r.Backlog.machines > len(kept)); why != "" {
		conditions = append(conditions, event.Condition{Kind: "rollout_stopped", Message: "no more machines are replaced for now: " + why})
	}
	return conditions
}

func whyStopped(now time.Time, r *Replacements, anyDue bool) string {
	switch s := r.Step; {
	case r.Stop != nil && r.Stop.awaitsTemplate():
		return r.Stop.Why + "; it goes on when the pool's template or keys change"
	case r.Stop != nil && len(r.Stop.Machines) > 0:
		return r.Stop.Why + "; it is tried again once that machine has recovered or gone, and goal_ttl has passed"
	case r.Stop != nil:
		return r.Stop.Why + "; it is tried again at " + r.Stop.At.Add(r.Config.GoalTTL).UTC().Format(time.RFC3339)
	case s != nil && s.Phase == settling && len(s.Services) > 0 && r.waited(now) > r.Config.LaunchTimeout:
		return fmt.Sprintf("job %q, which the last step displaced, has allocations that do not run", s.Services[0].Job)
	case s == nil && anyDue && r.Backlog.refusal != "":
		return r.Backlog.refusal
	}
	for m := range r.inventory.Members {
		switch {
		case r.Step == nil && r.Config.replaces(m.Due) && !r.Backlog.immovable[m].IsZero():
			return m.ID + " cannot make way for a replacement: its pool's minimum, zones or on-demand base would not allow it"
		case r.Step != nil && m.Standing() == inventory.Draining && m.Node == nil && slices.Contains(r.Step.Leaving, m.MachineID):
			return "the node of " + m.ID + " went silent during its drain"
		}
	}
	return ""
}
