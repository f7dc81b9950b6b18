package scenario

import (
	"os"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

var hourOfBatch = cloudtest.Alloc{Type: "batch", RunFor: time.Hour}

// scaleInUnderBatch takes one of four nodes, which runs a service and the work.
func (s *setup) scaleInUnderBatch(extra keys, work ...cloudtest.Alloc) (fakenomad.Node, *virtual.Running) {
	s.addMIG(fakegce.MIGConfig{Size: 4, Node: cloudtest.NodeConfig{Work: []cloudtest.Alloc{{}, {Type: "system"}}}})
	victim := s.nomad.Nodes()[0]
	for _, alloc := range work {
		s.nomad.Place(victim.ID, alloc)
	}
	policy := s.run(zonal(merged(oldestFirst, extra)))
	s.demand.set(3)
	return victim, policy
}

func (s *setup) awaitsBatch() {
	s.Helper()
	s.within(2*time.Minute, "a node waits for batch work", func() bool { return s.machinesUnder("waiting_for_batch") == 1 })
}

func TestBatchWorkRunsToItsEndWhileTheGroupGoesOnScaling(t *testing.T) {
	play(t, func(s *setup) {
		victim, policy := s.scaleInUnderBatch(nil, hourOfBatch)
		s.awaitsBatch()
		s.wait(interval)
		assert.True(s, policy.Status().Ready)
		assert.EqualValues(s, 3, policy.Status().Count)
		assert.Empty(s, s.nodes(draining), "a running drain would stop the Nomad APM")

		s.demand.set(2)
		s.within(time.Minute, "a later scale-in is done", func() bool { return s.machines() == 3 })
		s.world.ResetCalls()
		s.wait(50 * time.Minute)
		assert.True(s, s.alive(victim))
		assert.Less(s, s.world.Count(cloudtest.Match{Service: fakenomad.Service}), 50*10, "calls while it waits")

		s.settles(2, 10*time.Minute)
		assert.Empty(s, s.nomad.StoppedBatch())
		assert.Zero(s, s.machinesUnder("waiting_for_batch"))
	})
}

func TestTheWaitForBatchWorkOutlivesTheProcessAndTheLedger(t *testing.T) {
	play(t, func(s *setup) {
		_, policy := s.scaleInUnderBatch(keys{"node_purge": "true"}, hourOfBatch)
		s.awaitsBatch()
		s.Crash()
		require.NoError(s, os.RemoveAll(s.Block()["state_dir"]))
		s.wait(30 * time.Minute)
		s.Restart()
		s.wait(interval)
		s.awaitsBatch()
		assert.EqualValues(s, 3, policy.Status().Count)
		s.settles(3, 32*time.Minute)
		assert.Len(s, s.nomad.Nodes(), 3)
		assert.Empty(s, s.nomad.StoppedBatch())
	})
}

func TestANodeThatWaitsForBatchWorkCanGoBackToWork(t *testing.T) {
	for name, act := range map[string]func(*setup, string){
		"for growth":      func(s *setup, _ string) { s.demand.set(4) },
		"for an operator": func(s *setup, id string) { s.nomad.SetEligible(id, true); s.demand.set(4) },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				victim, _ := s.scaleInUnderBatch(nil, cloudtest.Alloc{Type: "batch", RunFor: 5 * time.Minute})
				s.awaitsBatch()
				act(s, victim.ID)
				s.settles(4, 2*interval)
				s.nomad.SetEligible(victim.ID, false)
				s.Restart()
				s.wait(5 * time.Minute)
				assert.True(s, s.alive(victim), "a later cordon is the operator's")
			})
		})
	}
}

func TestOnlyTheOperatorsDeadlineStopsBatchWork(t *testing.T) {
	play(t, func(s *setup) {
		s.scaleInUnderBatch(keys{"node_drain_deadline": "15m"}, hourOfBatch)
		s.settles(3, 17*time.Minute)
		assert.Len(s, s.nomad.StoppedBatch(), 1)
	})
}

func TestAServiceThatWillNotMoveIsStoppedOnlyWhereNoBatchWorkRuns(t *testing.T) {
	stuck := cloudtest.Alloc{Unmovable: true}
	t.Run("alone", func(t *testing.T) {
		play(t, func(s *setup) {
			s.scaleInUnderBatch(nil, stuck)
			assert.InDelta(s, 15, s.within(time.Hour, "it is gone", func() bool { return s.machines() == 3 }).Minutes(), 1)
		})
	})
	t.Run("beside batch work", func(t *testing.T) {
		play(t, func(s *setup) {
			_, policy := s.scaleInUnderBatch(nil, stuck, hourOfBatch)
			s.wait(17 * time.Minute)
			assert.True(s, policy.Status().Ready)
			s.settles(3, time.Hour)
			assert.Empty(s, s.nomad.StoppedBatch())
		})
	})
}

func TestBatchWorkThatLandsAsTheDrainBeginsIsNotStopped(t *testing.T) {
	play(t, func(s *setup) {
		s.world.Inject(cloudtest.Fault{Op: "node.drain", Times: 1, Before: func(c cloudtest.Call) { s.nomad.Place(c.Resource, hourOfBatch) }})
		s.scaleInUnderBatch(nil, cloudtest.Alloc{Unmovable: true, RunFor: 20 * time.Minute})
		s.settles(3, 63*time.Minute)
		assert.Empty(s, s.nomad.StoppedBatch())
	})
}

func TestAnOperatorMayHurryOurDrain(t *testing.T) {
	play(t, func(s *setup) {
		victim, _ := s.scaleInUnderBatch(nil, hourOfBatch)
		s.within(time.Minute, "it drains", func() bool { return len(s.nodes(draining)) == 1 })
		s.nomad.Drain(victim.ID, api.DrainSpec{Deadline: 5 * time.Minute}, nil)
		s.settles(3, 6*time.Minute)
	})
}

func TestAGroupThatRebalancesWaitsEvenlyForBatchWork(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 12, Zones: threeZones})
		for _, m := range s.world.Machines() {
			if m.Zone == zoneB {
				s.nomad.Place(m.NodeID, cloudtest.Alloc{Type: "batch", RunFor: 20 * time.Minute})
			}
		}
		s.run(regional(nil))
		s.demand.set(6)
		s.wait(5 * time.Minute)
		assert.Equal(s, []int{4, 3, 3}, s.perZone(threeZones...))
		s.demand.set(3)
		s.within(time.Minute, "a later scale-in has begun", func() bool { return s.joined() == 3 })
		s.settles(3, 17*time.Minute)
		assert.Empty(s, s.Log.Lines("keeping a node"))
	})
}

func TestARemovalKeepsTheKeysOfThePolicyThatAskedForIt(t *testing.T) {
	for name, restart := range map[string]bool{"in one process": false, "across a restart": true} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				asked := keys{"node_purge": "true", "node_drain_deadline": "5m", "node_drain_ignore_system_jobs": "true"}
				_, policy := s.scaleInUnderBatch(asked, hourOfBatch)
				s.within(time.Minute, "it drains", func() bool { return len(s.nodes(draining)) == 1 })
				policy.Edit(func(p *virtual.Policy) {
					p.Target = merged(p.Target, keys{"node_selector_strategy": "empty"})
					for key := range asked {
						delete(p.Target, key)
					}
				})
				if restart {
					s.Restart()
				}
				s.settles(3, 6*time.Minute)
				assert.Len(s, s.nomad.Nodes(), 3, "purged")
			})
		})
	}
}
