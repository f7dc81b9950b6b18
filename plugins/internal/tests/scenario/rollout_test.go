package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

var (
	rollingOut = keys{"replace_outdated": "true"}
	newImage   = fakegce.InstanceTemplate{}
)

// oldMachines gives how many of the machines that run now are still there.
func (s *setup) oldMachines() func() int {
	old := map[string]bool{}
	for _, m := range s.world.Machines() {
		old[m.ID] = true
	}
	return func() (left int) {
		for _, m := range s.world.Machines() {
			if old[m.ID] {
				left++
			}
		}
		return left
	}
}

// rollsOut waits for the old machines to go, with never fewer nodes at work than least.
func (s *setup) rollsOut(left func() int, least int, limit time.Duration) {
	s.Helper()
	s.within(limit, "the old machines are gone", func() bool {
		require.GreaterOrEqual(s, s.joined(), least)
		return left() == 0
	})
}

func TestANewImageGoesThroughAGroupWithinTheBudget(t *testing.T) {
	for name, extra := range map[string]keys{
		"by default": nil, "with an empty selector": {"node_selector_strategy": "empty"}, "with a short deadline": {"node_drain_deadline": "1s"},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				mig := s.addMIG(fakegce.MIGConfig{Size: 8})
				policy := s.run(checked(zonal(merged(rollingOut, keys{"replace_budget": "25%"}, extra)), aware(s.demand.get, nil)))
				left, peak := s.oldMachines(), s.peak()
				mig.SetTemplate(newImage, batch)
				s.within(time.Minute, "it has begun", func() bool { return s.record(class).Replacement.Underway == 2 })
				assert.Equal(s, 8, s.record(class).Replacement.Outdated)
				s.within(15*time.Minute, "the old machines are gone", func() bool {
					require.GreaterOrEqual(s, s.joined(), 8)
					require.EqualValues(s, 8, policy.Status().Count)
					return left() == 0
				})
				s.settles(8, time.Minute)
				assert.LessOrEqual(s, peak(), 12, "two ahead, and two being deleted")
				assert.Empty(s, policy.Scales())
				assert.Zero(s, s.record(class).Replacement)
			})
		})
	}
}

func TestOutdatedMachinesAreOnlyCountedAndPreferredUnlessConfigured(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 2})
		s.run(zonal(keys{"node_selector_strategy": "newest_create_index"}))
		left := s.oldMachines()
		mig.SetTemplate(newImage, batch)
		s.demand.set(4)
		s.settles(4, 2*time.Minute)
		assert.Equal(s, 2, left())
		assert.Equal(s, 2, s.record(class).Replacement.Outdated)
		s.demand.set(2)
		s.settles(2, 2*time.Minute)
		assert.Zero(s, left())
	})
}

func TestABadImageCostsOneBudgetAndNoWork(t *testing.T) {
	for why, node := range map[string]cloudtest.NodeConfig{"did not join": {NeverJoin: true}, "lacks a healthy": {Class: class, BrokenDriver: true}} {
		for _, joinTimeout := range []string{"", "3m"} {
			t.Run(why+joinTimeout, func(t *testing.T) {
				play(t, func(s *setup) {
					mig := s.addMIG(fakegce.MIGConfig{Size: 6})
					s.run(zonal(merged(rollingOut, keys{"replace_budget": "2", "node_join_timeout": joinTimeout})))
					left, launched := s.oldMachines(), 0
					s.world.OnMachineStart(func(cloudtest.Machine) { launched++ })
					mig.SetTemplate(newImage, node)
					s.wait(15 * time.Minute)
					assert.Contains(s, s.standing("rollout_stopped").Message, why)

					s.Restart()
					s.wait(75 * time.Minute)
					assert.Equal(s, []int{6, 2}, []int{left(), launched})
					assert.Equal(s, 6, s.joined())

					mig.SetTemplate(newImage, batch)
					s.rollsOut(left, 6, 15*time.Minute)
				})
			})
		}
	}
}

func TestAUtilisationThatReplacementsDiluteScalesNothingIn(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 8})
		s.run(checked(zonal(merged(rollingOut, keys{"replace_budget": "2"})), targetValue(s.utilisation)))
		left := s.oldMachines()
		mig.SetTemplate(newImage, cloudtest.NodeConfig{Class: class, BrokenDriver: true})
		s.throughout(10*time.Minute, "the old machines work", func() bool { return left() == 8 })
	})
}

func TestAnImageThatIsRepairedDuringAStepIsNotBlamedForTheBadOne(t *testing.T) {
	for name, node := range map[string]cloudtest.NodeConfig{"never joins": {NeverJoin: true}, "broken driver": {Class: class, BrokenDriver: true}} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				mig := s.addMIG(fakegce.MIGConfig{Size: 3})
				s.run(zonal(merged(rollingOut, keys{"node_join_timeout": "3m"})))
				left := s.oldMachines()
				mig.SetTemplate(newImage, node)
				s.within(time.Minute, "it has begun", func() bool { return s.machines() == 4 })
				mig.SetTemplate(newImage, batch)
				s.rollsOut(left, 3, 20*time.Minute)
			})
		})
	}
}

