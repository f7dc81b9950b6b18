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

func instantFleet(n int32, instanceType string, zones ...string) *ec2.CreateFleetInput {
	config := types.FleetLaunchTemplateConfigRequest{
		LaunchTemplateSpecification: &types.FleetLaunchTemplateSpecificationRequest{LaunchTemplateName: new("workers"), Version: new("$Latest")},
	}
	for _, zone := range zones {
		config.Overrides = append(config.Overrides, types.FleetLaunchTemplateOverridesRequest{
			InstanceType: types.InstanceType(instanceType), SubnetId: new("subnet-" + zone),
		})
	}
	return &ec2.CreateFleetInput{
		Type:                        types.FleetTypeInstant,
		LaunchTemplateConfigs:       []types.FleetLaunchTemplateConfigRequest{config},
		TargetCapacitySpecification: &types.TargetCapacitySpecificationRequest{TotalTargetCapacity: &n, DefaultTargetCapacityType: "on-demand"},
		TagSpecifications:           []types.TagSpecification{{ResourceType: "instance", Tags: []types.Tag{{Key: new("group"), Value: new("batch")}}}},
	}
}

func (f *awsFixture) launch(in *ec2.CreateFleetInput) (ids, codes []string, out *ec2.CreateFleetOutput) {
	f.t.Helper()
	out, err := f.ec2.CreateFleet(f.ctx, in)
	require.NoError(f.t, err)
	for _, entry := range out.Instances {
		ids = append(ids, entry.InstanceIds...)
	}
	for _, entry := range out.Errors {
		codes = append(codes, *entry.ErrorCode)
	}
	return ids, codes, out
}

func (f *awsFixture) listBatch() (all []types.Instance) {
	f.t.Helper()
	pages := ec2.NewDescribeInstancesPaginator(f.ec2, &ec2.DescribeInstancesInput{
		Filters: []types.Filter{{Name: new("tag:group"), Values: []string{"batch"}}}, MaxResults: new(int32(1000)),
	})
	for pages.HasMorePages() {
		page, err := pages.NextPage(f.ctx)
		require.NoError(f.t, err)
		for _, r := range page.Reservations {
			all = append(all, r.Instances...)
		}
	}
	return all
}

func (f *awsFixture) terminate(ids ...string) error {
	_, err := f.ec2.TerminateInstances(f.ctx, &ec2.TerminateInstancesInput{InstanceIds: ids})
	return err
}

func TestInstantFleetFillsInPart(t *testing.T) {
	withAWS(t, func(t *testing.T, f *awsFixture) {
		f.SetOffered("m5.large", eastA, false)
		f.SetStock(fakeaws.EC2Offering{Zone: eastB}, 0)
		f.SetFreeAddresses("subnet-"+eastC, 2)

		ids, codes, out := f.launch(instantFleet(3, "m5.large", eastA, eastB, eastC))
		assert.Len(t, ids, 2)
		assert.Equal(t, []string{"InvalidFleetConfiguration", "InsufficientInstanceCapacity", "InsufficientFreeAddressesInSubnet"}, codes)
		assert.Equal(t, "subnet-"+eastC, *out.Instances[0].LaunchTemplateAndOverrides.Overrides.SubnetId)
		assert.Nil(t, out.Errors[1].LaunchTemplateAndOverrides.Overrides.AvailabilityZone, "it was not sent")

		_, err := f.ec2.CreateFleet(f.ctx, instantFleet(1, "m5.large", eastA, eastA))
		assertAWSError(t, err, 400, "InvalidFleetConfig")
	})
}

func TestInstantFleetHidesTheCauseAmongFillers(t *testing.T) {
	const filler = "UnfulfillableCapacity"
	for cause, arrange := range map[string]func(*awsFixture){
		"RequestLimitExceeded":  func(f *awsFixture) { f.SetBucket(fakeaws.BucketLaunches, 0, 0) },
		"VcpuLimitExceeded":     func(f *awsFixture) { f.SetQuota(awsRegion, "c5.large", fakeaws.OnDemand, 1) },
		"UnauthorizedOperation": func(f *awsFixture) { f.Deny("iam:PassRole") },
	} {
		withAWS(t, func(t *testing.T, f *awsFixture) {
			arrange(f)
			for order, want := range map[fakeaws.FillerOrder][]string{
				fakeaws.FillersAfter:  {cause, filler, filler},
				fakeaws.FillersBefore: {filler, filler, cause},
				fakeaws.NoFillers:     {cause, cause, cause},
			} {
				f.SetBehavior(fakeaws.Behavior{Fillers: order})
				_, codes, _ := f.launch(instantFleet(3, "m5.large", eastA, eastB, eastC))
				assert.Equal(t, want, codes)
			}
		})
	}
}

