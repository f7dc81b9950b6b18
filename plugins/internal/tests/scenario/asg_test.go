package scenario

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
)

func (s *setup) asg(config fakeaws.ASGConfig) (*fakeaws.ASG, virtual.Policy) {
	config.Name, config.Node.Class = cmp.Or(config.Name, "workers"), class
	if config.Zones == nil {
		config.Zones = fourZones[:1]
	}
	s.demand.set(s.demand.get() + float64(config.Desired))
	return s.aws.AddASG(config), virtual.Policy{Driver: "aws-asg", Target: keys{"aws_asg_name": config.Name}}
}

func protected(group *fakeaws.ASG) (ids []string) {
	for _, instance := range group.Instances() {
		if instance.Protected {
			ids = append(ids, instance.ID)
		}
	}
	return ids
}

func withEachRole(t *testing.T, story func(s *setup, mayProtect bool)) {
	for name, mayProtect := range map[string]bool{"with protection": true, "on the stock role": false} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.aws.SetBehavior(fakeaws.Behavior{ASGReaction: 3 * time.Second})
				if !mayProtect {
					s.aws.AllowOnly(fakeaws.StockASGActions()...)
				}
				story(s, mayProtect)
			})
		})
	}
}

func TestAnASGOutOfCapacityNamesTheCauseAndShrinks(t *testing.T) {
	withEachRole(t, func(s *setup, mayProtect bool) {
		group, policy := s.asg(fakeaws.ASGConfig{Desired: 4, OldActivities: 2000})
		s.aws.SetStock(fakeaws.EC2Offering{}, 2)
		running := s.run(policy)
		s.demand.set(10)
		s.wait(10 * time.Minute)
		assert.EqualValues(s, 6, running.Status().Count)
		assert.Len(s, s.Log.Lines("[warn] capacity refused", "class=capacity", "InsufficientInstanceCapacity"), 1)
		if !mayProtect {
			assert.Len(s, s.Log.Lines("[warn]", "SetInstanceProtection"), 1)
		}

		s.demand.set(2)
		s.settles(2, 2*interval+delays.Drain+delays.AllocStop+delays.Delete+10*time.Second)
		s.aws.SetStock(fakeaws.EC2Offering{}, -1)
		s.wait(5 * time.Minute)
		s.settles(2, time.Second)
		assert.Equal(s, 2, group.Desired())
		assert.Empty(s, protected(group))
	})
}

func TestALaunchThatLandsBetweenOurReadAndOurWriteKillsNobody(t *testing.T) {
	for _, late := range []time.Duration{0, 5 * time.Second, 45 * time.Second} {
		t.Run(fmt.Sprint("landing after ", late), func(t *testing.T) {
			withEachRole(t, func(s *setup, _ bool) {
				group, policy := s.asg(fakeaws.ASGConfig{Desired: 4})
				operators := group.Instances()[3].ID
				group.Protect(true, operators)
				s.aws.SetStock(fakeaws.EC2Offering{}, 0)
				land := func(cloudtest.Call) { group.Launch(2, late) }
				// The first write asks. Whichever write next lowers the size is raced.
				s.world.Inject(cloudtest.Fault{Op: "UpdateAutoScalingGroup", Skip: 1, Times: 1, Before: land})
				s.world.Inject(cloudtest.Fault{Op: "TerminateInstanceInAutoScalingGroup", Times: 1, Before: land})
				policy.Target["scale_in_protection"] = "true"
				s.run(policy)
				s.demand.set(8)
				s.wait(time.Minute)
				s.demand.set(3)
				s.wait(8 * time.Minute)
				s.settles(3, time.Second)
				assert.Equal(s, []string{operators}, protected(group))
				assert.Greater(s, len(s.nomad.Nodes()), 4, "the late launches did land")
			})
		})
	}
}

