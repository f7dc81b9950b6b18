package removal

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

const (
	// defaultDeadline is that of the stock targets. It never applies to batch work.
	defaultDeadline = 15 * time.Minute
	// drainGrace is how long past its deadline a drain may take to stop its tasks.
	drainGrace = 10 * time.Minute
	// firstResubmit is how long a drain runs before it is suspected of being stuck.
	firstResubmit = 15 * time.Second
	// The pause between two inspections grows with the time since the node last
	// changed, which batch work or a stuck task may make hours.
	longestPause = 30 * time.Second
)

// drain is what a removal knows and plans while its node is being emptied.
type drain struct {
	terms inventory.DrainTerms
	work  workload
	// next is what the last inspection calls for. With Inspect it is due at inspectAt.
	next      Action
	inspectAt time.Time
	// version is the node's as last read, and changedAt when that was new.
	version   uint64
	changedAt time.Time
	stops     int
	// since is when the present drain began, or its node came back.
	since         time.Time
	resubmittedAt time.Time
	// againAt is the earliest time for the drain that follows a cancelled one.
	againAt time.Time
	// checked is set once the node has been inspected under its drain, and
	// completed once it has been since that drain's end.
	checked, completed bool
}

func newDrain(now time.Time, terms inventory.DrainTerms, n *inventory.Node) drain {
	return drain{terms: terms, work: workload{ignoreSystem: terms.IgnoreSystemJobs}, version: n.Version, stops: n.Stops, changedAt: now, since: now}
}

// heard reports whether Nomad's word on the node's tasks is current. On a
// machine that the cloud has stopped they need no word.
func heard(n *inventory.Node, m *inventory.Member) bool {
	return n.Ready || m != nil && m.State == provider.Stopped
}

// follow drops what was planned for a node that has changed since.
func (d *drain) follow(now time.Time, n *inventory.Node) {
	if n.Stops != d.stops {
		d.stops, d.inspectAt = n.Stops, now
	}
	if n.Version == d.version {
		return
	}
	// The change that a drain makes at its start tells nothing new.
	if d.next != Inspect || !n.Draining {
		d.inspectAt = now
	}
	d.version, d.changedAt, d.next = n.Version, now, Inspect
}

// deadline is what a drain may be given just now.
func (d *drain) deadline() time.Duration {
	switch {
	case d.terms.OnlyEmpty:
		// Work may land between the choice and the drain, and then the node is let go.
		return 0
	case d.terms.DeadlineSet:
		return d.terms.Deadline
	case d.work.Has(Wanted, Batch) || d.work.Partial:
		return 0
	default:
		return defaultDeadline
	}
}

// overdue reports whether tasks still run long after they should have stopped.
func (d *drain) overdue(now time.Time) bool {
	limit := defaultDeadline
	if d.terms.DeadlineSet {
		limit = d.terms.Deadline
	}
	return limit != 0 && now.Sub(d.since) > limit+drainGrace && d.work.runs(d.terms.IgnoreSystemJobs)
}

// whileRunning gives what to do about a drain of ours that has yet to complete.
func (d *drain) whileRunning(now time.Time, n *inventory.Node) Action {
	batch, age := d.work.Has(Wanted, Batch), now.Sub(d.since)
	switch {
	case n.DrainDeadline == defaultDeadline && d.deadline() == 0:
		// Batch work came with the drain, or an older release began it.
		return LiftDeadline
	case n.DrainDeadline == 0 && batch && !d.work.Has(Wanted, Service):
		return Pause
	case n.DrainDeadline == 0 && age >= defaultDeadline && (batch || d.work.Partial || !d.terms.DeadlineSet):
		return Pause
	case d.work.runs(true), d.work.Partial && n.DrainDeadline != 0:
		// A resubmission restarts the deadline, which hidden work must not be given.
		return Inspect
	case now.Sub(inventory.Latest(d.resubmittedAt, d.since)) >= max(firstResubmit, age/3):
		return Resubmit
	default:
		return Inspect
	}
}

// whilePaused gives Drain once the removal can go on. Only a drain stops system
// jobs, and only its completion is Nomad's own word that nothing else is left.
func (d *drain) whilePaused(now time.Time, heard bool) Action {
	if d.work.Has(Stopping, Batch) || now.Before(d.againAt) || !heard && !d.work.empty {
		return Inspect
	}
	return Drain
}

// isEmpty reports whether a node whose drain is complete holds nothing.
func (d *drain) isEmpty(now time.Time) bool {
	if d.work.Partial && !d.completed {
		// The drain has told hidden tasks to stop, and does not wait for them.
		d.work.expectUnseen(now)
		d.work.empty = false
	}
	d.completed = true
	return d.work.empty
}

// scheduleInspection sets the time of the next inspection.
func (d *drain) scheduleInspection(now time.Time, n *inventory.Node) {
	shortest := inventory.PollInterval / 2
	if n.Draining || n.Mark == nil {
		shortest = firstResubmit / 3
	}
	d.inspectAt = now.Add(min(max(shortest, now.Sub(d.changedAt)/4), longestPause))
}

// sent notes that Nomad has taken a change of the drain.
func (d *drain) sent(now time.Time, action Action) {
	switch action {
	case Drain:
		d.since, d.inspectAt, d.completed = now, now, false
	case Pause:
		if d.work.Partial && !d.work.Has(Wanted, Batch) {
			// What held the drain up cannot be seen, and so neither can its end.
			d.againAt = now.Add(defaultDeadline)
		}
	default:
	}
}
