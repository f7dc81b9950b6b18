package catalog

import (
	"strconv"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// QuotaFleets is drawn on by offerings whose every launch creates a fleet.
const QuotaFleets = "fleets"

// Every instance draws on these.
const (
	quotaVolumes    = "volumes"
	quotaInterfaces = "network-interfaces"
)

// Complete fills in what follows from an offering's type and market.
func Complete(o refusal.Offering) refusal.Offering {
	o.VCPUs = VCPUs(o.MachineType)
	o.Quotas = append(familyQuota(o.MachineType, o.Market), quotaVolumes, quotaInterfaces)
	return o
}

// familyQuota names the vCPU quota, such as "vcpus-standard-spot", if it can
// be known. A family that is new to us gets a quota to itself, which at worst
// costs one refusal more.
func familyQuota(instanceType string, market refusal.Market) []string {
	// All the leading letters count: "inf2" is no "i", and "trn1" no "t".
	end := strings.IndexAny(instanceType, "0123456789-.")
	if end <= 0 || market == "" {
		return nil
	}
	family := instanceType[:end]
	switch family {
	case "a", "c", "d", "h", "i", "m", "r", "t", "z", "im", "is", "cc", "cr", "hi", "hs":
		family = "standard"
	case "g", "gr", "vt":
		family = "g-vt"
	case "u":
		family = "high-memory"
	case "p":
		// Spot counts P2 to P4 together, and each later generation apart.
		if market == refusal.Spot && instanceType[end] >= '5' {
			family = instanceType[:end+1]
		}
	}
	return []string{"vcpus-" + family + "-" + string(market)}
}

// VCPUs estimates an instance type's vCPUs from its name, which spares a call
// and a permission. It gives 0 if the name does not tell.
func VCPUs(instanceType string) int {
	family, size, _ := strings.Cut(instanceType, ".")
	if strings.HasPrefix(family, "hpc") {
		return 0
	}
	switch size {
	case "nano", "micro", "small", "medium":
		if strings.HasPrefix(family, "t3") || family == "t4g" || instanceType == "t2.medium" {
			return 2
		}
		return 1
	case "large":
		return 2
	case "xlarge":
		return 4
	}
	// "12xlarge" and "metal-24xl" are multiples of an xlarge.
	multiple, _, found := strings.Cut(strings.TrimPrefix(size, "metal-"), "xl")
	n, err := strconv.ParseUint(multiple, 10, 16)
	if !found || err != nil {
		return 0
	}
	return 4 * int(n)
}
