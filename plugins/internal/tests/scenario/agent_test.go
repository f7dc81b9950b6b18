package scenario

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

func TestAnIdleEvaluationCostsOneComputeCallForEachPool(t *testing.T) {
	play(t, func(s *setup) {
		s.run(s.onePerZone(3, 3, 3))
		s.demand.set(12)
		s.settles(12, 2*time.Minute)
		s.world.ResetCalls()
		s.Log.Clear()
		s.wait(100 * interval)
		assert.Equal(s, 300, s.world.Count(cloudtest.Match{Service: fakegce.Service}))
		assert.Equal(s, 100, s.world.Count(cloudtest.Match{Service: fakenomad.Service}))
		assert.Empty(s, s.Log.Lines())
	})
}

func TestFaultsAtStartUpReadAsNotReady(t *testing.T) {
	for name, fault := range map[string]cloudtest.Fault{
		"the cloud answers 503":  {Service: fakegce.Service, Status: 503},
		"the cloud hangs":        {Service: fakegce.Service, Hang: true},
		"tokens are refused":     {Service: fakegce.ServiceOAuth, Status: 400},
		"Nomad drops every call": {Service: fakenomad.Service, Drop: true},
		"Nomad hangs":            {Service: fakenomad.Service, Hang: true},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.addMIG(fakegce.MIGConfig{Size: 2})
				lift := s.world.Inject(fault)
				policy := s.run(zonal(nil))
				s.demand.set(4)
				s.throughout(5*time.Minute, "not ready", func() bool { return !policy.Status().Ready })
				assert.Len(s, s.Log.Lines("cannot read"), 1)
				lift()
				s.settles(4, 2*time.Minute)
			})
		})
	}
}

func TestDryRunWritesNothingAndLogsThePlan(t *testing.T) {
	playWith(t, cloudtest.Config{Delays: delays}, keys{"ledger": "nomad"}, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 4})
		s.quota(4)
		mig.Resize(6)
		s.run(checked(zonal(merged(oldestFirst, keys{"dry-run": "true", "node_join_timeout": "1m"})), aware(s.demand.get, nil)))
		s.demand.set(3)
		s.wait(10 * time.Minute)
		assert.Len(s, s.Log.Lines("dry-run plan", "withdraw 2 from default", "drain and terminate", mig.Instances()[0].Name), 1)

		s.quota(100)
		s.demand.set(9)
		s.wait(10 * time.Minute)
		assert.Len(s, s.Log.Lines("dry-run plan", "request 3 from default"), 1)
		assert.Equal(s, s.calls("variable.put"), s.world.Count(cloudtest.Match{WritesOnly: true}))
		assert.Nil(s, s.ledger().Group(s.Context(), class))
	})
}

func TestHoldsAndGoalOutliveAReloadAndARestart(t *testing.T) {
	for name, interrupt := range map[string]func(*setup){"reload": func(s *setup) { s.Reload() }, "restart": func(s *setup) { s.Restart() }} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.addMIG(fakegce.MIGConfig{Size: 2})
				s.quota(3)
				s.run(zonal(keys{"backoff_initial": "10m"}))
				s.demand.set(6)
				s.wait(2 * time.Minute)
				s.quota(100)
				interrupt(s)
				s.wait(time.Second)
				assert.Equal(s, 6, s.record(class).Goal)
				s.throughout(5*time.Minute, "the hold stands", func() bool { return s.calls("resize") == 1 })
				s.settles(6, 5*time.Minute)
				assert.Len(s, s.Log.Lines("[warn]"), 1)
			})
		})
	}
}

func TestAPolicyThatStopsFinishesItsDrainsAndStartsNothing(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 4})
		s.nomad.Place(s.nomad.Nodes()[0].ID, longBatch)
		shrinking := s.run(zonal(oldestFirst))
		s.demand.set(3)

		starved := s.gce.AddMIG(fakegce.MIGConfig{Project: "acme", Name: "starved", Zone: zoneC})
		s.gce.SetStock(zoneC, machineType, false, 0)
		growing := s.run(zonal(keys{"capacity_group": "starved", "node_class": "starved", "zone": zoneC, "mig_name": "starved"}))
		s.wait(5 * time.Minute)

		shrinking.Stop()
		growing.Stop()
		s.wait(time.Minute)
		s.gce.SetStock(zoneC, machineType, false, -1)
		s.settles(3, 10*time.Minute)
		assert.Zero(s, starved.TargetSize())

		s.world.ResetCalls()
		s.wait(time.Hour)
		assert.Zero(s, s.world.Count(cloudtest.Match{}))
	})
}

func TestTwoPoliciesOnOnePoolAskForOneCountOnce(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 3})
		s.run(zonal(nil))
		s.run(zonal(nil))
		rival := s.run(zonal(keys{"capacity_group": "rival"}))
		s.demand.set(2)
		s.settles(2, 2*time.Minute)
		assert.Equal(s, 1, s.calls("node.drain"))
		assert.False(s, rival.Status().Ready)
		assert.Len(s, s.Log.Lines("[warn] not ready", "group=rival", "being scaled by group batch"), 1)
	})
}

func TestScalingGoesOnWithoutALedger(t *testing.T) {
	notADirectory := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(notADirectory, nil, 0o600))
	playWith(t, cloudtest.Config{Delays: delays}, keys{"state_dir": notADirectory}, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 2})
		s.quota(4)
		s.run(checked(zonal(nil), aware(s.demand.get, nil)))
		s.demand.set(6)
		s.wait(5 * time.Minute)
		s.quota(100)
		s.settles(6, 4*time.Minute)
		assert.Len(s, s.Log.Lines("[warn] cannot use the ledger"), 2, "one from the target, and one from the strategy")
	})
}

func TestADryRunBesideTheLivePolicyChangesNothing(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 6})
		s.world.Inject(cloudtest.Fault{Op: "get", Delay: 300 * time.Millisecond})
		s.run(checked(zonal(keys{"dry-run": "true"}), virtual.Check{Strategy: "pass-through", Metric: func() float64 { return 1 }}))
		s.wait(400 * time.Millisecond)
		s.run(zonal(nil))
		s.wait(5 * time.Minute)
		assert.Zero(s, s.calls("node.drain"))
		s.demand.set(8)
		s.settles(8, 2*time.Minute)
	})
}

func TestAPolicySwitchedToDryRunStopsInMidRemoval(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 4})
		live := s.run(zonal(nil))
		s.demand.set(2)
		s.within(time.Minute, "two drain", func() bool { return len(s.nodes(draining)) == 2 })
		live.Stop()
		s.run(zonal(keys{"dry-run": "true"}))
		s.world.ResetCalls()
		s.wait(10 * time.Minute)
		assert.Zero(s, s.world.Count(cloudtest.Match{WritesOnly: true}))
	})
}

func TestOneNameOnTwoPoliciesWithOtherPoolsStopsOneOfThem(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 3})
		s.gce.AddMIG(fakegce.MIGConfig{Project: "acme", Name: "other", Zone: zoneC, Size: 3, Node: cloudtest.NodeConfig{Class: "other"}})
		first := s.run(zonal(nil))
		s.wait(time.Second)
		second := s.run(zonal(keys{"zone": zoneC, "mig_name": "other", "node_class": "other"}))
		s.wait(10 * time.Minute)
		assert.Equal(s, []bool{false, true}, []bool{first.Status().Ready, second.Status().Ready})
		assert.Len(s, s.Log.Lines("[warn] not ready", "another policy, with other pools"), 1)
	})
}
