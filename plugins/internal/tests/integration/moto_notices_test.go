//go:build integration && linux

package integration

import (
	"fmt"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/asg"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

// moto emits no events, and stores a hook without ever waiting in it.
func TestIntegrationMotoQueueAndHook(t *testing.T) {
	url := testbed.StartMoto(t)
	r := newMotoRegion(t, url, awstest.Region)
	t.Setenv("AWS_ENDPOINT_URL", url)
	env := awstest.Env(nil, map[string]string{"interruption_queue": "https://sqs.us-east-1.amazonaws.com/123456789012/notices"})
	env.Wrap = nil
	cloud, err := asg.Driver.Connect(env)
	require.NoError(t, err)

	t.Run("queue", func(t *testing.T) {
		queues := sqs.NewFromConfig(r.config)
		queue, err := queues.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: new("notices")})
		require.NoError(t, err)
		send := func(body string) {
			_, err := queues.SendMessage(t.Context(), &sqs.SendMessageInput{QueueUrl: queue.QueueUrl, MessageBody: &body})
			require.NoError(t, err)
		}
		send("junk")
		var want, got []provider.Notice
		for i := range 100 {
			want = append(want, provider.Notice{MachineID: fmt.Sprintf("i-%017x", i), Kind: provider.Interruption})
			send(fmt.Sprintf(`{"source":"aws.ec2","detail-type":"EC2 Spot Instance Interruption Warning","time":%q,"detail":{"instance-id":%q}}`,
				time.Now().UTC().Format(time.RFC3339), want[i].MachineID))
		}

		notifier, ok := cloud.(provider.Notifier)
		require.True(t, ok)
		start := time.Now()
		for range 11 {
			notices, err := notifier.Notices(t.Context())
			require.NoError(t, err)
			got = append(got, notices...)
		}
		t.Logf("101 messages took %s", time.Since(start))
		assert.ElementsMatch(t, want, got)
		left, err := queues.GetQueueAttributes(t.Context(), &sqs.GetQueueAttributesInput{
			QueueUrl: queue.QueueUrl, AttributeNames: []sqstypes.QueueAttributeName{sqstypes.QueueAttributeNameAll},
		})
		require.NoError(t, err)
		assert.Subset(t, left.Attributes, map[string]string{"ApproximateNumberOfMessages": "0", "ApproximateNumberOfMessagesNotVisible": "0"})
	})

	t.Run("hook", func(t *testing.T) {
		groups := autoscaling.NewFromConfig(r.config)
		_, err := groups.CreateAutoScalingGroup(t.Context(), &autoscaling.CreateAutoScalingGroupInput{
			AutoScalingGroupName: new("batch"), MinSize: new(int32(0)), MaxSize: new(int32(10)), DesiredCapacity: new(int32(1)),
			LaunchTemplate:    &asgtypes.LaunchTemplateSpecification{LaunchTemplateName: new("client"), Version: new("$Latest")},
			VPCZoneIdentifier: &r.subnets[0],
		})
		require.NoError(t, err)
		for name, transition := range map[string]string{"drain": "TERMINATING", "warm-up": "LAUNCHING"} {
			_, err = groups.PutLifecycleHook(t.Context(), &autoscaling.PutLifecycleHookInput{
				AutoScalingGroupName: new("batch"), LifecycleHookName: &name, LifecycleTransition: new("autoscaling:EC2_INSTANCE_" + transition),
			})
			require.NoError(t, err)
		}
		for hook, works := range map[string]bool{"drain": true, "warm-up": false, "missing": false} {
			pool, err := cloud.Pool(provider.PoolConfig{Settings: settings.New(map[string]string{
				"aws_region": awstest.Region, "aws_asg_name": "batch", "lifecycle_hook": hook,
			})})
			require.NoError(t, err)
			fatal, _ := awstest.Check(t, pool)
			assert.Equal(t, works, fatal == "", "%s: %s", hook, fatal)
			assert.Equal(t, []string{""}, awstest.Outdated(awstest.Observe(t, pool, provider.Query{Outdated: true})))
		}
	})
}
