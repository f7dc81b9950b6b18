package removal

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Action is something to do to a Nomad node.
type Action int

// The actions. Those that change a running drain leave any but ours alone.
const (
	// Inspect lists the work on the node.
	Inspect Action = iota
	// Drain starts a drain that carries the Mark.
	Drain
	// Resubmit makes Nomad look again at a running drain that has no work left.
	Resubmit
	// LiftDeadline lets a running drain take for ever.
	LiftDeadline
	// Pause cancels a running drain, and leaves the node ineligible and marked as waiting.
	Pause
	// Release ends the drain, and restores the eligibility that the Mark records.
	Release
	Purge
)

// subject is what the action's failures are logged under.
func (a Action) subject() string {
	return "node " + [...]string{"inspect", "drain", "resubmit", "lift", "pause", "release", "purge"}[a]
}

// Task is one action on one node, and its result once done.
type Task struct {
	Action Action
	NodeID string
	// Mark always has its Terms.
	Mark inventory.Mark
	// Deadline is for Drain, and zero for none.
	Deadline time.Duration
	// First makes Inspect fill in all of Work, whatever it finds. It is set until
	// one has run under the drain, since work can be placed and purged up to then.
	First bool
	// Earlier is what the last inspection found, if there was one.
	Earlier *Work

	Work Work
	Err  error

	removal *removal
}

// Tasks gives what is due, on different nodes, to be done at the same time.
func (rs *Removals) Tasks(now time.Time) (tasks []*Task) {
	if !rs.inventory.Nomad.Readable {
		return nil
	}
	for _, r := range rs.list {
		action, due := r.action(now)
		// A drain that is running is still watched, so that no deadline stops batch work.
		if paused := rs.inventory.Paused && action == Drain && !r.forced(); due && !paused && r.calls.Due(now) {
			tasks = append(tasks, &Task{
				Action: action, NodeID: r.nodeID, Mark: r.mark, removal: r,
				Deadline: r.drain.deadline(), First: !r.drain.checked, Earlier: r.drain.work.last(),
			})
		}
	}
	return tasks
}

// Done takes in the results of the tasks. It reports whether a drain began,
// and gives the units of the removals that were given up.
func (rs *Removals) Done(now time.Time, tasks []*Task) (began bool, kept int) {
	worked := map[Action]bool{}
	for _, task := range tasks {
		r := task.removal
		r.drain.next = Inspect
		switch task.Action {
		case Drain, LiftDeadline, Pause, Release:
			rs.inventory.Nomad.Outdated, r.changed = true, true
		case Resubmit:
			r.drain.resubmittedAt = now
		case Inspect, Purge:
		}
		if task.Err != nil {
			r.failed(now, task)
			continue
		}
		worked[task.Action] = true
		began = began || task.Action == Drain && r.state == chosen
		kept += r.done(now, task)
	}
	for action := range worked {
		if !slices.ContainsFunc(rs.list, func(r *removal) bool { return r.calls.Faults > 0 && r.failing == action }) {
			rs.events.Ended(action.subject())
		}
	}
	rs.link()
	return began, kept
}

func (r *removal) action(now time.Time) (action Action, due bool) {
	switch r.state {
	case chosen:
		return r.drain.next, !r.changed
	case draining, waiting:
		return r.drain.next, r.drain.next != Inspect || !now.Before(r.drain.inspectAt)
	case releasing:
		return Release, true
	case gone:
		return Purge, true
	case drained, terminating, finished:
	}
	return 0, false
}

func (r *removal) done(now time.Time, task *Task) (kept int) {
	// An inspection comes before each try of another action, and is no proof of it.
	if task.Action == r.failing {
		r.calls = inventory.Retry{}
	}
	r.drain.sent(now, task.Action)
	switch task.Action {
	case Inspect:
		return r.inspected(now, task.Work)
	case Drain:
		if p, _ := r.machine(); r.state == chosen && p != nil {
			r.group.events.Add(event.DrainStarted{Pool: p.Name, NodeID: r.nodeID, Machine: r.mark.MemberID, Reason: string(r.reason)})
		}
		r.state = draining
	case Pause:
		r.state = waiting
	case Release, Purge:
		r.state = finished
	case Resubmit, LiftDeadline:
	}
	return 0
}

func (r *removal) failed(now time.Time, task *Task) {
	r.failing = task.Action
	r.calls.Fail(now, refusal.From(task.Err)[0], r.group.jitter())
	r.group.events.Once(task.Action.subject(), "failed", event.NodeCallFailed{NodeID: r.nodeID, Err: task.Err})
	// Nomad collects dead nodes by itself in the end.
	if task.Action == Purge && r.calls.Exhausted() {
		r.state = finished
	}
}

// inspected decides the removal's next step. A drain reads as complete while
// its tasks are still shutting down, so only the work says when a node is empty.
func (r *removal) inspected(now time.Time, found Work) (kept int) {
	n, d := r.node(), &r.drain
	_, m := r.machine()
	d.work.update(now, found, heard(n, m))
	d.scheduleInspection(now, n)

	if d.terms.OnlyEmpty && !d.checked && d.work.Has(Wanted, Service, Batch) {
		const why = "work was placed on the node after it was chosen as empty"
		if r.state == chosen && r.calls.Faults == 0 {
			return r.giveUp(finished, why)
		}
		return r.giveUp(releasing, why)
	}
	d.checked = r.state != chosen

	switch {
	case r.state == chosen:
		d.next = Drain
	case r.changed:
	case n.Draining && r.marks(n):
		d.next = d.whileRunning(now, n)
	case n.Draining:
	case selfDrained(n), r.marks(n) && n.Mark.Waiting:
		d.next = d.whilePaused(now, heard(n, m))
	case !r.marks(n):
	case d.isEmpty(now):
		r.state, r.emptyAt, r.waitingSince = drained, n.Version, now
	case n.Ready && d.overdue(now):
		return r.giveUp(releasing, "work is still running long after the drain's deadline")
	}
	return 0
}
