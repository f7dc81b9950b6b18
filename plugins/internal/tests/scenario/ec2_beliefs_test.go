package scenario

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

var m5InZoneA = []fakeaws.FleetOverride{{Type: "m5.large", Zone: fourZones[0]}}

func TestAMixedFleetKeepsItsOnDemandBase(t *testing.T) {
	play(t, func(s *setup) {
		_, policy := s.maintain(fakeaws.FleetConfig{Target: 10, OnDemandTarget: 4, Overrides: m5InZoneA})
		policy.Target = merged(policy.Target, oldestFirst)
		s.run(policy)
		for _, step := range []struct{ demand, onDemand int }{{6, 4}, {2, 2}, {3, 3}, {10, 4}} {
			s.demand.set(float64(step.demand))
			s.settles(step.demand, 3*time.Minute)
			assert.Equal(s, step.onDemand, s.machines()-s.spot(), "at %d", step.demand)
			s.Restart()
		}
	})
}

func TestAMixedFleetKeepsItsOnDemandBaseOverALongStop(t *testing.T) {
	play(t, func(s *setup) {
		_, policy := s.maintain(fakeaws.FleetConfig{Target: 10, OnDemandTarget: 4, Overrides: m5InZoneA})
		s.run(policy)
		s.demand.set(2)
		s.settles(2, 3*time.Minute)
		s.Crash()
		s.wait(2 * time.Hour)
		s.Restart()
		s.demand.set(10)
		s.settles(10, 3*time.Minute)
		assert.Equal(s, 6, s.spot())
	})
}

func TestARecordOutlastsAnOutageOfNomadAtTheStart(t *testing.T) {
	playWith(t, cloudtest.Config{Delays: delays}, keys{"ledger": "nomad"}, func(s *setup) {
		_, policy := s.maintain(fakeaws.FleetConfig{Target: 10, OnDemandTarget: 4, Overrides: m5InZoneA})
		s.run(policy)
		s.demand.set(2)
		s.settles(2, 3*time.Minute)
		time.AfterFunc(2*time.Minute, s.world.Inject(cloudtest.Fault{Service: fakenomad.Service, Status: 500}))
		s.Restart()
		s.demand.set(10)
		s.settles(10, 6*time.Minute)
		assert.Equal(s, 6, s.spot())
	})
}

func TestInstancesThatAFleetHasReplacedAheadAreNeitherCountedNorTrimmed(t *testing.T) {
	play(t, func(s *setup) {
		fleet, policy := s.maintain(fakeaws.FleetConfig{Target: 4, Rebalance: true, Overrides: m5InZoneA})
		running := s.run(policy)
		s.wait(time.Minute)
		fleet.FlagForRebalance(fleet.Instances()[0].ID, fleet.Instances()[1].ID)
		s.wait(5 * time.Minute)
		assert.EqualValues(s, 4, running.Status().Count)
		assert.Zero(s, s.calls("node.drain"))

		s.demand.set(5)
		s.settles(7, 2*time.Minute)
		assert.Equal(s, 5, fleet.Target())

		s.world.OnMachineStart(func(m cloudtest.Machine) { s.Errorf("%s was launched as a replacement", m.ID) })
		s.demand.set(3)
		s.wait(5 * time.Minute)
		assert.Equal(s, 3, fleet.Target())
		s.demand.set(0)
		s.settles(0, 5*time.Minute)
	})
}

func TestAFleetGrowsElsewhereDuringAZoneOutage(t *testing.T) {
	twoZones := []fakeaws.FleetOverride{{Type: "m5.large", Zone: fourZones[0]}, {Type: "m5.large", Zone: fourZones[1]}}
	for name, setUp := range map[string]func(*setup) virtual.Policy{
		"instant": func(s *setup) virtual.Policy { return cooling(s.instant(keys{"subnet_ids": "subnet-0,subnet-1"}), 0) },
		"an empty fallback": func(s *setup) virtual.Policy {
			return cooling(s.instant(keys{"pool_first": "priority=1", "pool_second": "priority=2 subnet_ids=subnet-1"}), 0)
		},
		"maintain": func(s *setup) virtual.Policy {
			_, policy := s.maintain(fakeaws.FleetConfig{Target: 4, AllocationStrategy: "diversified", Overrides: twoZones})
			return policy
		},
	} {
		for event, happen := range map[string]func(*setup){
			"nothing else": func(*setup) {}, "a restart": func(s *setup) { s.Restart() }, "a reload": func(s *setup) { s.Reload() },
		} {
			t.Run(name+", "+event, func(t *testing.T) {
				play(t, func(s *setup) {
					s.run(setUp(s))
					s.demand.set(4)
					s.settles(4, 2*time.Minute)
					s.aws.DisruptZone(fourZones[0], true)
					happen(s)
					s.demand.set(7)
					s.within(4*time.Minute, "it grows", func() bool { return s.joined() >= 7 })
					s.wait(3 * time.Minute)
					assert.Equal(s, 7, s.machines())
					assert.NotEmpty(s, s.Log.Lines("[warn]", "read by ID"))

					s.aws.DisruptZone(fourZones[0], false)
					s.settles(7, 3*time.Minute)
				})
			})
		}
	}
}

