package scenario

import (
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

const twoEvaluations = 2*interval + time.Second

var (
	// slowBoots are spread out, so that evaluations fall between the joins of one launch.
	slowBoots = func() cloudtest.Config {
		config := cloudtest.Config{Delays: delays}
		config.Delays.Join, config.Delays.Jitter = 3*time.Minute, 0.3
		return config
	}()
	// slowToDrain nodes drain until the deadline.
	slowToDrain = cloudtest.NodeConfig{Work: []cloudtest.Alloc{{Unmovable: true}}}

	onUtilisation = keys{"mode": "target-value", "target": "100"}
)

// eachMode plays the story with a count and with a utilisation as the metric,
// alone and in a chain of two MIGs that starts with the given sizes.
func eachMode(t *testing.T, node cloudtest.NodeConfig, first, second int, story func(s *setup, requested func() int)) {
	for _, mode := range []string{"pass-through", "target-value"} {
		for _, chained := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s chained=%t", mode, chained), func(t *testing.T) {
				playWith(t, slowBoots, nil, func(s *setup) {
					check := aware(s.demand.get, nil)
					if mode == "target-value" {
						check = aware(s.utilisation, onUtilisation)
					}
					story(s, s.runMIGs(chained, node, first, second, check))
				})
			})
		}
	}
}

// runMIGs runs one MIG of both sizes, or a chain of two whose first takes up to five.
func (s *setup) runMIGs(chained bool, node cloudtest.NodeConfig, first, second int, checks ...virtual.Check) (requested func() int) {
	if !chained {
		group := s.addMIG(fakegce.MIGConfig{Size: first + second, Node: node})
		s.run(checked(zonal(nil), checks...))
		return group.TargetSize
	}
	a, b := s.addMIG(fakegce.MIGConfig{Name: "a", Size: first, Node: node}), s.addMIG(fakegce.MIGConfig{Name: "b", Size: second, Node: node})
	for _, name := range []string{"a", "b"} {
		policy := zonal(keys{"capacity_group": name, "mig_name": name})
		for _, check := range checks {
			check.Config = merged(check.Config, keys{"capacity_group": name, "chain": "a:0-5, b"})
			policy.Checks = append(policy.Checks, check)
		}
		s.run(policy)
		s.wait(3 * time.Second)
	}
	return func() int { return a.TargetSize() + b.TargetSize() }
}

func TestASecondRiseDoesNotWaitForTheFirstToBoot(t *testing.T) {
	eachMode(t, cloudtest.NodeConfig{}, 2, 0, func(s *setup, requested func() int) {
		peak := s.peak()
		for _, demand := range []int{4, 8, 12} {
			s.demand.set(float64(demand))
			s.within(twoEvaluations, "the rise reaches the cloud", func() bool { return requested() == demand })
			s.wait(2 * interval)
		}
		require.Equal(s, 2, s.joined())
		s.settles(12, 5*time.Minute)
		assert.Equal(s, 12, peak())
		assert.Empty(s, s.Log.Lines("[warn]"))
	})
}

func TestARiseDuringALongDrainTakesItBack(t *testing.T) {
	eachMode(t, slowToDrain, 2, 4, func(s *setup, requested func() int) {
		peak := s.peak()
		s.demand.set(3)
		s.wait(5 * time.Minute)
		require.Len(s, s.nodes(draining), 3)

		s.demand.set(5)
		s.within(twoEvaluations, "two are back at work", func() bool { return s.joined() == 5 })
		s.demand.set(8)
		s.within(twoEvaluations, "the third is, and two more are asked for", func() bool { return s.joined() == 6 && requested() == 8 })
		s.settles(8, 5*time.Minute)
		assert.Equal(s, 8, peak())
	})
}

func TestNothingIsLoweredWhileMachinesBoot(t *testing.T) {
	eachMode(t, cloudtest.NodeConfig{}, 3, 2, func(s *setup, _ func() int) {
		s.demand.set(9)
		s.wait(twoEvaluations)
		s.demand.set(2)
		s.throughout(90*time.Second, "no node drains", func() bool { return s.calls("node.drain") == 0 })
		s.settles(2, 8*time.Minute)
	})
}

