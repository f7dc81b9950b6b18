package fakeaws_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
)

var asgName = new("batch")

func withASG(t *testing.T, config fakeaws.ASGConfig, test func(*testing.T, *awsFixture, *fakeaws.ASG)) {
	if config.Name = *asgName; config.Zones == nil {
		config.Zones = []string{eastA}
	}
	withAWS(t, func(t *testing.T, f *awsFixture) { test(t, f, f.AddASG(config)) })
}

func (f *awsFixture) setDesired(n int32) error {
	_, err := f.asg.SetDesiredCapacity(f.ctx, &autoscaling.SetDesiredCapacityInput{AutoScalingGroupName: asgName, DesiredCapacity: &n})
	return err
}

func (f *awsFixture) protect(protected bool, members ...fakeaws.ASGInstance) error {
	in := &autoscaling.SetInstanceProtectionInput{AutoScalingGroupName: asgName, ProtectedFromScaleIn: &protected}
	for _, m := range members {
		in.InstanceIds = append(in.InstanceIds, m.ID)
	}
	_, err := f.asg.SetInstanceProtection(f.ctx, in)
	return err
}

func (f *awsFixture) removeMember(id string) error {
	f.finishWork(id)
	_, err := f.asg.TerminateInstanceInAutoScalingGroup(f.ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
		InstanceId: &id, ShouldDecrementDesiredCapacity: new(true),
	})
	return err
}

func (f *awsFixture) describeASG() types.AutoScalingGroup {
	f.t.Helper()
	out, err := f.asg.DescribeAutoScalingGroups(f.ctx, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{*asgName}})
	require.NoError(f.t, err)
	require.Len(f.t, out.AutoScalingGroups, 1)
	return out.AutoScalingGroups[0]
}

func (f *awsFixture) activities(ids ...string) (all []types.Activity) {
	f.t.Helper()
	pages := autoscaling.NewDescribeScalingActivitiesPaginator(f.asg, &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: asgName, ActivityIds: ids})
	for pages.HasMorePages() {
		page, err := pages.NextPage(f.ctx)
		require.NoError(f.t, err)
		all = append(all, page.Activities...)
	}
	return all
}

func TestASGWithdrawalRacesALaunch(t *testing.T) {
	for name, landsAfter := range map[string]time.Duration{"landed": 0, "in flight": 5 * time.Second} {
		for _, careful := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, careful %t", name, careful), func(t *testing.T) {
				withASG(t, fakeaws.ASGConfig{Desired: 2}, func(t *testing.T, f *awsFixture, g *fakeaws.ASG) {
					f.SetStock(fakeaws.EC2Offering{}, 0)
					require.NoError(t, f.setDesired(5))
					time.Sleep(15 * time.Second)
					if careful {
						require.NoError(t, f.protect(true, g.Instances()...))
					}
					f.world.Inject(cloudtest.Fault{Op: "SetDesiredCapacity", Before: func(cloudtest.Call) { g.Launch(1, landsAfter) }})
					require.NoError(t, f.setDesired(2))
					time.Sleep(time.Minute)
					assert.Len(t, g.Instances(), 2)
					if !careful {
						f.expectHarm(1, "termination policy")
					}
				})
			})
		}
	}
}

func TestASGShedsOnceProtectionIsLifted(t *testing.T) {
	withASG(t, fakeaws.ASGConfig{Desired: 2, ProtectNew: true}, func(t *testing.T, f *awsFixture, g *fakeaws.ASG) {
		require.NoError(t, f.setDesired(3))
		require.NoError(t, f.setDesired(2))
		time.Sleep(time.Minute)
		assert.Equal(t, 3, g.Capacity(), "the launch landed all the same")
		assert.Equal(t, types.ScalingActivityStatusCodeCancelled, f.activities()[0].StatusCode)

		require.NoError(t, f.protect(false, g.Instances()...))
		f.expectHarm(1, "termination policy")
		g.SetDesired(1)
		assert.Equal(t, 1, g.Capacity())
	})
}

