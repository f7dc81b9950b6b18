package fakegce

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// MIGConfig describes a managed instance group.
type MIGConfig struct {
	Project string
	Name    string
	// Zone makes a zonal group, and Zones a regional one. Set one of them.
	Zone  string
	Zones []string
	// Size VMs are running and joined from the start, whatever the quota.
	Size     int
	Template InstanceTemplate
	Node     cloudtest.NodeConfig
	// Selections are the machine types of an instance flexibility policy. They show
	// in the group's description, but VMs are still made from Template.
	Selections []string

	// Shape is "EVEN" (the default), "BALANCED", "ANY" or "ANY_SINGLE_ZONE".
	Shape string
	// NoRedistribution stops an EVEN group from rebalancing after a delete. An
	// ANY group never does, but without this it too says PROACTIVE.
	NoRedistribution bool
	// PageSize, if set, makes listManagedInstances paginated.
	PageSize int
	// Stateful groups preserve disks. Deleting a slot whose VM was lost before
	// it was drained destroys its disk, and counts as harm.
	Stateful bool
	// NoRepair leaves dead VMs in the group: DO_NOTHING on failure.
	NoRepair bool
	// UpdateOnRepair recreates a VM from the group's template instead of its own.
	UpdateOnRepair bool
	// Bulk groups create all of their VMs or none, and grow only from zero.
	Bulk bool
	// Autoscaled attaches a GCE autoscaler, whose mode is ON unless AutoscalerOff.
	Autoscaled, AutoscalerOff bool
	// Verify is how long a new VM waits for the autohealing health check.
	Verify time.Duration
	// Stopped and Suspended are the sizes of the standby pools. With
	// ScaleOutPool, growth uses them first and new VMs refill them.
	Stopped      int
	Suspended    int
	ScaleOutPool bool
}

// MIG is a fake managed instance group. Its methods act as Google or another
// operator would, so the machines that they remove never count as harm.
type MIG struct {
	c      *Compute
	w      *cloudtest.World
	config MIGConfig
	// scope is the path of the zone or region, and path that of the group.
	scope, path, region string
	zones               []string
	template            *gceTemplate
	targetSize          int
	canary              gceCanary
	// nodes is what the VMs of a template become, where that is not config.Node.
	nodes map[*gceTemplate]cloudtest.NodeConfig

	// slots is in order of creation, and may hold slots that are gone.
	slots        []*gceSlot
	byName       map[string]*gceSlot
	slotsCreated uint64
	rollout      gceRollout
	bulk         gceBulk

	// errors is the log behind listErrors, oldest first.
	errors                       []gceLoggedError
	creationError, deletionError *InstanceError
	operationErrors              []InstanceError
	operationsRunning            int
	staleView                    *gceView
}

// ManagedInstance describes one slot of a group, which may have no VM.
type ManagedInstance struct {
	Name string
	Zone string
	// Status and Action are instanceStatus and currentAction.
	Status string
	Action string
	// ErrorCode is that of the last failed attempt, if the slot still has one.
	ErrorCode string
	// MachineID and NodeID are empty until the VM runs and has joined.
	MachineID string
	NodeID    string
}

// AddMIG creates a group.
func (c *Compute) AddMIG(cfg MIGConfig) *MIG {
	c.w.Lock()
	defer c.w.Unlock()
	cfg.Shape = cmp.Or(cfg.Shape, "EVEN")
	g := &MIG{c: c, w: c.w, config: cfg, targetSize: cfg.Size, byName: map[string]*gceSlot{}, nodes: map[*gceTemplate]cloudtest.NodeConfig{}}
	if (cfg.Zone == "") == (len(cfg.Zones) == 0) {
		c.w.Failf("MIG %q needs either Zone or Zones", cfg.Name)
	}
	if g.regional() {
		g.zones, g.region = slices.Clone(cfg.Zones), gceRegionOf(cfg.Zones[0])
		g.scope = fmt.Sprintf("projects/%s/regions/%s", cfg.Project, g.region)
	} else {
		g.zones, g.region = []string{cfg.Zone}, gceRegionOf(cfg.Zone)
		g.scope = fmt.Sprintf("projects/%s/zones/%s", cfg.Project, cfg.Zone)
	}
	g.path = g.scope + "/instanceGroupManagers/" + cfg.Name
	g.template = c.addTemplate(g, cfg.Template)
	c.groups[g.path] = g

	spread := g.zones
	if cfg.Shape == "ANY_SINGLE_ZONE" {
		spread = spread[:1]
	}
	for i := range cfg.Size {
		s := g.addSlot(spread[i%len(spread)], "RUNNING")
		s.id, s.status, s.action = g.newInstanceID(), "RUNNING", "NONE"
		s.demands = c.demands(cfg.Project, s.zone, s.template)
		c.charge(s.demands, 1)
		s.machine = c.w.StartJoinedMachine(g.describe(s), cfg.Node)
	}
	standby := slices.Concat(slices.Repeat([]string{"SUSPENDED"}, cfg.Suspended), slices.Repeat([]string{"STOPPED"}, cfg.Stopped))
	for i, status := range standby {
		s := g.addSlot(spread[i%len(spread)], status)
		s.id, s.status, s.action = g.newInstanceID(), status, "NONE"
	}
	return g
}

