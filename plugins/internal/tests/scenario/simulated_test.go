package scenario

import (
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

// The simulation found the faults that these stories pin down.

func TestAThrottleThatNeverEndsHoldsItsPoolAfterTheLaunchTimeout(t *testing.T) {
	play(t, func(s *setup) {
		s.aws.FailLaunches(fakeaws.EC2Offering{Market: fakeaws.Spot}, "RequestLimitExceeded", "Request limit exceeded.")
		s.run(s.instant(merged(spotThenOnDemand, keys{"launch_timeout": "2m"})))
		s.demand.set(4)
		s.throughout(2*time.Minute, "nothing moves", func() bool { return s.machines() == 0 })
		s.settles(4, 2*time.Minute)
		assert.NotEmpty(s, s.Log.Lines("capacity refused", "class=unknown code=RequestLimitExceeded"))
	})
}

func TestSlotsThatStayThrottledGiveWayAfterTheLaunchTimeout(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{}).FailCreations(&fakegce.InstanceError{Code: "RATE_LIMIT_EXCEEDED", Message: "Rate Limit Exceeded"})
		s.addMIG(fakegce.MIGConfig{Name: "fallback"})
		s.run(zonal(keys{"pool_first": "priority=1", "pool_second": "priority=2 mig_name=fallback", "launch_timeout": "2m"}))
		s.demand.set(4)
		s.throughout(2*time.Minute, "nothing moves", func() bool { return s.machines() == 0 })
		s.settles(4, 2*time.Minute)
	})
}

func TestLaunchesThatAreNotListedYetOutlastTheRenamingOfTheirPool(t *testing.T) {
	for name, restart := range map[string]bool{"in place": false, "across a restart": true} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.aws.SetBehavior(fakeaws.Behavior{ListLag: 45 * time.Second})
				running, peak := s.run(s.instant(keys{"pool_old": "priority=1"})), s.peak()
				s.demand.set(4)
				s.wait(interval + time.Second)
				if restart {
					s.Crash()
				}
				running.Rename(func(p *virtual.Policy) {
					delete(p.Target, "pool_old")
					p.Target["pool_new"] = "priority=1"
				})
				if restart {
					s.Restart()
				}
				s.settles(4, 2*time.Minute)
				assert.Equal(s, 4, peak())
			})
		})
	}
}

func TestAnUnansweredLaunchOutlastsTheRenamingOfItsPool(t *testing.T) {
	play(t, func(s *setup) {
		s.aws.SetBehavior(fakeaws.Behavior{ListLag: 45 * time.Second})
		lift := s.world.Inject(cloudtest.Fault{Op: "CreateFleet", AfterEffect: true, Drop: true})
		running, peak := s.run(s.instant(keys{"pool_old": "priority=1"})), s.peak()
		s.demand.set(4)
		s.wait(interval + time.Second)
		running.Rename(func(p *virtual.Policy) {
			delete(p.Target, "pool_old")
			p.Target["pool_new"] = "priority=1"
		})
		lift()
		s.wait(5 * time.Minute)
		assert.Equal(s, []int{4, 4}, []int{peak(), s.joined()})
	})
}

func TestAStoredResizeIsNotRepeatedUnlessItStillFitsTheGoal(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 3})
		s.world.Inject(cloudtest.Fault{Op: "resize", Times: 1, Drop: true, Before: func(cloudtest.Call) { s.Cut() }})
		s.run(zonal(nil))
		s.demand.set(5)
		s.wait(interval + time.Second)
		s.Crash()

		record := s.record(class)
		edited := regexp.MustCompile(`"(size|to)":5`).ReplaceAll(record.Checkpoint, []byte(`"$1":100`))
		require.NotEqual(s, string(record.Checkpoint), string(edited))
		record.Checkpoint = edited
		s.ledger().PutGroup(s.Context(), *record)
		s.world.Inject(cloudtest.Fault{Before: func(cloudtest.Call) { assert.LessOrEqual(s, mig.TargetSize(), 5) }})
		s.Restart()
		s.settles(5, 4*time.Minute)
	})
}

func TestALaunchJustAheadOfALongDowntimeIsNotMadeAgain(t *testing.T) {
	slowBoots := delays
	slowBoots.Join = 5 * time.Minute
	playWith(t, cloudtest.Config{Delays: slowBoots}, nil, func(s *setup) {
		peak := s.peak()
		s.world.Inject(cloudtest.Fault{Op: "CreateFleet", Times: 1, AfterEffect: true, Hang: true})
		s.run(s.instant(nil))
		s.demand.set(4)
		s.wait(interval + time.Second)
		// What the dying process writes would not land.
		record := s.record(class)
		s.Crash()
		s.ledger().PutGroup(s.Context(), *record)
		s.wait(2 * time.Minute)
		s.Restart()
		s.settles(4, 10*time.Minute)
		assert.Equal(s, 4, peak())
	})
}
