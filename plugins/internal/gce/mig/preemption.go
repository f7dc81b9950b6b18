package mig

import (
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// recreateDelay is how long a VM may run on after we asked for its recreation,
// before the request is taken to have come to nothing.
const recreateDelay = 5 * time.Minute

// life follows a slot from one running VM to the next. No field says why a VM
// ends, so that is told from what came before.
type life struct {
	// id and template are those of the VM last seen running, if any was.
	id       uint64
	template string
	// ending is set once that VM's end has been seen, and so judged.
	ending bool
	// askedAt is when we asked for its recreation, and preemptedAt when it was
	// first seen to be preempted.
	askedAt, preemptedAt time.Time
}

// followLife returns the slot's life after this read, and amends its member.
func (p *pool) followLife(l life, m *provider.Member, group *compute.InstanceGroupManager, instance *compute.ManagedInstance) life {
	old := instance.Id == l.id || l.id == 0 && instance.InstanceStatus == "RUNNING"
	recreating := instance.CurrentAction == "RECREATING" && m.State != provider.Leaving
	if m.State == provider.Running && (!recreating || !old) {
		next := life{id: instance.Id, template: ownTemplate(instance)}
		if old && time.Since(l.askedAt) < recreateDelay {
			next.askedAt = l.askedAt
		}
		return next
	}
	if !l.ending && p.preempted(l, group, instance) {
		l.preemptedAt = time.Now()
	}
	l.ending = true
	switch {
	case m.State == provider.Leaving:
	case !l.preemptedAt.IsZero():
		// A VM that the group leaves dead is soon no news.
		m.Interrupted = m.State != provider.Stopped || time.Since(l.preemptedAt) < repairDelay
	case recreating && old:
		// The VM may be listed as running for a while yet, but the slot is its successor's.
		if m.MachineID = ""; m.State == provider.Running {
			m.State, m.Park = provider.Starting, true
		}
	}
	return l
}

// preempted judges the first sign of a VM's end.
func (p *pool) preempted(l life, group *compute.InstanceGroupManager, instance *compute.ManagedInstance) bool {
	t := p.templates[ownTemplate(instance)]
	if t == nil || t.offering.Market != refusal.Spot || !l.askedAt.IsZero() || !oneOf(instance.TargetStatus, "", "RUNNING") {
		return false
	}
	// An interrupted VM is deleted once it is empty, and that can delete a stateful slot's disks.
	if stateful(group) || hasDisks(instance.PreservedStateFromConfig) {
		return false
	}
	switch instance.CurrentAction {
	case "NONE":
		// Where nothing is repaired, a VM that we find dead may have been so for days.
		return instance.InstanceStatus == "STOPPING" || instance.InstanceStatus == "TERMINATED" && (l.id != 0 || repairs(group))
	case "RECREATING":
		// A repair follows the VM's death and keeps its template. An update does neither.
		return l.id != 0 && instance.InstanceStatus != "RUNNING" && ownTemplate(instance) == l.template && !rollingOut(group)
	default:
		return false
	}
}

// awaitsRecreation reports whether a request of ours has yet to run its course.
func (p *pool) awaitsRecreation() bool {
	for _, l := range p.lives {
		if !l.askedAt.IsZero() {
			return true
		}
	}
	return false
}
