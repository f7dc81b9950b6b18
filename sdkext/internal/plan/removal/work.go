package removal

import "time"

const (
	// clientLag is how long a client may take to hear that it must stop a task.
	// One that is cut off looks ready until it has missed its heartbeat.
	clientLag = time.Minute
	// unseenStop is the time given to tasks that we never saw. It is twice the
	// longest kill_timeout that a client allows by default.
	unseenStop = time.Minute
)

// Kind is how a drain treats an allocation.
type Kind int

// The kinds.
const (
	// Service work is moved.
	Service Kind = iota
	// Batch work runs to its end or to the deadline, and may never be run again.
	Batch
	// System work is stopped last.
	System
)

// Phase is what Nomad knows of an allocation's tasks.
type Phase int

// The phases.
const (
	// Wanted is meant to run, and Stopping has been told to stop.
	Wanted Phase = iota
	Stopping
	// Lost was given up by the servers, with no word from its client.
	Lost
	// Ended is so by its client's word.
	Ended
)

// Allocation is a piece of work on a node.
type Allocation struct {
	ID    string
	Kind  Kind
	Phase Phase
	// StopsWithin is how long its tasks may take to stop, once told to.
	StopsWithin time.Duration
	// JobVersion is the version of its job that says so.
	JobVersion uint64
}

// Work is what Nomad shows on a node.
type Work struct {
	Allocations []Allocation
	// Partial is set if Nomad would not prove that the token sees all of it.
	Partial bool
	// JobStoppedAt is when a job was last stopped, anywhere, if that was asked.
	JobStoppedAt time.Time
}

// Has reports whether an allocation of one of the kinds is no further than the phase.
func (w Work) Has(phase Phase, kinds ...Kind) bool {
	for _, a := range w.Allocations {
		for _, kind := range kinds {
			if a.Kind == kind && a.Phase <= phase {
				return true
			}
		}
	}
	return false
}

// runs reports whether Nomad itself says that anything which counts is running.
func (w Work) runs(ignoreSystem bool) bool {
	return w.Has(Stopping, Service, Batch) || !ignoreSystem && w.Has(Stopping, System)
}

// workload is all that may be running on a node, which is more than Nomad shows.
// An allocation that is lost runs on until its client hears of it, and the purge
// of a job deletes its allocations while their tasks are still stopping.
type workload struct {
	Work
	ignoreSystem bool
	// open has the allocations that no client has reported as ended.
	open map[string]*openAllocation
	// quietAt is when any tasks that we never saw have had their time.
	quietAt time.Time
	// empty is set once nothing may be running. On a silent node it only stays so.
	empty bool
	// silent is set if the client was out of touch at the last inspection.
	silent bool
}

type openAllocation struct {
	stopsWithin time.Duration
	// overAt is set while the client can be trusted to be stopping the tasks.
	overAt time.Time
}

// last gives the last inspection, or nil.
func (w *workload) last() *Work {
	if w.open == nil {
		return nil
	}
	return new(w.Work)
}

// expectUnseen allows for tasks that began to stop, out of our sight, by that time.
func (w *workload) expectUnseen(since time.Time) {
	if until := since.Add(unseenStop); until.After(w.quietAt) {
		w.quietAt = until
	}
}

// update takes in an inspection. heard is set if the node's client is in touch.
func (w *workload) update(now time.Time, found Work, heard bool) {
	if w.open == nil {
		w.open = map[string]*openAllocation{}
	}
	if found.JobStoppedAt.After(now) {
		found.JobStoppedAt = now
	}
	w.expectUnseen(found.JobStoppedAt)
	if w.silent && heard && !w.empty {
		// Only now does the client learn of the jobs that were purged meanwhile.
		w.expectUnseen(now)
	}
	w.silent = !heard
	found.Partial = found.Partial || w.Partial
	w.Work = found

	reported := map[string]bool{}
	for _, a := range found.Allocations {
		switch {
		case a.Phase == Ended || a.Kind == System && w.ignoreSystem:
			delete(w.open, a.ID)
		case a.Phase != Lost || w.open[a.ID] == nil:
			w.open[a.ID], reported[a.ID] = &openAllocation{stopsWithin: a.StopsWithin}, a.Phase != Lost
		}
	}
	over := !now.Before(w.quietAt)
	for id, a := range w.open {
		over = !reported[id] && a.isOver(now, heard) && over
	}
	w.empty = over && (heard || w.empty)
}

// isOver gives an allocation that Nomad no longer follows its time to stop,
// from when its client is known to be in touch.
func (a *openAllocation) isOver(now time.Time, heard bool) bool {
	switch {
	case !a.overAt.IsZero() && !now.Before(a.overAt):
		return true
	case !heard:
		a.overAt = time.Time{}
	case a.overAt.IsZero():
		a.overAt = now.Add(clientLag + a.stopsWithin)
	}
	return false
}