func TestAMachineOfAnEarlierImageThatNeverJoinedStopsNoRollout(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 3})
		s.run(zonal(merged(rollingOut, keys{"launch_timeout": "2m", "node_join_timeout": "5m"})))
		left := s.oldMachines()
		mig.SetTemplate(newImage, cloudtest.NodeConfig{NeverJoin: true})
		s.wait(4*time.Minute + 30*time.Second)
		mig.SetTemplate(newImage, cloudtest.NodeConfig{Class: class, JoinAfter: 100 * time.Second})
		s.rollsOut(left, 3, 20*time.Minute)
	})
}

func TestARefusalStopsARolloutWithTheOldMachinesAtWork(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 3})
		_, policy := s.withFallback(merged(rollingOut, keys{"pool_first": "priority=1"}))
		s.run(policy)
		left := s.oldMachines()
		s.gce.SetStock(zoneB, machineType, false, 0)
		mig.SetTemplate(newImage, batch)
		s.within(2*time.Minute, "it says so", func() bool { return s.standing("rollout_stopped").Kind != "" })
		s.settles(3, time.Second)
		assert.Equal(s, 3, left())

		s.gce.SetStock(zoneB, machineType, false, -1)
		s.rollsOut(left, 3, 10*time.Minute)
		assert.Equal(s, 3, mig.Running())
	})
}

func TestARolloutOutlastsARestartAtAnyMoment(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 4})
		s.run(zonal(rollingOut))
		left, launched := s.oldMachines(), 0
		s.world.OnMachineStart(func(cloudtest.Machine) { launched++ })
		mig.SetTemplate(newImage, batch)
		for range 40 {
			s.throughout(23*time.Second, "the demand is covered", func() bool { return s.joined() >= 4 })
			s.Restart()
		}
		s.rollsOut(left, 4, 5*time.Minute)
		s.settles(4, time.Minute)
		assert.Equal(s, 4, launched)
	})
}

func TestAChangeOfDemandGoesBeforeARollout(t *testing.T) {
	for _, demand := range []int{2, 7} {
		t.Run("", func(t *testing.T) {
			play(t, func(s *setup) {
				mig := s.addMIG(fakegce.MIGConfig{Size: 4})
				s.run(zonal(rollingOut))
				left := s.oldMachines()
				mig.SetTemplate(newImage, batch)
				s.within(time.Minute, "it has begun", func() bool { return s.machines() == 5 })
				s.demand.set(float64(demand))
				s.within(70*time.Second, "the demand is met", func() bool { return s.joined() == demand })
				s.rollsOut(left, demand, 10*time.Minute)
				s.settles(demand, time.Minute)
			})
		})
	}
}

func TestBatchWorkOnAnOutdatedNodeEndsAndHoldsUpOnlyItsShareOfTheBudget(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 4})
		busy := s.nomad.Nodes()[0]
		s.nomad.Place(busy.ID, cloudtest.Alloc{Type: "batch", RunFor: time.Hour})
		s.run(zonal(merged(rollingOut, keys{"replace_budget": "2", "node_drain_deadline": "1m"})))
		left := s.oldMachines()
		mig.SetTemplate(newImage, batch)
		s.within(15*time.Minute, "the others are replaced", func() bool { return left() == 1 })
		s.demand.set(5)
		s.wait(30 * time.Minute)
		assert.Len(s, s.nodes(cordoned), 1, "growth does not take the drain back")
		s.settles(5, 30*time.Minute)
		assert.False(s, s.alive(busy))
		assert.Empty(s, s.nomad.StoppedBatch())
	})
}

func TestTheNextStepWaitsUntilTheDisplacedServicesRun(t *testing.T) {
	play(t, func(s *setup) {
		idle := cloudtest.NodeConfig{Class: class, Idle: true}
		mig := s.addMIG(fakegce.MIGConfig{Size: 3, Node: idle})
		s.nomad.Submit(fakenomad.Job{ID: "web", Type: "service", Count: 3, CPU: 3000, StartAfter: 4 * time.Minute})
		s.wait(5 * time.Minute)
		s.run(zonal(rollingOut))
		left := s.oldMachines()
		mig.SetTemplate(newImage, idle)
		s.within(3*time.Minute, "one is replaced", func() bool { return left() == 2 })
		s.throughout(3*time.Minute, "the next waits", func() bool { return s.machines() == 3 && left() == 2 })
		assert.Equal(s, "the displaced services to run", s.record(class).Replacement.Waiting)
		s.rollsOut(left, 3, 15*time.Minute)
	})
}

