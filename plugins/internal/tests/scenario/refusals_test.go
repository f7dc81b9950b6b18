package scenario

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

// quirks are the things that Compute Engine may or may not do.
var quirks = map[string]fakegce.Behavior{
	"plain":          {},
	"stock role":     {StockRole: true, OperationDelay: 3 * time.Second},
	"errors in log":  {ErrorsOnlyInListErrors: true, ShuffleErrors: true, PartialErrorURLs: true, ErrorPageSize: 3},
	"flickering":     {Flicker: true, StaleLastAttempt: true, ErrorDetails: true, OmitTargetStatus: true},
	"stale and slow": {ReadLag: 6 * time.Second, OperationDelay: 4 * time.Second, RandomVictims: true},
}

func withEachQuirk(t *testing.T, story func(s *setup)) {
	for name, behavior := range quirks {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.gce.SetBehavior(behavior)
				story(s)
			})
		})
	}
}

func TestAGroupAtItsQuotaNamesTheCauseOnceAndStillShrinks(t *testing.T) {
	withEachQuirk(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 2})
		s.quota(6)
		policy := s.run(cooling(zonal(nil), 5*time.Minute))

		s.demand.set(10)
		s.within(2*time.Minute, "what fits has joined", func() bool { return s.joined() == 6 })
		s.wait(interval)
		before := len(s.Log.Lines("[info]"))
		s.throughout(20*time.Minute, "it is ready and counts what exists", func() bool {
			return policy.Status().Ready && policy.Status().Count == 6 && mig.TargetSize() <= 10
		})
		assert.Len(s, s.Log.Lines("[info]"), before)
		assert.Equal(s, 1, cooldowns(policy), "retries start no cooldown")
		require.Len(s, s.Log.Lines("[warn]"), 1)
		assert.Len(s, s.Log.Lines("[warn] capacity refused", "group=batch", "pool=default", "zone="+zoneB,
			"class=quota", "code=QUOTA_EXCEEDED", "Quota 'N2D_CPUS' exceeded", "asked=8", "got=4", "next_try="), 1)

		s.demand.set(2)
		s.settles(2, 2*interval+delays.Drain+delays.AllocStop+delays.Delete+10*time.Second)
		assert.True(s, mig.Stable())
	})
}

func TestTheGoalIsFilledInsideACooldownWhenTheQuotaRises(t *testing.T) {
	withEachQuirk(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 2})
		s.quota(4)
		policy, peak := s.run(cooling(zonal(nil), time.Hour)), s.peak()
		s.demand.set(10)
		s.wait(10 * time.Minute)

		s.quota(100)
		s.settles(10, 2*time.Minute+time.Minute)
		assert.Len(s, policy.Scales(), 1)
		assert.Equal(s, 10, peak())
		assert.Len(s, s.Log.Lines("[info] refusal cleared", "a launch succeeded"), 1)
	})
}

func TestRetriesDoubleUpToTheLimitEvenIfEachGetsAMachine(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 1})
		s.gce.SetStock(zoneB, machineType, false, 1)
		s.world.Inject(cloudtest.Fault{Op: "resize", Before: func(cloudtest.Call) { s.gce.SetStock(zoneB, machineType, false, 1) }})
		// With nowhere else to go, the limit is a third of this.
		s.run(zonal(keys{"backoff_max": "6m"}))
		s.demand.set(50)
		s.wait(10 * time.Minute)

		resizes := s.world.Calls(cloudtest.Match{Op: "resize"})
		for i, delay := range []time.Duration{15, 30, 60, 120, 120} {
			// The refusal shows at the first poll after the attempt.
			hold := resizes[i+1].Time.Sub(resizes[i].Time) - delays.Create
			assert.GreaterOrEqual(s, hold, delay*time.Second*8/10, "hold %d", i)
			assert.LessOrEqual(s, hold, (delay+4)*time.Second, "hold %d", i)
		}
	})
}

func TestTargetValueNeitherClimbsOnMissingMachinesNorOvershootsOnLateOnes(t *testing.T) {
	withEachQuirk(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 2})
		s.quota(4)
		policy := s.run(checked(zonal(nil), virtual.Check{Strategy: "target-value", Config: keys{"target": "100"}, Metric: s.utilisation}))
		s.demand.set(10)
		s.wait(15 * time.Minute)
		s.quota(1000)
		s.settles(10, 4*time.Minute)
		for _, scale := range policy.Scales() {
			assert.EqualValues(s, 10, scale.Action.Count)
		}
	})
}

func TestGrowthThatNobodyAsksForAgainLapses(t *testing.T) {
	for name, tc := range map[string]struct{ size, min, want int }{
		"ordinarily":                   {size: 2, want: 2},
		"not with no node to measure":  {size: 0, want: 5},
		"not if it is the group's min": {size: 2, min: 5, want: 5},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.addMIG(fakegce.MIGConfig{Size: tc.size})
				s.quota(tc.size)
				p := cooling(zonal(keys{"goal_ttl": "10m"}), 24*time.Hour)
				p.Min = tc.min
				s.run(p)
				s.demand.set(float64(5 - min(tc.min, 1)))
				s.wait(15 * time.Minute)
				s.quota(100)
				s.wait(5 * time.Minute)
				assert.Equal(s, tc.want, s.machines())
			})
		})
	}
}

