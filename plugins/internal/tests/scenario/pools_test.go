package scenario

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

// twoTiers adds a spot group and a standard one that share no quota.
func (s *setup) twoTiers() (preferred, fallback *fakegce.MIG) {
	return s.addMIG(fakegce.MIGConfig{Name: "preferred", Template: fakegce.InstanceTemplate{Spot: true}}),
		s.addMIG(fakegce.MIGConfig{Name: "fallback", Template: fakegce.InstanceTemplate{MachineType: "e2-standard-4"}})
}

func tiered(extra keys) virtual.Policy {
	return zonal(merged(keys{"pool_spot": "mig_name=preferred", "pool_standard": "priority=2 mig_name=fallback"}, extra))
}

func (s *setup) spotStock(n int) { s.gce.SetStock(zoneB, machineType, true, n) }

// onePerZone adds a group in each zone, and gives a policy over them.
func (s *setup) onePerZone(sizes ...int) virtual.Policy {
	pools := keys{}
	for i, size := range sizes {
		name := fmt.Sprint("zone", i)
		// Nodes that differ slightly must not make the pools look unequal.
		s.addMIG(fakegce.MIGConfig{Name: name, Zone: threeZones[i], Size: size, Node: cloudtest.NodeConfig{MemoryMB: 8192 - i}})
		pools["pool_"+name] = fmt.Sprintf("zone=%s mig_name=%s", threeZones[i], name)
	}
	return zonal(pools)
}

func TestShortfallMovesAtTheFirstPollThatShowsTheRefusal(t *testing.T) {
	play(t, func(s *setup) {
		preferred, fallback := s.twoTiers()
		s.spotStock(3)
		s.run(cooling(tiered(nil), 10*time.Minute))
		peak := s.peak()
		s.demand.set(8)
		s.settles(8, 90*time.Second)

		resizes := s.world.Calls(cloudtest.Match{Op: "resize"})
		assert.Len(s, resizes, 2)
		assert.LessOrEqual(s, resizes[1].Time.Sub(resizes[0].Time), delays.Create+2*time.Second)
		assert.Equal(s, []int{3, 5}, []int{preferred.TargetSize(), fallback.TargetSize()})
		assert.Equal(s, 8, peak())
	})
}

func TestScaleInTakesFromTheFallbackFirstAndGrowthReturnsToThePreferred(t *testing.T) {
	play(t, func(s *setup) {
		preferred, fallback := s.twoTiers()
		s.run(tiered(keys{"pool_spot": "mig_name=preferred max=3"}))
		s.demand.set(7)
		s.settles(7, 90*time.Second)
		assert.Equal(s, []int{3, 4}, []int{preferred.Running(), fallback.Running()})
		s.demand.set(2)
		s.settles(2, 2*time.Minute)
		assert.Equal(s, []int{2, 0}, []int{preferred.Running(), fallback.Running()})
	})
}

func TestAPoolComingOffHoldGetsOnlyAProbe(t *testing.T) {
	play(t, func(s *setup) {
		preferred, fallback := s.twoTiers()
		s.spotStock(0)
		s.run(tiered(nil))
		s.demand.set(2)
		s.settles(2, 90*time.Second)

		s.demand.set(12)
		s.throughout(time.Minute, "the dry pool is asked for one", func() bool { return preferred.TargetSize() <= 1 })
		s.settles(12, time.Minute)

		s.spotStock(-1)
		s.demand.set(15)
		s.settles(15, 90*time.Second)
		s.demand.set(20)
		s.settles(20, 90*time.Second)
		assert.Equal(s, []int{6, 14}, []int{preferred.Running(), fallback.Running()})
	})
}

func TestNoHopToAPoolThatSharesTheQuota(t *testing.T) {
	play(t, func(s *setup) {
		s.twoTiers()
		s.addMIG(fakegce.MIGConfig{Name: "sibling", Zone: zoneC})
		s.quota(2)
		s.run(tiered(keys{"pool_sibling": "priority=2 zone=" + zoneC + " mig_name=sibling", "pool_standard": "priority=3 mig_name=fallback"}))
		s.demand.set(5)
		s.settles(5, 90*time.Second)
		for _, resize := range s.world.Calls(cloudtest.Match{Op: "resize"}) {
			assert.NotEqual(s, "sibling", resize.Resource)
		}
	})
}

func TestFallbackDelayWaitsForThePreferredPool(t *testing.T) {
	play(t, func(s *setup) {
		_, fallback := s.twoTiers()
		s.spotStock(0)
		s.run(cooling(tiered(keys{"fallback_delay": "5m"}), time.Hour))
		s.demand.set(4)
		took := s.within(6*time.Minute, "the fallback is asked", func() bool { return fallback.TargetSize() > 0 })
		assert.Greater(s, took, 5*time.Minute)
		s.settles(4, 90*time.Second)
	})
}