func TestARegionalGroupIsRolledOutThoughItsZonesMustStayEven(t *testing.T) {
	for _, size := range []int{6, 7} {
		t.Run("", func(t *testing.T) {
			play(t, func(s *setup) {
				mig := s.addMIG(fakegce.MIGConfig{Size: size, Zones: threeZones})
				s.run(regional(rollingOut))
				left := s.oldMachines()
				mig.SetTemplate(newImage, batch)
				s.rollsOut(left, size-1, 30*time.Minute)
				s.settles(size, 2*time.Minute)
			})
		})
	}
}

func TestAPoolAtItsMaxIsRolledOutInPlace(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 3})
		policy := s.run(zonal(merged(rollingOut, keys{"pool_only": "max=3"})))
		left, peak := s.oldMachines(), s.peak()
		mig.SetTemplate(newImage, batch)
		s.rollsOut(left, 2, 15*time.Minute)
		s.settles(3, 2*time.Minute)
		assert.Equal(s, 3, peak())
		assert.Empty(s, policy.Scales())

		left = s.oldMachines()
		mig.SetTemplate(newImage, cloudtest.NodeConfig{Class: class, BrokenDriver: true})
		s.wait(20 * time.Minute)
		assert.Equal(s, 2, left())
		assert.Contains(s, s.standing("rollout_stopped").Message, "lacks a healthy")
	})
}

func TestAPoolWithAMaxOfZeroIsEmptiedIntoTheOthers(t *testing.T) {
	play(t, func(s *setup) {
		preferred, fallback := s.twoTiers()
		policy := s.run(tiered(merged(rollingOut, keys{"node_selector_strategy": "empty"})))
		s.demand.set(3)
		s.settles(3, 2*time.Minute)
		policy.Edit(func(p *virtual.Policy) { p.Target["pool_spot"] = "mig_name=preferred max=0" })
		s.rollsOut(preferred.Running, 3, 10*time.Minute)
		assert.Equal(s, 3, fallback.Running())
	})
}

func TestARolloutAndAReturnKeepAPoolsMin(t *testing.T) {
	play(t, func(s *setup) {
		preferred, base := s.twoTiers()
		s.run(tiered(merged(rollingOut, keys{"pool_standard": "priority=2 mig_name=fallback min=2", "return_to_preferred": "true"})))
		s.demand.set(5)
		s.settles(5, 2*time.Minute)
		base.SetTemplate(fakegce.InstanceTemplate{MachineType: "e2-standard-4"}, batch)
		s.throughout(10*time.Minute, "the base stands", func() bool { return base.Running() >= 2 && preferred.Running() == 3 })
		assert.Zero(s, base.Outdated())
	})
}

func TestMachinesPastTheirMaxAgeAreReplacedButAKeptOneIsNamed(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 1, Node: cloudtest.NodeConfig{Meta: keys{"capacity_keep": "true"}}})
		mig.SetNode(batch)
		mig.Resize(3)
		s.demand.set(3)
		s.wait(50 * time.Second)
		s.run(zonal(keys{"node_max_age": "1h"}))
		left := s.oldMachines()
		s.wait(58 * time.Minute)
		assert.Equal(s, 3, left())
		s.wait(10 * time.Minute)
		assert.Equal(s, 1, left())
		assert.Equal(s, 1, s.standing("replacement_kept").Count)
		s.settles(3, time.Second)
	})
}

func TestADryRunOnlySaysWhatItWouldReplace(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 3}).SetTemplate(newImage, batch)
		s.run(zonal(merged(rollingOut, keys{"dry-run": "true"})))
		s.wait(5 * time.Minute)
		assert.Zero(s, s.computeWrites()+s.calls("node.drain"))
		assert.Len(s, s.Log.Lines("would be replaced", "count=3"), 1)
	})
}

func TestAVMThatIsBeingPreemptedIsMadeUpInAnotherPoolAtOnce(t *testing.T) {
	play(t, func(s *setup) {
		shutsDown := cloudtest.NodeConfig{Class: class, DrainOnShutdown: 25 * time.Second}
		preferred := s.addMIG(fakegce.MIGConfig{Name: "preferred", Size: 3, Node: shutsDown, Template: fakegce.InstanceTemplate{Spot: true}})
		fallback := s.addMIG(fakegce.MIGConfig{Name: "fallback", Template: fakegce.InstanceTemplate{MachineType: "e2-standard-4"}})
		s.run(cooling(tiered(nil), time.Hour))
		s.wait(time.Minute)
		s.spotStock(0)
		preferred.PreemptWithNotice(s.world.Machines()[0].Name)
		s.within(interval+2*time.Second, "the other pool is asked", func() bool { return fallback.TargetSize() == 1 })
		s.settles(3, 3*time.Minute)
	})
}
