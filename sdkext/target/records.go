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
func (l *loop) publish(ctx context.Context, step *plan.Publish) {
	for _, e := range step.Events {
		l.report(e)
	}
	l.logReadiness(step.Summary.NotReady)
	latest := &publication{record: l.record(step.Summary), readAt: l.reads.endedAt}
	l.plugin.metrics.Report(latest.record, l.evaluations.active())
	if step.Checkpoint != nil {
		latest.ledger = l.backend.ledger
		if !l.key.dryRun {
			latest.record.Checkpoint, _ = json.Marshal(step.Checkpoint) // It is plain data.
		}
	}
	l.published.latest.Store(latest)
	l.published.store(ctx)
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
		Holds: s.Holds, Blocked: s.Blocked,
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
		plan.RestoreClaims(l.group, checkpoint)
		return
	}
	// Earlier releases stored a provider's text as it came.
	for i := range record.Holds {
		l.plugin.cleanTexts(&record.Holds[i].Message)
	}
	l.group.Restore(time.Now(), checkpoint, record.Holds)
}

func (l *loop) readStrategy(ctx context.Context, step *plan.ReadStrategy) {
	if l.key.dryRun || l.sharesNameWithDryRun(ctx) {
		return
	}
	for _, d := range l.backend.ledger.Demands(ctx, l.key.name) {
		if d.Fresh(time.Now()) && (step.At.IsZero() || d.Wanted > step.Wanted) {
			step.At, step.Wanted = d.Written, d.Wanted
		}
	}
}

// sharesNameWithDryRun reports whether the strategy's records may be those of a
// dry run, which the strategy cannot tell from the live policy.
func (l *loop) sharesNameWithDryRun(ctx context.Context) bool {
	const subject = "dry run"
	trial, err := l.backend.ledger.ReadDryRun(ctx, l.key.name)
	switch {
	case err != nil:
		return true
	// The strategy writes after the target, so its record may stay fresh a little longer.
	case trial == nil || time.Since(trial.Expires) > trial.Expires.Sub(trial.Written):
		l.logged.Ends(subject)
		return false
	case l.logged.Begins(subject, "shares the name"):
		l.log.Warn("ignoring the strategy's records while a dry run has this capacity_group; give the dry run another")
	}
	return true
}

func (l *loop) readNeighbours(ctx context.Context, step *plan.ReadNeighbours) {
	records, _ := l.backend.ledger.RecentGroups(ctx) // The ledger logs its own faults.
	for _, r := range records {
		if r.Name == l.key.name || !r.Fresh(time.Now()) {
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
