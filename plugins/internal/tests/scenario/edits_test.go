package scenario

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

func TestAnEditKeepsTheCooldownAndARenameEndsIt(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 1})
		policy := s.run(cooling(zonal(nil), time.Hour))
		policy.SetMax(4)
		s.demand.set(9)
		s.settles(4, 2*time.Minute)
		policy.SetMax(2)
		s.settles(4, time.Second)
		policy.Rename(nil)
		s.settles(2, 2*time.Minute)
	})
}

func TestAGroupThatGetsANewNameInALongDrainGoesOn(t *testing.T) {
	for name, change := range map[string]func(*virtual.Policy){
		"by capacity_group": func(p *virtual.Policy) { p.Target["capacity_group"] = "renamed" },
		"by gaining a pool": func(p *virtual.Policy) { p.Target["pool_spare"] = "priority=2 mig_name=spare" },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.addMIG(fakegce.MIGConfig{Size: 4})
				s.addMIG(fakegce.MIGConfig{Name: "spare"})
				busy := s.nomad.Nodes()[0]
				s.nomad.Place(busy.ID, longBatch)
				policy := s.run(zonal(merged(oldestFirst, ignoreDrain, keys{"capacity_group": "", "pool_main": "mig_name=workers"})))
				s.demand.set(3)
				s.wait(time.Minute)

				policy.Edit(change)
				s.wait(5 * interval)
				s.throughout(5*time.Minute, "ready, and the work runs on", func() bool { return policy.Status().Ready && s.alive(busy) })
				s.settles(3, 8*time.Minute)
				assert.False(s, s.alive(busy))
				s.demand.set(5)
				s.settles(5, 2*time.Minute)
			})
		})
	}
}

func TestAGroupCanGoBackToItsEarlierPools(t *testing.T) {
	for _, after := range []time.Duration{interval, 5 * time.Minute} {
		t.Run(after.String(), func(t *testing.T) {
			play(t, func(s *setup) {
				s.addMIG(fakegce.MIGConfig{Size: 2})
				s.addMIG(fakegce.MIGConfig{Name: "spare"})
				policy := s.run(zonal(keys{"pool_main": "mig_name=workers"}))
				policy.Edit(func(p *virtual.Policy) { p.Target["pool_spare"] = "priority=2 mig_name=spare" })
				s.wait(after)
				policy.Edit(func(p *virtual.Policy) { delete(p.Target, "pool_spare") })
				s.demand.set(4)
				s.settles(4, 2*time.Minute)
			})
		})
	}
}

func TestOneFailedLedgerReadAtStartLosesNothing(t *testing.T) {
	for name, fault := range map[string]cloudtest.Fault{"an error": {Status: 500}, "a hang": {Hang: true}} {
		t.Run(name, func(t *testing.T) {
			playWith(t, cloudtest.Config{Delays: delays}, keys{"ledger": "nomad"}, func(s *setup) {
				s.addMIG(fakegce.MIGConfig{Size: 2})
				s.quota(3)
				s.run(zonal(keys{"backoff_initial": "10m"}))
				s.demand.set(6)
				s.wait(2 * time.Minute)

				s.Crash()
				fault.Op, fault.Resource, fault.Times = "variable.get", "nomad-autoscaler-capacity/groups/batch-4bb24efc96", 1
				s.world.Inject(fault)
				s.Restart()
				s.throughout(3*time.Minute, "the hold stands", func() bool { return s.calls("resize") == 1 })
				assert.Len(s, s.Log.Lines("cannot use the ledger"), 1)
				assert.Equal(s, 6, s.record(class).Goal)
			})
		})
	}
}

func TestARecordTooOldForItsGoalStillSaysWhichInstancesAreOurs(t *testing.T) {
	play(t, func(s *setup) {
		policy := s.instant(keys{"launch_template_name": "broken", "node_join_timeout": "off"})
		s.aws.AddLaunchTemplate(fakeaws.LaunchTemplate{Region: awsRegion, Name: "broken", Node: elsewhere})
		s.demand.set(2)
		s.run(policy)
		s.wait(time.Minute)
		s.Crash()
		s.wait(2 * time.Hour)
		s.demand.set(noData)
		s.Restart()
		s.wait(time.Minute)
		assert.Equal(s, 2, s.machines())
		assert.Empty(s, s.machinesOfCondition("unclaimed"))
	})
}

func TestAClockSetBackMakesNoHoldLonger(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 2})
		s.quota(2)
		s.run(checked(zonal(nil), aware(s.demand.get, nil)))
		s.demand.set(4)
		s.wait(5 * time.Minute)
		s.Crash()

		// To the next process, everything in the ledger was written tomorrow.
		records, err := filepath.Glob(filepath.Join(s.Block()["state_dir"], "*", "*.json"))
		require.NoError(s, err)
		require.NotEmpty(s, records)
		for _, path := range records {
			data, err := os.ReadFile(path)
			require.NoError(s, err)
			require.NoError(s, os.WriteFile(path, bytes.ReplaceAll(data, []byte("2000-01-01T"), []byte("2000-01-02T")), 0o600))
		}
		s.quota(100)
		s.Restart()
		s.settles(4, 4*time.Minute)
	})
}

func TestAGroupThatLosesAPoolInALongDrainGoesOn(t *testing.T) {
	play(t, func(s *setup) {
		policy := s.onePerZone(3, 2)
		policy.Target = merged(policy.Target, oldestFirst)
		busy := s.nomad.Nodes()[0]
		s.nomad.Place(busy.ID, cloudtest.Alloc{Type: "batch", RunFor: 5 * time.Hour})
		running := s.run(policy)
		s.demand.set(4)
		s.within(time.Minute, "the busy node drains", func() bool { return len(s.nodes(cordoned)) == 1 })

		running.Edit(func(p *virtual.Policy) { delete(p.Target, "pool_zone0") })
		s.within(5*time.Minute, "the other pool has the demand", func() bool { return s.perZone(zoneC)[0] == 4 })
		assert.True(s, s.alive(busy))
	})
}

func TestARenamedPoolsParkedRequestsAreNotTakenForDemand(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Zones: threeZones})
		s.gce.SetStock(zoneC, machineType, false, 0)
		s.gce.SetStock(zoneD, machineType, false, 0)
		policy := s.run(regional(keys{"pool_old": "priority=1"}))
		s.demand.set(8)
		s.wait(2 * time.Minute)
		requested := mig.TargetSize()
		policy.Edit(func(p *virtual.Policy) {
			p.Target["pool_new"] = p.Target["pool_old"]
			delete(p.Target, "pool_old")
		})
		s.throughout(2*time.Minute, "nothing more is requested", func() bool { return mig.TargetSize() <= requested })
		assert.Equal(s, 8, s.record(class).Goal)
	})
}

func TestASilentVictimIsNotPurgedWhenItsPoolLeavesThePolicy(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 2})
		s.addMIG(fakegce.MIGConfig{Name: "spare", Size: 1})
		policy := s.run(cooling(zonal(keys{"pool_main": "mig_name=workers", "pool_spare": "priority=2 mig_name=spare", "node_purge": "true"}), time.Hour))
		s.demand.set(2)
		s.within(time.Minute, "one drains", func() bool { return len(s.nodes(draining)) == 1 })
		s.nomad.Partition(s.nodes(draining)[0].ID)
		policy.Edit(func(p *virtual.Policy) { delete(p.Target, "pool_spare") })
		s.wait(5 * time.Minute)
		assert.Len(s, s.nomad.Nodes(), 3)
	})
}
