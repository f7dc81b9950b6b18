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

const awsRegion = "us-east-1"

var fourZones = []string{awsRegion + "a", awsRegion + "b", awsRegion + "c", awsRegion + "d"}

// instant gives a policy of instant fleets in the first zone, or as extra says.
func (s *setup) instant(extra keys) virtual.Policy {
	s.aws.AddLaunchTemplate(fakeaws.LaunchTemplate{Region: awsRegion, Name: "client", Node: batch})
	for i, zone := range fourZones {
		s.aws.AddSubnet(fmt.Sprint("subnet-", i), zone)
	}
	return virtual.Policy{Driver: "aws-ec2-fleet", Cooldown: 10 * time.Minute, Target: merged(
		keys{"launch_template_name": "client", "instance_types": "m5.large", "subnet_ids": "subnet-0"}, extra)}
}

var spotThenOnDemand = keys{
	"instance_types": "m5.large, m6i.large, c5.large",
	"pool_spot":      "capacity_type=spot",
	"pool_fallback":  "priority=2",
}

func (s *setup) spot() int {
	return len(slices.DeleteFunc(s.world.Machines(), func(m cloudtest.Machine) bool { return !m.Spot }))
}

func TestAThrottleAmongFillersMovesNothing(t *testing.T) {
	for position := range 3 {
		t.Run(fmt.Sprint("at ", position), func(t *testing.T) {
			play(t, func(s *setup) {
				entries := slices.Repeat([]fakeaws.FleetError{fakeaws.FleetFiller()}, 3)
				entries[position] = fakeaws.FleetError{Code: "RequestLimitExceeded", Message: "Request limit exceeded."}
				for _, launched := range []int{0, 3, 0, 0, 0, 0, 0} {
					s.aws.ScriptFleet(launched, entries...)
				}
				s.run(s.instant(spotThenOnDemand))
				peak := s.peak()
				s.demand.set(10)
				s.settles(10, 3*time.Minute)
				assert.Equal(s, []int{10, 10}, []int{s.spot(), peak()})
				assert.Empty(s, s.Log.Lines("capacity refused"))
			})
		})
	}
}

func TestOnlyTheRealCauseAmongFillersIsHeld(t *testing.T) {
	for want, trouble := range map[string]func(*setup){
		"class=quota code=VcpuLimitExceeded":          func(s *setup) { s.aws.SetQuota(awsRegion, "m5.large", fakeaws.OnDemand, 0) },
		"class=permission code=UnauthorizedOperation": func(s *setup) { s.aws.Deny("ec2:RunInstances") },
	} {
		t.Run(want, func(t *testing.T) {
			play(t, func(s *setup) {
				trouble(s)
				s.run(s.instant(keys{"instance_types": "m5.large,m6i.large,c5.large", "subnet_ids": "subnet-0,subnet-1"}))
				s.demand.set(4)
				s.wait(interval + 5*time.Second)
				require.Len(s, s.Log.Lines("capacity refused"), 1)
				assert.Len(s, s.Log.Lines("capacity refused", want), 1)
				assert.Equal(s, 1, s.calls("CreateFleet"), "the other zone would fare no better")
			})
		})
	}
}

func TestGrowthGoesRoundZonesThatAreDryOrLackTheType(t *testing.T) {
	play(t, func(s *setup) {
		s.aws.SetBehavior(fakeaws.Behavior{ListLag: 90 * time.Second, PageSize: 7})
		s.aws.SetStock(fakeaws.EC2Offering{Zone: fourZones[1]}, 0)
		s.aws.SetOffered("r5n.24xlarge", fourZones[3], false)
		s.run(s.instant(keys{"instance_types": "r5n.24xlarge", "subnet_ids": "subnet-0,subnet-1,subnet-2,subnet-3"}))
		peak := s.peak()
		s.demand.set(34)
		s.settles(34, 90*time.Second)
		assert.Equal(s, []int{17, 0, 17, 0}, s.perZone(fourZones...))
		assert.Equal(s, 34, peak())
		assert.Len(s, s.Log.Lines("capacity refused"), 2)
		assert.Equal(s, 2, s.calls("CreateFleet")-len(s.Log.Lines("requested capacity")), "each failing offering is asked once")
	})
}

func TestAFullSubnetHoldsOnlyThatSubnet(t *testing.T) {
	play(t, func(s *setup) {
		policy := s.instant(keys{"subnet_ids": "subnet-0,subnet-1"})
		s.aws.SetFreeAddresses("subnet-0", 1)
		s.run(policy)
		s.demand.set(6)
		s.settles(6, 90*time.Second)
		assert.Equal(s, []int{1, 5}, s.perZone(fourZones[:2]...))
	})
}

