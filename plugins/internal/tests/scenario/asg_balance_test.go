package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

// lopsided grows a group of two zones to 5 and 1, while the second is out of stock.
func (s *setup) lopsided(config fakeaws.ASGConfig) (*fakeaws.ASG, *virtual.Running) {
	config.Zones, config.Desired = fourZones[:2], 2
	group, policy := s.asg(config)
	s.aws.AllowOnly(fakeaws.StockASGActions()...)
	s.aws.SetStock(fakeaws.EC2Offering{Zone: fourZones[1]}, 0)
	running := s.run(policy)
	s.demand.set(6)
	s.settles(6, 2*time.Minute)
	require.Equal(s, []int{5, 1}, s.perZone(fourZones[:2]...))
	return group, running
}

func TestWhatAnASGLaunchesToEvenOutItsZonesIsTakenInAndTheSurplusDrained(t *testing.T) {
	play(t, func(s *setup) {
		group, _ := s.lopsided(fakeaws.ASGConfig{})
		s.aws.SetStock(fakeaws.EC2Offering{Zone: fourZones[1]}, -1)
		s.wait(8 * time.Minute)
		assert.Zero(s, group.Rebalanced(), "machines that AWS ended undrained")
		assert.Equal(s, []int{3, 3}, s.perZone(fourZones[:2]...))
		assert.Equal(s, 6, group.Desired())
		assert.Empty(s, s.Log.Lines("[warn]", "AZRebalance"))
	})
}

func TestAnUnevenASGIsWatchedBetweenEvaluations(t *testing.T) {
	play(t, func(s *setup) {
		group, running := s.lopsided(fakeaws.ASGConfig{})
		running.Rename(func(p *virtual.Policy) { p.Interval = 5 * time.Minute })
		s.wait(11 * time.Minute)
		s.aws.SetStock(fakeaws.EC2Offering{Zone: fourZones[1]}, -1)
		s.wait(20 * time.Minute)
		assert.Zero(s, group.Rebalanced())
		assert.Equal(s, []int{3, 3}, s.perZone(fourZones[:2]...))

		s.world.ResetCalls()
		s.wait(5 * time.Minute)
		assert.LessOrEqual(s, s.calls("DescribeAutoScalingGroups"), 2, "an even group is left in peace")
	})
}

func TestAnUnevenASGIsWatchedWhileNomadHangs(t *testing.T) {
	for _, after := range []time.Duration{50 * time.Second, 60 * time.Second, 70 * time.Second} {
		t.Run(after.String(), func(t *testing.T) {
			play(t, func(s *setup) {
				group, _ := s.lopsided(fakeaws.ASGConfig{})
				lift := s.world.Inject(cloudtest.Fault{Service: fakenomad.Service, Hang: true})
				s.wait(after)
				s.aws.SetStock(fakeaws.EC2Offering{Zone: fourZones[1]}, -1)
				var launchedAt time.Time
				s.world.OnMachineStart(func(m cloudtest.Machine) { launchedAt = m.Started })
				s.within(10*time.Minute, "AWS launches ahead", func() bool { return !launchedAt.IsZero() })
				assert.Less(s, s.within(time.Minute, "that is taken in", func() bool { return group.Desired() > 6 }), 20*time.Second)
				s.wait(5 * time.Minute)
				lift()
				s.settles(6, 5*time.Minute)
				assert.Zero(s, group.Rebalanced())
			})
		})
	}
}

func TestWatchingAnUnevenASGLeavesTimeToDrainWhenEveryReadIsSlow(t *testing.T) {
	play(t, func(s *setup) {
		s.lopsided(fakeaws.ASGConfig{})
		s.demand.set(5)
		s.within(time.Minute, "a node drains", func() bool { return len(s.nodes(draining)) == 1 })
		s.world.Inject(cloudtest.Fault{Op: "nodes.list", Delay: 6 * time.Second})
		s.world.Inject(cloudtest.Fault{Op: "DescribeAutoScalingGroups", Delay: 4 * time.Second})
		s.within(5*time.Minute, "it is ended", s.hasMachines(5))
	})
}

func TestAnUnevenASGAtItsMaximumSizeSaysThatItCannotBeProtected(t *testing.T) {
	play(t, func(s *setup) {
		s.lopsided(fakeaws.ASGConfig{Max: 6})
		assert.Len(s, s.Log.Lines("[warn]", "condition=uneven_at_max"), 1)
	})
}