func TestInstantFleetLimits(t *testing.T) {
	withAWS(t, func(t *testing.T, f *awsFixture) {
		ids, codes, _ := f.launch(instantFleet(1500, "m5.large", eastA))
		assert.Len(t, ids, 1000)
		assert.Equal(t, []string{"RequestLimitExceeded"}, codes)
		time.Sleep(time.Minute)

		f.SetQuota(awsRegion, "m5.large", fakeaws.OnDemand, 0)
		ids, _, _ = f.launch(instantFleet(1, "inf2.xlarge", eastA))
		assert.Len(t, ids, 1, "inf is not of the standard family")

		f.SetStock(fakeaws.EC2Offering{Type: "g5.xlarge"}, 2)
		allOrNothing := instantFleet(3, "g5.xlarge", eastA)
		allOrNothing.OnDemandOptions = &types.OnDemandOptionsRequest{MinTargetCapacity: new(int32(3)), SingleInstanceType: new(true)}
		ids, _, out := f.launch(allOrNothing)
		assert.Empty(t, ids)
		assert.Contains(t, *out.Errors[0].ErrorMessage, "MinTargetCapacity")

		f.ScriptFleet(1, fakeaws.FleetFiller(), fakeaws.FleetError{Code: "Odd", NoOverride: true})
		ids, codes, out = f.launch(instantFleet(2, "g5.xlarge", eastA))
		assert.Len(t, ids, 1)
		assert.Equal(t, []string{"UnfulfillableCapacity", "Odd"}, codes)
		assert.Nil(t, out.Errors[1].LaunchTemplateAndOverrides)
	})
}

func TestClientTokenLaunchesOnce(t *testing.T) {
	withAWS(t, func(t *testing.T, f *awsFixture) {
		in := instantFleet(2, "m5.large", eastA)
		in.ClientToken = new("once")
		f.world.Inject(cloudtest.Fault{Op: "CreateFleet", AfterEffect: true, Drop: true, Times: 1})
		_, err := f.ec2.CreateFleet(f.ctx, in)
		require.Error(t, err)
		ids, _, _ := f.launch(in)
		assert.Len(t, ids, 2)
		assert.Len(t, f.Instances(), 2)

		in.TargetCapacitySpecification.TotalTargetCapacity = new(int32(3))
		_, err = f.ec2.CreateFleet(f.ctx, in)
		assertAWSError(t, err, 400, "IdempotentParameterMismatch")
	})
}

func TestInstancesAreListedLateAndLong(t *testing.T) {
	withAWS(t, func(t *testing.T, f *awsFixture) {
		f.SetBehavior(fakeaws.Behavior{ListLag: 5 * time.Second, PageSize: 2})
		ids, _, out := f.launch(instantFleet(3, "m5.large", eastA))
		assert.Empty(t, f.listBatch())
		assertAWSError(t, f.terminate(ids[0]), 400, "InvalidInstanceID.NotFound")

		time.Sleep(time.Minute)
		listed := f.listBatch()
		require.Len(t, listed, 3)
		assert.Equal(t, eastA, *listed[0].Placement.AvailabilityZone)
		assert.Contains(t, listed[0].Tags, types.Tag{Key: new("aws:ec2:fleet-id"), Value: out.FleetId})
		assert.Contains(t, listed[0].Tags, types.Tag{Key: new("team"), Value: new("a")})

		assertAWSError(t, f.terminate(ids[0], "i-0000"), 400, "InvalidInstanceID.NotFound")
		assert.Len(t, f.Instances(), 3)
		f.finishWork(ids[0])
		require.NoError(t, f.terminate(ids[0], ids[1]))
		f.expectHarm(1, ids[1])

		time.Sleep(time.Minute)
		assert.Equal(t, types.InstanceStateNameTerminated, f.listBatch()[0].State.Name)
		time.Sleep(time.Hour)
		assert.Len(t, f.listBatch(), 1)
	})
}

func TestEC2Catalog(t *testing.T) {
	withAWS(t, func(t *testing.T, f *awsFixture) {
		f.SetOffered("r5n.24xlarge", eastB, false)
		offerings, err := f.ec2.DescribeInstanceTypeOfferings(f.ctx, &ec2.DescribeInstanceTypeOfferingsInput{
			LocationType: "availability-zone", Filters: []types.Filter{{Name: new("instance-type"), Values: []string{"r5n.24xlarge", "m5.lrage"}}},
		})
		require.NoError(t, err)
		assert.Len(t, offerings.InstanceTypeOfferings, 2)

		subnets, err := f.ec2.DescribeSubnets(f.ctx, &ec2.DescribeSubnetsInput{SubnetIds: []string{"subnet-" + eastB}})
		require.NoError(t, err)
		assert.Equal(t, eastB, *subnets.Subnets[0].AvailabilityZone)

		f.AddLaunchTemplate(fakeaws.LaunchTemplate{Region: awsRegion, Name: "workers", InstanceType: "c5.large"})
		versions, err := f.ec2.DescribeLaunchTemplateVersions(f.ctx, &ec2.DescribeLaunchTemplateVersionsInput{
			LaunchTemplateName: new("workers"), Versions: []string{"$Latest"},
		})
		require.NoError(t, err)
		assert.Equal(t, types.InstanceTypeC5Large, versions.LaunchTemplateVersions[0].LaunchTemplateData.InstanceType)
	})
}

func TestTenThousandInstances(t *testing.T) {
	withAWS(t, func(t *testing.T, f *awsFixture) {
		ids := f.AddInstances(10_000, fakeaws.EC2Instance{Zone: eastA, Tags: map[string]string{"group": "batch"}}, cloudtest.NodeConfig{Idle: true})
		assert.Len(t, f.listBatch(), 10_000)
		require.NoError(t, f.terminate(ids[:1000]...))
		assertAWSError(t, f.terminate(ids[1000]), 503, "RequestLimitExceeded")
	})
}
