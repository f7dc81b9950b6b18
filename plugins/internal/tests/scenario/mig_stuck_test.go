package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

func TestAnEvenGroupThatDoesNotRebalanceGrowsRoundADryZoneToo(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 6, Zones: threeZones, NoRedistribution: true})
		s.gce.SetStock(zoneD, machineType, false, 0)
		s.run(regional(nil))
		s.demand.set(10)
		s.settles(10, 5*time.Minute)
		assert.Equal(s, []int{4, 4, 2}, s.perZone(threeZones...))
		assert.Equal(s, 10, mig.TargetSize(), "the refused slots are withdrawn once the goal is met")
	})
}

func TestARepairThatFailsOnAnOldTemplateIsMadeUpFromTheNewOne(t *testing.T) {
	for name, tc := range map[string]struct {
		machineType string
		made        int
	}{
		"of another type":  {machineType: "e2-standard-4", made: 1},
		"of the same type": {machineType: machineType, made: 0},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				mig := s.addMIG(fakegce.MIGConfig{Size: 3})
				s.run(zonal(longHolds))
				mig.Update(fakegce.InstanceTemplate{MachineType: tc.machineType}, 0)
				s.gce.SetStock(zoneB, machineType, false, 0)
				mig.Preempt(mig.Instances()[0].Name)
				s.wait(delays.NodeDown)

				s.settles(2+tc.made, 2*time.Minute)
				assert.Equal(s, 3, mig.TargetSize())
				assert.Equal(s, tc.made, s.calls("resize"))
				assert.Len(s, s.Log.Lines("[warn]", "old template", "ZONE_RESOURCE_POOL_EXHAUSTED"), tc.made)
			})
		})
	}
}

func TestABulkGroupThatWaitsIsCancelledWholeOrNotAtAll(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Bulk: true})
		s.gce.SetStock(zoneB, machineType, false, 3)
		policy := s.run(checked(zonal(nil), aware(s.demand.get, nil)))
		s.demand.set(6)
		s.wait(5 * time.Minute)
		assert.True(s, policy.Status().Ready)
		assert.Len(s, s.Log.Lines("[warn] capacity refused", "class=capacity"), 1)

		s.demand.set(4)
		s.wait(5 * time.Minute)
		assert.Equal(s, []int{6, 1}, []int{mig.TargetSize(), s.computeWrites()}, "it keeps its place")

		s.demand.set(0)
		s.within(time.Minute, "the request is cancelled", func() bool { return mig.TargetSize() == 0 })
	})
}

func TestAGPUQuotaBindsOtherGroupsByTheirGPUs(t *testing.T) {
	play(t, func(s *setup) {
		group := func(name, machineType string, gpus int) (*fakegce.MIG, *gauge) {
			demand := &gauge{}
			mig := s.addMIG(fakegce.MIGConfig{
				Name: name, Node: cloudtest.NodeConfig{Class: name},
				Template: fakegce.InstanceTemplate{MachineType: machineType, GPUType: "nvidia-tesla-t4", GPUs: gpus},
			})
			s.run(checked(zonal(merged(longHolds, keys{"capacity_group": name, "node_class": name, "mig_name": name})),
				virtual.Check{Strategy: "pass-through", Metric: demand.get}))
			return mig, demand
		}
		s.gce.SetQuota(region, "NVIDIA_T4_GPUS", 3)
		_, refused := group("refused", "n1-standard-8", 4)
		fewer, fewerDemand := group("fewer", "n1-standard-32", 1)
		_, asManyDemand := group("as-many", "n1-standard-4", 4)

		refused.set(1)
		s.wait(time.Minute)
		fewerDemand.set(2)
		asManyDemand.set(1)
		s.wait(30 * time.Second)
		assert.Equal(s, 2, fewer.Running())
		assert.Len(s, s.Log.Lines("heeding another group's refusal", "group=as-many"), 1)
		assert.Empty(s, s.Log.Lines("heeding another group's refusal", "group=fewer"))
	})
}
