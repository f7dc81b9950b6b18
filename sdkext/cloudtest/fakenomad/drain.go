package fakenomad

import (
	"slices"

	"github.com/hashicorp/nomad/api"
)

// startDrain begins a drain, or replaces the strategy of a running one.
func (s *Nomad) startDrain(n *node, spec api.DrainSpec, meta map[string]string) {
	now := s.w.Now()
	drain := &api.DrainStrategy{DrainSpec: spec, StartedAt: now}
	if spec.Deadline > 0 {
		drain.ForceDeadline = now.Add(spec.Deadline)
	}
	if n.drain == nil {
		n.lastDrain = &api.DrainMetadata{StartedAt: now}
	} else {
		drain.StartedAt = n.drain.StartedAt
	}
	n.drain, n.eligible = drain, false
	s.recordDrain(n, api.DrainStatusDraining, meta)

	whileCurrent := func(stops func(*alloc) bool) func() {
		return func() {
			if n.drain != drain {
				return
			}
			s.stopAllocs(n, stops)
			s.completeDrainIfDone(n)
		}
	}
	// Batch work is never migrated: it runs to its end or to the deadline.
	s.w.After(s.w.Delays().Drain, whileCurrent(func(a *alloc) bool { return a.Type == api.JobTypeService }))
	if spec.Deadline != 0 {
		// A negative deadline forces the drain.
		s.w.At(now.Add(max(spec.Deadline, 0)), whileCurrent(func(a *alloc) bool { return !a.system() }))
	}
}

// cancelDrain leaves the node ineligible. With no drain running it does
// nothing, not even to the last drain's metadata.
func (s *Nomad) cancelDrain(n *node, meta map[string]string) {
	if n.drain != nil {
		n.drain = nil
		s.recordDrain(n, api.DrainStatusCanceled, meta)
	}
}

// completeDrainIfDone goes by what the servers want, as Nomad does, so the
// allocations may still be shutting down when the drain is complete.
func (s *Nomad) completeDrainIfDone(n *node) {
	if n.drain == nil || slices.ContainsFunc(n.allocs, func(a *alloc) bool { return a.wanted() && !a.system() }) {
		return
	}
	if !n.drain.IgnoreSystemJobs {
		s.stopAllocs(n, (*alloc).system)
	}
	n.drain = nil
	s.recordDrain(n, api.DrainStatusComplete, nil)
}

func (s *Nomad) recordDrain(n *node, status api.DrainStatus, meta map[string]string) {
	n.lastDrain.Status, n.lastDrain.UpdatedAt = status, s.w.Now()
	if len(meta) > 0 {
		n.lastDrain.Meta = meta
	}
	s.touch(n)
}

func (s *Nomad) stopAllocs(n *node, stops func(*alloc) bool) {
	for _, a := range n.allocs {
		if a.wanted() && stops(a) {
			a.desired = api.AllocDesiredStatusStop
			s.touchAlloc(a)
			s.w.After(s.w.Delays().AllocStop, func() { s.exit(a) })
		}
	}
}

// markEligibility is a change of eligibility that was asked for as such. Unlike
// the one that comes with a drain, it leaves an event.
func (s *Nomad) markEligibility(n *node, eligible bool) {
	changed := eligible != n.eligible
	s.setEligible(n, eligible)
	if changed {
		n.events = append(n.events, &api.NodeEvent{
			Subsystem: "Cluster", Message: "Node marked as " + n.eligibility() + " for scheduling",
			Timestamp: s.w.Now(), CreateIndex: n.modifyIndex,
		})
	}
}
