package mig

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// repairDelay is how long a VM may be dead, in a group that repairs, with no
// repair in sight. When its action and isStable change is undocumented.
const repairDelay = 2 * time.Minute

func (p *pool) members(group *compute.InstanceGroupManager, instances []*compute.ManagedInstance) []provider.Member {
	standby := group.TargetStoppedSize + group.TargetSuspendedSize
	members := make([]provider.Member, 0, len(instances))
	diedAt, lives := map[string]time.Time{}, make(map[string]life, len(instances))
	for _, instance := range instances {
		if instance.Instance == "" {
			continue // A resize request has queued it.
		}
		if onStandby(instance, standby > 0) {
			standby--
			continue
		}
		m := p.member(group, instance)
		if m.State == provider.Stopped && repairs(group) {
			if diedAt[m.ID] = cmp.Or(p.diedAt[m.ID], time.Now()); time.Since(diedAt[m.ID]) < repairDelay {
				m.State, m.Park = provider.Starting, true
			}
		}
		name := path.Base(m.ID)
		lives[name] = p.followLife(p.lives[name], &m, group, instance)
		members = append(members, m)
	}
	p.diedAt, p.lives = diedAt, lives
	return members
}

func onStandby(instance *compute.ManagedInstance, expected bool) bool {
	if instance.TargetStatus != "" {
		return oneOf(instance.TargetStatus, "STOPPED", "SUSPENDED")
	}
	return expected && (oneOf(instance.CurrentAction, "STOPPING", "SUSPENDING") ||
		instance.CurrentAction == "NONE" && oneOf(instance.InstanceStatus, "STOPPED", "SUSPENDED", "TERMINATED"))
}

func (p *pool) member(group *compute.InstanceGroupManager, instance *compute.ManagedInstance) provider.Member {
	offering := p.offeringFrom(templateOf(group, instance), segmentAfter(instance.Instance, "zones"))
	m := provider.Member{ID: memberID(instance.Instance), Weight: 1, Offering: offering}
	if instance.Id != 0 {
		m.MachineID = strconv.FormatUint(instance.Id, 10)
	}
	action, status := instance.CurrentAction, instance.InstanceStatus

	switch {
	case oneOf(action, "DELETING", "ABANDONING") || oneOf(instance.TargetStatus, "DELETED", "ABANDONED"):
		m.State, m.Refusals = provider.Leaving, attemptErrors(instance, m.Offering)
	case status == "RUNNING":
		// Its lastAttempt may still hold the stock-out of an earlier try.
		m.State, m.Keep = provider.Running, !oneOf(action, "NONE", "VERIFYING")
		m.Outdated = outdated(group, instance)
	case oneOf(action, "CREATING", "CREATING_WITHOUT_RETRIES", "RECREATING"):
		p.describeSlot(&m, group, instance)
	case action == "NONE":
		m.State = provider.Stopped
	default:
		// It is being resumed or restarted.
		m.State, m.Park = provider.Starting, true
	}
	return m
}

// describeSlot reads an instance that the group is trying to create.
func (p *pool) describeSlot(m *provider.Member, group *compute.InstanceGroupManager, instance *compute.ManagedInstance) {
	m.Refusals = attemptErrors(instance, m.Offering)
	switch instance.InstanceStatus {
	case "PENDING":
		// A flex-start VM reports its wait in the queue as a stock-out. Deleting
		// it would lose its place.
		m.Refusals, m.Park = nil, true
	case "", "TERMINATED", "STOPPED":
		if len(m.Refusals) > 0 {
			m.State = provider.Refused
		}
	case "PROVISIONING":
		// The errors may be stale and this attempt about to succeed, so look twice.
		if w := p.waits[m.ID]; len(m.Refusals) > 0 && w != nil && w.failing {
			m.State = provider.Refused
		}
	default:
		m.State = provider.Starting
	}

	// Deleting a rollout's replacement gives up capacity that the group had, and
	// an autoscaler would only ask again.
	recreating := instance.CurrentAction == "RECREATING"
	m.Park = m.Park || recreating || rollingOut(group) || p.autoscaler.mayAct()
	// Deleting a stateful slot can delete its disks.
	m.Keep = stateful(group) && recreating || hasDisks(instance.PreservedStateFromConfig) || hasDisks(instance.PreservedStateFromPolicy)
}

func stateful(group *compute.InstanceGroupManager) bool {
	return group.Status.Stateful != nil && group.Status.Stateful.HasStatefulConfig || group.StatefulPolicy != nil
}

func hasDisks(state *compute.PreservedState) bool { return state != nil && len(state.Disks) > 0 }

func repairs(group *compute.InstanceGroupManager) bool {
	return group.InstanceLifecyclePolicy == nil || group.InstanceLifecyclePolicy.DefaultActionOnFailure != "DO_NOTHING"
}

// rollingOut ignores an opportunistic update, which may never be "reached".
func rollingOut(group *compute.InstanceGroupManager) bool {
	return group.Status.VersionTarget != nil && !group.Status.VersionTarget.IsReached &&
		(group.UpdatePolicy == nil || group.UpdatePolicy.Type != "OPPORTUNISTIC")
}

func oneOf(value string, values ...string) bool { return slices.Contains(values, value) }
