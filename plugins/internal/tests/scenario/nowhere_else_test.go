package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

func TestOneCallOftenFindsTheZoneThatHasStockAgain(t *testing.T) {
	withEachStrategy(t, func(s *setup, check virtual.Check) {
		s.aws.SetStock(fakeaws.EC2Offering{}, 0)
		s.run(checked(s.instant(keys{"instance_types": "m5.large,m6i.large", "subnet_ids": "subnet-0,subnet-1,subnet-2,subnet-3"}), check))
		s.demand.set(8)
		s.wait(5 * time.Minute)

		s.world.ResetCalls()
		s.wait(8 * time.Minute)
		assert.GreaterOrEqual(s, s.calls("CreateFleet"), 12, "one in 40 seconds")
		assert.LessOrEqual(s, s.calls("CreateFleet"), 16, "one in 32 seconds")

		s.aws.SetStock(fakeaws.EC2Offering{Zone: fourZones[2]}, -1)
		s.within(41*time.Second, "all is launched", func() bool { return s.aws.CountInstances() == 8 })
	})
}

func TestABalancedGroupGrowsRoundRepairsInADryZone(t *testing.T) {
	play(t, func(s *setup) {
		stock := func(vms int, zones ...string) {
			for _, zone := range zones {
				s.gce.SetStock(zone, machineType, true, vms)
			}
		}
		mig := s.addMIG(fakegce.MIGConfig{Zones: threeZones, Shape: "BALANCED", Size: 6, Template: fakegce.InstanceTemplate{Spot: true}})
		s.demand.set(6)
		s.run(regional(nil))
		s.wait(time.Minute)

		for _, dry := range threeZones[:2] {
			stock(0, dry)
			for _, vm := range mig.Instances() {
				if vm.Zone == dry {
					mig.Preempt(vm.Name)
				}
			}
			s.within(time.Minute, "the other zones make them up", func() bool { return mig.Running() == 6 })
			s.wait(delays.NodeDown)
			s.settles(6, 2*time.Minute)
		}

		// Every repair is now in the last zone, and the others have refused before.
		stock(0, threeZones[2])
		mig.PreemptAll()
		s.wait(10 * time.Minute)
		stock(-1, threeZones[0])
		s.within(3*time.Minute, "the zone that is back makes them up", func() bool { return mig.Running() == 6 })
		s.settles(6, 3*time.Minute)
	})
}
