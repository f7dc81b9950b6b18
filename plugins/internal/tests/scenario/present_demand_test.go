package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

func withEachStrategy(t *testing.T, story func(s *setup, check virtual.Check)) {
	t.Run("stock", func(t *testing.T) {
		play(t, func(s *setup) { story(s, virtual.Check{Strategy: "pass-through", Metric: s.demand.get}) })
	})
	t.Run("capacity-aware", func(t *testing.T) {
		play(t, func(s *setup) { story(s, aware(s.demand.get, nil)) })
	})
}

func TestALoweredMaxEndsUnfilledGrowth(t *testing.T) {
	withEachStrategy(t, func(s *setup, check virtual.Check) {
		s.addMIG(fakegce.MIGConfig{Size: 4})
		s.quota(4)
		policy := s.run(cooling(checked(zonal(nil), check), time.Minute))
		s.demand.set(40)
		s.wait(6*time.Minute + time.Second)
		assert.Equal(s, 40, s.record(class).Goal)

		policy.SetMax(4)
		s.wait(3 * interval)
		s.quota(-1)
		s.throughout(6*time.Minute, "nothing is launched", func() bool { return s.machines() == 4 })
		assert.Equal(s, 4, s.record(class).Goal)
	})
}

func TestGrowthThatIsStillWantedOutlastsALongRefusal(t *testing.T) {
	withEachStrategy(t, func(s *setup, check virtual.Check) {
		s.addMIG(fakegce.MIGConfig{Size: 4})
		s.quota(4)
		s.run(cooling(checked(zonal(nil), check), time.Minute))
		s.demand.set(8)
		s.wait(10 * time.Minute)
		s.quota(-1)
		s.settles(8, 3*time.Minute+interval)
		assert.Empty(s, s.Log.Lines("lowering goal"))
	})
}

func TestAStoredGoalLaunchesNothingUntilItIsConfirmed(t *testing.T) {
	for name, c := range map[string]struct{ running, peak int }{"with nodes": {4, 5}, "from zero": {0, 5}} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				group := s.addMIG(fakegce.MIGConfig{Size: c.running})
				s.quota(c.running)
				s.run(zonal(nil))
				s.demand.set(100)
				s.wait(interval + 12*time.Second)
				s.Crash()
				s.demand.set(5)
				s.quota(-1)
				s.wait(5 * time.Minute)

				s.Restart()
				s.throughout(3*time.Minute, "only present demand is asked for", func() bool { return group.TargetSize() <= c.peak })
				s.settles(5, time.Second)
			})
		})
	}
}

func TestAfterARestartAGroupWithNoNodeGetsOneSoThatItsMetricsReturn(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{})
		s.quota(0)
		s.run(zonal(nil))
		s.demand.set(20)
		s.wait(interval + 12*time.Second)
		s.Crash()
		s.demand.set(noData)
		s.quota(-1)
		s.Restart()
		s.within(time.Minute, "the wait is named", func() bool { return s.standing("goal_unconfirmed").Kind != "" })
		s.settles(1, 2*time.Minute)
	})
}

func TestADryRegionalGroupIsNotAskedForMoreThanTwiceItsGoal(t *testing.T) {
	play(t, func(s *setup) {
		group := s.addMIG(fakegce.MIGConfig{Zones: []string{zoneB, zoneC, zoneD, region + "-e"}})
		for _, zone := range threeZones {
			s.gce.SetStock(zone, machineType, false, 0)
		}
		s.run(regional(nil))
		s.demand.set(12)
		s.throughout(5*time.Minute, "the size is capped", func() bool { return group.TargetSize() <= 24 })
		assert.Equal(s, "default", s.standing("overshoot_capped").Pool)
		assert.NotNil(s, s.record(class).Blocked, "a chain must pass the group by")

		for _, zone := range threeZones {
			s.gce.SetStock(zone, machineType, false, -1)
		}
		s.settles(12, 10*time.Minute)
	})
}
