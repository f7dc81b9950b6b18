package scenario

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
)

// withQueue plays a story in which the agent reads an interruption queue.
func withQueue(t *testing.T, story func(*setup, *fakeaws.Queue)) {
	url := fmt.Sprintf("https://sqs.%s.amazonaws.com/%s/notices", awsRegion, fakeaws.Account)
	playWith(t, cloudtest.Config{Delays: delays}, keys{"interruption_queue": url}, func(s *setup) { story(s, s.aws.AddQueue(awsRegion, "notices")) })
}

var spotInTwoZones = keys{"capacity_type": "spot", "subnet_ids": "subnet-0,subnet-1"}

// spotGroup runs four instances of instant fleets, inside a cooldown.
func (s *setup) spotGroup(extra keys) *virtual.Running {
	running := s.run(s.instant(merged(spotInTwoZones, extra)))
	s.demand.set(4)
	s.settles(4, 2*time.Minute)
	return running
}

func (s *setup) takesWork(m cloudtest.Machine) bool {
	n, _ := s.nomad.Node(m.NodeID)
	return n.Eligible
}

func TestASpotWarningDrainsAndReplacesInAnotherZoneAtOnce(t *testing.T) {
	withQueue(t, func(s *setup, queue *fakeaws.Queue) {
		policy := s.spotGroup(nil)
		queue.DeliverTwice(true)
		queue.Send("junk", `{"Event": "autoscaling:TEST_NOTIFICATION"}`)
		s.world.ResetCalls()
		warned, strangers := s.world.Machines()[0], s.aws.AddInstances(1, fakeaws.EC2Instance{Type: "c5.large", Zone: fourZones[0], Market: fakeaws.Spot}, cloudtest.NodeConfig{NeverJoin: true})
		s.aws.WarnOfInterruption(warned.ID, strangers[0])
		s.wait(time.Second)
		assert.False(s, s.takesWork(warned))
		assert.Equal(s, 1, s.calls("CreateFleet"))

		s.settles(4, 3*time.Minute)
		assert.ElementsMatch(s, []int{1, 3}, s.perZone(fourZones[:2]...))
		assert.Equal(s, 1, s.perZone(warned.Zone)[0])
		assert.Equal(s, []int{1, 1, 0}, []int{s.calls("CreateFleet"), len(policy.Scales()), queue.Len()})
	})
}

func TestAWarnedMachineIsReplacedBeforeItEnds(t *testing.T) {
	overrides := []fakeaws.FleetOverride{{Type: "m5.large", Zone: fourZones[0]}}
	asg := func(config fakeaws.ASGConfig) func(*setup) virtual.Policy {
		config.Market, config.Desired = fakeaws.Spot, 4
		return func(s *setup) virtual.Policy { _, p := s.asg(config); return p }
	}
	fleet := func(config fakeaws.FleetConfig) func(*setup) virtual.Policy {
		config.Market, config.Target, config.Overrides = fakeaws.Spot, 4, overrides
		return func(s *setup) virtual.Policy { _, p := s.maintain(config); return p }
	}
	for name, add := range map[string]func(*setup) virtual.Policy{
		"an ASG": asg(fakeaws.ASGConfig{}), "an ASG in three zones": asg(fakeaws.ASGConfig{Zones: fourZones[:3]}),
		"an ASG that rebalances": asg(fakeaws.ASGConfig{CapacityRebalance: true}),
		"a fleet":                fleet(fakeaws.FleetConfig{}), "a fleet that rebalances": fleet(fakeaws.FleetConfig{Rebalance: true}),
	} {
		for _, work := range []string{"service", "batch"} {
			t.Run(name+", "+work, func(t *testing.T) {
				withQueue(t, func(s *setup, _ *fakeaws.Queue) {
					s.run(cooling(add(s), time.Hour))
					s.wait(time.Minute)
					warned, launched := s.world.Machines()[1], 0
					s.nomad.Place(warned.NodeID, cloudtest.Alloc{Type: work})
					s.world.OnMachineStart(func(cloudtest.Machine) { launched++ })
					s.aws.WarnOfInterruption(warned.ID)
					s.wait(time.Minute)
					assert.False(s, s.takesWork(warned))
					assert.Equal(s, []int{4, 1}, []int{s.joined(), launched}, "before the reclaim")
					s.wait(5 * time.Minute)
					s.settles(4, time.Second)
					if work == "batch" && !strings.Contains(name, "rebalances") {
						launched-- // The cloud makes up what it has reclaimed, and that surplus is drained.
					}
					assert.LessOrEqual(s, launched, 1)
					assert.Empty(s, s.nomad.StoppedBatch())
				})
			})
		}
	}
}

