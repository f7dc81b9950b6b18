//go:build integration && linux

package integration

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/asg"
	ec2fleet "github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/fleet"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

// moto denies nothing here. It shows that the trial calls are understood and change nothing.
func TestIntegrationMotoPermissions(t *testing.T) {
	url := testbed.StartMoto(t)
	r := newMotoRegion(t, url, awstest.Region)
	t.Setenv("AWS_ENDPOINT_URL", url)
	open := func(driver provider.Driver, keys map[string]string) (provider.Cloud, provider.Pool) {
		env := awstest.Env(nil, map[string]string{"interruption_queue": "https://sqs.us-east-1.amazonaws.com/123456789012/notices"})
		env.Wrap, keys["aws_region"] = nil, awstest.Region
		cloud, err := driver.Connect(env)
		require.NoError(t, err)
		pool, err := cloud.Pool(provider.PoolConfig{Group: "batch", Name: "default", Settings: settings.New(keys)})
		require.NoError(t, err)
		return cloud, pool
	}
	try := func(pool provider.Pool) []provider.Finding {
		return pool.(provider.PermissionChecker).CheckPermissions(t.Context(), awstest.Observe(t, pool, provider.Query{}))
	}

	cloud, instant := open(ec2fleet.Driver, map[string]string{"launch_template_name": "client", "instance_types": "m5.large,c6g.large", "subnet_ids": r.subnets[0]})
	_, err := instant.Request(t.Context(), provider.Request{Token: uuid.NewString(), Units: 1, Offerings: awstest.Observe(t, instant, provider.Query{}).Offerings[:1]})
	require.NoError(t, err)
	groups := autoscaling.NewFromConfig(r.config)
	_, err = groups.CreateAutoScalingGroup(t.Context(), &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: new("batch"), MinSize: new(int32(0)), MaxSize: new(int32(10)), DesiredCapacity: new(int32(2)),
		LaunchTemplate:    &asgtypes.LaunchTemplateSpecification{LaunchTemplateName: new("client"), Version: new("1")},
		VPCZoneIdentifier: &r.subnets[0],
	})
	require.NoError(t, err)
	_, group := open(asg.Driver, map[string]string{"aws_asg_name": "batch"})
	describe := func() []asgtypes.AutoScalingGroup {
		described, err := groups.DescribeAutoScalingGroups(t.Context(), &autoscaling.DescribeAutoScalingGroupsInput{})
		require.NoError(t, err)
		return described.AutoScalingGroups
	}
	instances, before := r.instances(), describe()

	assert.Empty(t, try(instant))
	for _, finding := range try(group) {
		// moto crashes on the termination of an instance that it does not have.
		assert.Regexp(t, "^not checked: the permission autoscaling:(CreateOrUpdateTags|TerminateInstance)", finding.Message)
	}
	assert.Equal(t, instances, r.instances())
	assert.Equal(t, before, describe())

	types, err := instant.(provider.TypeLister).MachineTypes(t.Context())
	require.NoError(t, err)
	assert.ElementsMatch(t, []provider.MachineType{
		{Name: "m5.large", Architecture: "x86_64", VCPUs: 2, MemoryMiB: 8192, Weight: 1},
		{Name: "c6g.large", Architecture: "arm64", VCPUs: 2, MemoryMiB: 4096, Weight: 1},
	}, types)

	queue := cloud.(provider.CloudChecker)
	assert.Contains(t, queue.CheckCloud(t.Context())[0].Message, "the queue does not exist")
	_, err = sqs.NewFromConfig(r.config).CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: new("notices")})
	require.NoError(t, err)
	assert.Contains(t, queue.CheckCloud(t.Context())[0].Message, "not checked: the permission sqs:ReceiveMessage")
}
