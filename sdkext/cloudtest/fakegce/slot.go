package fakegce

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

const (
	gceErrorsKept     = 500
	gceErrorRetention = 8 * 24 * time.Hour
)

// gceSlot is one entry of listManagedInstances.
type gceSlot struct {
	name, zone string
	order      uint64
	template   *gceTemplate
	// id is zero, and status empty, while there is no VM.
	id                           uint64
	status, action, targetStatus string
	failure                      *gceFailure
	machine                      *cloudtest.LiveMachine
	// demands is the quota that the slot holds.
	demands []gceDemand
	// replaces is set on a rollout's extra slot.
	replaces *gceSlot
	// queued is set while the slot belongs to a resize request.
	queued bool
	// repairedAt is when the group last began to recreate the VM.
	repairedAt time.Time
	// diskUndrained means that the last VM was lost before it was drained.
	diskUndrained bool
	// epoch changes when the slot is redirected, which voids its pending steps.
	epoch int
	gone  bool
}

type gceLoggedError struct {
	InstanceError
	at                     time.Time
	action, zone, instance string
	template               *gceTemplate
	// shuffled is the entry's place when the log is unordered.
	shuffled uint64
}

func (s *gceSlot) deleting() bool { return s.action == "DELETING" }

// counted reports whether the slot is part of targetSize.
func (s *gceSlot) counted() bool { return s.targetStatus == "RUNNING" && s.replaces == nil }

// listed returns the slots that are not gone. They are swept out here, once
// for each read, so that deleting many of them takes linear time.
func (g *MIG) listed() []*gceSlot {
	if len(g.slots) != len(g.byName) {
		g.slots = slices.DeleteFunc(g.slots, func(s *gceSlot) bool { return s.gone })
	}
	return g.slots
}

func (g *MIG) addSlot(zone, targetStatus string) *gceSlot {
	const fourCharacters = 36 * 36 * 36 * 36
	var name string
	for name == "" || g.byName[name] != nil {
		name = g.config.Name + "-" + strconv.FormatInt(fourCharacters+g.w.Rand().Int64N(fourCharacters), 36)[1:]
	}
	g.slotsCreated++
	s := &gceSlot{name: name, zone: zone, order: g.slotsCreated, template: g.nextTemplate(), action: "CREATING", targetStatus: targetStatus}
	g.slots = append(g.slots, s)
	g.byName[name] = s
	return s
}

func (g *MIG) newInstanceID() uint64 { return g.w.Rand().Uint64()>>1 | 1<<60 }

func (g *MIG) describe(s *gceSlot) cloudtest.Machine {
	id := strconv.FormatUint(s.id, 10)
	return cloudtest.Machine{
		ID: id, Name: s.name, Cloud: "gce", Group: g.config.Name,
		Zone: s.zone, Type: s.template.MachineType, Spot: s.template.Spot,
		Attributes: map[string]string{
			"unique.platform.gce.id":       id,
			"unique.platform.gce.hostname": fmt.Sprintf("%s.%s.c.%s.internal", s.name, s.zone, g.config.Project),
			"platform.gce.zone":            s.zone,
			"platform.gce.machine-type":    s.template.MachineType,
		},
	}
}

// step schedules the next thing that happens to a slot.
func (g *MIG) step(s *gceSlot, d time.Duration, fn func()) {
	epoch := s.epoch
	g.w.After(d, func() {
		if s.epoch == epoch {
			fn()
		}
	})
}

// attempt tries to give a slot its VM, and goes on trying without end.
func (g *MIG) attempt(s *gceSlot) {
	failure := g.reserve(s)
	if failure != nil && s.template.FlexStart && failure.Code == "ZONE_RESOURCE_POOL_EXHAUSTED" {
		g.queue(s)
		return
	}
	standby := s.action == "STARTING" || s.action == "RESUMING"
	visible := !standby && (failure == nil || g.c.behavior.Flicker)
	if visible {
		if s.id == 0 {
			s.id = g.newInstanceID()
		}
		s.status = "PROVISIONING"
	}
	half := g.w.Delays().Create / 2
	g.step(s, half, func() {
		if visible {
			s.status = "STAGING"
		}
		if failure == nil && !g.c.behavior.StaleLastAttempt {
			s.failure = nil
		}
		g.step(s, g.w.Delays().Create-half, func() {
			if failure == nil {
				g.boot(s)
				return
			}
			if !standby {
				s.id, s.status = 0, ""
			}
			g.fail(s, failure)
			g.step(s, g.w.Delays().Retry, func() {
				g.moveToZoneWithStock(s)
				g.attempt(s)
			})
		})
	})
}