func TestANoticeWaitsForItsGroupsFirstEvaluation(t *testing.T) {
	withQueue(t, func(s *setup, _ *fakeaws.Queue) {
		_, policy := s.asg(fakeaws.ASGConfig{Market: fakeaws.Spot, Desired: 3})
		warned := s.world.Machines()[0]
		s.aws.AddASG(fakeaws.ASGConfig{Name: "early", Zones: fourZones[:1], Types: []fakeaws.ASGType{{Name: "c5.large"}}})
		s.run(asksFor(virtual.Policy{Driver: "aws-asg", Target: keys{"aws_asg_name": "early", "capacity_group": "early", "node_class": "early"}}, 0))
		s.aws.WarnOfInterruption(warned.ID)
		s.wait(30 * time.Second)
		s.run(policy)
		s.wait(time.Second)
		assert.False(s, s.takesWork(warned))
	})
}

func TestADryRunLeavesTheQueueAlone(t *testing.T) {
	withQueue(t, func(s *setup, queue *fakeaws.Queue) {
		_, policy := s.asg(fakeaws.ASGConfig{Market: fakeaws.Spot, Desired: 3})
		policy.Target["dry-run"] = "true"
		s.run(policy)
		s.aws.WarnOfInterruption(s.world.Machines()[0].ID)
		s.wait(time.Minute)
		assert.Equal(s, []int{1, 0}, []int{queue.Len(), s.calls("node.drain")})
	})
}

func TestAQueueThatCannotBeReadStopsNoScaling(t *testing.T) {
	withQueue(t, func(s *setup, _ *fakeaws.Queue) {
		lift := s.world.Inject(cloudtest.Fault{Op: "ReceiveMessage", Status: 403})
		s.spotGroup(nil)
		assert.Len(s, s.Log.Lines("[warn]", "cannot read the interruption queue"), 1)
		lift()
		warned := s.world.Machines()[0]
		s.aws.WarnOfInterruption(warned.ID)
		s.within(10*time.Second, "it is drained", func() bool { return !s.takesWork(warned) })
	})
}

func TestARebalanceRecommendationOnlyPicksTheNextVictim(t *testing.T) {
	withQueue(t, func(s *setup, _ *fakeaws.Queue) {
		s.spotGroup(merged(oldestFirst, keys{"subnet_ids": "subnet-0"}))
		nodes := s.nomad.Nodes()
		atRisk := nodes[len(nodes)-1]
		s.aws.RecommendRebalance(atRisk.MachineID)
		s.wait(10 * time.Minute)
		require.Zero(s, s.calls("node.drain"))
		s.demand.set(3)
		s.settles(3, 2*time.Minute)
		assert.False(s, s.alive(atRisk))
	})
}

func TestMaintenanceReplacesAMachineAheadOfTimeAcrossARestart(t *testing.T) {
	withQueue(t, func(s *setup, _ *fakeaws.Queue) {
		s.spotGroup(nil)
		left := s.oldMachines()
		s.aws.ScheduleMaintenance(s.world.Machines()[0].ID, s.world.Machines()[1].ID)
		s.wait(time.Second)
		s.Restart()
		s.throughout(10*time.Minute, "the demand is covered", func() bool { return s.joined() >= 4 })
		assert.Equal(s, []int{2, 4}, []int{left(), s.machines()})
	})
}

// hooked runs a group of four whose termination hook is ours, and times out after a minute.
func (s *setup) hooked() *fakeaws.ASG {
	group, policy := s.asg(fakeaws.ASGConfig{Desired: 4, Hook: fakeaws.ASGHook{Name: "drain", HeartbeatTimeout: time.Minute}})
	policy.Target["lifecycle_hook"] = "drain"
	s.run(cooling(policy, time.Hour))
	s.wait(time.Minute)
	return group
}

