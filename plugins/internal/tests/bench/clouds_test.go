//go:build bench && linux

package bench

import (
	"time"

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
	driver string
	// perNode is some three times what each node adds to a Status.
	perNode time.Duration
	addPool func(w *cloudtest.World, name string, size int) rig.Keys
}

// interval is as short as leaves the agent at rest between two evaluations.
func (c cloud) interval(nodes int) time.Duration {
	return 250*time.Millisecond + time.Duration(nodes)*c.perNode
}

var (
	migs = cloud{"gce-mig", 25 * time.Microsecond, func(w *cloudtest.World, name string, size int) rig.Keys {
		fakegce.In(w).AddMIG(fakegce.MIGConfig{Project: "acme", Zone: gceZone, Name: name, Size: size, Node: batch})
		return rig.Keys{"project": "acme", "zone": gceZone, "mig_name": name}
	}}

	autoScalingGroups = cloud{"aws-asg", 80 * time.Microsecond, func(w *cloudtest.World, name string, size int) rig.Keys {
		fakeaws.In(w).AddASG(fakeaws.ASGConfig{Name: name, Zones: []string{awsZone}, Desired: size, Node: batch})
		return rig.Keys{"aws_region": awsRegion, "aws_asg_name": name}
	}}

	// Its time keeps the reads of 50 pools within EC2's rate limits.
	instantFleets = cloud{"aws-ec2-fleet", 350 * time.Microsecond, func(w *cloudtest.World, name string, size int) rig.Keys {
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
