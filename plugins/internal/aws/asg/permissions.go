package asg

import (
	"context"
	"slices"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

const (
	actionTerminate = "autoscaling:TerminateInstanceInAutoScalingGroup"
	// tagNeverSet has the prefix to which a role's tags may be limited.
	tagNeverSet = "nomad-autoscaler-capacity:permission-check"
)

// CheckPermissions has no dry run to use, so each call names an instance or a tag
// that does not exist, or no setting at all.
func (p *pool) CheckPermissions(ctx context.Context, _ provider.Observation) []provider.Finding {
	_, update := p.client.UpdateAutoScalingGroup(ctx, &autoscaling.UpdateAutoScalingGroupInput{AutoScalingGroupName: &p.name})
	_, untag := p.client.DeleteTags(ctx, &autoscaling.DeleteTagsInput{Tags: p.tags(map[string]string{tagNeverSet: "never set"})})
	const notWithdrawn = "refused requests cannot be withdrawn and stay in the group's desired capacity"
	withdrawing := slices.Concat(
		aws.Tried(actionProtect, notWithdrawn, p.setProtection(ctx, []string{aws.NoInstance}, false)),
		aws.Tried("autoscaling:DescribeLifecycleHooks", notWithdrawn, p.launchHooks.read(ctx)),
		aws.Tried("autoscaling:DeleteTags", "a withdrawal leaves empty tags on the group", untag),
	)
	for i := range withdrawing {
		withdrawing[i].Fatal = false // The role of the built-in target lacks these, and scales without them.
	}
	return slices.Concat(
		aws.Tried("autoscaling:UpdateAutoScalingGroup", "the group cannot grow", update),
		p.tryTermination(ctx),
		withdrawing,
		aws.Risks("not checked: the permission "+actionTag+", which cannot be tried without writing a tag"),
		p.tryHook(ctx),
	)
}

// tryTermination names the group, as IAM cannot find it from an instance of none.
// AWS does not promise to judge by that name, so a denial counts only if it says so.
func (p *pool) tryTermination(ctx context.Context) []provider.Finding {
	_, err := p.client.TerminateInstanceInAutoScalingGroup(ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
		AutoScalingGroupName: &p.name, InstanceIds: []string{aws.NoInstance}, ShouldDecrementDesiredCapacity: new(false),
	})
	if aws.DeniedByIAM(err) && !strings.Contains(aws.Refusals(err)[0].Message, awssdk.ToString(p.last.AutoScalingGroupARN)) {
		return aws.Risks("not checked: the permission " + actionTerminate + ": it was denied for a made-up instance, as it also is to a role that is limited to this group")
	}
	return aws.Tried(actionTerminate, "the group cannot scale in", err)
}

func (p *pool) tryHook(ctx context.Context) []provider.Finding {
	if p.postponer == nil || p.postponer.mistake() != "" {
		return nil
	}
	_, heartbeat := p.client.RecordLifecycleActionHeartbeat(ctx, &autoscaling.RecordLifecycleActionHeartbeatInput{
		AutoScalingGroupName: &p.name, LifecycleHookName: &p.postponer.hook, InstanceId: new(aws.NoInstance),
	})
	_, complete := p.client.CompleteLifecycleAction(ctx, &autoscaling.CompleteLifecycleActionInput{
		AutoScalingGroupName: &p.name, LifecycleHookName: &p.postponer.hook, InstanceId: new(aws.NoInstance), LifecycleActionResult: new("CONTINUE"),
	})
	return slices.Concat(
		aws.Tried("autoscaling:RecordLifecycleActionHeartbeat", "AWS will end an instance whose drain outlasts the timeout of lifecycle_hook", heartbeat),
		aws.Tried("autoscaling:CompleteLifecycleAction", "drained instances will wait in lifecycle_hook until it times out", complete),
	)
}
