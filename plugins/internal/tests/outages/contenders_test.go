//go:build bench

package outages

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
)

var (
	floor             = contender{"Floor", startFloor}
	ours              = contender{"These plugins", func(t *trial) { startPlugins(t, 0) }}
	oursCooling       = contender{"With a 5 min cooldown", func(t *trial) { startPlugins(t, 5*time.Minute) }}
	karpenter         = contender{"Karpenter model", startKarpenter}
	clusterAutoscaler = contender{"Cluster Autoscaler model", startClusterAutoscaler}
	cloudRetry        = contender{"Cloud's own retry model", startCloudRetry}

	contenders = []contender{floor, ours, oursCooling, karpenter, clusterAutoscaler, cloudRetry}
)

// startPlugins runs the real target and strategy, with their defaults.
func startPlugins(t *trial, cooldown time.Duration) {
	var subnets []string
	for _, zone := range zones {
		subnets = append(subnets, subnet(zone))
	}
	target := map[string]string{
		"capacity_group": class, "node_class": class, "launch_template_name": class,
		"instance_types": strings.Join(types, ","), "subnet_ids": strings.Join(subnets, ","),
	}
	for i, market := range t.markets {
		target["pool_"+string(market)] = fmt.Sprintf("priority=%d capacity_type=%s", i+1, market)
	}
	virtual.Start(t, t.world, t.seed, nil).Run(virtual.Policy{
		Driver: "aws-ec2-fleet", Target: target, Interval: interval, Cooldown: cooldown,
		Checks: []virtual.Check{{
			Strategy: "capacity-aware", Config: map[string]string{"capacity_group": class, "mode": "pass-through"},
			Metric: func() float64 { return float64(t.wanted()) },
		}},
	})
}

// startFloor gets each machine in the first second in which it is both wanted
// and to be had. Asking everywhere every second, for free, is as good as
// knowing when that will be. It does not pick zones by what they will lose.
func startFloor(t *trial) {
	t.aws.SetBucket("CreateFleet", -1, 0)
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
// each one that fails for three minutes.
func startKarpenter(t *trial) {
	hiddenUntil := map[fakeaws.EC2Offering]time.Time{}
	runModel(t, interval, func(m *model) {
		for _, market := range t.markets {
			open := slices.DeleteFunc(offerings(market, zones...), func(o fakeaws.EC2Offering) bool { return time.Now().Before(hiddenUntil[o]) })
			for o, code := range m.launch(m.short(), open) {
				if slices.Contains(hiddenByKarpenter, code) {
					hiddenUntil[o] = time.Now().Add(3 * time.Minute)
				}
			}
		}
	})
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