func TestASizeSetBySomeoneElseReplacesTheGoal(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 2})
		s.quota(4)
		s.run(cooling(zonal(nil), time.Hour))
		s.demand.set(10)
		s.within(10*time.Minute, "it rests in a long hold", func() bool { return len(s.Log.Lines("refused again")) == 3 })
		s.wait(30 * time.Second)

		s.quota(100)
		mig.Resize(5)
		s.settles(5, 2*time.Minute)
	})
}

func TestPreemptedVMsComeBackAfterAStockOut(t *testing.T) {
	t.Parallel()
	for name, interruption := range map[string]func(*setup){
		"undisturbed":      func(*setup) {},
		"across a restart": func(s *setup) { s.Restart() },
		"with the ledger lost": func(s *setup) {
			s.Crash()
			require.NoError(s, os.RemoveAll(s.Block()["state_dir"]))
			s.Restart()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			withEachQuirk(t, func(s *setup) {
				mig := s.addMIG(fakegce.MIGConfig{Size: 6, Template: fakegce.InstanceTemplate{Spot: true}})
				policy := s.run(checked(zonal(nil), virtual.Check{Strategy: "target-value", Config: keys{"target": "100"}, Metric: s.utilisation}))
				s.wait(time.Minute)

				s.gce.SetStock(zoneB, machineType, true, 0)
				mig.PreemptAll()
				s.wait(5 * time.Minute)
				interruption(s)
				s.throughout(35*time.Minute, "the slots stay parked, past goal_ttl", func() bool { return mig.TargetSize() == 6 })
				assert.True(s, policy.Status().Ready)
				assert.Zero(s, policy.Status().Count)

				peak := s.peak()
				s.gce.SetStock(zoneB, machineType, true, -1)
				s.settles(6, 3*time.Minute)
				assert.Equal(s, 6, peak())
			})
		})
	}
}

func TestReplacingALostVMDoesNotMakeTheGroupUnready(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 4})
		policy := s.run(zonal(nil))
		s.wait(time.Minute)
		mig.Preempt(mig.Instances()[0].Name)
		s.throughout(3*time.Minute, "ready with all four", func() bool { return policy.Status().Ready && policy.Status().Count == 4 })
		assert.Zero(s, s.world.Count(cloudtest.Match{Service: fakegce.Service, WritesOnly: true}))
	})
}

func TestOldErrorsHoldNothing(t *testing.T) {
	withEachQuirk(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 2})
		old := fakegce.InstanceError{Code: "QUOTA_EXCEEDED", Message: "Quota 'N2D_CPUS' exceeded.  Limit: 8.0 in region europe-west1."}
		mig.LogError("", time.Minute, old)
		mig.LogError("workers-gone", time.Second, old)
		mig.LogError(mig.Instances()[0].Name, time.Minute, old)
		s.run(zonal(nil))
		s.wait(time.Minute)
		mig.Preempt(mig.Instances()[0].Name)
		s.demand.set(5)
		s.settles(5, 2*time.Minute)
		assert.Empty(s, s.Log.Lines("refused"))
	})
}

func TestAMistakeIsHeldUntilTheTemplateChanges(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{})
		mig.FailCreations(&fakegce.InstanceError{Code: "CONDITION_NOT_MET", Message: "Constraint constraints/compute.vmExternalIpAccess violated for project 1."})
		s.run(zonal(keys{"backoff_max": "1h"}))
		s.demand.set(2)
		s.wait(30 * time.Minute)
		assert.Equal(s, 1, s.calls("resize"))
		assert.Len(s, s.Log.Lines("[error] capacity refused", "class=config"), 1)

		mig.FailCreations(nil)
		mig.Update(fakegce.InstanceTemplate{DiskGB: 20}, 0)
		s.settles(2, 90*time.Second)
	})
}

func TestThrottlingThatSaysQuotaHoldsNothing(t *testing.T) {
	for _, op := range []string{"resize", "get"} {
		t.Run(op, func(t *testing.T) {
			play(t, func(s *setup) {
				preferred, fallback := s.twoTiers()
				s.run(tiered(nil))
				s.wait(time.Minute)
				lift := s.world.Inject(cloudtest.Fault{Op: op, Resource: "preferred", Status: 403})
				s.demand.set(4)
				s.wait(5 * time.Minute)
				assert.Empty(s, s.record(class).Holds)
				assert.Less(s, s.calls("resize"), 40)
				lift()
				s.settles(4, 90*time.Second)
				assert.Equal(s, []int{4, 0}, []int{preferred.Running(), fallback.Running()})
			})
		})
	}
}

func TestAFailedOperationIsNoticedWithOrWithoutTheRightToReadIt(t *testing.T) {
	for name, tc := range map[string]struct {
		stockRole bool
		code      string
	}{"read": {false, "code=QUOTA_EXCEEDED"}, "forbidden": {true, "code=NoEffect"}} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.gce.SetBehavior(fakegce.Behavior{StockRole: tc.stockRole, OperationDelay: 3 * time.Second})
				mig := s.addMIG(fakegce.MIGConfig{Size: 1})
				mig.FailNextOperation("QUOTA_EXCEEDED", "Quota 'INSTANCES' exceeded.  Limit: 1.0 in region europe-west1.")
				s.run(cooling(zonal(nil), time.Hour))
				s.demand.set(3)
				s.settles(3, 3*time.Minute)
				assert.Len(s, s.Log.Lines("capacity refused", tc.code), 1)
			})
		})
	}
}
