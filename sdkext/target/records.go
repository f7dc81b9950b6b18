package target

import (
	"context"
	"encoding/json"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// pruneEvery is how often a group looks for the records of removed policies.
const pruneEvery = 6 * time.Hour

// publish makes the group's state known: to the log, to a waiting Status, to
// the metrics and to the ledger.
func (l *loop) publish(ctx context.Context, step *plan.Publish) {
	summary := step.Summary
	for _, e := range step.Events {
		l.report(e)
	}
	l.logReadiness(summary.NotReady)
	status := &sdk.TargetStatus{Ready: summary.NotReady == "", Count: int64(summary.Count)}
	l.verdict.Store(&verdict{status, time.Now()})
	record := l.record(summary)
	l.plugin.metrics.Report(record, l.active())

	// A record has one writer, and by now that may be another agent. A dry run
	// may be a trial beside the real one.
	if step.Checkpoint != nil && l.active() && !l.dryRun.Load() && l.plugin.ctx.Err() == nil {
		record.Checkpoint, _ = json.Marshal(step.Checkpoint) // It is plain data.
		l.backend.ledger.PutGroup(ctx, record)
	}
}

func (l *loop) record(s plan.Summary) ledger.Group {
	record := ledger.Group{
		Name: l.key.name, DryRun: l.key.dryRun, Driver: l.plugin.driver.Name, Interval: l.policy.interval(), NotReady: s.NotReady,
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
	for _, freed := range s.Freed {
		record.Freed = append(record.Freed, ledger.Freed(freed))
	}
	return record
}

// restore takes over the goal and holds of an earlier process, unless they are
// so old that the goal would have lapsed.
func (l *loop) restore(ctx context.Context) {
	record := l.backend.ledger.Group(ctx, l.key.name)
	if record == nil || record.Driver != l.plugin.driver.Name || time.Since(record.Written) > l.policy.plan.GoalTTL {
		return
	}
	var checkpoint plan.Checkpoint
	if json.Unmarshal(record.Checkpoint, &checkpoint) != nil {
		checkpoint = plan.Checkpoint{}
	}
	l.group.Restore(checkpoint, record.Holds)
}

func (l *loop) readStrategy(ctx context.Context, step *plan.ReadStrategy) {
	for _, d := range l.backend.ledger.Demands(ctx, l.key.name) {
		if d.Fresh(time.Now()) && (step.At.IsZero() || d.Wanted > step.Wanted) {
			step.At, step.Wanted = d.Written, d.Wanted
		}
	}
}

func (l *loop) readNeighbours(ctx context.Context, step *plan.ReadNeighbours) {
	records, _ := l.backend.ledger.Groups(ctx) // The ledger logs its own faults.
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

func (l *loop) prune(ctx context.Context) {
	if l.prunedAt.IsZero() {
		// The first turn comes at a random time, lest all groups take it together.
		l.prunedAt = time.Now().Add(-time.Duration(l.random.Int64N(int64(pruneEvery / 2))))
	}
	if time.Since(l.prunedAt) > pruneEvery && !l.dryRun.Load() {
		l.prunedAt = time.Now()
		l.backend.ledger.Prune(ctx)
	}
}
