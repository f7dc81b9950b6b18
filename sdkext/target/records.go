package target

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// publish makes the group's state known: to the log, to a waiting Status, to
// the metrics and to the ledger.
func (h host) publish(step *plan.Publish) {
	for _, e := range step.Events {
		h.report(e)
	}
	h.logReadiness(step.Summary.NotReady)
	h.postponed.set(step.Summary.Pools, h.pools)
	latest := &publication{record: h.record(step.Summary), readAt: h.reads.endedAt}
	h.plugin.metrics.Report(latest.record, h.evaluations.active())
	if step.Checkpoint != nil {
		latest.ledger, latest.members = h.backend.ledger, h.members(step.Summary)
		if !h.key.dryRun {
			latest.record.Checkpoint, _ = json.Marshal(step.Checkpoint) // It is plain data.
		}
	}
	h.published.latest.Store(latest)
	h.published.store(h.ctx)
}

// publishNotReady is for a group that has no state, and so writes no record.
func (l *loop) publishNotReady(reason string) {
	record := ledger.Group{Name: l.key.name, DryRun: l.key.dryRun, NotReady: reason}
	if l.contest != nil {
		record.Conditions = []ledger.Condition{*l.contest}
	}
	l.plugin.metrics.Report(record, l.evaluations.active())
	l.published.latest.Store(&publication{record: record})
}

// mayPublish is false once the policy has gone, since the record has one writer
// and by then that may be another agent.
func (l *loop) mayPublish(ctx context.Context) (holder string, ok bool) {
	if ok = l.evaluations.active() && !l.suspended.Load() && ctx.Err() == nil; !ok || l.key.dryRun {
		return "", ok
	}
	lease := l.plugin.leases.Lease(ctx, l.key.name)
	return lease.Holder, lease.MayWrite()
}

func (l *loop) record(s plan.Summary) ledger.Group {
	record := ledger.Group{
		Name: l.key.name, DryRun: l.key.dryRun, Driver: l.plugin.driver.Name, Interval: l.evaluations.interval(), NotReady: s.NotReady,
		Goal: s.Goal, Counts: ledger.Counts(s.Counts), Room: s.Room, QuotaPriority: l.policy.plan.QuotaPriority,
		Holds: s.Holds, Blocked: s.Blocked, Booting: s.Booting, Replacement: ledger.Replacement(s.Replacement),
	}
	for _, p := range s.Pools {
		record.Pools = append(record.Pools, ledger.Pool{
			Name: p.Name, ID: p.ID, Priority: p.Priority, Counts: ledger.Counts(p.Counts), Unreadable: p.Unreadable,
		})
	}
	for _, c := range s.Conditions {
		record.Conditions = append(record.Conditions, ledger.Condition(c))
	}
	if l.contest != nil {
		record.Conditions = append(record.Conditions, *l.contest)
	}
	for _, freed := range s.Freed {
		record.Freed = append(record.Freed, ledger.Freed(freed))
	}
	return record
}

// restore takes over from an earlier process.
func (l *loop) restore(record *ledger.Group) {
	if record == nil || record.Driver != l.plugin.driver.Name {
		return
	}
	var checkpoint plan.Checkpoint
	if json.Unmarshal(record.Checkpoint, &checkpoint) != nil {
		checkpoint = plan.Checkpoint{}
	}
	if time.Since(record.Written) > l.policy.plan.GoalTTL {
		plan.RestoreLasting(time.Now(), l.group, checkpoint)
		return
	}
	// Earlier releases stored a provider's text as it came.
	for i := range record.Holds {
		l.plugin.cleanTexts(&record.Holds[i].Message)
	}
	l.group.Restore(time.Now(), checkpoint, record.Holds)
}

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
			Short: r.Shortfall() > 0, Pursued: min(r.Goal, r.Count+r.Trying),
		}
		for _, freed := range r.Freed {
			n.Freed = append(n.Freed, inventory.Freed(freed))
		}
		step.Neighbours = append(step.Neighbours, n)
	}
}