func TestOurProtectionIsLiftedAfterACrash(t *testing.T) {
	play(t, func(s *setup) {
		group, policy := s.asg(fakeaws.ASGConfig{Desired: 3})
		s.aws.SetStock(fakeaws.EC2Offering{}, 0)
		s.run(policy)
		s.demand.set(5)
		s.within(time.Minute, "the members are protected", func() bool { return len(protected(group)) == 3 })
		s.Crash()
		s.demand.set(2)
		s.Restart()
		s.within(5*time.Minute, "the protection is lifted", func() bool { return len(protected(group)) == 0 })
	})
}

func TestAShortfallBelowTheASGsMinimumIsPlacedElsewhere(t *testing.T) {
	play(t, func(s *setup) {
		first, policy := s.asg(fakeaws.ASGConfig{Name: "first", Min: 4, Desired: 4})
		second, _ := s.asg(fakeaws.ASGConfig{Name: "second", Zones: fourZones[1:2]})
		policy.Target = keys{"pool_first": "aws_asg_name=first", "pool_second": "priority=2 aws_asg_name=second"}
		s.run(policy)
		s.aws.SetStock(fakeaws.EC2Offering{Zone: fourZones[0]}, 0)
		s.aws.Interrupt(first.Instances()[0].ID, first.Instances()[1].ID)
		s.wait(time.Minute)
		s.settles(4, 3*time.Minute)
		assert.Equal(s, []int{4, 2}, []int{first.Desired(), second.Desired()})

		s.aws.SetStock(fakeaws.EC2Offering{Zone: fourZones[0]}, -1)
		s.within(5*time.Minute, "the stand-ins are trimmed", func() bool { return second.Desired() == 0 })
		s.settles(4, time.Minute)
	})
}

func TestNothingIsDrainedThatTheASGWouldNotTerminate(t *testing.T) {
	for name, tc := range map[string]struct {
		config fakeaws.ASGConfig
		want   int
	}{
		"its minimum":         {fakeaws.ASGConfig{Desired: 5, Min: 3}, 3},
		"Terminate suspended": {fakeaws.ASGConfig{Desired: 5, Suspended: []string{"Terminate"}}, 5},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				_, policy := s.asg(tc.config)
				s.run(policy)
				s.demand.set(1)
				s.wait(5 * time.Minute)
				s.settles(tc.want, time.Second)
				assert.Equal(s, 5-tc.want, s.calls("node.drain"))
			})
		})
	}
}

func TestARefreshingASGIsPassedBy(t *testing.T) {
	play(t, func(s *setup) {
		first, policy := s.asg(fakeaws.ASGConfig{Name: "first", Desired: 2})
		second, _ := s.asg(fakeaws.ASGConfig{Name: "second"})
		first.SetRefreshStatus("Baking")
		policy.Target = keys{"pool_first": "aws_asg_name=first", "pool_second": "priority=2 aws_asg_name=second max=2"}
		running := s.run(policy)
		s.demand.set(5)
		s.settles(4, 90*time.Second)
		assert.Equal(s, []int{2, 2}, []int{first.Desired(), second.Desired()})
		assert.Equal(s, 1, cooldowns(running))
	})
}

func TestAnASGThatAWSSuspendedSaysSo(t *testing.T) {
	play(t, func(s *setup) {
		group, policy := s.asg(fakeaws.ASGConfig{Desired: 1})
		group.SuspendAsAWS()
		s.run(policy)
		s.demand.set(3)
		s.wait(5 * time.Minute)
		assert.Len(s, s.Log.Lines("[error] capacity refused", "class=config", "Launch"), 1)
		group.Resume("Launch")
		s.settles(3, 90*time.Second)
	})
}

func TestScaleInDoesNotProvokeAZRebalance(t *testing.T) {
	play(t, func(s *setup) {
		_, policy := s.asg(fakeaws.ASGConfig{Desired: 8, Zones: fourZones[:2]})
		for _, m := range s.world.Machines() {
			if m.Zone == fourZones[0] {
				s.nomad.Place(m.NodeID, longBatch)
			}
		}
		s.run(policy)
		s.demand.set(2)
		s.settles(2, 15*time.Minute)
	})
}