func TestAFleetIsNotReadyWhileEC2AnswersNothing(t *testing.T) {
	play(t, func(s *setup) {
		running := s.run(s.instant(nil))
		s.wait(time.Minute)
		s.world.Inject(cloudtest.Fault{Op: "DescribeInstances", Status: 503})
		s.wait(time.Minute)
		s.throughout(2*time.Minute, "not ready", func() bool { return !running.Status().Ready })
	})
}

func TestANewLatestVersionEndsAHoldOnTheTemplate(t *testing.T) {
	play(t, func(s *setup) {
		policy := s.instant(keys{"launch_template_version": "$Latest", "backoff_max": "1h"})
		lift := s.aws.FailLaunches(fakeaws.EC2Offering{}, "InvalidAMIID.NotFound", "The image id '[ami-1]' does not exist")
		s.demand.set(2)
		s.run(policy)
		s.wait(3 * time.Minute)
		require.Equal(s, 1, s.calls("CreateFleet"))

		lift()
		s.aws.AddLaunchTemplate(fakeaws.LaunchTemplate{Region: awsRegion, Name: "client", Node: batch})
		s.settles(2, 2*time.Minute)
	})
}

func TestALaunchThatIsStillInProgressIsWaitedFor(t *testing.T) {
	for _, asEntry := range []bool{false, true} {
		t.Run(fmt.Sprint("as an entry ", asEntry), func(t *testing.T) {
			play(t, func(s *setup) {
				s.aws.SetBehavior(fakeaws.Behavior{FleetInProgress: 3 * time.Minute, InProgressAsEntry: asEntry, ListLag: 3 * time.Minute})
				s.world.Inject(cloudtest.Fault{Op: "CreateFleet", Times: 1, AfterEffect: true, Drop: true})
				peak := s.peak()
				s.demand.set(4)
				s.run(s.instant(spotThenOnDemand))
				s.wait(4 * time.Minute)
				s.settles(4, time.Second)
				assert.Equal(s, 4, peak())
			})
		})
	}
}

func TestNoNodeIsDrainedWhileTheRoleMayNotRemoveIt(t *testing.T) {
	maintain := func(s *setup) virtual.Policy {
		_, policy := s.maintain(fakeaws.FleetConfig{Target: 4, Overrides: m5InZoneA})
		return policy
	}
	for name, tc := range map[string]struct {
		setUp  func(*setup) virtual.Policy
		denied []string
	}{
		"instant fleets":      {func(s *setup) virtual.Policy { return cooling(s.instant(nil), 0) }, []string{"ec2:TerminateInstances"}},
		"a fleet's instances": {maintain, []string{"ec2:TerminateInstances"}},
		"a fleet's target":    {maintain, []string{"ec2:ModifyFleet"}},
		"a group": {func(s *setup) virtual.Policy {
			_, policy := s.asg(fakeaws.ASGConfig{Desired: 4})
			return policy
		}, []string{"autoscaling:Update*", "autoscaling:Terminate*"}},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.run(tc.setUp(s))
				s.demand.set(4)
				s.within(2*time.Minute, "four have joined", func() bool { return s.joined() == 4 })
				lift := s.aws.Deny(tc.denied...)
				s.demand.set(1)
				s.wait(5 * time.Minute)
				assert.Zero(s, s.calls("node.drain"))
				assert.Len(s, s.Log.Lines("[error]", "not authorized"), 1)
				lift()
				s.settles(1, 4*time.Minute)
			})
		})
	}
}

func TestAStockOutIsNoErrorForARoleThatMayNotWithdraw(t *testing.T) {
	for name, extra := range map[string][]string{"stock's": nil, "one that reads everything": {"autoscaling:Describe*"}} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				_, policy := s.asg(fakeaws.ASGConfig{Desired: 2})
				s.aws.AllowOnly(append(fakeaws.StockASGActions(), extra...)...)
				s.aws.SetStock(fakeaws.EC2Offering{}, 0)
				s.demand.set(4)
				s.run(policy)
				s.wait(5 * time.Minute)
				assert.Empty(s, s.Log.Lines("[error]"))
				assert.Empty(s, s.Log.Lines("removal failed"))
				assert.Len(s, s.Log.Lines("[warn]", "stay in the group's desired capacity"), 1)
			})
		})
	}
}

func TestAFleetThatHidesItsReplacementsIsTrimmedOnlyThreeTimes(t *testing.T) {
	play(t, func(s *setup) {
		fleet, policy := s.maintain(fakeaws.FleetConfig{Target: 4, Rebalance: true, Overrides: m5InZoneA})
		s.aws.SetBehavior(fakeaws.Behavior{FulfilledCountsFlagged: true})
		policy.Target["node_selector_strategy"] = "newest_create_index"
		running := s.run(policy)
		s.wait(time.Minute)
		fleet.FlagForRebalance(fleet.Instances()[0].ID)
		s.wait(25 * time.Minute)
		assert.Len(s, s.Log.Lines("draining node"), 3)
		assert.Len(s, s.machinesOfCondition("churn_capped"), 1)
		assert.EqualValues(s, 4, running.Status().Count)
		assert.Equal(s, 4, fleet.Target())
	})
}
