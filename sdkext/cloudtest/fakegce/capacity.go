package fakegce

import (
	"cmp"
	"fmt"
	"strings"
)

// InstanceTemplate says what VMs a group creates.
type InstanceTemplate struct {
	// MachineType defaults to "n2d-standard-4". Its name gives its vCPUs, but
	// for a few shared-core and accelerator types, such as "a2-highgpu-1g".
	MachineType string
	Spot        bool
	// FlexStart VMs wait in a queue when the zone has no stock.
	FlexStart bool
	// Reservation names the only one that the VMs may use.
	Reservation string
	// DiskType defaults to "pd-balanced", and DiskGB to 10.
	DiskType string
	DiskGB   int
	// GPUType is a name such as "nvidia-tesla-t4".
	GPUType string
	GPUs    int
	// Regional stores the template in the group's region instead of globally.
	Regional bool
}

type gceTemplate struct {
	InstanceTemplate
	path string
}

type gceOffering struct {
	zone, machineType string
	// source is a provisioning model, or a reservation's name.
	source string
}

const (
	gceStandard    = "STANDARD"
	gceDefaultType = "n2d-standard-4"
)

type gceLimit struct{ location, metric string }

// gceCharge is one counter of quota usage.
type gceCharge struct {
	gceLimit
	project string
	// family is set only for CPUS_PER_VM_FAMILY and GPUS_PER_GPU_FAMILY.
	family string
}

type gceDemand struct {
	gceCharge
	amount int
}

// gceFailure is why an attempt on an instance failed.
type gceFailure struct {
	InstanceError
	details []gceErrorDetail
}

func (c *Compute) addTemplate(g *MIG, t InstanceTemplate) *gceTemplate {
	t.MachineType = cmp.Or(t.MachineType, gceDefaultType)
	t.DiskType, t.DiskGB = cmp.Or(t.DiskType, "pd-balanced"), cmp.Or(t.DiskGB, 10)
	scope := "global"
	if t.Regional {
		scope = "regions/" + g.region
	}
	path := fmt.Sprintf("projects/%s/%s/instanceTemplates/%s-%d", g.config.Project, scope, g.config.Name, len(c.templates)+1)
	c.templates[path] = &gceTemplate{t, path}
	return c.templates[path]
}

func (t InstanceTemplate) offering(zone string) gceOffering {
	return gceOffering{zone, cmp.Or(t.MachineType, gceDefaultType), cmp.Or(t.Reservation, t.provisioningModel())}
}

func (t InstanceTemplate) provisioningModel() string {
	switch {
	case t.Spot:
		return "SPOT"
	case t.FlexStart:
		return "FLEX_START"
	}
	return gceStandard
}

// demands lists what one VM adds to each counter, the narrowest metrics first.
func (c *Compute) demands(project, zone string, t *gceTemplate) []gceDemand {
	region := gceRegionOf(zone)
	var out []gceDemand
	local := func(metric, family string, amount int) {
		out = append(out,
			gceDemand{gceCharge{gceLimit{region, metric}, project, family}, amount},
			gceDemand{gceCharge{gceLimit{zone, metric}, project, family}, amount})
	}
	global := func(metric string, amount int) {
		out = append(out, gceDemand{gceCharge{gceLimit{"global", metric}, project, ""}, amount})
	}

	kind := gceTypeNamed(t.MachineType)
	if t.GPUs > 0 {
		kind.accelerator, kind.accelerators = t.GPUType, t.GPUs
	}
	if t.Reservation != "" {
		kind = gceMachineType{}
	}
	family, _, _ := strings.Cut(strings.ToUpper(t.MachineType), "-")
	_, hasSpotQuota := c.limits[gceLimit{region, "PREEMPTIBLE_CPUS"}]
	switch {
	case t.FlexStart, t.Spot && hasSpotQuota:
		local("PREEMPTIBLE_CPUS", "", kind.vCPUs)
	case family == "E2", family == "N1", family == "F1", family == "G1", family == "CUSTOM":
		local("CPUS", "", kind.vCPUs)
	case strings.Contains(family, "4"):
		local("CPUS_PER_VM_FAMILY", family, kind.vCPUs)
	default:
		local(family+"_CPUS", "", kind.vCPUs)
	}
	if model := strings.ToUpper(strings.NewReplacer("tesla-", "", "-", "_").Replace(kind.accelerator)); strings.HasPrefix(model, "NVIDIA") {
		if strings.Contains(model, "H100") {
			local("GPUS_PER_GPU_FAMILY", "NVIDIA_H100", kind.accelerators)
		} else {
			local(model+"_GPUS", "", kind.accelerators)
		}
		global("GPUS_ALL_REGIONS", kind.accelerators)
	}
	if t.DiskType == "pd-standard" {
		local("DISKS_TOTAL_GB", "", t.DiskGB)
	} else {
		local("SSD_TOTAL_GB", "", t.DiskGB)
	}
	local("INSTANCES", "", 1)
	local("IN_USE_ADDRESSES", "", 1)
	global("CPUS_ALL_REGIONS", kind.vCPUs)
	return out
}

func (c *Compute) inStock(o gceOffering) bool {
	left, limited := c.stock[o]
	return !limited || left > 0
}

func (c *Compute) overQuota(demands []gceDemand) *gceFailure {
	for _, d := range demands {
		if limit, limited := c.limits[d.gceLimit]; limited && d.amount > 0 && c.usage[d.gceCharge]+d.amount > limit {
			return gceQuotaFailure(d.gceCharge, limit)
		}
	}
	return nil
}

// charge adds demands to the usage, or with a sign of -1 takes them off.
func (c *Compute) charge(demands []gceDemand, sign int) {
	for _, d := range demands {
		c.usage[d.gceCharge] += sign * d.amount
	}
}

func gceQuotaFailure(c gceCharge, limit int) *gceFailure {
	kind, where := "region", "in region "+c.location
	switch {
	case c.location == "global":
		kind, where = "global", "globally"
	case strings.Count(c.location, "-") > 1:
		kind, where = "zone", "in zone "+c.location
	}
	info := &gceQuotaInfo{
		MetricName: "compute.googleapis.com/" + strings.ToLower(c.metric),
		LimitName:  strings.TrimSuffix(strings.ReplaceAll(c.metric, "_", "-")+"-per-project-"+kind, "-global"),
		Limit:      limit,
		Dimensions: map[string]string{kind: c.location},
	}
	if c.metric == "GPUS_PER_GPU_FAMILY" {
		info.Dimensions["gpu_family"] = c.family
	} else if c.family != "" {
		info.Dimensions["vm_family"] = c.family
	}
	return &gceFailure{
		InstanceError{"QUOTA_EXCEEDED", fmt.Sprintf("Quota '%s' exceeded.  Limit: %d.0 %s.", c.metric, limit, where)},
		[]gceErrorDetail{{QuotaInfo: info}},
	}
}

func gceStockFailure(project string, o gceOffering) *gceFailure {
	message := fmt.Sprintf("The zone 'projects/%s/zones/%s' does not have enough resources available to fulfill the request.  "+
		"Try a different zone, or try again later.", project, o.zone)
	return &gceFailure{
		InstanceError{"ZONE_RESOURCE_POOL_EXHAUSTED", message},
		[]gceErrorDetail{{ErrorInfo: &gceErrorInfo{
			Reason:    "resource_availability",
			Domain:    "compute.googleapis.com",
			Metadatas: map[string]string{"vmType": o.machineType, "zone": o.zone},
		}}},
	}
}
