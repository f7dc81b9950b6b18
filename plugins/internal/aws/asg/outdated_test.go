package asg

import (
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/outdated"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

func (f *fixture) resolved() provider.Observation {
	return awstest.Observe(f.t, f.pool, provider.Query{Outdated: true})
}

func TestANumberedVersionAndAZoneNeedNoCallToEC2(t *testing.T) {
	config := fakeaws.ASGConfig{Desired: 2, Zones: []string{awstest.ZoneA, awstest.ZoneB}, Suspended: []string{"AZRebalance"}}
	withGroup(t, config, func(t *testing.T, f *fixture) {
		f.group.RemoveZone(awstest.ZoneB)
		assert.Equal(t, []string{"", outdated.OtherZone}, awstest.Outdated(f.observe()))
		f.group.PublishVersion(cloudtest.NodeConfig{})
		f.growTo(3)
		time.Sleep(time.Minute)
		assert.Equal(t, []string{outdated.OtherVersion, outdated.OtherVersion, ""}, awstest.Outdated(f.observe()))
		assert.Zero(t, f.world.Count(cloudtest.Match{Service: fakeaws.ServiceEC2}))
	})
}

func TestLatestIsResolvedOnlyWhenAskedAndAllowed(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Desired: 1, TemplateVersion: "$Latest"}, func(t *testing.T, f *fixture) {
		f.group.PublishVersion(cloudtest.NodeConfig{})
		assert.Equal(t, []string{""}, awstest.Outdated(f.observe()))
		denied := f.resolved()
		assert.Equal(t, []string{""}, awstest.Outdated(denied))
		assert.Contains(t, strings.Join(denied.Warnings, "\n"), "without ec2:DescribeLaunchTemplateVersions")
		assert.Contains(t, strings.Join(denied.Warnings, "\n"), "without ec2:DescribeInstances")

		f.addRole("aws-replace-outdated.json")
		time.Sleep(5 * time.Minute)
		seen := f.resolved()
		assert.Equal(t, []string{outdated.OtherVersion}, awstest.Outdated(seen))
		assert.Empty(t, seen.Warnings)
		assert.WithinDuration(t, time.Now().Add(-24*time.Hour), seen.Members[0].Created, time.Hour)

		f.group.PublishVersion(cloudtest.NodeConfig{})
		f.world.ResetCalls()
		assert.Equal(t, seen.Revision, f.resolved().Revision)
		time.Sleep(30 * time.Second)
		assert.NotEqual(t, seen.Revision, f.resolved().Revision)
		assert.Equal(t, 1, f.world.Count(cloudtest.Match{Service: fakeaws.ServiceEC2}))
	})
}

func TestEC2TellsOfAnImageAndASubnet(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{}, func(t *testing.T, f *fixture) {
		f.AddSubnet("subnet-new", awstest.ZoneA)
		f.AddSubnet("subnet-old", awstest.ZoneA)
		group := f.AddASG(fakeaws.ASGConfig{Name: "other", Desired: 2, Zones: []string{"subnet-new", "subnet-old"}, ImageParameter: "/nomad/client-image"})
		f.addRole("aws-replace-outdated.json")
		f.restart(keys{keyName: "other"})
		group.RemoveZone("subnet-old")
		assert.Equal(t, []string{"", outdated.OtherSubnet}, awstest.Outdated(f.resolved()))
		f.PublishImage("/nomad/client-image")
		group.SetDesired(3)
		time.Sleep(time.Minute)
		assert.Equal(t, []string{outdated.OtherImage, outdated.OtherImage, ""}, awstest.Outdated(f.resolved()))
	})
}

func TestDefinitionsThatTheFakeLacks(t *testing.T) {
	template := func(id string) *types.LaunchTemplateSpecification {
		return &types.LaunchTemplateSpecification{LaunchTemplateId: &id, Version: new("1")}
	}
	configured := types.AutoScalingGroup{LaunchConfigurationName: new("v2")}
	mixed := types.AutoScalingGroup{MixedInstancesPolicy: &types.MixedInstancesPolicy{LaunchTemplate: &types.LaunchTemplate{
		LaunchTemplateSpecification: template("lt-x86"),
		Overrides: []types.LaunchTemplateOverrides{
			{InstanceType: new("m5.large")}, {InstanceType: new("m6g.large"), LaunchTemplateSpecification: template("lt-arm")},
		},
	}}}
	for name, test := range map[string]struct {
		group    types.AutoScalingGroup
		instance types.Instance
		want     string
	}{
		"same configuration":        {configured, types.Instance{LaunchConfigurationName: new("v2")}, ""},
		"earlier configuration":     {configured, types.Instance{LaunchConfigurationName: new("v1")}, outdated.OtherConfiguration},
		"attached":                  {configured, types.Instance{}, ""},
		"configuration to template": {mixed, types.Instance{LaunchConfigurationName: new("v2")}, outdated.OtherConfiguration},
		"an override's template":    {mixed, types.Instance{InstanceType: new("m6g.large"), LaunchTemplate: template("lt-arm")}, ""},
		"another template":          {mixed, types.Instance{InstanceType: new("m5.large"), LaunchTemplate: template("lt-old")}, outdated.OtherTemplate},
		"a type that has left":      {mixed, types.Instance{InstanceType: new("m4.large"), LaunchTemplate: template("lt-x86")}, outdated.OtherType},
	} {
		test.group.DesiredCapacity, test.group.MaxSize, test.group.Instances = new(int32(1)), new(int32(1)), []types.Instance{test.instance}
		g, err := readGroup(test.group, func(string) bool { return false })
		require.NoError(t, err)
		seen := provider.Observation{Members: make([]provider.Member, 1), Offerings: g.offerings(refusal.Offering{})}
		new(pool).markOutdated(t.Context(), &seen, g, false)
		assert.Equal(t, test.want, seen.Members[0].Outdated, name)
	}
}