func TestLostSlotsAreWithdrawnOnlyOnceTheirReplacementsRun(t *testing.T) {
	play(t, func(s *setup) {
		preferred, fallback := s.twoTiers()
		s.run(tiered(nil))
		s.demand.set(4)
		s.settles(4, 90*time.Second)

		s.spotStock(0)
		preferred.PreemptAll()
		s.throughout(2*time.Minute, "the clouds remember four between them", func() bool { return preferred.TargetSize()+fallback.Running() >= 4 })
		assert.Equal(s, []int{0, 4}, []int{preferred.TargetSize(), fallback.Running()})
	})
}

func TestReturnToPreferredLaunchesBeforeItDrains(t *testing.T) {
	play(t, func(s *setup) {
		preferred, _ := s.twoTiers()
		s.spotStock(0)
		policy := s.run(checked(tiered(keys{"return_to_preferred": "true"}),
			virtual.Check{Strategy: "pass-through", Metric: s.demand.get}))
		s.demand.set(5)
		s.settles(5, 2*time.Minute)

		s.spotStock(-1)
		peak, wasReady, readySpells := s.peak(), true, 0
		s.throughout(20*time.Minute, "the demand is covered", func() bool {
			if ready := policy.Status().Ready; ready != wasReady {
				if wasReady = ready; ready {
					readySpells++
				}
			}
			return s.joined() >= 5
		})
		assert.Equal(s, 5, preferred.Running())
		assert.Equal(s, 5, s.machines())
		assert.LessOrEqual(s, peak(), 7, "one ahead, and one being deleted")
		assert.GreaterOrEqual(s, readySpells, 5)
	})
}

func TestOneUnreadablePoolDoesNotFreezeTheOthers(t *testing.T) {
	for name, fault := range map[string]cloudtest.Fault{"failing": {Status: 503}, "hanging": {Hang: true}} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				policy := s.run(s.onePerZone(2, 2))
				s.wait(time.Minute)
				fault.Service, fault.Resource = fakegce.Service, "zone0"
				s.world.Inject(fault)
				s.wait(2 * time.Minute)
				s.throughout(2*time.Minute, "ready with all four", func() bool { return policy.Status().Ready && policy.Status().Count == 4 })

				s.demand.set(7)
				s.settles(7, 2*time.Minute)
				s.demand.set(3)
				s.settles(3, 2*time.Minute)
				assert.Equal(s, []int{2, 1}, s.perZone(zoneB, zoneC))
				assert.Len(s, s.Log.Lines("cannot read pool"), 1)
			})
		})
	}
}

func TestEqualPoolsLevelOut(t *testing.T) {
	play(t, func(s *setup) {
		s.run(s.onePerZone(3, 3, 2))
		s.demand.set(9)
		s.settles(9, 90*time.Second)
		assert.Equal(s, []int{3, 3, 3}, s.perZone(threeZones...))
		s.demand.set(6)
		s.settles(6, 2*time.Minute)
		assert.Equal(s, []int{2, 2, 2}, s.perZone(threeZones...))
	})
}

func TestEqualPoolsStayWithinOneOfEachOther(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			config := cloudtest.Config{Seed: seed, Delays: delays}
			config.Delays.Jitter = 0.5
			playWith(t, config, nil, func(s *setup) {
				random := rand.New(rand.NewPCG(seed, 0))
				s.run(s.onePerZone(0, 0, 0))
				for range 8 {
					s.demand.set(float64(random.IntN(20)))
					s.wait(time.Duration(random.IntN(60)) * time.Second)
					want := random.IntN(20)
					s.demand.set(float64(want))
					s.wait(4 * time.Minute)
					sizes := s.perZone(threeZones...)
					assert.Equal(s, want, s.machines())
					assert.LessOrEqual(s, slices.Max(sizes)-slices.Min(sizes), 1, "sizes %v", sizes)
				}
			})
		})
	}
}

func TestAReturnThatCannotDrainLaunchesNoMore(t *testing.T) {
	play(t, func(s *setup) {
		s.twoTiers()
		s.spotStock(0)
		s.run(tiered(keys{"return_to_preferred": "true"}))
		s.demand.set(4)
		s.settles(4, 3*time.Minute)

		peak := s.peak()
		lift := s.world.Inject(cloudtest.Fault{Op: "node.drain", Status: 500})
		s.spotStock(-1)
		s.wait(15 * time.Minute)
		assert.Equal(s, 5, peak())

		lift()
		s.within(20*time.Minute, "all has returned", func() bool { return s.spot() == 4 && s.machines() == 4 })
	})
}