func TestACrashPartWayThroughAnEvenSetLeavesTheZonesEven(t *testing.T) {
	play(t, func(s *setup) {
		// AWS lists all of one zone before any of the other.
		group, policy := s.asg(fakeaws.ASGConfig{Zones: fourZones[:2], Suspended: []string{"AZRebalance"}})
		s.aws.SetStock(fakeaws.EC2Offering{Zone: fourZones[1]}, 0)
		group.SetDesired(6)
		s.wait(5 * time.Minute)
		s.aws.SetStock(fakeaws.EC2Offering{Zone: fourZones[1]}, -1)
		group.SetDesired(12)
		s.wait(5 * time.Minute)
		group.Resume("AZRebalance")

		s.world.Inject(cloudtest.Fault{Op: "TerminateInstanceInAutoScalingGroup", Skip: 4, Status: 429, Before: func(cloudtest.Call) { s.Cut() }})
		s.demand.set(4)
		s.run(policy)
		s.wait(10 * time.Minute)
		assert.Equal(s, []int{4, 4}, s.perZone(fourZones[:2]...))
	})
}

func TestInstancesStuckInALaunchHookStopCounting(t *testing.T) {
	play(t, func(s *setup) {
		group, policy := s.asg(fakeaws.ASGConfig{Desired: 2, LaunchHook: 48 * time.Hour})
		group.SetNode(cloudtest.NodeConfig{NeverJoin: true})
		running := s.run(policy)
		s.demand.set(5)
		s.wait(30 * time.Minute)
		assert.EqualValues(s, 2, running.Status().Count)
		assert.Equal(s, 5, group.Desired())
		assert.Len(s, s.Log.Lines("[warn] capacity refused", "LaunchTimeout"), 1)
	})
}

func TestAWeightedInstanceThatAWSReplacesIsNotDrainedOverAndOver(t *testing.T) {
	play(t, func(s *setup) {
		s.aws.SetBehavior(fakeaws.Behavior{DecrementByOne: true})
		s.aws.AllowOnly(fakeaws.StockASGActions()...)
		s.aws.AddASG(fakeaws.ASGConfig{
			Name: "workers", Zones: fourZones[:1], Desired: 2, Types: []fakeaws.ASGType{{Name: "m5.xlarge", Weight: 2}}, Node: batch,
		})
		s.run(virtual.Policy{Driver: "aws-asg", Target: keys{"aws_asg_name": "workers"}})
		s.wait(15 * time.Minute)
		assert.Equal(s, 1, s.calls("node.drain"))
		assert.Len(s, s.Log.Lines("[warn]", "by only 1"), 1)
	})
}

func TestAnOperatorsLoweringOfAWeightedGroupStands(t *testing.T) {
	play(t, func(s *setup) {
		s.aws.SetBehavior(fakeaws.Behavior{ASGReaction: 3 * interval})
		group := s.aws.AddASG(fakeaws.ASGConfig{
			Name: "workers", Zones: fourZones[:1], Desired: 6, Types: []fakeaws.ASGType{{Name: "m5.xlarge", Weight: 2}}, Node: batch,
		})
		s.demand.set(noData)
		s.run(virtual.Policy{Driver: "aws-asg", Target: keys{"aws_asg_name": "workers"}})
		s.wait(time.Minute)
		group.SetDesired(4)
		s.wait(10 * time.Minute)
		assert.Equal(s, []int{4, 4}, []int{group.Desired(), group.Capacity()})
	})
}

func TestAnExcessThatAWSCannotShedIsDrained(t *testing.T) {
	play(t, func(s *setup) {
		group := s.aws.AddASG(fakeaws.ASGConfig{Name: "workers", Zones: fourZones[:1], Desired: 4, ProtectNew: true, Node: batch})
		s.demand.set(2)
		group.SetDesired(2)
		s.run(virtual.Policy{Driver: "aws-asg", Target: keys{"aws_asg_name": "workers"}})
		s.settles(2, 10*time.Minute)
		assert.Equal(s, 2, group.Desired())
	})
}
