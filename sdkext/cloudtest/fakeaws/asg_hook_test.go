package fakeaws_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
)

func TestASGHookBlamesTheClientOnlyForItsOwnActs(t *testing.T) {
	config := fakeaws.ASGConfig{Desired: 3, Hook: fakeaws.ASGHook{Name: "drain", HeartbeatTimeout: time.Minute}}
	withASG(t, config, func(t *testing.T, f *awsFixture, g *fakeaws.ASG) {
		members := g.Instances()
		g.SetDesired(1)
		require.NoError(t, f.setDesired(0))
		assert.Len(t, f.world.Machines(), 3)

		complete := &autoscaling.CompleteLifecycleActionInput{
			AutoScalingGroupName: asgName, LifecycleHookName: new("drain"), InstanceId: &members[0].ID, LifecycleActionResult: new("CONTINUE"),
		}
		_, err := f.asg.CompleteLifecycleAction(f.ctx, complete)
		require.NoError(t, err)
		f.expectHarm(1, "CompleteLifecycleAction")
		_, err = f.asg.CompleteLifecycleAction(f.ctx, complete)
		assertAWSError(t, err, 400, "ValidationError")

		time.Sleep(time.Minute)
		assert.Equal(t, 2, g.HookTimeouts())
		f.expectHarm(1, members[2].ID)
	})
}

func TestASGDoesNotBlameATerminationThatItMakesUp(t *testing.T) {
	withASG(t, fakeaws.ASGConfig{Zones: []string{eastA, eastB}, Desired: 2}, func(t *testing.T, f *awsFixture, g *fakeaws.ASG) {
		g.Suspend("AZRebalance")
		f.SetStock(fakeaws.EC2Offering{Zone: eastB}, 0)
		g.SetDesired(4)
		time.Sleep(time.Minute)
		f.SetStock(fakeaws.EC2Offering{Zone: eastB}, 10)
		inB := g.Instances()[1].ID
		f.finishWork(inB)
		_, err := f.asg.TerminateInstanceInAutoScalingGroup(f.ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
			InstanceId: &inB, ShouldDecrementDesiredCapacity: new(false),
		})
		require.NoError(t, err)
		g.Resume("AZRebalance")
		time.Sleep(10 * time.Minute)
		assert.Equal(t, 1, g.Rebalanced(), "the group was uneven before")
	})
}

func TestASGMovesOutOfAZoneThatItHasLost(t *testing.T) {
	withASG(t, fakeaws.ASGConfig{Zones: []string{eastA, eastB}, Desired: 4}, func(t *testing.T, f *awsFixture, g *fakeaws.ASG) {
		g.RemoveZone(eastB)
		assert.Equal(t, []string{eastA}, f.describeASG().AvailabilityZones)
		time.Sleep(10 * time.Minute)
		assert.Equal(t, 2, g.Rebalanced())
		for _, m := range g.Instances() {
			assert.Equal(t, eastA, m.Zone)
		}
	})
}
