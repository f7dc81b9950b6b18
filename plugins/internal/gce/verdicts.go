package gce

import "github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"

// reach is how far an error extends, in the words that explain prints.
type reach string

const (
	theAPI         reach = "the API, in this project and region"
	theCall        reach = "the call"
	theOffering    reach = "the machine type in this zone and market"
	theRegionsType reach = "the machine type in this region and market"
	theSubnet      reach = "the subnet, in every zone"
	theQuota       reach = "all that draws on the quota"
	thePoolsZone   reach = "the pool, in this zone"
	thePool        reach = "the pool"
	nowhere        reach = "none"
)

type verdict struct {
	class refusal.Class
	reach reach
}

var (
	throttled  = verdict{refusal.Throttle, theAPI}
	transient  = verdict{refusal.Transient, theCall}
	stockOut   = verdict{refusal.Capacity, theOffering}
	subnetFull = verdict{refusal.Capacity, theSubnet}
	reserved   = verdict{refusal.Capacity, thePoolsZone}
	overQuota  = verdict{refusal.Quota, theQuota}
	misconfig  = verdict{refusal.Config, thePool}
	denied     = verdict{refusal.Permission, thePool}
	unknown    = verdict{refusal.Unknown, thePool}
)