func TestAStandardQuotaStopsNeitherGPUsNorSpot(t *testing.T) {
	play(t, func(s *setup) {
		s.aws.SetQuota(awsRegion, "m5.large", fakeaws.OnDemand, 4)
		s.run(s.instant(keys{
			"pool_a": "priority=1", "pool_sibling": "priority=2 instance_types=c5.large subnet_ids=subnet-1",
			"pool_gpu": "priority=3 instance_types=g5.xlarge max=2", "pool_spot": "priority=4 capacity_type=spot",
		}))
		s.demand.set(7)
		s.settles(7, 90*time.Second)
		assert.Equal(s, 3, s.spot())
		assert.Equal(s, 3, s.calls("CreateFleet"), "the sibling shares the quota, and is not asked")
	})
}

func TestALargeLaunchIsPacedToTheBucket(t *testing.T) {
	play(t, func(s *setup) {
		s.aws.SetBucket(fakeaws.BucketLaunches, 1000, 2)
		s.run(s.instant(keys{"subnet_ids": "subnet-0,subnet-1,subnet-2"}))
		s.demand.set(1500)
		// The last 500 need 250 s of refill.
		s.wait(interval + 270*time.Second)
		assert.Equal(s, []int{500, 500, 500}, s.perZone(fourZones[:3]...))
		assert.Empty(s, s.Log.Lines("[warn]"))
		assert.Empty(s, s.record(class).Holds)
	})
}

func TestALostReplyLaunchesNothingTwice(t *testing.T) {
	for name, tc := range map[string]struct {
		lost  int
		crash bool
	}{"once": {lost: 1}, "until it is held": {lost: 7}, "with the agent": {lost: 1, crash: true}} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.aws.SetBehavior(fakeaws.Behavior{ListLag: 3 * time.Minute})
				fault := cloudtest.Fault{Op: "CreateFleet", Times: tc.lost, AfterEffect: true, Drop: true}
				if tc.crash {
					fault.Before = func(cloudtest.Call) { time.AfterFunc(time.Second/2, s.Restart) }
				}
				s.world.Inject(fault)
				s.run(s.instant(nil))
				peak := s.peak()
				s.demand.set(5)
				s.wait(10 * time.Minute)
				s.settles(5, time.Second)
				assert.Equal(s, 5, peak())
			})
		})
	}
}

func TestFreshLaunchesAreRememberedAcrossARestart(t *testing.T) {
	play(t, func(s *setup) {
		s.aws.SetBehavior(fakeaws.Behavior{ListLag: 3 * time.Minute})
		s.run(s.instant(nil))
		s.demand.set(5)
		s.wait(2 * interval)
		s.Restart()
		s.settles(5, time.Minute)
		assert.Equal(s, 1, s.calls("CreateFleet"))
	})
}

func TestRepeatedInternalErrorsLeadToTheFallback(t *testing.T) {
	play(t, func(s *setup) {
		s.aws.AddLaunchTemplate(fakeaws.LaunchTemplate{Region: awsRegion, Name: "cursed", Node: batch})
		s.world.Inject(cloudtest.Fault{Op: "CreateFleet", Resource: "cursed", Status: 500})
		s.run(s.instant(keys{"pool_first": "launch_template_name=cursed", "pool_second": "priority=2"}))
		s.demand.set(3)
		s.settles(3, 3*time.Minute)
		assert.Len(s, s.Log.Lines("capacity refused", "pool=first", "class=transient"), 1)
	})
}

func TestAnInterruptedInstanceIsReplacedWhileTheGroupStaysReady(t *testing.T) {
	play(t, func(s *setup) {
		policy := s.run(s.instant(spotThenOnDemand))
		s.demand.set(4)
		s.settles(4, 90*time.Second)
		s.aws.Interrupt(s.aws.Instances()[0].ID)
		s.throughout(90*time.Second, "ready", func() bool { return policy.Status().Ready })
		s.settles(4, time.Second)
		assert.Equal(s, 1, cooldowns(policy))
	})
}

func (s *setup) maintain(config fakeaws.FleetConfig) (*fakeaws.Fleet, virtual.Policy) {
	s.aws.SetBehavior(fakeaws.Behavior{Modify: 3 * time.Second, HistoryLag: 30 * time.Second, FleetListLag: 5 * time.Second, PageSize: 5})
	config.Node = batch
	fleet := s.aws.AddFleet(config)
	s.demand.set(float64(config.Target))
	return fleet, virtual.Policy{Driver: "aws-ec2-fleet", Target: keys{"fleet_id": fleet.ID()}}
}

