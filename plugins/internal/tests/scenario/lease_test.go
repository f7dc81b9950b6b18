package scenario

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

func inEachLedger(t *testing.T, story func(s *setup)) {
	for _, kind := range []string{"file", "nomad"} {
		t.Run(kind, func(t *testing.T) { playWith(t, cloudtest.Config{Delays: delays}, keys{"ledger": kind}, story) })
	}
}

// standby gives the same world with another agent on the same ledger.
func (s *setup) standby() *setup {
	other := *s
	other.Agent = s.SecondOnSameLedger()
	return &other
}

func asksFor(p virtual.Policy, count float64) virtual.Policy {
	return checked(p, virtual.Check{Strategy: "pass-through", Metric: func() float64 { return count }})
}

func TestOfTwoAgentsOnOneASGOnlyTheHolderWrites(t *testing.T) {
	inEachLedger(t, func(s *setup) {
		_, policy := s.asg(fakeaws.ASGConfig{Desired: 6})
		s.run(policy)
		other := s.standby()
		waiting := other.run(asksFor(policy, 2))
		s.demand.set(8)
		s.settles(8, 2*time.Minute)
		assert.Zero(s, s.calls("node.drain"))
		assert.False(s, waiting.Status().Ready)

		record := s.record(class)
		require.NotEmpty(s, record.LeaseHolder)
		assert.Len(s, other.Log.Lines("[warn] not ready", "holds the lease", record.LeaseHolder), 1)
		require.Len(s, record.Conditions, 1)
		assert.Equal(s, "lease_held_elsewhere", record.Conditions[0].Kind)
		assert.Empty(s, other.Log.Lines("cannot use the ledger"))
	})
}

func TestTwoAgentsOnOneInstantFleetLaunchTheDemandOnce(t *testing.T) {
	play(t, func(s *setup) {
		s.world.Inject(cloudtest.Fault{Op: "CreateFleet", Delay: time.Second})
		policy, peak := s.instant(nil), s.peak()
		s.run(policy)
		s.standby().run(policy)
		s.demand.set(10)
		s.settles(10, 2*time.Minute)
		assert.Equal(s, 10, peak())
	})
}

func TestTheLeasePassesWithTheRemovalsUnderWay(t *testing.T) {
	for name, leave := range map[string]func(*setup, *virtual.Running){
		"the holder dies":  func(s *setup, _ *virtual.Running) { s.Crash() },
		"its policy stops": func(_ *setup, r *virtual.Running) { r.Stop() },
	} {
		t.Run(name, func(t *testing.T) {
			inEachLedger(t, func(s *setup) {
				s.addMIG(fakegce.MIGConfig{Size: 4})
				busy := s.nomad.Nodes()[0]
				s.nomad.Place(busy.ID, cloudtest.Alloc{Type: "batch", RunFor: 6 * time.Minute})
				policy := zonal(merged(oldestFirst, ignoreDrain))
				first, other := s.run(policy), s.standby()
				second := other.run(policy)
				s.demand.set(3)
				s.within(time.Minute, "the busy node drains", func() bool { return len(s.nodes(cordoned)) == 1 })

				leave(s, first)
				s.within(ledger.LeaseTerm+3*interval, "the other agent takes over", func() bool { return second.Status().Ready })
				s.Log.Clear()
				assert.True(s, s.alive(busy))
				s.settles(3, 7*time.Minute)
				assert.False(s, s.alive(busy))
				assert.Equal(s, 1, s.calls("deleteInstances"))
				assert.Empty(s, s.Log.Lines("terminat"), "the old holder has let go")
				assert.NotEmpty(s, other.Log.Lines("terminat"))
			})
		})
	}
}

func TestARestartedAgentDoesNotWaitForItsOwnLease(t *testing.T) {
	inEachLedger(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 2})
		policy := s.run(zonal(nil))
		s.wait(time.Minute)
		s.Restart()
		s.throughout(time.Minute, "ready", func() bool { return policy.Status().Ready })
	})
}

func TestASlowWriteCostsNeitherTheLeaseNorTheRecord(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 2})
		policy := zonal(nil)
		policy.Interval = 2 * time.Second
		s.run(policy)
		waiting := s.standby().run(policy)
		s.world.Inject(cloudtest.Fault{Op: "resize", Delay: 28 * time.Second})
		s.demand.set(4)
		s.throughout(90*time.Second, "one writer, with a fresh record", func() bool {
			return s.record(class).Fresh(time.Now()) && !waiting.Status().Ready
		})
		assert.Equal(s, 4, s.machines())
	})
}

func TestADryRunTakesNoLeaseAndHasARecordOfItsOwn(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 2})
		s.run(zonal(keys{"dry-run": "true"}))
		s.wait(time.Minute)
		s.standby().run(zonal(nil))
		s.demand.set(4)
		s.settles(4, 2*time.Minute)

		trial, err := s.ledger().ReadDryRun(s.Context(), class)
		require.NoError(s, err)
		require.NotNil(s, trial)
		assert.True(s, trial.DryRun && trial.Fresh(time.Now()))
		assert.Equal(s, 4, trial.Count)
		assert.False(s, s.record(class).DryRun)
	})
}

func TestADryRunsStrategyDoesNotSteerTheLiveGroup(t *testing.T) {
	for name, c := range map[string]struct{ before, after, trial float64 }{
		"to more": {10, 5, 10},
		"to less": {10, 10, 5},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.addMIG(fakegce.MIGConfig{Size: 2})
				s.quota(2)
				s.run(checked(zonal(nil), aware(s.demand.get, nil)))
				s.wait(time.Second)
				s.run(checked(zonal(keys{"dry-run": "true"}), aware(func() float64 { return c.trial }, nil)))
				peak := s.peak()
				s.demand.set(c.before)
				s.wait(2 * time.Minute)
				s.demand.set(c.after)
				s.wait(5 * time.Minute)
				assert.Empty(s, s.Log.Lines("lowering goal", "to=5", "demand fell"))
				s.quota(100)
				s.settles(int(c.after), 5*time.Minute)
				assert.EqualValues(s, c.after, peak())
			})
		})
	}
}

func TestASwitchToDryRunEndsARemovalOfManyCalls(t *testing.T) {
	play(t, func(s *setup) {
		const terminate = "TerminateInstanceInAutoScalingGroup"
		_, policy := s.asg(fakeaws.ASGConfig{Desired: 10})
		s.world.Inject(cloudtest.Fault{Op: terminate, Delay: 3 * time.Second})
		running := s.run(policy)
		s.demand.set(1)
		s.within(2*time.Minute, "the first is being ended", func() bool { return s.calls(terminate) > 0 })
		running.Rename(func(p *virtual.Policy) { p.Target["dry-run"] = "true" })
		s.wait(2 * time.Minute)
		assert.LessOrEqual(s, s.calls(terminate), 2)
	})
}

func TestDrainsBegunWhileALostLedgerLeftTwoHoldersAreFinished(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 6})
		s.run(zonal(nil))
		s.wait(time.Minute + 6*time.Second)
		require.NoError(s, os.RemoveAll(s.Block()["state_dir"]))
		s.standby().run(checked(zonal(nil), virtual.Check{Strategy: "pass-through", Metric: func() float64 { return noData }}))
		s.demand.set(3)
		s.settles(3, 5*time.Minute)
		assert.NotEmpty(s, s.Log.Lines("holds the lease"))
	})
}
