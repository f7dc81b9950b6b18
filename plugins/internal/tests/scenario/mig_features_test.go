package scenario

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

func TestAFlexStartVMKeepsItsPlaceInTheQueue(t *testing.T) {
	play(t, func(s *setup) {
		flexStart := fakegce.InstanceTemplate{FlexStart: true}
		mig := s.addMIG(fakegce.MIGConfig{Template: flexStart})
		s.gce.SetStockFor(zoneB, flexStart, 0)
		policy := s.run(zonal(nil))
		s.demand.set(2)
		s.wait(9 * time.Minute)
		assert.Empty(s, s.Log.Lines("refused"), "waiting is normal")
		s.wait(20 * time.Minute)
		assert.True(s, policy.Status().Ready)
		assert.Len(s, s.Log.Lines("[warn] capacity refused", "code=LaunchTimeout"), 1)
		assert.Equal(s, 2, mig.TargetSize())
		assert.Zero(s, s.calls("deleteInstances"))

		s.gce.SetStockFor(zoneB, flexStart, -1)
		s.settles(2, 3*time.Minute)
	})
}

func TestARolloutIsNeitherCountedTwiceNorTrimmed(t *testing.T) {
	for name, quota := range map[string]int{"with room": 100, "stuck on the quota": 4} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				mig := s.addMIG(fakegce.MIGConfig{Size: 4})
				s.quota(quota)
				policy := s.run(zonal(nil))
				s.wait(time.Minute)
				mig.Update(fakegce.InstanceTemplate{DiskGB: 20}, 2)
				s.throughout(15*time.Minute, "ready with four", func() bool { return policy.Status().Ready && policy.Status().Count == 4 })
				assert.Zero(s, s.world.Count(cloudtest.Match{Service: fakegce.Service, WritesOnly: true}))
				assert.Zero(s, s.calls("node.drain"))
			})
		})
	}
}

func TestStandbyVMsAreNotCapacity(t *testing.T) {
	withEachQuirk(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 2, Stopped: 2, Suspended: 1, ScaleOutPool: true})
		policy := s.run(zonal(nil))
		assert.EqualValues(s, 2, policy.Status().Count)
		s.demand.set(6)
		s.settles(6, 5*time.Minute)
		s.demand.set(1)
		s.settles(1, 3*time.Minute)
		assert.Equal(s, 1, mig.TargetSize())
		assert.Len(s, mig.Instances(), 4)
	})
}

func TestADeadVMThatIsNotRepairedIsReplacedAndLeftAlone(t *testing.T) {
	for _, unstable := range []bool{false, true} {
		t.Run(fmt.Sprint("the group reads as unstable: ", unstable), func(t *testing.T) {
			play(t, func(s *setup) {
				s.gce.SetBehavior(fakegce.Behavior{DeadVMsUnstable: unstable})
				mig := s.addMIG(fakegce.MIGConfig{Size: 3, NoRepair: true})
				s.run(zonal(nil))
				s.wait(time.Minute)
				mig.Preempt(mig.Instances()[0].Name)
				s.wait(delays.NodeDown)
				s.settles(3, 2*time.Minute)
				assert.Equal(s, 4, mig.TargetSize())
			})
		})
	}
}

func TestAnAttachedAutoscalerIsNamed(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 3, Zones: threeZones, Autoscaled: true})
		policy := s.run(regional(nil))
		s.demand.set(6)
		s.wait(10 * time.Minute)
		assert.Len(s, s.Log.Lines("[warn]", "GCE autoscaler"), 1)
		assert.Len(s, s.Log.Lines("[error] capacity refused", "class=config", "conditionNotMet"), 1)
		assert.True(s, policy.Status().Ready)
		assert.Zero(s, cooldowns(policy))
	})
}

func TestAZonalGroupGrowsOnlyIfItsAutoscalerIsKnownToBeOff(t *testing.T) {
	for name, tc := range map[string]struct {
		off, stockRole bool
		want           int
		advice         string
	}{
		"on":         {want: 3, advice: "set its mode to OFF"},
		"off":        {off: true, want: 6},
		"unreadable": {stockRole: true, want: 3, advice: "grant compute.autoscalers.get"},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.gce.SetBehavior(fakegce.Behavior{ZonalAutoscalerOverrides: true, StockRole: tc.stockRole})
				s.addMIG(fakegce.MIGConfig{Size: 3, Autoscaled: true, AutoscalerOff: tc.off})
				s.run(zonal(nil))
				s.demand.set(6)
				s.wait(2 * time.Minute)
				s.settles(tc.want, time.Second)
				if tc.advice == "" {
					assert.Empty(s, s.Log.Lines("[warn]"))
				} else {
					assert.Len(s, s.Log.Lines("[warn]", tc.advice), 1)
				}
			})
		})
	}
}

func TestARegionalGroupGrowsRoundADryZoneAndShrinksInEvenSets(t *testing.T) {
	withEachQuirk(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 3, Zones: threeZones, PageSize: 4})
		s.gce.SetStock(zoneD, machineType, false, 0)
		policy := s.run(regional(nil))

		s.demand.set(11)
		s.settles(11, 5*time.Minute)
		assert.Equal(s, []int{5, 5, 1}, s.perZone(threeZones...))
		assert.EqualValues(s, 11, policy.Status().Count)

		s.demand.set(6)
		s.settles(6, 3*time.Minute)
		s.gce.SetStock(zoneD, machineType, false, -1)
		s.wait(5 * time.Minute) // The parked slots fill, and the surplus is drained.
		s.settles(6, time.Minute)
		assert.Equal(s, []int{2, 2, 2}, s.perZone(threeZones...))

		s.demand.set(1)
		s.settles(1, 3*time.Minute)
	})
}

func TestARegionalGroupWaitsForItsSlowestZone(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 9, Zones: threeZones})
		for _, instance := range mig.Instances() {
			if instance.Zone == zoneC {
				s.nomad.Place(instance.NodeID, cloudtest.Alloc{Type: "batch", RunFor: 8 * time.Minute})
			}
		}
		s.run(regional(nil))
		s.demand.set(3)
		s.wait(5 * time.Minute)
		assert.Equal(s, []int{2, 3, 2}, s.perZone(threeZones...))
		s.settles(3, 5*time.Minute)
	})
}

func TestAStatefulSlotIsNeverDeleted(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 4, Stateful: true})
		s.run(zonal(nil))
		s.gce.SetStock(zoneB, machineType, false, 0)
		mig.Preempt(mig.Instances()[0].Name)
		s.wait(2 * time.Minute)
		s.demand.set(1)
		s.settles(1, 3*time.Minute)
		assert.Equal(s, 2, mig.TargetSize())
	})
}
