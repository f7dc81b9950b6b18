package scenario

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
)

// elsewhere is a node of some other Nomad.
var elsewhere = cloudtest.NodeConfig{NeverJoin: true}

func (s *setup) taggedInstances(n int, node cloudtest.NodeConfig) []string {
	tags := keys{"nomad-autoscaler-capacity:group": class, "nomad-autoscaler-capacity:pool": "default"}
	return s.aws.AddInstances(n, fakeaws.EC2Instance{Subnet: "subnet-0", Tags: tags}, node)
}

func (s *setup) machinesOfCondition(kind string) (machines []string) {
	for _, c := range s.record(class).Conditions {
		if c.Kind == kind {
			machines = append(machines, c.Machines...)
		}
	}
	return machines
}

func TestAnotherClustersInstancesOfTheSameTagsAreNeitherCountedNorEnded(t *testing.T) {
	play(t, func(s *setup) {
		policy := s.instant(keys{"node_join_timeout": "15m"})
		theirs := s.taggedInstances(4, elsewhere)
		s.demand.set(3)
		running := s.run(policy)
		s.wait(2 * time.Minute)
		assert.Equal(s, 3, s.joined())

		theirs = append(theirs, s.taggedInstances(2, elsewhere)...)
		s.wait(20 * time.Minute)
		assert.EqualValues(s, 3, running.Status().Count)
		assert.Equal(s, 9, s.machines())
		assert.ElementsMatch(s, theirs, s.machinesOfCondition("unclaimed"))
	})
}

func TestOurOwnInstancesThatNeverJoinStayOursAcrossARestart(t *testing.T) {
	play(t, func(s *setup) {
		policy := s.instant(keys{"launch_template_name": "broken", "node_join_timeout": "20m"})
		s.aws.AddLaunchTemplate(fakeaws.LaunchTemplate{Region: awsRegion, Name: "broken", Node: elsewhere})
		s.taggedInstances(1, batch)
		s.demand.set(2)
		s.run(policy)
		s.wait(12 * time.Minute)
		first := s.aws.Instances()[1].ID
		s.Restart()
		s.wait(time.Minute)
		assert.Empty(s, s.machinesOfCondition("unclaimed"))
		s.within(25*time.Minute, "they are ended", func() bool {
			return !slices.ContainsFunc(s.aws.Instances(), func(i fakeaws.EC2Instance) bool { return i.ID == first })
		})
	})
}

func TestWithoutARecordYoungInstancesCountForAWhileAndAreNeverEnded(t *testing.T) {
	play(t, func(s *setup) {
		policy := s.instant(keys{"launch_template_name": "broken", "node_join_timeout": "5m"})
		s.aws.AddLaunchTemplate(fakeaws.LaunchTemplate{Region: awsRegion, Name: "broken", Node: elsewhere})
		s.demand.set(2)
		s.run(policy)
		s.wait(2 * interval)
		s.Crash()

		policy.Target = merged(policy.Target, keys{"launch_template_name": "client"})
		s.Agent = s.SecondOnOwnLedger()
		s.run(policy)
		s.throughout(9*time.Minute, "nothing is launched twice", func() bool { return s.machines() == 2 })
		s.wait(20 * time.Minute)
		assert.Equal(s, []int{2, 4}, []int{s.joined(), s.machines()})
		assert.Len(s, s.machinesOfCondition("unclaimed"), 2)
	})
}

func TestEditingPoolLinesOrphansNoInstance(t *testing.T) {
	for name, tc := range map[string]struct{ before, after keys }{
		"the first lines": {nil, keys{"pool_spot": "capacity_type=spot", "pool_fallback": "priority=2"}},
		"a new name":      {keys{"pool_a": "priority=1"}, keys{"pool_b": "priority=1"}},
		"a line removed":  {keys{"pool_a": "priority=1", "pool_b": "priority=2"}, keys{"pool_b": "priority=2"}},
	} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", restart ", restart), func(t *testing.T) {
				play(t, func(s *setup) {
					policy := cooling(s.instant(keys{"node_selector_strategy": "newest_create_index"}), 0)
					common := merged(policy.Target, keys{"node_class": class, "capacity_group": class})
					policy.Target = merged(common, tc.before)
					s.demand.set(4)
					running := s.run(policy)
					s.settles(4, 2*time.Minute)
					old := s.world.Machines()

					running.Edit(func(p *virtual.Policy) { p.Target = merged(common, tc.after) })
					if restart {
						s.Restart()
					}
					s.settles(4, time.Second)
					require.Equal(s, old, s.world.Machines())

					s.demand.set(7)
					s.settles(7, 2*time.Minute)
					s.demand.set(3)
					s.settles(3, 2*time.Minute)
					assert.NotSubset(s, old, s.world.Machines()[:1], "the old pool's machines are the first to leave")
				})
			})
		}
	}
}

func TestInstancesThatNoPoolCanTakeOverAreNamed(t *testing.T) {
	play(t, func(s *setup) {
		s.demand.set(2)
		running := s.run(s.instant(nil))
		s.settles(2, 2*time.Minute)
		fleet, _ := s.maintain(fakeaws.FleetConfig{Overrides: []fakeaws.FleetOverride{{Type: "m5.large", Zone: fourZones[0]}}})
		running.Edit(func(p *virtual.Policy) {
			p.Target = keys{"node_class": class, "capacity_group": class, "fleet_id": fleet.ID()}
		})
		s.wait(15 * time.Minute)
		assert.Len(s, s.machinesOfCondition("left_behind"), 2)
	})
}

func TestAnInstantPoolGrowsWhileItsLastVictimsShutDown(t *testing.T) {
	slow := delays
	slow.Delete = 5 * time.Minute
	playWith(t, cloudtest.Config{Delays: slow}, nil, func(s *setup) {
		policy := cooling(s.instant(nil), 0)
		s.taggedInstances(6, batch)
		s.demand.set(2)
		s.run(policy)
		s.within(2*time.Minute, "four are terminated", func() bool { return s.machines() == 2 })
		s.demand.set(5)
		s.within(2*interval, "it launches", func() bool { return s.calls("CreateFleet") == 1 })
	})
}

func TestAPoolRenamedDuringADrainStillLosesItsVictims(t *testing.T) {
	play(t, func(s *setup) {
		s.demand.set(4)
		running := s.run(cooling(s.instant(keys{"pool_a": "priority=1"}), 0))
		s.settles(4, 2*time.Minute)
		s.demand.set(2)
		s.within(time.Minute, "two drain", func() bool { return len(s.nodes(draining)) == 2 })
		running.Edit(func(p *virtual.Policy) {
			p.Target = merged(p.Target, keys{"pool_b": "priority=1"})
			delete(p.Target, "pool_a")
		})
		s.settles(2, 3*time.Minute)
		assert.Len(s, s.Log.Lines("draining node"), 2)
	})
}
