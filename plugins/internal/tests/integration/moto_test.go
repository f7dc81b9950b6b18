//go:build integration && linux

package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
)

const motoAgent = `
target %[1]q {
  driver = %[1]q
  config = {
    aws_region = %[2]q
    state_dir  = "{{state_dir}}"
  }
}

strategy "pass-through" {
  driver = "pass-through"
}
`

const motoPolicy = `
scaling "batch" {
  enabled = true
  min     = 1
  max     = 10
  policy {
    cooldown            = "1s"
    evaluation_interval = "2s"
    check "demand" {
      source = "prometheus"
      query  = "demand"
      strategy "pass-through" {}
    }
    target %q {
      capacity_group = "batch"
      node_class     = "batch"
      %s
    }
  }
}
`

// moto refuses nothing, and cannot modify a fleet. What it shows is that our
// requests and its replies are understood by a server that we did not write.
func TestIntegrationMoto(t *testing.T) {
	url := testbed.StartMoto(t)

	t.Run("aws-asg", func(t *testing.T) {
		r := newMotoRegion(t, url, "eu-west-1")
		groups := autoscaling.NewFromConfig(r.config)
		_, err := groups.CreateAutoScalingGroup(t.Context(), &autoscaling.CreateAutoScalingGroupInput{
			AutoScalingGroupName: new("batch"), MinSize: new(int32(0)), MaxSize: new(int32(10)), DesiredCapacity: new(int32(1)),
			LaunchTemplate:    &asgtypes.LaunchTemplateSpecification{LaunchTemplateName: new("client"), Version: new("1")},
			VPCZoneIdentifier: &r.subnets[0],
		})
		require.NoError(t, err)

		r.growAndShrink("aws-asg", `aws_asg_name = "batch"`)
		described, err := groups.DescribeAutoScalingGroups(t.Context(), &autoscaling.DescribeAutoScalingGroupsInput{})
		require.NoError(t, err)
		require.Len(t, described.AutoScalingGroups, 1)
		assert.EqualValues(t, 2, *described.AutoScalingGroups[0].DesiredCapacity)
	})

	t.Run("aws-ec2-fleet", func(t *testing.T) {
		r := newMotoRegion(t, url, "us-east-1")
		r.growAndShrink("aws-ec2-fleet", fmt.Sprintf(`
      launch_template_name = "client"
      instance_types       = "m5.large,m5a.large"
      subnet_ids           = %q`, strings.Join(r.subnets[:2], ",")))

		perSubnet := map[string]int{}
		for _, instance := range r.instances() {
			if instance.State.Name == ec2types.InstanceStateNameRunning {
				perSubnet[aws.ToString(instance.SubnetId)]++
				assert.Contains(t, instance.Tags, ec2types.Tag{Key: new("nomad-autoscaler-capacity:group"), Value: new("batch")})
			}
		}
		assert.Equal(t, map[string]int{r.subnets[0]: 1, r.subnets[1]: 1}, perSubnet)
	})
}

// motoRegion is a region with a launch template called "client", whose
// instances join the fake Nomad.
type motoRegion struct {
	*testing.T
	config  aws.Config
	ec2     *ec2.Client
	subnets []string
	world   *cloudtest.World
	// nodes gives the node of each instance that has ever run.
	nodes map[string]string
}

func newMotoRegion(t *testing.T, url, region string) *motoRegion {
	r := &motoRegion{T: t, world: cloudtest.New(t, cloudtest.Config{}), nodes: map[string]string{}}
	r.config = aws.Config{Region: region, BaseEndpoint: &url, Credentials: credentials.NewStaticCredentialsProvider("fake", "fake", "")}
	r.ec2 = ec2.NewFromConfig(r.config)

	subnets, err := r.ec2.DescribeSubnets(t.Context(), &ec2.DescribeSubnetsInput{})
	require.NoError(t, err)
	for _, subnet := range subnets.Subnets {
		r.subnets = append(r.subnets, *subnet.SubnetId)
	}
	images, err := r.ec2.DescribeImages(t.Context(), &ec2.DescribeImagesInput{Owners: []string{"amazon"}})
	require.NoError(t, err)
	require.NotEmpty(t, images.Images)
	_, err = r.ec2.CreateLaunchTemplate(t.Context(), &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: new("client"),
		LaunchTemplateData: &ec2types.RequestLaunchTemplateData{ImageId: images.Images[0].ImageId, InstanceType: ec2types.InstanceTypeM5Large},
	})
	require.NoError(t, err)
	return r
}

func (r *motoRegion) growAndShrink(driver, poolKeys string) {
	agent := startAgent(r.T, rig.Options{
		World: r.world, Plugins: []string{driver}, Env: []string{"AWS_ENDPOINT_URL=" + *r.config.BaseEndpoint},
		AgentHCL: fmt.Sprintf(motoAgent, driver, r.config.Region),
		Policies: map[string]string{"batch": fmt.Sprintf(motoPolicy, driver, poolKeys)},
		Metrics:  map[string]float64{"demand": 4},
	})
	r.awaitRunning(4)
	agent.Prometheus.Set("demand", 2)
	r.awaitRunning(2)
	assert.Len(r, r.nodes, 4, "no instance was launched in excess, or replaced")
	assert.Empty(r, agent.Log.Entries("class=config"))
	assert.Empty(r, agent.Log.Entries("class=unknown"))
}

func (r *motoRegion) instances() (instances []ec2types.Instance) {
	described, err := r.ec2.DescribeInstances(r.Context(), &ec2.DescribeInstancesInput{})
	require.NoError(r, err)
	for _, reservation := range described.Reservations {
		instances = append(instances, reservation.Instances...)
	}
	return instances
}

// awaitRunning also gives each new instance a busy node, and checks that those
// which are gone had been drained.
func (r *motoRegion) awaitRunning(count int) {
	r.Helper()
	nomad := fakenomad.In(r.world)
	testbed.Await(r, fmt.Sprintf("%d instances run, and no other node takes work", count), func() error {
		running := 0
		for _, instance := range r.instances() {
			id := *instance.InstanceId
			if r.nodes[id] == "" {
				r.nodes[id] = nomad.AddNode(id, cloudtest.NodeConfig{Class: "batch"}, map[string]string{"unique.platform.aws.instance-id": id})
			}
			if instance.State.Name == ec2types.InstanceStateNameRunning {
				running++
			} else if node, _ := nomad.Node(r.nodes[id]); node.Status != api.NodeStatusDown {
				require.Zero(r, node.Work, "%s was terminated undrained", id)
				nomad.SetStatus(node.ID, api.NodeStatusDown)
			}
		}
		if eligible := nomad.Schedulable("batch"); running != count || eligible != count {
			return fmt.Errorf("%d run, and %d nodes are eligible", running, eligible)
		}
		return nil
	})
}
