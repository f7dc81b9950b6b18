// Package fakegce is the Compute Engine of a [cloudtest.World], with its managed
// instance groups and Google's token endpoint.
package fakegce

import (
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

// The services, as calls and faults name them.
const (
	Service      cloudtest.Service = "compute"
	ServiceOAuth cloudtest.Service = "oauth"
)

// Compute is the fake Compute Engine API. Its operations, for [cloudtest.Fault] and
// [cloudtest.Match], are "get", "listManagedInstances", "listErrors", "resize",
// "deleteInstances", "recreateInstances", "operations.get", "operations.wait", "autoscalers.get",
// "instanceTemplates.get", "machineTypes.get" and "testIamPermissions".
// [ServiceOAuth] has "token", at
// /token, which also exchanges federated ones, and "generateAccessToken", under
// /iamcredentials/.
//
// A Fault with status 403 is the per-minute rate limit, whose text says
// "Quota exceeded", unless its Code gives another reason such as "forbidden".
type Compute struct {
	w        *cloudtest.World
	behavior Behavior

	// groups, templates and operations are keyed by "projects/..." path.
	groups      map[string]*MIG
	templates   map[string]*gceTemplate
	operations  map[string]*gceOperation
	byRequestID map[string]*gceOperation

	limits map[gceLimit]int
	usage  map[gceCharge]int
	stock  map[gceOffering]int
	// notOffered is by the standard offering.
	notOffered map[gceOffering]bool
}

// Behavior chooses among things that Compute Engine may do. Most of
// them are undocumented, so a client should work under every combination.
type Behavior struct {
	// StockRole refuses reads of all but the groups themselves, which the
	// role written for the built-in gce-mig target need not allow.
	StockRole bool
	// ReadOnlyRole lacks compute.instanceGroupManagers.update.
	ReadOnlyRole bool

	// OperationDelay is how long an operation runs before it takes effect.
	OperationDelay time.Duration
	// ReadLag lets a group and its instances read as they were up to this
	// long ago, even after a write.
	ReadLag time.Duration

	// SilentNotice lists a preempted VM as RUNNING until its notice is over.
	SilentNotice bool

	// ErrorsOnlyInListErrors leaves lastAttempt empty.
	ErrorsOnlyInListErrors bool
	// StaleLastAttempt leaves the last error on a slot that has since got a VM.
	StaleLastAttempt bool
	// Flicker gives a slot an ID, and the statuses PROVISIONING and STAGING,
	// during an attempt that will fail. It needs a Create delay.
	Flicker bool
	// ErrorDetails adds quotaInfo and errorInfo to lastAttempt.
	ErrorDetails bool
	// OmitTargetStatus leaves targetStatus out of listManagedInstances.
	OmitTargetStatus bool
	// ShuffleErrors makes listErrors unordered instead of newest first.
	ShuffleErrors bool
	// PartialErrorURLs makes listErrors name instances as zones/z/instances/n.
	PartialErrorURLs bool
	// ErrorPageSize caps a page of listErrors below the usual 500.
	ErrorPageSize int

	// InvalidDeleteFailsOperation reports a delete of a non-member in the
	// operation instead of with HTTP 400.
	InvalidDeleteFailsOperation bool
	// SkippedDeletesLowerSize counts skipped instances against targetSize.
	SkippedDeletesLowerSize bool
	// ReplacementDeleteKeepsSize leaves targetSize alone when a slot that is
	// being recreated, or a rollout's extra slot, is deleted.
	ReplacementDeleteKeepsSize bool
	// RepeatGetsNewOperation answers a repeated requestId with a fresh,
	// successful operation that does nothing, instead of the first one.
	RepeatGetsNewOperation bool

	// RandomVictims makes resizes and rebalancing ignore the usual preference
	// for slots without a running VM.
	RandomVictims bool
	// PinnedSlots keeps a failed slot in its zone under BALANCED and ANY too.
	PinnedSlots bool
	// BlindPlacement makes BALANCED and ANY learn that a zone is dry only from a
	// slot's failure there, which shows until the slot moves.
	BlindPlacement bool
	// NoRebalanceIntoDryZone stops rebalancing toward a zone without stock.
	NoRebalanceIntoDryZone bool
	// RepairDelay is how long a preempted VM lists with the action NONE, first as
	// STOPPING and then as TERMINATED, before it is recreated.
	RepairDelay time.Duration
	// DeadVMsUnstable makes a group read as unstable while it has a dead VM
	// that is not being repaired.
	DeadVMsUnstable bool
	// StableLag is how long a repair goes on before it clears isStable.
	StableLag time.Duration
	// ZonalAutoscalerOverrides accepts a resize of an autoscaled zonal group
	// and undoes it after the Retry delay, instead of refusing it.
	ZonalAutoscalerOverrides bool
}

// InstanceError is an error as a group reports it for one of its instances.
type InstanceError struct {
	Code string
	// Message follows "Instance 'NAME' creation failed: ".
	Message string
}

func newCompute(w *cloudtest.World) *Compute {
	return &Compute{
		w:           w,
		groups:      map[string]*MIG{},
		templates:   map[string]*gceTemplate{},
		operations:  map[string]*gceOperation{},
		byRequestID: map[string]*gceOperation{},
		limits:      map[gceLimit]int{},
		usage:       map[gceCharge]int{},
		stock:       map[gceOffering]int{},
		notOffered:  map[gceOffering]bool{},
	}
}

// In returns the World's Compute Engine. The first call attaches it, and a Nomad
// for its machines to join.
func In(w *cloudtest.World) *Compute {
	fakenomad.In(w)
	return cloudtest.Attach(w, newCompute)
}

// SetBehavior replaces the behavior, which starts as the zero value.
func (c *Compute) SetBehavior(b Behavior) {
	c.w.Lock()
	defer c.w.Unlock()
	c.behavior = b
}

// SetQuota limits a metric in each project. A negative limit removes it.
// location is a region, a zone or "global". Slots that wait for the quota get
// it at their next retry.
//
// A VM counts its vCPUs toward CPUS_ALL_REGIONS and toward one of: CPUS (E2 and
// N1), CPUS_PER_VM_FAMILY (fourth generation), a family metric such as
// N2D_CPUS, or PREEMPTIBLE_CPUS, if it is flex-start, or Spot in a region with
// that limit. A reservation took the quota for its vCPUs and GPUs beforehand.
// It also counts toward INSTANCES, IN_USE_ADDRESSES, SSD_TOTAL_GB or
// DISKS_TOTAL_GB, GPUS_ALL_REGIONS and a metric such as NVIDIA_T4_GPUS.
func (c *Compute) SetQuota(location, metric string, limit int) {
	c.w.Lock()
	defer c.w.Unlock()
	if key := (gceLimit{location, metric}); limit < 0 {
		delete(c.limits, key)
	} else {
		c.limits[key] = limit
	}
}

// SetStock says how many more VMs of a type a zone can create; a negative
// number, as at the start, means any number. A VM that is deleted or preempted
// does not go back into stock: other customers take it.
func (c *Compute) SetStock(zone, machineType string, spot bool, left int) {
	c.SetStockFor(zone, InstanceTemplate{MachineType: machineType, Spot: spot}, left)
}

// SetStockFor is SetStock for whatever the template draws on, which may be
// flex-start VMs or a reservation.
func (c *Compute) SetStockFor(zone string, t InstanceTemplate, left int) {
	c.w.Lock()
	defer c.w.Unlock()
	if key := t.offering(zone); left < 0 {
		delete(c.stock, key)
	} else {
		c.stock[key] = left
	}
}

// SetOffered says whether machineTypes.get finds a type in a zone, as at the
// start it finds any. It does not affect launches; SetStock does.
func (c *Compute) SetOffered(zone, machineType string, offered bool) {
	c.w.Lock()
	defer c.w.Unlock()
	c.notOffered[gceOffering{zone, machineType, gceStandard}] = !offered
}

func gceRegionOf(zone string) string {
	return zone[:max(strings.LastIndex(zone, "-"), 0)]
}

// gceURL uses the host that replies carry, which is not the one clients call.
func gceURL(path string) string { return "https://www.googleapis.com/compute/v1/" + path }
