package fakeaws_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
)

var doubleWeight = []fakeaws.FleetOverride{{Type: "m5.xlarge", Zone: eastA, Weight: 2}}

func (f *awsFixture) modify(fleet *fakeaws.Fleet, total int32, policy types.FleetExcessCapacityTerminationPolicy) error {
	_, err := f.ec2.ModifyFleet(f.ctx, &ec2.ModifyFleetInput{
		FleetId: new(fleet.ID()), ExcessCapacityTerminationPolicy: policy,
		TargetCapacitySpecification: &types.TargetCapacitySpecificationRequest{TotalTargetCapacity: &total},
	})
	return err
}

func (f *awsFixture) describeFleet(fleet *fakeaws.Fleet) types.FleetData {
	f.t.Helper()
	out, err := f.ec2.DescribeFleets(f.ctx, &ec2.DescribeFleetsInput{FleetIds: []string{fleet.ID()}})
	require.NoError(f.t, err)
	return out.Fleets[0]
}

func TestLoweringAFleetKillsUnlessToldNotTo(t *testing.T) {
	withAWS(t, func(t *testing.T, f *awsFixture) {
		fleet := f.AddFleet(fakeaws.FleetConfig{Overrides: doubleWeight, Target: 6, NoTermination: true})
		require.NoError(t, f.modify(fleet, 4, "no-termination"))
		assert.Len(t, fleet.Instances(), 3)

		require.NoError(t, f.modify(fleet, 3, ""))
		f.expectHarm(1, "termination policy")
		assert.Len(t, fleet.Instances(), 2)
	})
}

func TestModifyingFleetWorksToItsOldTarget(t *testing.T) {
	withAWS(t, func(t *testing.T, f *awsFixture) {
		f.SetBehavior(fakeaws.Behavior{Modify: 3 * time.Second, FleetListLag: time.Second})
		fleet := f.AddFleet(fakeaws.FleetConfig{Overrides: doubleWeight, Target: 4, Node: cloudtest.NodeConfig{Idle: true}})
		require.NoError(t, f.modify(fleet, 2, "no-termination"))
		described := f.describeFleet(fleet)
		assert.Equal(t, types.FleetStateCodeModifying, described.FleetState)
		assert.EqualValues(t, 4, *described.TargetCapacitySpecification.TotalTargetCapacity)
		assert.InDelta(t, 2, *described.LaunchTemplateConfigs[0].Overrides[0].WeightedCapacity, 0)
		assertAWSError(t, f.modify(fleet, 0, "no-termination"), 400, "FleetNotInModifiableState")

		require.NoError(t, f.terminate(fleet.Instances()[0].ID))
		members, err := f.ec2.DescribeFleetInstances(f.ctx, &ec2.DescribeFleetInstancesInput{FleetId: new(fleet.ID())})
		require.NoError(t, err)
		assert.Len(t, members.ActiveInstances, 2, "the list is stale")
		time.Sleep(time.Minute)
		assert.Equal(t, 2, fleet.Target())
		assert.Len(t, fleet.Instances(), 2, "terminating too early bought a replacement")
	})
}

func TestMixedFleetReplacesItsOnDemandPart(t *testing.T) {
	withAWS(t, func(t *testing.T, f *awsFixture) {
		fleet := f.AddFleet(fakeaws.FleetConfig{Overrides: doubleWeight, Target: 4, OnDemandTarget: 2})
		request := f.AddFleet(fakeaws.FleetConfig{Overrides: doubleWeight, Target: 2, Request: true})
		require.NoError(t, f.modify(fleet, 2, "no-termination"))
		assertAWSError(t, f.modify(request, 2, "no-termination"), 400, "FleetNotInModifiableState")

		f.Interrupt(fleet.Instances()[0].ID, request.Instances()[0].ID)
		time.Sleep(time.Minute)
		assert.InDelta(t, 2, *f.describeFleet(fleet).FulfilledOnDemandCapacity, 0)
		assert.Empty(t, request.Instances())
	})
}

func TestFleetReportsAStockOutAndRecovers(t *testing.T) {
	withAWS(t, func(t *testing.T, f *awsFixture) {
		f.SetBehavior(fakeaws.Behavior{PageSize: 2, HistoryLag: 30 * time.Second})
		fleet := f.AddFleet(fakeaws.FleetConfig{Overrides: doubleWeight})
		fleet.AddHistory(time.Hour, "error", "iamFleetRoleInvalid", "")
		f.SetStock(fakeaws.EC2Offering{}, 0)
		require.NoError(t, f.modify(fleet, 2, "no-termination"))
		time.Sleep(50 * time.Second)
		assert.Equal(t, types.FleetActivityStatusError, f.describeFleet(fleet).ActivityStatus)

		var records []types.HistoryRecordEntry
		in := &ec2.DescribeFleetHistoryInput{FleetId: new(fleet.ID()), StartTime: new(time.Now().Add(-2 * time.Hour))}
		for {
			page, err := f.ec2.DescribeFleetHistory(f.ctx, in)
			require.NoError(t, err)
			records = append(records, page.HistoryRecords...)
			if in.NextToken = page.NextToken; in.NextToken == nil {
				assert.Zero(t, page.LastEvaluatedTime.Unix())
				break
			}
		}
		require.Len(t, records, 7)
		assert.Equal(t, "iamFleetRoleInvalid", *records[0].EventInformation.EventSubType)
		assert.Contains(t, *records[5].EventInformation.EventDescription, "Linux/UNIX: There is no Spot capacity")

		f.SetStock(fakeaws.EC2Offering{}, -1)
		time.Sleep(time.Minute)
		assert.Equal(t, types.FleetActivityStatusFulfilled, f.describeFleet(fleet).ActivityStatus)
	})
}
