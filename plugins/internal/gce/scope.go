package gce

import (
	"regexp"
	"slices"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Refuse classifies an error that a request for the offering met. Where the
// offering is too little known to say who shares the trouble, the scope is its pool.
func Refuse(code, message string, o refusal.Offering) refusal.Refusal {
	v := classify(code, message)
	r := refusal.Refusal{Class: v.class, Code: code, Message: message, Zone: o.Zone, VCPUs: o.VCPUs, Scope: refusal.Scope{Pool: o.Pool}}
	switch {
	case v.reach == theQuota:
		if r.Scope = quotaScope(message, o); strings.Contains(r.Scope.Quota, "GPUS") {
			r.GPUs = o.GPUs
		}
	case v.class == refusal.Capacity && v.reach != theSubnet && o.Market == Reserved:
		// Another reservation of the same type may have room.
		r.Scope.Zone = o.Zone
	case v.reach == theOffering && o.MachineType != "" && o.Zone != "":
		r.Scope = refusal.Scope{Account: o.Account, Zone: o.Zone, MachineType: o.MachineType, Market: o.Market}
	case v.reach == theOffering, v.reach == thePoolsZone:
		r.Scope.Zone = o.Zone
	case v.reach == theRegionsType && o.MachineType != "":
		r.Scope = refusal.Scope{Account: o.Account, Region: o.Region, MachineType: o.MachineType, Market: o.Market}
	case v.reach == theSubnet && o.Subnet != "":
		r.Scope = refusal.Scope{Account: o.Account, Region: o.Region, Subnet: o.Subnet}
	}
	return r
}

var (
	quotaName  = regexp.MustCompile(`(?i:quota|limit)\s+'?([A-Z][A-Z0-9_]+)'?\s`)
	quotaPlace = regexp.MustCompile(`in (region|zone) [-a-z0-9]+|globally`)
)

func quotaIn(message string) (name, place string) {
	if found := quotaName.FindStringSubmatch(message); found != nil {
		name = found[1]
	}
	return name, quotaPlace.FindString(message)
}

func quotaScope(message string, o refusal.Offering) refusal.Scope {
	name, place := quotaIn(message)
	listed := slices.IndexFunc(o.Quotas, func(quota string) bool { return quota == name || strings.HasPrefix(quota, name+":") })
	if listed < 0 {
		return refusal.Scope{Pool: o.Pool, Quota: name}
	}
	name = o.Quotas[listed]

	scope := refusal.Scope{Account: o.Account, Quota: name}
	if place == "globally" {
		return scope
	}
	scope.Region = o.Region
	if strings.HasPrefix(place, "in zone") {
		scope.Zone = o.Zone
	}
	// Spot VMs draw on the ordinary quota only in projects that have no
	// preemptible one, which a refused ordinary VM does not reveal.
	if o.Market == refusal.OnDemand && (strings.Contains(name, "CPUS") || strings.Contains(name, "GPUS")) {
		scope.Market = refusal.OnDemand
	}
	return scope
}
