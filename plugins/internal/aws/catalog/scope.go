package catalog

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Where a message names what was refused. A stock-out goes on to recommend
// other zones, so a zone counts only in these positions.
var (
	namedZone   = regexp.MustCompile(`(?:Zone(?: you requested)? \(\s*|(?:Linux/UNIX|Windows)[^,:]*, )([a-z]{2,4}(?:-[a-z0-9]+){2,})`)
	namedType   = regexp.MustCompile(`(?:^|sufficient |instance type \(\s*|specification ")([a-z][a-z0-9-]*\d[a-z0-9-]*\.[a-z0-9-]+)[ ,)]`)
	namedSubnet = regexp.MustCompile(`\b(subnet-[0-9a-z-]+)`)
	namedSpot   = regexp.MustCompile(`(?i)\bspot (instance|capacity|request|bid|price)`)
)

// Refuse classifies and scopes an error that concerns one of the candidates. It
// reaches beyond the pool only as far as the message and the candidates prove,
// because a scope that is too wide shuts pools that have room.
func Refuse(code, message string, candidates ...refusal.Offering) refusal.Refusal {
	k, code := classify(code, message)
	named := refusal.Offering{
		Zone:        submatch(namedZone, message),
		MachineType: submatch(namedType, message),
		Subnet:      submatch(namedSubnet, message),
	}
	switch {
	case k == spotQuota || namedSpot.MatchString(message):
		named.Market = refusal.Spot
	case strings.Contains(message, "On-Demand Instances"):
		named.Market = refusal.OnDemand
	}
	o := refusedOffering(named, candidates)
	return refusal.Refusal{
		Class:   k.class,
		Scope:   k.reach.scope(o),
		Code:    code,
		Message: message,
		Zone:    o.Zone,
		VCPUs:   o.VCPUs,
	}
}

// SharesStockOut reports whether a refusal would keep other pools from a type.
func SharesStockOut(r refusal.Refusal) bool {
	return r.Class == refusal.Capacity && r.Scope.Pool == "" && r.Scope.MachineType != ""
}

// InPlacementGroup keeps stock-outs to the pool of the offerings. A placement
// group can be full while its zone has room, and the error does not say which.
func InPlacementGroup(refused refusal.List, offerings []refusal.Offering) refusal.List {
	refused = slices.Clone(refused)
	for i, r := range refused {
		if !SharesStockOut(r) {
			continue
		}
		own := refusal.Scope{Pool: offerings[0].Pool, Zone: r.Scope.Zone, MachineType: r.Scope.MachineType, Market: r.Scope.Market}
		if !slices.ContainsFunc(offerings, own.Covers) {
			own.MachineType, own.Market = "", ""
		}
		refused[i].Scope = own
	}
	return refused
}

func submatch(form *regexp.Regexp, text string) string {
	if match := form.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// refusedOffering gives what the message names, and beyond that whatever all the
// candidates that fit it have in common.
func refusedOffering(named refusal.Offering, candidates []refusal.Offering) refusal.Offering {
	fitting := slices.DeleteFunc(slices.Clone(candidates), func(o refusal.Offering) bool {
		return differ(named.Zone, o.Zone) || differ(named.MachineType, o.MachineType) || differ(named.Subnet, o.Subnet)
	})
	if len(fitting) == 0 {
		fitting = candidates
	}
	var common refusal.Offering
	for i, o := range fitting {
		o.Zone, o.Subnet = cmp.Or(named.Zone, o.Zone), cmp.Or(named.Subnet, o.Subnet)
		o.MachineType, o.Market = cmp.Or(named.MachineType, o.MachineType), cmp.Or(named.Market, o.Market)
		o.VCPUs, o.Quotas = VCPUs(o.MachineType), familyQuota(o.MachineType, o.Market)
		if i == 0 {
			common = o
			continue
		}
		keepIfEqual(&common.Zone, o.Zone)
		keepIfEqual(&common.Subnet, o.Subnet)
		keepIfEqual(&common.MachineType, o.MachineType)
		keepIfEqual(&common.Market, o.Market)
		// Any of them may have been the one refused, so only the largest is
		// known not to fit.
		common.VCPUs = max(common.VCPUs, o.VCPUs)
		if !slices.Equal(common.Quotas, o.Quotas) {
			common.Quotas = nil
		}
	}
	return common
}

func differ(a, b string) bool { return a != "" && b != "" && a != b }

func keepIfEqual[T comparable](kept *T, other T) {
	if *kept != other {
		var zero T
		*kept = zero
	}
}

// scope takes an offering whose Quotas hold at most its family's.
func (r reach) scope(o refusal.Offering) refusal.Scope {
	shared := refusal.Scope{Account: o.Account, Region: o.Region}
	own := refusal.Scope{Pool: o.Pool}
	var proven bool
	switch r {
	case reachNone, reachCall, reachPool:
		return refusal.Scope{}
	case reachAPI:
		return shared
	case reachPoolType:
		own.Zone, own.MachineType = o.Zone, o.MachineType
	case reachOffering:
		shared.Zone, shared.MachineType, shared.Market = o.Zone, o.MachineType, o.Market
		own.Zone = o.Zone
		proven = o.Zone != "" && o.MachineType != "" && o.Market != ""
	case reachTypeInZone:
		shared.Zone, shared.MachineType = o.Zone, o.MachineType
		// A zone may sell a type on demand and not as spot, but not the reverse.
		if o.Market == refusal.Spot {
			shared.Market = refusal.Spot
		}
		own.Zone = o.Zone
		proven = o.Zone != "" && o.MachineType != "" && o.Market != ""
	case reachSubnet:
		shared.Subnet, own.Zone = o.Subnet, o.Zone
		proven = o.Subnet != ""
	case reachZone:
		shared.Zone = o.Zone
		proven = o.Zone != ""
	case reachFamily, reachSpotFamily:
		own.Quota = "vcpus"
		if proven = len(o.Quotas) > 0; proven {
			shared.Quota = o.Quotas[0]
		}
	case reachVolumes:
		shared.Quota, own.Quota, proven = quotaVolumes, quotaVolumes, true
	case reachInterfaces:
		shared.Quota, own.Quota, proven = quotaInterfaces, quotaInterfaces, true
	case reachFleets:
		shared.Quota, own.Quota, proven = QuotaFleets, QuotaFleets, true
	}
	if proven && o.Account != "" {
		return shared
	}
	return own
}
