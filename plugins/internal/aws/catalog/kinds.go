package catalog

import "github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"

// reach is how far an error extends, in the words that explain prints.
type reach string

const (
	reachNone       reach = "none"
	reachCall       reach = "this call"
	reachAPI        reach = "the API, in this account and region"
	reachPool       reach = "the pool"
	reachPoolType   reach = "the instance type in this pool"
	reachOffering   reach = "the instance type in this zone and market"
	reachTypeInZone reach = "the instance type in this zone"
	reachSubnet     reach = "the subnet"
	reachZone       reach = "the zone"
	reachFamily     reach = "the instance family's on-demand vCPUs, in this account and region"
	reachSpotFamily reach = "the instance family's spot vCPUs, in this account and region"
	reachVolumes    reach = "EBS volumes, in this account and region"
	reachInterfaces reach = "network interfaces, in this account and region"
	reachFleets     reach = "fleets, in this account and region"
)

type kind struct {
	class refusal.Class
	reach reach
}

var (
	filler      = kind{refusal.Noise, reachNone}
	throttled   = kind{refusal.Throttle, reachAPI}
	passing     = kind{refusal.Transient, reachCall}
	denied      = kind{refusal.Permission, reachPool}
	misbuilt    = kind{refusal.Config, reachPool}
	wrongType   = kind{refusal.Config, reachPoolType}
	notOffered  = kind{refusal.Config, reachTypeInZone}
	stockOut    = kind{refusal.Capacity, reachOffering}
	subnetFull  = kind{refusal.Capacity, reachSubnet}
	vCPUQuota   = kind{refusal.Quota, reachFamily}
	spotQuota   = kind{refusal.Quota, reachSpotFamily}
	volumeQuota = kind{refusal.Quota, reachVolumes}
	fleetQuota  = kind{refusal.Quota, reachFleets}
	otherQuota  = kind{refusal.Quota, reachPool}
	// A reservation, host or price limit belongs to one launch template, so
	// running out of it says nothing about other pools.
	ownStockOut = kind{refusal.Capacity, reachPoolType}
	unknown     = kind{refusal.Unknown, reachPool}
)