func TestAMaintainFleetThatCannotFillShrinksWithoutReplacements(t *testing.T) {
	play(t, func(s *setup) {
		fleet, policy := s.maintain(fakeaws.FleetConfig{Target: 4, Overrides: []fakeaws.FleetOverride{{Type: "m5.large", Zone: fourZones[0]}}})
		s.aws.SetStock(fakeaws.EC2Offering{}, 2)
		s.run(policy)
		s.demand.set(10)
		s.wait(5 * time.Minute)
		assert.Len(s, s.Log.Lines("[warn] capacity refused", "class=capacity"), 1)

		s.demand.set(2)
		s.within(time.Minute, "four drain", func() bool { return len(s.nodes(draining)) == 4 })
		s.aws.SetStock(fakeaws.EC2Offering{}, -1)
		s.world.OnMachineStart(func(m cloudtest.Machine) { s.Errorf("%s was launched as a replacement", m.ID) })
		s.settles(2, 2*time.Minute)
		assert.Equal(s, 2, fleet.Target())
	})
}

func TestWeightsAreTheUnitThroughout(t *testing.T) {
	for name, prepare := range map[string]func(*setup) virtual.Policy{
		"maintain fleet": func(s *setup) virtual.Policy {
			_, policy := s.maintain(fakeaws.FleetConfig{Target: 8, Overrides: []fakeaws.FleetOverride{{Type: "m5.2xlarge", Zone: fourZones[0], Weight: 4}}})
			return policy
		},
		"Auto Scaling group": func(s *setup) virtual.Policy {
			_, policy := s.asg(fakeaws.ASGConfig{Desired: 8, Types: []fakeaws.ASGType{{Name: "m5.2xlarge", Weight: 4}}})
			return policy
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				policy := s.run(prepare(s))
				s.demand.set(14)
				s.settles(4, 2*time.Minute)
				assert.EqualValues(s, 16, policy.Status().Count)
				s.demand.set(5)
				s.settles(2, 3*time.Minute)
				assert.EqualValues(s, 8, policy.Status().Count)
			})
		})
	}
}

func TestAnInstanceThatCannotBeTerminatedIsNotChosenAgain(t *testing.T) {
	play(t, func(s *setup) {
		s.run(cooling(s.instant(oldestFirst), time.Minute))
		s.demand.set(4)
		s.settles(4, 2*time.Minute)
		s.world.Inject(cloudtest.Fault{
			Op: "TerminateInstances", Resource: s.nomad.Nodes()[0].MachineID, Status: 400, Code: "OperationNotPermitted",
			Message: "The instance may not be terminated. Modify its 'disableApiTermination' instance attribute and try again.",
		})
		s.demand.set(3)
		s.settles(3, 10*time.Minute)
		assert.Len(s, s.Log.Lines("draining node"), 2)
	})
}

func TestInstancesThatDieAsTheyStartHoldTheirPool(t *testing.T) {
	play(t, func(s *setup) {
		s.aws.AddLaunchTemplate(fakeaws.LaunchTemplate{Region: awsRegion, Name: "cursed", DiesWith: "Client.VolumeLimitExceeded"})
		s.run(s.instant(keys{"launch_template_name": "cursed"}))
		s.demand.set(3)
		s.wait(20 * time.Minute)
		assert.Len(s, s.Log.Lines("[warn] capacity refused", "VolumeLimitExceeded"), 1)
		assert.Less(s, s.calls("CreateFleet"), 16, "about one for each backoff_max")
	})
}

func TestAnOperatorsRaiseOfAMaintainFleetStands(t *testing.T) {
	play(t, func(s *setup) {
		fleet, policy := s.maintain(fakeaws.FleetConfig{Target: 3, Overrides: []fakeaws.FleetOverride{{Type: "m5.large", Zone: fourZones[0]}}})
		s.demand.set(noData)
		s.run(policy)
		s.wait(time.Minute + time.Second) // It fills between two evaluations.
		fleet.SetTarget(8)
		s.settles(8, 2*time.Minute)
	})
}

func TestAnErrorThatNobodyKnowsLeadsToTheFallback(t *testing.T) {
	play(t, func(s *setup) {
		s.aws.FailLaunches(fakeaws.EC2Offering{Market: fakeaws.Spot}, "SomethingNew", "Try something else.")
		s.run(s.instant(spotThenOnDemand))
		s.demand.set(4)
		s.settles(4, 90*time.Second)
		assert.Zero(s, s.spot())
		assert.NotEmpty(s, s.Log.Lines("capacity refused", "class=unknown code=SomethingNew"))
	})
}