func TestWavesForLongerThanLaunchTimeoutDoNotOvershoot(t *testing.T) {
	playWith(t, slowBoots, nil, func(s *setup) {
		group := s.addMIG(fakegce.MIGConfig{Size: 2})
		s.run(checked(zonal(keys{"launch_timeout": "5m"}), aware(s.utilisation, onUtilisation)))
		for demand := 3; demand <= 12; demand++ {
			s.demand.set(float64(demand))
			s.wait(time.Minute)
			require.Equal(s, demand, group.TargetSize())
		}
	})
}

func TestAThresholdAddsItsStepOnceForEachWave(t *testing.T) {
	for _, chained := range []bool{false, true} {
		t.Run(fmt.Sprint("chained=", chained), func(t *testing.T) {
			playWith(t, slowBoots, nil, func(s *setup) {
				step := func(from, delta string) virtual.Check {
					return aware(s.utilisation, keys{"mode": "threshold", "lower_bound": from, "delta": delta, "within_bounds_trigger": "1"})
				}
				requested := s.runMIGs(chained, cloudtest.NodeConfig{}, 2, 0, step("101", "4"), step("400", "10"))
				s.wait(interval)
				peak := s.peak()
				s.demand.set(6)
				s.settles(6, 5*time.Minute)
				assert.Equal(s, 6, peak())

				s.demand.set(10)
				s.wait(time.Minute)
				require.Equal(s, 10, requested())
				s.demand.set(24)
				s.within(twoEvaluations, "the larger step reaches the cloud", func() bool { return requested() == 16 })
			})
		})
	}
}

func TestAScaleFromAnotherStrategyBringsTheWaitBack(t *testing.T) {
	playWith(t, slowBoots, nil, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 2})
		policy, peak := s.run(checked(zonal(nil), aware(s.utilisation, onUtilisation), targetValue(s.utilisation))), s.peak()
		s.demand.set(4)
		s.wait(4 * interval)
		assert.False(s, policy.Status().Ready)
		require.Len(s, policy.Scales(), 2)
		assert.ErrorContains(s, policy.Scales()[1].Err, "yet to join")
		s.settles(4, 5*time.Minute)
		assert.Equal(s, 4, peak())
	})
}

func TestWhatStillMakesAGroupWait(t *testing.T) {
	t.Run("an operator's drain", func(t *testing.T) {
		play(t, func(s *setup) {
			s.addMIG(fakegce.MIGConfig{Size: 2, Node: slowToDrain})
			policy := s.run(checked(zonal(nil), aware(s.demand.get, nil)))
			s.wait(twoEvaluations)
			s.nomad.Drain(s.nomad.Nodes()[0].ID, api.DrainSpec{}, nil)
			s.wait(interval)
			assert.False(s, policy.Status().Ready)
		})
	})
	t.Run("a check that has stopped running", func(t *testing.T) {
		playWith(t, slowBoots, nil, func(s *setup) {
			s.addMIG(fakegce.MIGConfig{Size: 2})
			policy := s.run(checked(zonal(nil), aware(s.demand.get, nil)))
			s.demand.set(4)
			s.wait(twoEvaluations)
			assert.True(s, policy.Status().Ready)
			s.demand.set(noData)
			s.within(time.Minute, "the group waits", func() bool { return !policy.Status().Ready })
		})
	})
	t.Run("the first release's strategy, which multiplies machines that boot", func(t *testing.T) {
		playWith(t, slowBoots, nil, func(s *setup) {
			group := s.addMIG(fakegce.MIGConfig{Size: 2})
			policy := s.run(zonal(nil))
			s.ledger().PutDemand(s.Context(), ledger.Demand{Group: class, Wanted: 4}, time.Minute)
			group.Resize(4)
			s.wait(twoEvaluations)
			assert.False(s, policy.Status().Ready)
		})
	})
}