func (g *MIG) regional() bool { return len(g.config.Zones) > 0 }

// TargetSize returns the group's targetSize.
func (g *MIG) TargetSize() int {
	g.w.Lock()
	defer g.w.Unlock()
	return g.targetSize
}

// Running counts the group's running machines.
func (g *MIG) Running() int {
	g.w.Lock()
	defer g.w.Unlock()
	count := 0
	for _, s := range g.listed() {
		if s.machine != nil {
			count++
		}
	}
	return count
}

// Stable reports what status.isStable would, without any read lag.
func (g *MIG) Stable() bool {
	g.w.Lock()
	defer g.w.Unlock()
	return g.wire().Status.IsStable
}

// Instances returns the group's slots, oldest first.
func (g *MIG) Instances() []ManagedInstance {
	g.w.Lock()
	defer g.w.Unlock()
	out := make([]ManagedInstance, len(g.listed()))
	for i, s := range g.listed() {
		out[i] = ManagedInstance{Name: s.name, Zone: s.zone, Status: s.status, Action: s.action}
		if s.failure != nil {
			out[i].ErrorCode = s.failure.Code
		}
		if s.machine != nil {
			out[i].MachineID, out[i].NodeID = s.machine.ID, s.machine.NodeID
		}
	}
	return out
}

// Resize sets the size, as someone else would.
func (g *MIG) Resize(size int) {
	g.w.Lock()
	defer g.w.Unlock()
	g.targetSize = max(size, 0)
	g.converge("")
}

// Delete deletes slots and lowers the size, as someone else would.
func (g *MIG) Delete(names ...string) {
	g.w.Lock()
	defer g.w.Unlock()
	g.deleteSlots(g.named(names), "")
	g.converge("")
}

// Preempt kills the named VMs. Unless the group has NoRepair, each slot then
// tries to recreate its VM, under the same name and a new ID.
func (g *MIG) Preempt(names ...string) {
	g.w.Lock()
	defer g.w.Unlock()
	for _, s := range g.named(names) {
		g.preempt(s)
	}
}

// PreemptAll preempts every running VM.
func (g *MIG) PreemptAll() {
	g.w.Lock()
	defer g.w.Unlock()
	for _, s := range g.listed() {
		g.preempt(s)
	}
}

// SetNode changes what the machines that start from now on become in Nomad.
func (g *MIG) SetNode(cfg cloudtest.NodeConfig) {
	g.w.Lock()
	defer g.w.Unlock()
	g.config.Node = cfg
}

// FailCreations makes every attempt to create a VM fail, until given nil.
func (g *MIG) FailCreations(e *InstanceError) {
	g.w.Lock()
	defer g.w.Unlock()
	g.creationError = e
}

// FailDeletions keeps deleted VMs listed as DELETING with an error, until
// given nil.
func (g *MIG) FailDeletions(e *InstanceError) {
	g.w.Lock()
	defer g.w.Unlock()
	g.deletionError = e
}

// FailNextOperation makes one resize, delete or recreation be accepted, and then end with
// this error and no effect. Calls queue up.
func (g *MIG) FailNextOperation(code, message string) {
	g.w.Lock()
	defer g.w.Unlock()
	g.operationErrors = append(g.operationErrors, InstanceError{code, message})
}

// LogError adds a failed creation to listErrors, dated age ago. The instance
// need not exist; if its name is empty, the entry has no instance details.
func (g *MIG) LogError(instance string, age time.Duration, e InstanceError) {
	g.w.Lock()
	defer g.w.Unlock()
	s := cmp.Or(g.byName[instance], &gceSlot{name: instance, zone: g.zones[0], template: g.template})
	g.logError(s, "CREATING", e, g.w.Now().Add(-age))
}

// Update changes the template and replaces the VMs, with up to maxSurge extra
// VMs at a time. With a maxSurge of zero the update is opportunistic: only new
// VMs get the template.
func (g *MIG) Update(t InstanceTemplate, maxSurge int) {
	g.w.Lock()
	defer g.w.Unlock()
	g.template = g.c.addTemplate(g, t)
	g.startRollout(maxSurge)
}

// Remove deletes the whole group, which then reads as not found.
func (g *MIG) Remove() {
	g.w.Lock()
	defer g.w.Unlock()
	g.targetSize = 0
	for _, s := range g.listed() {
		g.remove(s, "")
	}
	delete(g.c.groups, g.path)
}

func (g *MIG) named(names []string) []*gceSlot {
	var out []*gceSlot
	for _, name := range names {
		if s := g.byName[name]; s != nil {
			out = append(out, s)
		} else {
			g.w.Failf("MIG %s has no instance %q", g.config.Name, name)
		}
	}
	return out
}
