package target

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// The records that a group reads of others: the strategy, the APM and other groups.

func (h host) readStrategy(step *plan.ReadStrategy) {
	if h.key.dryRun || h.sharesNameWithDryRun() {
		return
	}
	for _, d := range h.backend.ledger.Demands(h.ctx, h.key.name) {
		if !d.Fresh(time.Now()) {
			continue
		}
		if step.NoWait = step.NoWait || d.NoWait; step.At.IsZero() || d.Wanted > step.Wanted {
			step.At, step.Wanted = d.Written, d.Wanted
		}
	}
}

// sharesNameWithDryRun reports whether the strategy's records may be those of a
// dry run, which the strategy cannot tell from the live policy.
func (h host) sharesNameWithDryRun() bool {
	const subject = "dry run"
	trial, err := h.backend.ledger.ReadDryRun(h.ctx, h.key.name)
	switch {
	case err != nil:
		return true
	// The strategy writes after the target, so its record may stay fresh a little longer.
	case trial == nil || time.Since(trial.Expires) > trial.Expires.Sub(trial.Written):
		h.logged.Ends(subject)
		return false
	case h.logged.Begins(subject, "shares the name"):
		h.log.Warn("ignoring the strategy's records while a dry run has this capacity_group; give the dry run another")
	}
	return true
}

func (h host) readNeighbours(step *plan.ReadNeighbours) {
	records, _ := h.backend.ledger.RecentGroups(h.ctx) // The ledger logs its own faults.
	for _, r := range records {
		if r.Name == h.key.name || !r.Fresh(time.Now()) {
			continue
		}
		n := inventory.Neighbour{
			Name: r.Name, QuotaPriority: r.QuotaPriority, Holds: r.Holds,
			Short: r.Shortfall() > 0 && !r.Paused(), Pursued: min(r.Goal, r.Count+r.Trying),
		}
		for _, freed := range r.Freed {
			n.Freed = append(n.Freed, inventory.Freed(freed))
		}
		step.Neighbours = append(step.Neighbours, n)
	}
}

func (h host) readChecks(step *plan.ReadChecks) {
	fresh := func(d *ledger.Demand) bool { return d.Fresh(time.Now()) }
	need, err := h.backend.ledger.ReadNeed(h.ctx, h.key.name)
	step.Working = err != nil || need != nil && need.Fresh(time.Now()) || slices.ContainsFunc(h.backend.ledger.Demands(h.ctx, h.key.name), fresh)
}
