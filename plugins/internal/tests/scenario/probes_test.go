package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

func TestAnErrorOfOneOfferingDoesNotStopTheOthers(t *testing.T) {
	for name, c := range map[string]struct {
		policy        keys
		failing       fakeaws.EC2Offering
		code, message string
	}{
		"an unknown error in one zone": {
			keys{"subnet_ids": "subnet-0,subnet-1,subnet-2"}, fakeaws.EC2Offering{Zone: fourZones[0]}, "NeverHeardOf", "No.",
		},
		"a stock-out in the words of a quota": {
			keys{"subnet_ids": "subnet-0,subnet-1"}, fakeaws.EC2Offering{Zone: fourZones[0]},
			"VcpuLimitExceeded", "You have requested more vCPU capacity than your current vCPU limit of 0 allows.",
		},
		"an error of spot in the words of a permission": {
			spotThenOnDemand, fakeaws.EC2Offering{Market: fakeaws.Spot}, "UnauthorizedOperation", "You are not authorized to perform this operation.",
		},
	} {
		t.Run(name, func(t *testing.T) {
			withEachStrategy(t, func(s *setup, check virtual.Check) {
				s.aws.FailLaunches(c.failing, c.code, c.message)
				s.run(checked(s.instant(c.policy), check))
				peak := s.peak()
				s.demand.set(9)
				s.settles(9, 2*time.Minute)
				assert.Equal(s, 9, peak())
			})
		})
	}
}

func TestAWrongScopeDoesNotHoldAnotherPool(t *testing.T) {
	play(t, func(s *setup) {
		first := s.addMIG(fakegce.MIGConfig{Name: "first"})
		second := s.addMIG(fakegce.MIGConfig{Name: "second", Zone: zoneC})
		first.FailCreations(&fakegce.InstanceError{
			Code: "QUOTA_EXCEEDED", Message: "Quota 'N2D_CPUS' exceeded.  Limit: 0.0 in region " + region + ".",
		})
		s.run(zonal(keys{"pool_a": "mig_name=first", "pool_b": "priority=2 mig_name=second zone=" + zoneC}))
		s.demand.set(9)
		s.settles(9, 3*time.Minute)
		assert.Equal(s, 9, second.Running())
		assert.Equal(s, "b", s.standing("hold_probed").Pool)
	})
}

func TestProbesOfARealQuotaAreFewAndSmall(t *testing.T) {
	play(t, func(s *setup) {
		s.aws.SetQuota(awsRegion, "m5.large", fakeaws.OnDemand, 0)
		s.run(s.instant(keys{"instance_types": "m5.large,m6i.large,c5.large", "subnet_ids": "subnet-0,subnet-1,subnet-2,subnet-3"}))
		s.demand.set(9)
		s.wait(10 * time.Minute)
		assert.LessOrEqual(s, s.world.Count(cloudtest.Match{Op: "CreateFleet"}), 10*8)
		assert.Len(s, s.Log.Lines("[warn]"), 1)
	})
}