func TestScaleInKeepsAnASGsOnDemandRatio(t *testing.T) {
	for name, config := range map[string]fakeaws.ASGConfig{
		"a base":                  {OnDemandBase: 3},
		"a share":                 {OnDemandPercent: 50},
		"both, in two zones":      {OnDemandBase: 1, OnDemandPercent: 25, Zones: fourZones[:2]},
		"a share, in three zones": {OnDemandPercent: 30, Zones: fourZones[:3]},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				config.Market, config.Desired = fakeaws.Spot, 12
				group, policy := s.asg(config)
				// Some victims take longer, so that they cannot all go together.
				for _, m := range s.world.Machines() {
					if m.Spot {
						s.nomad.Place(m.NodeID, cloudtest.Alloc{Type: "batch", RunFor: 3 * time.Minute})
					}
				}
				policy.Target = merged(policy.Target, oldestFirst)
				s.run(policy)
				s.world.OnMachineStart(func(m cloudtest.Machine) { s.Errorf("%s was launched to restore the ratio", m.ID) })
				for _, demand := range []int{7, 4} {
					s.demand.set(float64(demand))
					s.settles(demand, 6*time.Minute)
				}
				assert.Zero(s, group.Rebalanced())
			})
		})
	}
}

func TestWhatAnASGLaunchesToRestoreItsRatioIsTakenIn(t *testing.T) {
	play(t, func(s *setup) {
		group, policy := s.asg(fakeaws.ASGConfig{Market: fakeaws.Spot, OnDemandPercent: 50, Desired: 2})
		s.aws.SetStock(fakeaws.EC2Offering{Market: fakeaws.Spot}, 0)
		s.run(policy)
		s.demand.set(8)
		s.wait(3 * time.Minute)
		s.demand.set(5)
		s.settles(5, 3*time.Minute)
		require.Equal(s, 1, s.spot())

		s.aws.SetStock(fakeaws.EC2Offering{Market: fakeaws.Spot}, -1)
		s.wait(8 * time.Minute)
		s.settles(5, time.Second)
		assert.Equal(s, 2, s.spot())
		assert.Zero(s, group.Rebalanced())
	})
}

func TestAWeightedMachineLaunchedAheadIsTakenIn(t *testing.T) {
	play(t, func(s *setup) {
		group, policy := s.asg(fakeaws.ASGConfig{Zones: fourZones[:2], Types: []fakeaws.ASGType{{Name: "m5.xlarge", Weight: 2}}})
		s.aws.AllowOnly(fakeaws.StockASGActions()...)
		s.aws.SetStock(fakeaws.EC2Offering{Zone: fourZones[1]}, 0)
		// Rounding keeps the group above its desired capacity throughout.
		s.demand.set(7)
		s.run(policy)
		s.wait(10 * time.Minute)
		s.aws.SetStock(fakeaws.EC2Offering{Zone: fourZones[1]}, -1)
		s.wait(10 * time.Minute)
		assert.Zero(s, group.Rebalanced())
		assert.Equal(s, []int{2, 2}, s.perZone(fourZones[:2]...))
	})
}

func TestScaleInStopsWhereZonesAndRatioCannotBothBeKept(t *testing.T) {
	play(t, func(s *setup) {
		// The base runs in one zone, and all of the spot in the other.
		group, policy := s.asg(fakeaws.ASGConfig{Zones: fourZones[:2], Market: fakeaws.Spot, OnDemandBase: 3, Suspended: []string{"AZRebalance"}})
		for i, size := range []int{3, 6} {
			s.aws.SetStock(fakeaws.EC2Offering{Zone: fourZones[i]}, -1)
			s.aws.SetStock(fakeaws.EC2Offering{Zone: fourZones[1-i]}, 0)
			group.SetDesired(size)
			s.wait(2 * time.Minute)
		}
		s.aws.SetStock(fakeaws.EC2Offering{Zone: fourZones[0]}, -1)
		group.Resume("AZRebalance")
		s.demand.set(4)
		s.run(policy)
		s.settles(5, 2*time.Minute)
		assert.Zero(s, group.Rebalanced())
	})
}

func TestEveningOutAgainAndAgainIsNoChurn(t *testing.T) {
	play(t, func(s *setup) {
		group, policy := s.asg(fakeaws.ASGConfig{Zones: fourZones[:2], Desired: 2})
		s.aws.SetStock(fakeaws.EC2Offering{Zone: fourZones[1]}, 0)
		s.demand.set(12)
		s.run(policy)
		s.wait(3 * time.Minute)
		for range 5 {
			s.aws.SetStock(fakeaws.EC2Offering{Zone: fourZones[1]}, 1)
			s.wait(3 * time.Minute)
		}
		assert.Zero(s, group.Rebalanced())
		assert.Equal(s, []int{6, 6}, s.perZone(fourZones[:2]...))
		assert.Empty(s, s.Log.Lines("churn_capped"))
	})
}
