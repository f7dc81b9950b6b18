package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

var spotThenOnDemand = endlessHolds.With(keys{"pool_spot": "capacity_type=spot", "pool_fallback": "priority=2"})

const threeTypes = "m5.large,m6i.large,c5.large"

func TestAThrottleAmongFillersMovesNothing(t *testing.T) {
	t.Parallel()
	for position := range 3 {
		t.Run(fmt.Sprint("at ", position), func(t *testing.T) {
			s := newSetup(t)
			entries := slices.Repeat([]fakeaws.FleetError{fakeaws.FleetFiller()}, 3)
			entries[position] = fakeaws.FleetError{Code: "RequestLimitExceeded", Message: "Request limit exceeded."}
			for _, launched := range []int{0, 3} {
				s.aws.ScriptFleet(launched, entries...)
			}
			s.run(s.instant(spotThenOnDemand.With(keys{"instance_types": threeTypes})))

			s.demand(10)
			s.settles(10)
			assert.Equal(t, 10, s.spot())
			assert.EqualValues(t, 10, s.peak.Load())
			assert.Positive(t, s.logged("will be retried", "class=throttle"))
			assert.Zero(t, s.logged("capacity refused"))
		})
	}
}

func TestOnlyTheRealCauseAmongFillersIsHeld(t *testing.T) {
	t.Parallel()
	for code, tc := range map[string]struct {
		class   string
		trouble func(*fakeaws.AWS)
	}{
		"VcpuLimitExceeded":     {"quota", func(aws *fakeaws.AWS) { aws.SetQuota(awsRegion, "m5.large", fakeaws.OnDemand, 0) }},
		"UnauthorizedOperation": {"permission", func(aws *fakeaws.AWS) { aws.Deny("ec2:RunInstances") }},
	} {
		t.Run(code, func(t *testing.T) {
			s := newSetup(t)
			tc.trouble(s.aws)
			s.run(s.instant(endlessHolds.With(keys{"instance_types": threeTypes, "subnet_ids": "subnet-0a,subnet-0b"})))

			s.demand(4)
			s.awaitLog("capacity refused", "class="+tc.class, "code="+code)
			s.keeps("the other zone, which would fare no better, is not asked", func() bool { return s.calls("CreateFleet") == 1 })
			assert.Equal(t, 1, s.logged("capacity refused"))
		})
	}
}

func TestTheMinTargetCapacityMessageIsACapacityRefusal(t *testing.T) {
	s := newSetup(t)
	// The code is the fillers' own, and only the message tells them apart.
	s.aws.ScriptFleet(0, fakeaws.FleetError{
		Code:    fakeaws.FleetFiller().Code,
		Message: "Unable to fulfill request due to MinTargetCapacity constraints. Please adjust your request and try again.",
	})
	s.run(s.instant(spotThenOnDemand))

	s.demand(4)
	s.settles(4)
	assert.Zero(t, s.spot())
	assert.Equal(t, 1, s.logged("[warn]", "capacity refused", "pool=spot", "class=capacity", "MinTargetCapacity"))
}

func TestGrowthGoesRoundZonesThatAreDryOrLackTheType(t *testing.T) {
	const listLag = 8 * time.Second
	s := newSetup(t)
	s.aws.SetBehavior(fakeaws.Behavior{ListLag: listLag, PageSize: 7})
	s.aws.SetStock(fakeaws.EC2Offering{Zone: awsZones[1]}, 0)
	s.aws.SetOffered("r5n.24xlarge", awsZones[3], false)
	s.run(s.instant(endlessHolds.With(keys{"instance_types": "r5n.24xlarge", "subnet_ids": "subnet-0a,subnet-0b,subnet-0c,subnet-0d"})))

	s.demand(34)
	s.until("tag searches have caught up", func() bool {
		machines := s.world.Machines()
		return len(machines) >= 34 && time.Since(machines[33].Started) > listLag
	})
	s.settles(34)
	assert.Equal(t, []int{17, 0, 17, 0}, s.perZone(awsZones...))
	assert.EqualValues(t, 34, s.peak.Load())
	assert.Equal(t, 1, s.logged("capacity refused", "class=capacity", "zone="+awsZones[1]))
	assert.Equal(t, 1, s.logged("capacity refused", "class=config", "zone="+awsZones[3]))
	assert.Equal(t, 2, s.calls("CreateFleet")-s.logged("requested capacity"), "each failing offering is asked once")
}

func TestAMaintainFleetThatCannotFillShrinksWithoutReplacements(t *testing.T) {
	s := newSetup(t)
	s.aws.SetBehavior(fakeaws.Behavior{Modify: time.Second, FleetListLag: time.Second, FleetRetry: 2 * time.Second})
	fleet := s.aws.AddFleet(fakeaws.FleetConfig{Target: 6, Node: batch, Overrides: []fakeaws.FleetOverride{{Type: "m5.large", Zone: awsZones[0]}}})
	s.aws.SetStock(fakeaws.EC2Offering{}, 0)
	// The fleet is short from the start, for a scale-up would begin the cooldown.
	fleet.SetTarget(10)
	s.run(cooling(policy("aws-ec2-fleet", keys{"aws_region": awsRegion, "fleet_id": fleet.ID()}), forever))
	s.demand(10)
	s.awaitLog("[warn]", "capacity refused", "class=capacity")
	s.awaitMore(2, rig.NoOp)

	// Stock returns just as the instances go, so the fleet could replace them.
	s.world.Inject(cloudtest.Fault{Op: "TerminateInstances", Before: func(cloudtest.Call) { s.aws.SetStock(fakeaws.EC2Offering{}, -1) }})
	s.world.OnMachineStart(func(m cloudtest.Machine) { t.Errorf("%s was launched as a replacement", m.ID) })
	s.shrinksPromptly(2)
	assert.Equal(t, 2, fleet.Target())
	assert.Equal(t, 4, s.calls("node.drain"))
}
