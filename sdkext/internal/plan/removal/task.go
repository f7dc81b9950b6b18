package removal

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

const (
	// drainGrace is how long past its deadline a drain may take to stop its tasks.
	drainGrace = 10 * time.Minute
	// firstResubmit is how long a drain runs before it is suspected of being stuck.
	firstResubmit = 15 * time.Second
)

// Action is something to do to a Nomad node.
type Action int

// The actions.
const (
	// Drain starts a drain that carries the Mark.
	Drain Action = iota
	// Inspect looks for work on the node.
	Inspect
	// Resubmit makes Nomad look again at a running drain that has no work left.
	Resubmit
	// Release ends the drain, and restores the eligibility that the Mark records.
	Release
	Purge
)

// Task is one action on one node, and its result once done.
type Task struct {
	Action Action
	NodeID string
	Mark   inventory.Mark
	// WhileDraining makes Inspect overlook system jobs, which a drain stops last.
	WhileDraining bool

	// Busy is what Inspect found.
	Busy bool
	Err  error

	removal *removal
}

// Tasks gives what is due, on different nodes, to be done at the same time.
func (rs *Removals) Tasks(now time.Time) (tasks []*Task) {
	if !rs.inventory.Nomad.Readable {
		return nil
	}
	for _, r := range rs.list {
		if action, due := r.action(now); due && r.calls.Due(now) {
			tasks = append(tasks, &Task{Action: action, NodeID: r.nodeID, Mark: r.mark, WhileDraining: r.unchecked(), removal: r})
		}
	}
	return tasks
}

// Done takes in the results of the tasks. It reports whether a drain began,
// and gives the units of the removals that were given up.
func (rs *Removals) Done(now time.Time, tasks []*Task) (began bool, kept int) {
	for _, task := range tasks {
		if task.Action == Drain || task.Action == Release {
			rs.inventory.Nomad.Outdated = true
		}
		began = began || task.Action == Drain && task.Err == nil
		kept += task.removal.done(now, task)
	}
	rs.link()
	return began, kept
}

func (r *removal) action(now time.Time) (action Action, due bool) {
	switch r.state {
	case chosen:
		return Drain, true
	case draining:
		n := r.node()
		if n.Draining && !r.unchecked() && !r.overdue(now) {
			// The pause grows with the drain, which batch work may keep going for hours.
			return Resubmit, now.Sub(inventory.Latest(r.resubmittedAt, r.mark.At)) >= max(firstResubmit, now.Sub(r.mark.At)/3)
		}
		over := n.Mark != nil && !n.Eligible && !n.Draining
		return Inspect, over || r.unchecked() || r.overdue(now)
	case releasing:
		return Release, true
	case gone:
		return Purge, true
	case drained, terminating, finished:
	}
	return 0, false
}

// unchecked reports whether a node that was chosen as empty has yet to be seen
// so since it stopped taking work.
func (r *removal) unchecked() bool { return r.group.Config.OnlyEmpty && !r.checked }

func (r *removal) overdue(now time.Time) bool {
	deadline := r.group.Config.DrainDeadline
	return deadline != 0 && now.Sub(r.mark.At) > deadline+drainGrace
}

func (r *removal) done(now time.Time, task *Task) (kept int) {
	if task.Action != Resubmit {
		if task.Err != nil {
			r.failed(now, task)
			return 0
		}
		r.calls = inventory.Retry{}
	}
	switch task.Action {
	case Drain:
		p, _ := r.machine()
		r.state = draining
		r.group.events.Add(event.DrainStarted{Pool: p.Name, NodeID: r.nodeID, Machine: r.mark.MemberID, Reason: string(r.reason)})
	case Inspect:
		kept = r.inspected(now, task.Busy)
	case Resubmit:
		r.resubmittedAt = now // If it failed, the next one will do.
	case Release, Purge:
		r.state = finished
	}
	return kept
}

func (r *removal) failed(now time.Time, task *Task) {
	r.calls.Fail(now, refusal.From(task.Err)[0], r.group.jitter())
	if r.calls.Faults == 1 {
		r.group.events.Add(event.NodeCallFailed{NodeID: r.nodeID, Err: task.Err})
	}
	// Nomad collects dead nodes by itself in the end.
	if task.Action == Purge && r.calls.Exhausted() {
		r.state = finished
	}
}

// inspected moves a removal on only if Nomad shows no work left. A drain reads
// as complete while its tasks are still shutting down.
func (r *removal) inspected(now time.Time, busy bool) (kept int) {
	n := r.node()
	over := r.marks(n) && !n.Draining
	switch {
	case r.unchecked() && busy:
		kept = r.giveUp(releasing, "work was placed on the node after it was chosen as empty")
	case r.unchecked():
	case busy && r.overdue(now):
		kept = r.giveUp(releasing, "work is still running long after the drain's deadline")
	case !busy && (over || r.overdue(now)):
		r.state, r.emptyAt, r.waitingSince = drained, n.Version, now
	default:
		r.calls.NotBefore = now.Add(inventory.PollInterval / 2)
	}
	r.checked = true
	return kept
}
