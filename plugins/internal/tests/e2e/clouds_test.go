package e2e

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

const (
	gceRegion   = "europe-west1"
	zoneB       = gceRegion + "-b"
	zoneC       = gceRegion + "-c"
	zoneD       = gceRegion + "-d"
	machineType = "n2d-standard-4"

	awsRegion = "us-east-1"
)

var (
	gceZones = []string{zoneB, zoneC, zoneD}
	awsZones = []string{awsRegion + "a", awsRegion + "b", awsRegion + "c", awsRegion + "d"}
	spotVM   = fakegce.InstanceTemplate{Spot: true}
)

// addMIG fills in what most groups share.
func (s *setup) addMIG(config fakegce.MIGConfig) *fakegce.MIG {
	config.Project, config.Name = "acme", cmp.Or(config.Name, "workers")
	config.Node.Class = cmp.Or(config.Node.Class, class)
	if config.Zones == nil {
		config.Zone = cmp.Or(config.Zone, zoneB)
	}
	return s.gce.AddMIG(config)
}

// quota sets the region's N2D quota in VMs.
func (s *setup) quota(vms int) { s.gce.SetQuota(gceRegion, "N2D_CPUS", 4*vms) }

func zonal(extra keys) rig.Policy {
	return policy("gce-mig", keys{"project": "acme", "zone": zoneB, "mig_name": "workers"}.With(extra))
}

// addLaunchTemplate adds "nomad-client", and subnet-0a to subnet-0d in the four zones.
func (s *setup) addLaunchTemplate(node cloudtest.NodeConfig) {
	s.aws.AddLaunchTemplate(fakeaws.LaunchTemplate{Region: awsRegion, Name: "nomad-client", Node: node})
	for i, zone := range awsZones {
		s.aws.AddSubnet(fmt.Sprintf("subnet-0%c", 'a'+i), zone)
	}
}

// instant gives a policy of instant fleets in the first zone, or as extra says.
func (s *setup) instant(extra keys) rig.Policy {
	s.addLaunchTemplate(batch)
	return cooling(policy("aws-ec2-fleet", keys{
		"capacity_group": class, "aws_region": awsRegion,
		"launch_template_name": "nomad-client", "instance_types": "m5.large", "subnet_ids": "subnet-0a",
	}.With(extra)), forever)
}

func (s *setup) spot() int {
	return len(slices.DeleteFunc(s.world.Machines(), func(m cloudtest.Machine) bool { return !m.Spot }))
}