func TestASGTerminationWithDecrement(t *testing.T) {
	config := fakeaws.ASGConfig{Min: 2, Max: 8, Desired: 8, Types: []fakeaws.ASGType{{Name: "m5.xlarge", Weight: 2}}, TerminateHook: time.Minute}
	withASG(t, config, func(t *testing.T, f *awsFixture, g *fakeaws.ASG) {
		members := g.Instances()
		assertAWSError(t, f.setDesired(9), 400, "ValidationError")
		require.NoError(t, f.removeMember(members[3].ID))
		described := f.describeASG()
		assert.EqualValues(t, 6, *described.DesiredCapacity)
		assert.Equal(t, types.LifecycleStateTerminatingWait, described.Instances[3].LifecycleState)
		assert.Equal(t, "2", *described.Instances[0].WeightedCapacity)
		assert.Equal(t, "2", *described.MixedInstancesPolicy.LaunchTemplate.Overrides[0].WeightedCapacity)
		assert.Nil(t, described.WarmPoolConfiguration)

		require.NoError(t, f.removeMember(members[3].ID))
		f.expectHarm(1, "a repeated")
		require.NoError(t, f.removeMember(members[2].ID))
		require.ErrorContains(t, f.removeMember(members[1].ID), "desiredSize equals minSize")
		time.Sleep(2 * time.Minute)
		assert.ErrorContains(t, f.removeMember(members[3].ID), "No managed instance found")
	})
}

func TestASGRebalancingKillsInOtherZones(t *testing.T) {
	withASG(t, fakeaws.ASGConfig{Desired: 4, Zones: []string{eastA, eastB}}, func(t *testing.T, f *awsFixture, g *fakeaws.ASG) {
		g.Suspend("AZRebalance")
		for _, m := range g.Instances() {
			if m.Zone == eastB {
				require.NoError(t, f.removeMember(m.ID))
			}
		}
		time.Sleep(5 * time.Minute)
		f.SetStock(fakeaws.EC2Offering{Zone: eastB}, 0)
		g.Resume("AZRebalance")
		time.Sleep(5 * time.Minute)
		assert.Equal(t, types.ScalingActivityStatusCodeFailed, f.activities()[0].StatusCode, "though the group is full")
		f.expectHarm(0, "")

		f.SetStock(fakeaws.EC2Offering{Zone: eastB}, -1)
		time.Sleep(5 * time.Minute)
		f.expectHarm(1, "AZRebalance")
		assert.Equal(t, 2, g.Capacity())
	})
}

func TestASGActivities(t *testing.T) {
	config := fakeaws.ASGConfig{Market: fakeaws.Spot, OldActivities: 250, WarmPool: 1, LaunchHook: time.Hour}
	withASG(t, config, func(t *testing.T, f *awsFixture, g *fakeaws.ASG) {
		f.SetStock(fakeaws.EC2Offering{}, 2)
		time.Sleep(time.Second / 2)
		require.NoError(t, f.setDesired(3))
		time.Sleep(15 * time.Second)
		assertAWSError(t, f.protect(true, g.Instances()...), 400, "ValidationError")

		f.SetBehavior(fakeaws.Behavior{PageSize: 1, BareActivityMessages: true})
		all := f.activities()
		require.Len(t, all, 254)
		assert.Equal(t, types.ScalingActivityStatusCodeMidLifecycleAction, all[1].StatusCode)
		failed := all[2]
		const text = "There is no Spot capacity available that matches your request. Launching EC2 instance failed."
		assert.Equal(t, "Could not launch Spot Instances. InsufficientInstanceCapacity - "+text, *failed.StatusMessage)
		assert.True(t, failed.EndTime.Before(*failed.StartTime))
		assert.Contains(t, *all[3].Description, "into warm pool")
		assert.Len(t, f.activities(*failed.ActivityId), 1)

		time.Sleep(70 * time.Second)
		assert.Equal(t, text, *f.activities()[2].StatusMessage)
		time.Sleep(26 * time.Hour)
		assert.Contains(t, *f.describeASG().SuspendedProcesses[0].SuspensionReason, "Administrative")
	})
}

