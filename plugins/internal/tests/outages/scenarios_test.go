//go:build bench

package outages

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
)

const (
	baseline = 30
	// Every outage lasts between these two, evenly spread.
	shortestOutage, longestOutage = 2 * time.Minute, 20 * time.Minute
)

// scenario writes its events into a trial before anything runs, so that every
// contender meets the same ones.
type scenario struct {
	name string
	// markets are in order of preference.
	markets []fakeaws.Market
	script  func(*trial)
}

var (
	onDemand         = []fakeaws.Market{fakeaws.OnDemand}
	spot             = []fakeaws.Market{fakeaws.Spot}
	spotThenOnDemand = []fakeaws.Market{fakeaws.Spot, fakeaws.OnDemand}

	everythingOut = scenario{"Everything out, then back", spotThenOnDemand, everythingOutThenBack}

	scenarios = []scenario{
		{"Quota", onDemand, quota},
		{"One dry zone", onDemand, oneDryZone},
		{"Rolling spot droughts", spot, rollingDroughts},
		{"Throttled burst", onDemand, throttledBurst},
		everythingOut,
	}
)

func quota(t *trial) {
	limit := func(machines int) { t.aws.SetQuota(region, types[0], fakeaws.OnDemand, vCPUs*machines) }
	limit(baseline + 10)
	start := t.between(time.Minute, 2*time.Minute)
	t.demandAt(start, 2*baseline)
	t.at(start+t.between(shortestOutage, longestOutage), func() { limit(-1) })
}

func oneDryZone(t *trial) {
	t.aws.SetStock(fakeaws.EC2Offering{Zone: zones[t.dice.IntN(len(zones))]}, 0)
	var when time.Duration
	for step := range 3 {
		when += t.between(time.Minute, 10*time.Minute)
		t.demandAt(when, baseline+15*(step+1))
	}
}

// rollingDroughts dries each zone again and again, on a schedule of its own.
// A drought begins by taking back all the zone's machines.
func rollingDroughts(t *trial) {
	for _, zone := range zones {
		within := fakeaws.EC2Offering{Zone: zone, Market: fakeaws.Spot}
		for when := t.between(time.Minute, 10*time.Minute); when < demandFalls; when += t.between(2*time.Minute, 10*time.Minute) {
			t.at(when, func() { t.dry(within) })
			when += t.between(shortestOutage, longestOutage)
			t.at(when, func() { t.aws.SetStock(within, -1) })
		}
	}
}

// throttledBurst has other callers use most of the account's launch rate.
func throttledBurst(t *trial) {
	t.aws.SetBucket(fakeaws.BucketLaunches, 20, 0.25)
	t.demandAt(t.between(time.Minute, 2*time.Minute), baseline+60)
}

func everythingOutThenBack(t *trial) {
	start := t.between(time.Minute, 2*time.Minute)
	t.at(start, func() { t.aws.SetStock(fakeaws.EC2Offering{}, 0) })
	t.demandAt(start, 2*baseline)
	t.at(start+t.between(shortestOutage, longestOutage), func() { t.aws.SetStock(fakeaws.EC2Offering{}, -1) })
}
