package target

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// publish makes the group's state known: to the log, to a waiting Status, to
// the metrics and to the ledger.
func (h host) publish(step *plan.Publish) {
	h.collectAnswers()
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

// publishLast tells an operator whose policy has gone whether anything is left half done.
func (l *loop) publishLast(ctx context.Context) {
	if l.group == nil || l.key.dryRun {
		return
	}
	last := *l.published.latest.Load()
	last.record.Disabled, last.record.Finished = true, l.group.Finished()
	l.published.latest.Store(&last)
	l.published.store(ctx)
	l.history.dueAt = time.Time{}
	l.saveHistory(ctx)
}

// mayPublish needs the lease for certain once the policy has gone, since the
// record has one writer and by then that may be another agent.
func (l *loop) mayPublish(ctx context.Context) (holder string, ok bool) {
	active := l.evaluations.active()
	if ok = !l.suspended.Load() && ctx.Err() == nil; !ok || l.key.dryRun {
		return "", ok && active
	}
	lease := l.plugin.leases.Lease(ctx, l.key.name)
	return lease.Holder, active && lease.MayWrite() || lease.State == ledger.Held && !l.hasChangedDriver(ctx)
}

// hasChangedDriver reports whether another driver now runs the group. Each has leases of its own.
func (l *loop) hasChangedDriver(ctx context.Context) bool {
	records := l.published.latest.Load().ledger
	if records == nil {
		return false
	}
	stored := records.Group(ctx, l.key.name)
	return stored != nil && stored.Driver != l.plugin.driver.Name && stored.Fresh(time.Now())
}

func (l *loop) record(s plan.Summary) ledger.Group {
	record := ledger.Group{
		Name: l.key.name, DryRun: l.key.dryRun, Driver: l.plugin.driver.Name, Interval: l.evaluations.interval(), NotReady: s.NotReady,
		Goal: s.Goal, Counts: ledger.Counts(s.Counts), Room: s.Room, QuotaPriority: l.policy.plan.QuotaPriority,
		Holds: s.Holds, Blocked: s.Blocked, Booting: s.Booting, Replacement: ledger.Replacement(s.Replacement),
		Disabled: !l.evaluations.active(), LoadedAt: l.sharers.loadedAt, Pauses: l.controls.pauses, Answers: l.controls.answers,
	}
	if time.Since(l.scaledAt) < activeSpan(record.Interval) {
		record.Plan = l.dryRunPlan
	}
	for _, p := range s.Pools {
		record.Pools = append(record.Pools, poolRecord(p))
	}
	for _, c := range s.Conditions {
		record.Conditions = append(record.Conditions, conditionRecord(c))
	}
	if l.contest != nil {
		record.Conditions = append(record.Conditions, *l.contest)
	}
	for _, freed := range s.Freed {
		record.Freed = append(record.Freed, ledger.Freed(freed))
	}
	return record
}

func poolRecord(p plan.PoolSummary) ledger.Pool {
	record := ledger.Pool{
		Name: p.Name, ID: p.ID, Priority: p.Priority, Counts: ledger.Counts(p.Counts), Unreadable: p.Unreadable,
		Min: p.Min, CloudMax: p.CloudMax, Market: p.Market, Region: p.Region,
	}
	if p.Max < inventory.Unlimited {
		record.Max = &p.Max
	}
	for _, m := range p.Machines {
		record.Machines = append(record.Machines, ledger.Machines{Zone: m.Zone, Type: m.Type, Market: string(m.Market), Count: m.Count})
	}
	return record
}

func conditionRecord(c event.Condition) ledger.Condition {
	record := ledger.Condition{Kind: c.Kind, Pool: c.Pool, Count: c.Count, Machines: c.Machines, Since: c.Since, Message: c.Message}
	for _, cause := range c.Causes {
		record.Causes = append(record.Causes, ledger.Cause(cause))
	}
	return record
}

// restore takes over from an earlier process.
func (l *loop) restore(record *ledger.Group) {
	l.controls.readAt = time.Time{}
	if record == nil {
		return
	}
	if l.controls.pauses, l.controls.answers = record.Pauses, record.Answers; record.Driver != l.plugin.driver.Name {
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
	var conditions []event.Condition
	for _, c := range record.Conditions {
		conditions = append(conditions, event.Condition{Kind: c.Kind, Pool: c.Pool, Since: c.Since})
	}
	plan.RestoreConditions(time.Now(), l.group, conditions)
}