func TestASGReplacesWhatItLoses(t *testing.T) {
	withASG(t, fakeaws.ASGConfig{Desired: 3}, func(t *testing.T, f *awsFixture, g *fakeaws.ASG) {
		members := g.Instances()
		g.SetStandby(true, members[0].ID)
		g.FailPending("Instance became unhealthy while waiting for instance to be in InService state.")
		f.Interrupt(members[1].ID)
		time.Sleep(30 * time.Second)
		assert.Equal(t, 1, g.Capacity())
		assert.Equal(t, types.ScalingActivityStatusCodeCancelled, f.activities()[1].StatusCode)

		g.FailPending("")
		g.Refresh(time.Minute)
		status := func() types.InstanceRefreshStatus {
			out, err := f.asg.DescribeInstanceRefreshes(f.ctx, &autoscaling.DescribeInstanceRefreshesInput{AutoScalingGroupName: asgName})
			require.NoError(t, err)
			return out.InstanceRefreshes[0].Status
		}
		assert.Equal(t, types.InstanceRefreshStatusInProgress, status())
		time.Sleep(10 * time.Minute)
		assert.Equal(t, types.InstanceRefreshStatusSuccessful, status())
		assert.Equal(t, 2, g.Capacity())
		assert.NotContains(t, g.Instances(), members[2])
		g.SetRefreshStatus("Baking")
		assert.Equal(t, types.InstanceRefreshStatusBaking, status())
	})
}

func TestASGTags(t *testing.T) {
	withASG(t, fakeaws.ASGConfig{}, func(t *testing.T, f *awsFixture, g *fakeaws.ASG) {
		tag := func(key, value string) []types.Tag {
			return []types.Tag{{ResourceId: asgName, ResourceType: new("auto-scaling-group"), Key: &key, Value: &value, PropagateAtLaunch: new(false)}}
		}
		put := func(key, value string) error {
			_, err := f.asg.CreateOrUpdateTags(f.ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: tag(key, value)})
			return err
		}
		assertAWSError(t, put("long", strings.Repeat("x", 257)), 400, "ValidationError")
		for n := range 50 {
			require.NoError(t, put(fmt.Sprint(n), "v"))
		}
		assertAWSError(t, put("one more", ""), 400, "LimitExceeded")
		_, err := f.asg.DeleteTags(f.ctx, &autoscaling.DeleteTagsInput{Tags: tag("0", "v")})
		require.NoError(t, err)
		assert.Len(t, g.Tags(), 49)
		out, err := f.asg.DescribeTags(f.ctx, &autoscaling.DescribeTagsInput{Filters: []types.Filter{{Name: new("key"), Values: []string{"0", "1"}}}})
		require.NoError(t, err)
		assert.Len(t, out.Tags, 1)
	})
}

func TestASGOnTheStockRole(t *testing.T) {
	withASG(t, fakeaws.ASGConfig{Desired: 1}, func(t *testing.T, f *awsFixture, g *fakeaws.ASG) {
		f.AllowOnly(fakeaws.StockASGActions()...)
		assertAWSError(t, f.setDesired(2), 403, "AccessDenied")
		assertAWSError(t, f.protect(true, g.Instances()...), 403, "AccessDenied")
		update := &autoscaling.UpdateAutoScalingGroupInput{
			AutoScalingGroupName: asgName, AvailabilityZones: f.describeASG().AvailabilityZones, DesiredCapacity: new(int32(2)),
		}
		_, err := f.asg.UpdateAutoScalingGroup(f.ctx, update)
		require.NoError(t, err)
		assert.Equal(t, 2, g.Desired())

		f.SetBucket(fakeaws.BucketAutoScaling, 0, 0)
		_, err = f.asg.UpdateAutoScalingGroup(f.ctx, update)
		assertAWSError(t, err, 400, "Throttling")
	})
}

func TestASGOfTenThousand(t *testing.T) {
	config := fakeaws.ASGConfig{Zones: []string{eastA, eastB, eastC}, Node: cloudtest.NodeConfig{Idle: true}}
	withASG(t, config, func(t *testing.T, f *awsFixture, g *fakeaws.ASG) {
		require.NoError(t, f.setDesired(10_000))
		time.Sleep(time.Minute)
		assert.Len(t, f.describeASG().Instances, 10_000)
		require.NoError(t, f.setDesired(0))
		time.Sleep(2 * time.Hour)
		assert.Empty(t, g.Instances())
	})
}