// reserve takes quota and stock for a slot, or says why it cannot.
func (g *MIG) reserve(s *gceSlot) *gceFailure {
	if g.creationError != nil {
		return &gceFailure{InstanceError: *g.creationError}
	}
	demands := g.c.demands(g.config.Project, s.zone, s.template)
	if failure := g.c.overQuota(demands); failure != nil {
		return failure
	}
	offering := s.template.offering(s.zone)
	if name := s.template.Reservation; name != "" && !g.c.inStock(offering) {
		return &gceFailure{InstanceError: InstanceError{
			"CONDITION_NOT_MET", fmt.Sprintf("Specified reservation '%s' does not have available resources for the request.", name),
		}}
	}
	if !g.c.inStock(offering) {
		return gceStockFailure(g.config.Project, offering)
	}
	if _, limited := g.c.stock[offering]; limited {
		g.c.stock[offering]--
	}
	s.demands = demands
	g.c.charge(demands, 1)
	return nil
}

func (g *MIG) release(s *gceSlot) {
	g.c.charge(s.demands, -1)
	s.demands = nil
}

// queue makes a flex-start VM wait. It shows an error, though none is logged.
func (g *MIG) queue(s *gceSlot) {
	if s.id == 0 {
		s.id = g.newInstanceID()
	}
	s.status = "PENDING"
	s.failure = &gceFailure{InstanceError: InstanceError{
		"ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS",
		"Waiting for resources. Currently there are not enough resources available to fulfill the request.",
	}}
	g.step(s, g.w.Delays().Retry, func() { g.attempt(s) })
}

func (g *MIG) fail(s *gceSlot, f *gceFailure) {
	s.failure = &gceFailure{g.logError(s, s.action, f.InstanceError, g.w.Now()), f.details}
}

// logError adds to listErrors, and returns the error with its full message.
func (g *MIG) logError(s *gceSlot, action string, e InstanceError, at time.Time) InstanceError {
	if s.name != "" {
		verb := "creation"
		if action == "DELETING" {
			verb = "deletion"
		}
		e.Message = fmt.Sprintf("Instance '%s' %s failed: %s", s.name, verb, e.Message)
	}
	i := len(g.errors)
	for i > 0 && g.errors[i-1].at.After(at) {
		i--
	}
	g.errors = slices.Insert(g.errors, i, gceLoggedError{e, at, action, s.zone, s.name, s.template, g.w.Rand().Uint64()})
	g.errors = g.errors[max(len(g.errors)-gceErrorsKept, 0):]
	return e
}

func (g *MIG) boot(s *gceSlot) {
	s.status = "RUNNING"
	if s.targetStatus != "RUNNING" {
		// A VM that refills the standby pool runs for a while first.
		g.step(s, g.w.Delays().Create, func() {
			s.status, s.action = s.targetStatus, "NONE"
			g.release(s)
		})
		return
	}
	s.machine = g.w.StartMachine(g.describe(s), g.nodeOf(s.template))
	s.action = "VERIFYING"
	g.step(s, g.config.Verify, func() {
		s.action = "NONE"
		g.finishReplacement(s)
	})
}

func (g *MIG) preempt(s *gceSlot) {
	if s.machine == nil {
		return
	}
	if n := s.machine.Node(); n != nil {
		s.diskUndrained = !n.Drained()
	}
	g.w.LoseMachine(s.machine)
	g.release(s)
	s.machine, s.failure = nil, nil
	s.epoch++
	switch delay := g.c.behavior.RepairDelay; {
	case g.config.NoRepair:
		s.status, s.action = "TERMINATED", "NONE"
	case delay > 0:
		s.status, s.action = "STOPPING", "NONE"
		g.step(s, delay/2, func() {
			s.status = "TERMINATED"
			g.step(s, delay/2, func() { g.repair(s) })
		})
	default:
		g.repair(s)
	}
}

// repair keeps the VM's own template, however old.
func (g *MIG) repair(s *gceSlot) {
	if g.config.UpdateOnRepair {
		s.template = g.template
	}
	s.id, s.status, s.action, s.repairedAt = 0, "", "RECREATING", g.w.Now()
	g.attempt(s)
}

// remove starts to delete a slot. cause says what a client did to bring that
// about, and is empty if no client is to blame.
func (g *MIG) remove(s *gceSlot, cause string) {
	if s.deleting() {
		return
	}
	if cause == "" {
		g.w.LoseMachine(s.machine)
	} else {
		if g.config.Stateful && s.diskUndrained && (s.machine == nil || s.machine.Node() == nil) {
			g.w.Failf("the preserved disk of %s (group %s) was deleted undrained by %s", s.name, g.config.Name, cause)
		}
		g.w.KillMachine(s.machine, cause)
	}
	s.machine, s.action, s.targetStatus = nil, "DELETING", "DELETED"
	s.epoch++
	if s.status == "RUNNING" {
		s.status = "STOPPING"
	}
	g.step(s, g.w.Delays().Delete, func() { g.finishRemoval(s) })
}

func (g *MIG) finishRemoval(s *gceSlot) {
	if g.deletionError != nil && s.id != 0 {
		g.fail(s, &gceFailure{InstanceError: *g.deletionError})
		g.step(s, g.w.Delays().Retry, func() { g.finishRemoval(s) })
		return
	}
	g.release(s)
	s.gone = true
	delete(g.byName, s.name)
}
