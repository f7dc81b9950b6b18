//go:build bench && linux

package bench

import (
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

const (
	class     = "batch"
	awsRegion = "us-east-1"
	awsZone   = awsRegion + "a"
	gceZone   = "europe-west1-b"
)

var batch = cloudtest.NodeConfig{Class: class}

// cloud is a driver, and a way to give it a pool of busy nodes.
type cloud struct {
	driver  string
	addPool func(w *cloudtest.World, name string, size int) rig.Keys
}

var (
	migs = cloud{"gce-mig", func(w *cloudtest.World, name string, size int) rig.Keys {
		fakegce.In(w).AddMIG(fakegce.MIGConfig{Project: "acme", Zone: gceZone, Name: name, Size: size, Node: batch})
		return rig.Keys{"project": "acme", "zone": gceZone, "mig_name": name}
	}}

	autoScalingGroups = cloud{"aws-asg", func(w *cloudtest.World, name string, size int) rig.Keys {
		fakeaws.In(w).AddASG(fakeaws.ASGConfig{Name: name, Zones: []string{awsZone}, Desired: size, Node: batch})
		return rig.Keys{"aws_region": awsRegion, "aws_asg_name": name}
	}}

	instantFleets = cloud{"aws-ec2-fleet", func(w *cloudtest.World, name string, size int) rig.Keys {
		subnet := "subnet-" + name
		fakeaws.In(w).AddLaunchTemplate(fakeaws.LaunchTemplate{Region: awsRegion, Name: name, Node: batch})
		fakeaws.In(w).AddSubnet(subnet, awsZone)
		fakeaws.In(w).AddInstances(size, fakeaws.EC2Instance{
			Type: "m5.large", Subnet: subnet,
			Tags: map[string]string{"nomad-autoscaler-capacity:group": class, "nomad-autoscaler-capacity:pool": name},
		}, batch)
		return rig.Keys{"aws_region": awsRegion, "launch_template_name": name, "instance_types": "m5.large", "subnet_ids": subnet}
	}}
)
