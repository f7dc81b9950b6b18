//go:build bench

package outages

import (
	"slices"
	"sync"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
)

// startFloor gets each machine in the first second in which it is both wanted
// and to be had. Asking everywhere every second, for free, is as good as
// knowing when that will be. It does not pick zones by what they will lose.
func startFloor(t *trial) {
	fakeaws.In(t.world).SetBucket("CreateFleet", -1, 0)
	runModel(t, time.Second, func(m *model) {
		for _, market := range t.markets {
			m.launch(m.short(), offerings(market, zones...))
		}
	})
}

var hiddenByKarpenter = []string{
	"InsufficientInstanceCapacity", "UnfulfillableCapacity", "Unsupported", "VcpuLimitExceeded",
	"MaxSpotInstanceCountExceeded", "MaxFleetCountExceeded", "InsufficientFreeAddressesInSubnet",
}

// startKarpenter asks one fleet for all offerings of the best market, and hides
// each one that fails for three minutes. On a spot warning it hides the offering
// too, drains the machine and replaces it at once.
func startKarpenter(t *trial) {
	var hiddenUntil sync.Map
	hide := func(o fakeaws.EC2Offering) { hiddenUntil.Store(o, time.Now().Add(3*time.Minute)) }
	hidden := func(o fakeaws.EC2Offering) bool {
		until, known := hiddenUntil.Load(o)
		return known && time.Now().Before(until.(time.Time))
	}
	m := runModel(t, interval, func(m *model) {
		for _, market := range t.markets {
			for o, code := range m.launch(m.short(), slices.DeleteFunc(offerings(market, zones...), hidden)) {
				if slices.Contains(hiddenByKarpenter, code) {
					hide(o)
				}
			}
		}
	})
	t.onWarning = func(ids []string) {
		warned := slices.DeleteFunc(m.aws.Instances(), func(i fakeaws.EC2Instance) bool { return !slices.Contains(ids, i.ID) })
		for _, i := range warned {
			hide(fakeaws.EC2Offering{Type: i.Type, Zone: i.Zone, Market: i.Market})
		}
		m.replace(warned)
	}
}

// startClusterAutoscaler has a group for each zone and market. It splits growth
// evenly among the best that are not backed off. No trial lasts the three hours
// after which a back-off is forgotten.
func startClusterAutoscaler(t *trial) {
	type group struct {
		offerings []fakeaws.EC2Offering
		backoff   time.Duration
		until     time.Time
	}
	tiers := make([][]*group, len(t.markets))
	for i, market := range t.markets {
		for _, zone := range zones {
			tiers[i] = append(tiers[i], &group{offerings: offerings(market, zone)})
		}
	}
	runModel(t, interval, func(m *model) {
		for _, tier := range tiers {
			open := slices.DeleteFunc(slices.Clone(tier), func(g *group) bool { return time.Now().Before(g.until) })
			for i, g := range open {
				before, left := m.short(), len(open)-i
				share := (before + left - 1) / left
				if m.launch(share, g.offerings); before-m.short() < share && !m.throttled {
					g.backoff = min(max(5*time.Minute, 2*g.backoff), 30*time.Minute)
					g.until = time.Now().Add(g.backoff)
				}
			}
		}
	})
}

// startCloudRetry is one group over all zones and markets, whose size is set to
// the demand and which tries again a minute after it fell short.
func startCloudRetry(t *trial) {
	var retryAt time.Time
	runModel(t, interval, func(m *model) {
		if time.Now().Before(retryAt) {
			return
		}
		for _, market := range t.markets {
			m.launch(m.short(), offerings(market, zones...))
		}
		if m.short() > 0 {
			retryAt = time.Now().Add(time.Minute)
		}
	})
}

func offerings(market fakeaws.Market, zones ...string) (all []fakeaws.EC2Offering) {
	for _, zone := range zones {
		for _, instanceType := range types {
			all = append(all, fakeaws.EC2Offering{Type: instanceType, Zone: zone, Market: market})
		}
	}
	return all
}