func TestWhenAWSScalesInItWaitsForTheDrain(t *testing.T) {
	play(t, func(s *setup) {
		group := s.hooked()
		for _, n := range s.nomad.Nodes() {
			s.nomad.Place(n.ID, cloudtest.Alloc{Type: "batch", RunFor: 20 * time.Minute})
		}
		s.demand.set(noData)
		group.SetDesired(2)
		s.within(interval+time.Second, "the two take no more work", func() bool { return s.joined() == 2 })
		s.wait(5 * time.Minute)
		s.Restart()
		s.throughout(14*time.Minute, "their batch work runs on", func() bool { return s.machines() == 4 })
		s.settles(2, 3*time.Minute)
		assert.Zero(s, group.HookTimeouts())
	})
}

func TestAWSIsKeptWaitingForANodeThatIsDisconnected(t *testing.T) {
	play(t, func(s *setup) {
		group, policy := s.asg(fakeaws.ASGConfig{Zones: fourZones[:1], Desired: 2, Hook: fakeaws.ASGHook{Name: "drain", HeartbeatTimeout: 5 * time.Minute}})
		policy.Target["lifecycle_hook"] = "drain"
		s.run(policy)
		oldest := s.nomad.Nodes()[0]
		s.nomad.Place(oldest.ID, cloudtest.Alloc{LostAfter: time.Hour})
		s.nomad.Partition(oldest.ID)
		s.wait(time.Minute)
		group.SetDesired(1)
		s.throughout(20*time.Minute, "it runs on", func() bool { return s.alive(oldest) })
		s.nomad.Reconnect(oldest.ID)
		s.within(3*time.Minute, "it is drained and let go", func() bool { return !s.alive(oldest) })
		assert.Zero(s, group.HookTimeouts())
	})
}

// Nothing could keep its node from joining between the last look and the end of the wait.
func TestAWSIsKeptWaitingForAMachineThatItTookWhileItBooted(t *testing.T) {
	for name, node := range map[string]cloudtest.NodeConfig{"it joins": batch, "it never joins": {Class: class, NeverJoin: true}} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				group, policy := s.asg(fakeaws.ASGConfig{Zones: fourZones[:1], Hook: fakeaws.ASGHook{Name: "drain", HeartbeatTimeout: time.Minute}})
				policy.Target["lifecycle_hook"] = "drain"
				s.demand.set(noData)
				s.run(policy)
				group.SetNode(node)
				group.SetDesired(1)
				s.within(time.Minute, "it boots", func() bool { return s.machines() == 1 })
				s.wait(5 * time.Second)
				group.SetDesired(0)
				s.throughout(30*time.Second, "its wait goes on", func() bool { return s.calls("CompleteLifecycleAction") == 0 })
				limit := 2 * time.Minute
				if node.NeverJoin {
					limit += 10 * time.Minute
				}
				s.within(limit, "it is let go", func() bool { return s.machines() == 0 })
				assert.Zero(s, group.HookTimeouts())
			})
		})
	}
}

func TestANodeThatGoesDownWithItsTerminationStopsNoRollout(t *testing.T) {
	play(t, func(s *setup) {
		group, policy := s.asg(fakeaws.ASGConfig{Zones: fourZones[:1], Desired: 2, Max: 2, TerminateHook: 2 * time.Minute})
		policy.Target["replace_outdated"] = "true"
		s.run(policy)
		left := s.oldMachines()
		group.PublishVersion(batch)
		s.rollsOut(left, 1, 15*time.Minute)
		assert.Empty(s, s.Log.Lines("rollout_stopped"))
	})
}

func TestOurOwnTerminationsDoNotWaitOutTheHook(t *testing.T) {
	play(t, func(s *setup) {
		group := s.hooked()
		s.demand.set(2)
		s.settles(2, 80*time.Second)
		assert.Zero(s, group.HookTimeouts())
	})
}

