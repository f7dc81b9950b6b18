package scenario

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// standing gives the group's condition of a kind, which is zero if it has none.
func (s *setup) standing(kind string) ledger.Condition {
	conditions := s.record(class).Conditions
	if i := slices.IndexFunc(conditions, func(c ledger.Condition) bool { return c.Kind == kind }); i >= 0 {
		return conditions[i]
	}
	return ledger.Condition{}
}

func (s *setup) runs(joined, machines int, limit time.Duration) {
	s.Helper()
	holds := func() bool { return s.joined() == joined && s.machines() == machines }
	s.within(limit, "the cluster has its size", holds)
	s.throughout(3*time.Minute, "the cluster keeps its size", holds)
}

func TestMachinesThatCanTakeNoWorkAreMadeUpAndNamed(t *testing.T) {
	for kind, harm := range map[string]func(*fakenomad.Nomad, string){
		"cordoned":  func(n *fakenomad.Nomad, id string) { n.SetEligible(id, false) },
		"node_down": (*fakenomad.Nomad).Partition,
	} {
		t.Run(kind, func(t *testing.T) {
			play(t, func(s *setup) {
				s.addMIG(fakegce.MIGConfig{Size: 4})
				policy := s.run(zonal(nil))
				harmed := s.world.Machines()[:2]
				for _, m := range harmed {
					harm(s.nomad, m.NodeID)
				}
				s.runs(4, 6, 3*time.Minute)
				assert.EqualValues(s, 4, policy.Status().Count)
				const prefix = "zones/" + zoneB + "/instances/"
				assert.ElementsMatch(s, []string{prefix + harmed[0].Name, prefix + harmed[1].Name}, s.standing(kind).Machines)
				assert.Len(s, s.Log.Lines("needs attention", kind), 1)

				for _, m := range harmed {
					s.nomad.Reconnect(m.NodeID)
					s.nomad.SetEligible(m.NodeID, true)
				}
				s.settles(4, 3*time.Minute)
				assert.Zero(s, s.standing(kind))
			})
		})
	}
}

func TestThePolicyDecidesWhetherACordonedMachineIsMadeUp(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 4})
		s.demand.set(noData)
		s.run(zonal(nil))
		id := s.world.Machines()[0].NodeID
		s.nomad.SetEligible(id, false)
		s.wait(time.Minute)
		s.Restart()
		s.runs(3, 4, time.Minute)
		s.nomad.SetEligible(id, true)
		s.settles(4, time.Minute)
	})
}

func TestTargetValueIsSteadyBesideDeadNodes(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 11})
		policy := zonal(nil)
		s.run(cooling(checked(policy, targetValue(s.utilisation)), 2*time.Minute))
		s.wait(time.Minute)
		peak := s.peak()
		for _, m := range s.world.Machines()[:3] {
			s.nomad.Partition(m.NodeID)
		}
		s.runs(11, 14, 10*time.Minute)
		s.demand.set(16)
		s.runs(16, 19, 5*time.Minute)
		assert.Equal(s, 19, peak())
	})
}

func TestDeadNodesLeaveTheCountOfAPoolThatCannotBeRead(t *testing.T) {
	play(t, func(s *setup) {
		_, fallback := s.twoTiers()
		s.run(tiered(nil))
		s.demand.set(3)
		s.settles(3, 2*time.Minute)
		s.world.Inject(cloudtest.Fault{Service: fakegce.Service, Resource: "preferred", Status: 503})
		for _, m := range s.world.Machines() {
			s.nomad.Partition(m.NodeID)
		}
		s.within(4*time.Minute, "the other pool takes over", func() bool { return fallback.Running() == 3 })
	})
}

func TestAScaleInAlsoEndsAnEmptyCordonedMachine(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 4})
		s.run(zonal(nil))
		empty, busy := s.world.Machines()[0].NodeID, s.world.Machines()[1].NodeID
		s.nomad.SetEligible(empty, false)
		s.nomad.SetEligible(busy, false)
		s.nomad.FinishWork(empty)
		s.runs(4, 6, 3*time.Minute)

		s.demand.set(3)
		s.runs(3, 4, 3*time.Minute)
		assert.True(s, slices.ContainsFunc(s.world.Machines(), func(m cloudtest.Machine) bool { return m.NodeID == busy }))
	})
}

func TestAMachineThatNeverJoinsLeavesTheCountAndIsEndedAfterAnHour(t *testing.T) {
	play(t, func(s *setup) {
		group := s.addMIG(fakegce.MIGConfig{Size: 2})
		s.run(zonal(nil))
		group.SetNode(cloudtest.NodeConfig{NeverJoin: true})
		s.demand.set(4)
		s.wait(time.Minute)
		group.SetNode(batch)

		s.runs(4, 6, 13*time.Minute)
		assert.Equal(s, 2, s.standing("never_joined").Count)
		s.wait(40 * time.Minute)
		assert.Equal(s, 6, s.machines())
		s.settles(4, 10*time.Minute)
	})
}

func TestTheDefaultJoinTimeoutLeavesWhatItCannotBeSureOf(t *testing.T) {
	for name, story := range map[string]func(*setup, *fakegce.MIG){
		"launched by someone else": func(_ *setup, group *fakegce.MIG) { group.Resize(3) },
		"a node that names no machine has come and gone": func(s *setup, _ *fakegce.MIG) {
			s.demand.set(3)
			s.wait(time.Minute)
			id := s.nomad.AddNode("unknown", cloudtest.NodeConfig{Class: "other"}, nil)
			s.wait(time.Minute)
			s.nomad.SetStatus(id, "down")
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				group := s.addMIG(fakegce.MIGConfig{Size: 2})
				s.demand.set(noData)
				policy := zonal(nil)
				policy.Interval = 30 * time.Second
				s.run(policy)
				group.SetNode(cloudtest.NodeConfig{NeverJoin: true})
				story(s, group)
				s.demand.set(noData)
				s.wait(70 * time.Minute)
				assert.Equal(s, 3, s.machines())
				assert.Equal(s, 1, s.standing("never_joined").Count)
			})
		})
	}
}

func TestADeletedPoolIsEmptyAndHeld(t *testing.T) {
	play(t, func(s *setup) {
		kept := s.addMIG(fakegce.MIGConfig{Name: "kept", Size: 2})
		deleted := s.addMIG(fakegce.MIGConfig{Name: "deleted", Size: 2, Node: cloudtest.NodeConfig{Idle: true}})
		s.run(cooling(zonal(keys{"pool_a": "mig_name=kept", "pool_b": "mig_name=deleted"}), time.Minute))
		s.wait(time.Minute)
		deleted.Remove()
		s.within(2*time.Minute, "its share is made up", func() bool { return kept.Running() == 4 })
		s.wait(time.Minute)
		s.settles(4, time.Minute)
		assert.Len(s, s.Log.Lines("[error] capacity refused", "pool=b", "class=config"), 1)

		s.demand.set(1)
		s.settles(1, 3*time.Minute)
	})
}

func TestMachinesThatOutliveTheirPoolAreNamed(t *testing.T) {
	play(t, func(s *setup) {
		s.run(s.onePerZone(2, 2))
		s.wait(time.Minute)
		lift := s.world.Inject(cloudtest.Fault{Service: fakegce.Service, Resource: "zone0", Status: 404})
		s.settles(6, 2*time.Minute)
		assert.Equal(s, 2, s.standing("left_behind").Count)

		lift()
		s.settles(4, 3*time.Minute)
		assert.Zero(s, s.standing("left_behind"))
		assert.Empty(s, s.record(class).Holds)
	})
}
