package fakenomad

import (
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
)

// Drain starts or updates a drain, as an operator would.
func (s *Nomad) Drain(nodeID string, spec api.DrainSpec, meta map[string]string) {
	s.withNode(nodeID, func(n *node) { s.startDrain(n, spec, maps.Clone(meta)) })
}

// CancelDrain ends any drain and leaves the node ineligible, as "nomad node
// drain -disable -keep-ineligible" would.
func (s *Nomad) CancelDrain(nodeID string) {
	s.withNode(nodeID, func(n *node) { s.cancelDrain(n, nil) })
}

// SetEligible cordons a node, or cancels any drain and makes it eligible, as
// an operator would.
func (s *Nomad) SetEligible(nodeID string, eligible bool) {
	s.withNode(nodeID, func(n *node) {
		if eligible {
			s.cancelDrain(n, nil)
		}
		s.markEligibility(n, eligible)
	})
}

// StoppedBatch is a batch allocation that a drain's deadline cut short.
type StoppedBatch struct {
	NodeID string
	At     time.Time
	// Deadline and Meta are the drain's, and tell whose it was.
	Deadline time.Duration
	Meta     map[string]string
	// Lost is set if this version of Nomad never runs the work again.
	Lost bool
}

// StoppedBatch returns all such allocations, oldest first. The fake cannot know
// whether an operator chose the deadline, so it is for the test to judge them.
func (s *Nomad) StoppedBatch() []StoppedBatch {
	s.w.Lock()
	defer s.w.Unlock()
	return slices.Clone(s.stoppedBatch)
}

// startDrain begins a drain, or replaces the strategy of a running one.
func (s *Nomad) startDrain(n *node, spec api.DrainSpec, meta map[string]string) {
	now := s.w.Now()
	drain := &api.DrainStrategy{DrainSpec: spec, StartedAt: now}
	if spec.Deadline > 0 {
		drain.ForceDeadline = now.Add(spec.Deadline)
	}
	if n.drain == nil {
		n.lastDrain = &api.DrainMetadata{StartedAt: now}
		s.addEvent(n, "Drain", "Node drain strategy set")
	} else {
		drain.StartedAt = n.drain.StartedAt
		s.addEvent(n, "Drain", "Node drain strategy updated")
	}
	// Nomad looks again only if the strategy differs, as one with a deadline always does.
	n.drainUnwatched = n.drainUnwatched && n.drain != nil && n.drain.DrainSpec == spec && spec.Deadline == 0
	n.drain, n.eligible = drain, false
	s.recordDrain(n, api.DrainStatusDraining, meta)

	s.migrate(n)
	if spec.Deadline != 0 {
		// A negative deadline forces the drain.
		s.w.At(now.Add(max(spec.Deadline, 0)), func() {
			if n.drain == drain {
				s.force(n)
			}
		})
	}
}

// migrate moves the services. Batch work runs to its end or to the deadline.
func (s *Nomad) migrate(n *node) {
	drain := n.drain
	s.w.After(s.w.Delays().Drain, func() {
		if n.drain == nil || !n.drain.StartedAt.Equal(drain.StartedAt) {
			return
		}
		s.stopAllocs(n, func(a *alloc) bool {
			return a.Type == api.JobTypeService && a.job.standIn && !a.Unmovable && a.client != api.AllocClientStatusUnknown
		})
		s.evaluateSoon()
		s.completeDrainIfDone(n)
	})
}

func (s *Nomad) force(n *node) {
	for _, a := range n.allocs {
		if a.wanted() && a.alive && a.batch() {
			s.stoppedBatch = append(s.stoppedBatch, StoppedBatch{
				NodeID: n.id, At: s.w.Now(), Deadline: n.drain.Deadline, Meta: maps.Clone(n.lastDrain.Meta), Lost: s.version != Version16,
			})
		}
	}
	s.stopAllocs(n, func(a *alloc) bool { return !a.system() })
	n.drainUnwatched = false
	s.completeDrainIfDone(n)
}

// cancelDrain leaves the node ineligible. With no drain running it does
// nothing, not even to the last drain's metadata.
func (s *Nomad) cancelDrain(n *node, meta map[string]string) {
	if n.drain != nil {
		n.drain = nil
		s.addEvent(n, "Drain", "Node drain disabled")
		s.recordDrain(n, api.DrainStatusCanceled, meta)
	}
}

// completeDrainIfDone goes by what the servers want, as Nomad does, so the
// allocations may still be shutting down when the drain is complete.
func (s *Nomad) completeDrainIfDone(n *node) {
	if n.drain == nil || n.drainUnwatched || slices.ContainsFunc(n.allocs, func(a *alloc) bool { return a.wanted() && !a.system() }) {
		return
	}
	if !n.drain.IgnoreSystemJobs {
		s.stopAllocs(n, (*alloc).system)
	}
	n.drain = nil
	s.addEvent(n, "Drain", "Node drain complete")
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
			s.evict(a)
		}
	}
}

// markEligibility is a change of eligibility that was asked for as such. Unlike
// the one that comes with a drain, it leaves an event.
func (s *Nomad) markEligibility(n *node, eligible bool) {
	if eligible != n.eligible {
		s.addEvent(n, "Cluster", "Node marked as "+eligibility(eligible)+" for scheduling")
	}
	s.setEligible(n, eligible)
}

const eventsKept = 10

func (s *Nomad) addEvent(n *node, subsystem, message string) {
	n.events = append(n.events, &api.NodeEvent{Subsystem: subsystem, Message: message, Timestamp: s.w.Now(), CreateIndex: s.index + 1})
	n.events = n.events[max(0, len(n.events)-eventsKept):]
}