func TestANewTemplateVersionGoesThroughEachKindOfAWSPool(t *testing.T) {
	asg := func(config fakeaws.ASGConfig) func(*setup) (virtual.Policy, func()) {
		config.Desired, config.TemplateVersion = 5, "$Latest"
		return func(s *setup) (virtual.Policy, func()) {
			group, policy := s.asg(config)
			return policy, func() { group.PublishVersion(batch) }
		}
	}
	for name, add := range map[string]func(*setup) (virtual.Policy, func()){
		"an ASG": asg(fakeaws.ASGConfig{}), "an ASG at its maximum": asg(fakeaws.ASGConfig{Max: 5}),
		"an ASG with three zones and two markets": asg(fakeaws.ASGConfig{Zones: fourZones[:3], Market: fakeaws.Spot, OnDemandPercent: 50}),
		"a maintain fleet": func(s *setup) (virtual.Policy, func()) {
			fleet, policy := s.maintain(fakeaws.FleetConfig{Target: 5, Overrides: m5InZoneA})
			return policy, func() { fleet.PublishVersion(batch) }
		},
		"instant fleets": func(s *setup) (virtual.Policy, func()) {
			return s.instant(keys{"launch_template_version": "$Latest"}), func() { s.aws.PublishVersion(awsRegion, "client", batch) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				policy, publish := add(s)
				policy.Target = merged(policy.Target, rollingOut)
				s.run(policy)
				s.demand.set(5)
				s.settles(5, 2*time.Minute)
				left := s.oldMachines()
				publish()
				s.rollsOut(left, 4, 30*time.Minute)
				s.settles(5, 3*time.Minute)
			})
		})
	}
}

func TestNodesMoveOutOfARetiredSubnet(t *testing.T) {
	for _, configured := range []string{"true", "false"} {
		t.Run(configured, func(t *testing.T) {
			play(t, func(s *setup) {
				policy := s.spotGroup(keys{"replace_outdated": configured})
				policy.Rename(func(p *virtual.Policy) { p.Target["subnet_ids"] = "subnet-1" })
				if configured == "false" {
					s.demand.set(2)
				}
				s.within(10*time.Minute, "the zone is empty", func() bool { return s.perZone(fourZones[0])[0] == 0 })
				s.settles(int(s.demand.get()), time.Minute)
			})
		})
	}
}

func TestAnASGOfTwoMarketsIsTrimmedInTheZoneThatItHasLost(t *testing.T) {
	play(t, func(s *setup) {
		group, policy := s.asg(fakeaws.ASGConfig{Zones: fourZones[:3], Desired: 9, Market: fakeaws.Spot, OnDemandPercent: 25})
		s.run(policy)
		peak := s.peak()
		group.RemoveZone(fourZones[2])
		s.within(10*time.Minute, "the zone is empty", func() bool { return s.perZone(fourZones[2])[0] == 0 })
		assert.LessOrEqual(s, peak(), 12)
		assert.Zero(s, group.Rebalanced())
	})
}

func TestAMachineThatStaysInAZoneThatAnASGHasLostDoesNotGrowItForEver(t *testing.T) {
	play(t, func(s *setup) {
		kept := cloudtest.NodeConfig{Class: class, Meta: keys{"capacity_keep": "true"}}
		group, policy := s.asg(fakeaws.ASGConfig{Zones: fourZones[:3], Desired: 3, Node: kept})
		group.SetNode(batch)
		s.run(policy)
		peak := s.peak()
		group.RemoveZone(fourZones[2])
		s.wait(30 * time.Minute)
		assert.LessOrEqual(s, peak(), 9)
	})
}

func TestBatchWorkEndsInAZoneThatAnASGHasLost(t *testing.T) {
	play(t, func(s *setup) {
		group, policy := s.asg(fakeaws.ASGConfig{Zones: fourZones[:3], Desired: 3})
		for _, n := range s.nomad.Nodes() {
			s.nomad.Place(n.ID, cloudtest.Alloc{Type: "batch", RunFor: 30 * time.Minute})
		}
		s.run(policy)
		peak := s.peak()
		group.RemoveZone(fourZones[2])
		s.wait(30 * time.Minute)
		s.settles(3, 10*time.Minute)
		assert.LessOrEqual(s, peak(), 8)
		assert.Zero(s, group.Rebalanced())
	})
}

func TestNodesMoveOutOfAZoneThatAnASGHasLost(t *testing.T) {
	play(t, func(s *setup) {
		group, policy := s.asg(fakeaws.ASGConfig{Zones: fourZones[:3], Desired: 6})
		s.run(policy)
		group.RemoveZone(fourZones[2])
		s.wait(15 * time.Minute)
		assert.Equal(s, []int{3, 3, 0}, s.perZone(fourZones[:3]...))
		assert.Zero(s, group.Rebalanced())
	})
}
