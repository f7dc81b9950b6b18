package scenario

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

func TestAnOldGoalDrainsNothingThoughTheFirstReadFails(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 3})
		s.run(zonal(nil))
		s.wait(time.Minute)
		s.demand.set(noData)
		s.Crash()
		mig.Resize(10)
		s.wait(3 * time.Minute)
		s.world.Inject(cloudtest.Fault{Op: "get", Status: 503, Times: 1})
		s.Restart()
		s.settles(10, time.Second)
	})
}

func TestARestartWithAResizeInDoubtWaitsForThePool(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 3})
		s.run(zonal(nil))
		lift := s.world.Inject(cloudtest.Fault{Op: "resize", Status: 503})
		s.demand.set(5)
		s.wait(interval + time.Second/2)
		s.Crash()
		lift()
		s.world.Inject(cloudtest.Fault{Op: "get", Status: 503, Times: 3})
		s.Restart()
		s.settles(5, 3*time.Minute)
	})
}

func TestAPoolThatWasNeverReadIsNotTakenForEmpty(t *testing.T) {
	play(t, func(s *setup) {
		policy, peak := s.onePerZone(5, 5), s.peak()
		s.world.Inject(cloudtest.Fault{Op: "get", Resource: "zone1", Status: 503})
		s.run(policy)
		s.wait(5 * time.Minute)
		assert.Equal(s, 10, peak())
		s.demand.set(12)
		s.settles(12, 2*time.Minute)
	})
}

func TestADeleteWhoseReplyIsLostIsNotSentTwice(t *testing.T) {
	for name, behavior := range map[string]fakegce.Behavior{
		"slow operation": {OperationDelay: 5 * time.Second},
		"stale reads":    {ReadLag: 8 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.gce.SetBehavior(behavior)
				s.addMIG(fakegce.MIGConfig{Size: 6})
				s.world.Inject(cloudtest.Fault{Op: "deleteInstances", AfterEffect: true, Status: 503, Times: 1})
				s.run(zonal(nil))
				s.demand.set(4)
				s.settles(4, 2*time.Minute)
				assert.Equal(s, 1, s.calls("deleteInstances"))
			})
		})
	}
}

// A throttled withdrawal comes due in the same pass as a drain, and the pool is
// read again while Nomad is not.
func TestOurOwnNewDrainIsNotTakenForACancelledOne(t *testing.T) {
	for _, wait := range []time.Duration{35 * time.Second, 55 * time.Second} {
		t.Run(fmt.Sprint(wait), func(t *testing.T) {
			play(t, func(s *setup) {
				s.addMIG(fakegce.MIGConfig{Size: 4})
				s.quota(4)
				lift := s.world.Inject(cloudtest.Fault{Op: "deleteInstances", Status: 403})
				s.world.Inject(cloudtest.Fault{Op: "node.drain", Delay: 2500 * time.Millisecond})
				s.world.Inject(cloudtest.Fault{Op: "node.allocations", Delay: time.Second})
				s.run(cooling(zonal(nil), 5*time.Second))
				s.demand.set(6)
				s.wait(wait)
				s.demand.set(2)
				s.wait(20 * time.Second)
				s.demand.set(4)
				lift()
				s.wait(10 * time.Minute)
				s.settles(4, time.Second)
			})
		})
	}
}

func TestACordonAfterAnOperatorUndidOurDrainIsTheOperators(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 3})
		lift := s.world.Inject(cloudtest.Fault{Op: "deleteInstances", Status: 403})
		s.run(cooling(zonal(nil), time.Hour))
		s.demand.set(2)
		s.wait(time.Minute)
		node := s.nodes(cordoned)[0]
		s.nomad.SetEligible(node.ID, true)
		s.demand.set(3)
		s.wait(time.Minute)
		lift()

		s.nomad.SetEligible(node.ID, false)
		s.nomad.FinishWork(node.ID)
		s.Restart()
		s.throughout(20*time.Minute, "the cordon stands", func() bool { return s.alive(node) && len(s.nodes(cordoned)) == 1 })
	})
}

func TestAResizeInDoubtIsLetGoOnceDemandFallsUnderAThrottle(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 3})
		s.run(zonal(nil))
		s.world.Inject(cloudtest.Fault{Op: "resize", Status: 500, Times: 1})
		s.world.Inject(cloudtest.Fault{Op: "resize", Status: 429})
		s.demand.set(8)
		s.wait(time.Minute)
		s.demand.set(2)
		s.settles(2, 5*time.Minute)
	})
}

func TestALaunchJustAheadOfACrashCountsWhileItsPoolIsUnreadable(t *testing.T) {
	play(t, func(s *setup) {
		s.run(s.onePerZone(0, 0))
		peak := s.peak()
		s.demand.set(4)
		s.wait(interval + time.Second)
		s.Crash()
		s.world.Inject(cloudtest.Fault{Op: "get", Resource: "zone1", Status: 503})
		s.Restart()
		s.wait(10 * time.Minute)
		assert.Equal(s, 4, peak())
	})
}
