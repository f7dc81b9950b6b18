package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

func (s *setup) computeWrites() int {
	return s.world.Count(cloudtest.Match{Service: fakegce.Service, WritesOnly: true})
}

// withFallback gives a policy that prefers the regional group "workers" to a zonal one.
func (s *setup) withFallback(extra keys) (*fakegce.MIG, virtual.Policy) {
	fallback := s.addMIG(fakegce.MIGConfig{Name: "fallback", Template: fakegce.InstanceTemplate{MachineType: "e2-standard-4"}})
	return fallback, zonal(merged(keys{"pool_first": "region=" + region, "pool_second": "priority=2 mig_name=fallback"}, extra))
}

func TestAGroupOfShapeANYShrinksFreelyThoughItSaysPROACTIVE(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Zones: threeZones, Shape: "ANY"})
		s.run(regional(nil))
		s.demand.set(6)
		s.settles(6, 2*time.Minute)
		assert.Contains(s, s.perZone(threeZones...), 6)
		s.demand.set(5)
		s.settles(5, 2*time.Minute)
	})
}

func TestAGroupThatTriesOtherZonesIsLeftToDoSo(t *testing.T) {
	for _, shape := range []string{"BALANCED", "ANY"} {
		for name, behavior := range quirks {
			t.Run(shape+", "+name, func(t *testing.T) {
				play(t, func(s *setup) {
					behavior.BlindPlacement = true
					s.gce.SetBehavior(behavior)
					mig := s.addMIG(fakegce.MIGConfig{Zones: threeZones, Shape: shape})
					_, policy := s.withFallback(nil)
					s.gce.SetStock(zoneB, machineType, false, 0)
					s.run(policy)
					s.demand.set(6)
					s.settles(6, 3*time.Minute)
					assert.Equal(s, 6, mig.Running())
					assert.Empty(s, s.Log.Lines("refused"))
				})
			})
		}
	}
}

func TestAGroupThatTriesOtherZonesIsNotWaitedForInVain(t *testing.T) {
	for name, tc := range map[string]struct {
		trouble func(*setup)
		wait    time.Duration
	}{
		"every zone has refused": {trouble: func(s *setup) {
			for _, zone := range threeZones {
				s.gce.SetStock(zone, machineType, false, 0)
			}
		}},
		"the quota is the region's": {trouble: func(s *setup) { s.quota(0) }},
		"a slot stays in its zone":  {trouble: func(s *setup) { s.gce.SetStock(zoneB, machineType, false, 0) }, wait: 2 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.gce.SetBehavior(fakegce.Behavior{BlindPlacement: true, PinnedSlots: true})
				s.addMIG(fakegce.MIGConfig{Zones: threeZones, Shape: "BALANCED"})
				fallback, policy := s.withFallback(nil)
				tc.trouble(s)
				s.run(policy)
				s.demand.set(3)
				s.within(tc.wait+30*time.Second, "the next pool is asked", func() bool { return fallback.TargetSize() > 0 })
				s.settles(3, time.Minute)
			})
		})
	}
}

func TestABalancedGroupThatNeverLeavesADryZoneGrowsRoundIt(t *testing.T) {
	play(t, func(s *setup) {
		s.gce.SetBehavior(fakegce.Behavior{BlindPlacement: true, PinnedSlots: true})
		s.addMIG(fakegce.MIGConfig{Zones: threeZones, Shape: "BALANCED"})
		s.gce.SetStock(zoneB, machineType, false, 0)
		s.run(regional(nil))
		s.demand.set(6)
		s.settles(6, 15*time.Minute)
	})
}

func TestAnOnDemandRefusalHoldsNeitherReservedNorFlexStartVMs(t *testing.T) {
	for kind, template := range map[string]fakegce.InstanceTemplate{"reserved": {Reservation: "r"}, "flex-start": {FlexStart: true}} {
		for cause, trouble := range map[string]func(*setup){
			"a stock-out": func(s *setup) { s.gce.SetStock(zoneB, machineType, false, 0) },
			"a quota":     func(s *setup) { s.quota(0) },
		} {
			t.Run(kind+", "+cause, func(t *testing.T) {
				play(t, func(s *setup) {
					s.addMIG(fakegce.MIGConfig{Name: "preferred"})
					s.addMIG(fakegce.MIGConfig{Name: "fallback", Template: template})
					trouble(s)
					s.run(tiered(longHolds))
					s.demand.set(4)
					s.settles(4, 80*time.Second)
					assert.Equal(s, 1, s.resizesOf("fallback"), "it is asked for all at once, with no probe")
				})
			})
		}
	}
}

func TestAPreemptedVMIsAwaitedWhicheverSignComesFirst(t *testing.T) {
	for name, behavior := range map[string]fakegce.Behavior{
		"isStable, then the action": {RepairDelay: 50 * time.Second, DeadVMsUnstable: true},
		"both at once":              {RepairDelay: 50 * time.Second},
		"the action, then isStable": {RepairDelay: 50 * time.Second, StableLag: 30 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.gce.SetBehavior(behavior)
				mig := s.addMIG(fakegce.MIGConfig{Size: 4})
				s.run(zonal(nil))
				s.wait(time.Minute)
				mig.Preempt(mig.Instances()[0].Name)
				s.wait(delays.NodeDown)
				s.settles(4, 2*time.Minute)
				assert.Zero(s, s.computeWrites())
			})
		})
	}
}

func TestADeadVMWhoseRepairNeverStartsIsMadeUp(t *testing.T) {
	play(t, func(s *setup) {
		s.gce.SetBehavior(fakegce.Behavior{RepairDelay: 24 * time.Hour})
		mig := s.addMIG(fakegce.MIGConfig{Size: 4})
		s.run(zonal(nil))
		s.wait(time.Minute)
		mig.Preempt(mig.Instances()[0].Name)
		s.wait(delays.NodeDown)
		s.settles(4, 4*time.Minute)
	})
}

func TestAQueuedResizeRequestIsNamedAndLeftAlone(t *testing.T) {
	for name, granted := range map[string]bool{"granted": true, "cancelled": false} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				mig := s.addMIG(fakegce.MIGConfig{Size: 3})
				policy := s.run(zonal(nil))
				s.wait(time.Minute)
				mig.QueueResizeRequest(2)
				s.demand.set(8)
				s.throughout(15*time.Minute, "it is ready, and counts what runs", func() bool { return policy.Status().Ready && policy.Status().Count == 3 })
				assert.Zero(s, s.computeWrites())
				assert.Len(s, s.Log.Lines("[warn]", "resize request", "2 VMs"), 1)

				s.demand.set(2)
				s.settles(2, 2*time.Minute)
				mig.EndResizeRequest(granted)
				s.demand.set(8)
				s.settles(8, 3*time.Minute)
				assert.Empty(s, s.Log.Lines("refused"))
			})
		})
	}
}

func TestABulkGroupGrowsOnlyFromZeroAndSaysSo(t *testing.T) {
	play(t, func(s *setup) {
		bulk := s.addMIG(fakegce.MIGConfig{Name: "preferred", Bulk: true})
		s.addMIG(fakegce.MIGConfig{Name: "fallback"})
		s.run(tiered(nil))
		s.demand.set(4)
		s.settles(4, 2*time.Minute)
		s.demand.set(6)
		s.settles(6, 2*time.Minute)
		assert.Equal(s, []int{4, 1}, []int{bulk.Running(), s.resizesOf("preferred")})
		assert.Len(s, s.Log.Lines("[warn]", "BULK", "only from"), 1)
		assert.Empty(s, s.Log.Lines("refused"))
	})
}
