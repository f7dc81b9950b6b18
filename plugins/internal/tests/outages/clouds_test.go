//go:build bench

package outages

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

const (
	region    = "us-east-1"
	gceRegion = "us-east1"
	project   = "acme"
	gceType   = "n2d-standard-2"
	vCPUs     = 2
)

var (
	zones    = []string{region + "a", region + "b", region + "c"}
	gceZones = []string{gceRegion + "-b", gceRegion + "-c", gceRegion + "-d"}
	types    = []string{"m5.large", "m6i.large"}
)

// platform is what a contender gets its machines from.
type platform int

const (
	instantFleets platform = iota
	scalingGroups
	instanceGroups
)

// cloud lets a scenario happen on any platform. Scenarios speak in EC2's zones and markets.
type cloud interface {
	platform() platform
	// setStock and setQuota take a negative number for no limit.
	setStock(within fakeaws.EC2Offering, machines int)
	setQuota(onDemandMachines int)
	// reclaim takes back the zone's spot machines.
	reclaim(zone string)
	// warn does so after the cloud's usual notice, which it gives with the machines' IDs.
	warn(zone string) (ids []string, notice time.Duration)
	// machines counts those that are paid for.
	machines() int
	services() []cloudtest.Service
}

// newCloud starts with size machines in the first market. Where the platform has
// groups, there is one for each market, with the market's name.
func newCloud(p platform, world *cloudtest.World, markets []fakeaws.Market, size int, node cloudtest.NodeConfig) cloud {
	sizes := map[fakeaws.Market]int{markets[0]: size}
	if p == instanceGroups {
		c := &gceCloud{Compute: fakegce.In(world), groups: map[fakeaws.Market]*fakegce.MIG{}}
		for _, market := range markets {
			// Under the default shape, EVEN, a stock target could not get round a dry zone at all.
			c.groups[market] = c.AddMIG(fakegce.MIGConfig{
				Project: project, Name: string(market), Zones: gceZones, Shape: "BALANCED", Size: sizes[market], Node: node,
				Template: fakegce.InstanceTemplate{MachineType: gceType, Spot: market == fakeaws.Spot},
			})
		}
		return c
	}

	c := &awsCloud{fakeaws.In(world), p}
	if p == scalingGroups {
		for _, market := range markets {
			c.AddASG(fakeaws.ASGConfig{
				Name: string(market), Zones: zones, Types: []fakeaws.ASGType{{Name: types[0]}, {Name: types[1]}},
				Market: market, Desired: sizes[market], Node: node,
			})
		}
		return c
	}
	c.AddLaunchTemplate(fakeaws.LaunchTemplate{Region: region, Name: class, Node: node})
	for _, zone := range zones {
		c.AddSubnet(subnet(zone), zone)
		c.AddInstances(size/len(zones), fakeaws.EC2Instance{
			Type: types[0], Subnet: subnet(zone), Market: markets[0],
			Tags: map[string]string{"nomad-autoscaler-capacity:group": class, "nomad-autoscaler-capacity:pool": string(markets[0])},
		}, node)
	}
	return c
}

func subnet(zone string) string { return "subnet-" + zone }

type awsCloud struct {
	*fakeaws.AWS
	on platform
}

func (c *awsCloud) platform() platform { return c.on }

func (c *awsCloud) setStock(within fakeaws.EC2Offering, machines int) { c.SetStock(within, machines) }

func (c *awsCloud) setQuota(machines int) {
	c.SetQuota(region, types[0], fakeaws.OnDemand, vCPUs*machines)
}

func (c *awsCloud) spotIn(zone string) (ids []string) {
	for _, instance := range c.Instances() {
		if instance.Zone == zone && instance.Market == fakeaws.Spot {
			ids = append(ids, instance.ID)
		}
	}
	return ids
}

func (c *awsCloud) reclaim(zone string) { c.Interrupt(c.spotIn(zone)...) }

func (c *awsCloud) warn(zone string) ([]string, time.Duration) {
	ids := c.spotIn(zone)
	c.WarnOfInterruption(ids...)
	return ids, 2 * time.Minute
}

func (c *awsCloud) machines() int { return c.CountInstances() }

func (c *awsCloud) services() []cloudtest.Service {
	return []cloudtest.Service{fakeaws.ServiceEC2, fakeaws.ServiceAutoScaling}
}

type gceCloud struct {
	*fakegce.Compute
	groups map[fakeaws.Market]*fakegce.MIG
}

func (c *gceCloud) platform() platform { return instanceGroups }

func (c *gceCloud) setStock(within fakeaws.EC2Offering, machines int) {
	for i, zone := range zones {
		for market := range c.groups {
			if (within.Zone == "" || within.Zone == zone) && (within.Market == "" || within.Market == market) {
				c.SetStock(gceZones[i], gceType, market == fakeaws.Spot, machines)
			}
		}
	}
}

func (c *gceCloud) setQuota(machines int) { c.SetQuota(gceRegion, "N2D_CPUS", vCPUs*machines) }

func (c *gceCloud) spotIn(zone string) (names, ids []string) {
	for _, instance := range c.groups[fakeaws.Spot].Instances() {
		if instance.Zone == gceZones[slices.Index(zones, zone)] {
			names, ids = append(names, instance.Name), append(ids, instance.MachineID)
		}
	}
	return names, ids
}

func (c *gceCloud) reclaim(zone string) {
	names, _ := c.spotIn(zone)
	c.groups[fakeaws.Spot].Preempt(names...)
}

func (c *gceCloud) warn(zone string) ([]string, time.Duration) {
	names, ids := c.spotIn(zone)
	c.groups[fakeaws.Spot].PreemptWithNotice(names...)
	return ids, fakegce.PreemptionNotice
}

func (c *gceCloud) machines() (count int) {
	for _, group := range c.groups {
		for _, instance := range group.Instances() {
			if instance.Status != "" && instance.Action != "DELETING" {
				count++
			}
		}
	}
	return count
}

func (c *gceCloud) services() []cloudtest.Service { return []cloudtest.Service{fakegce.Service} }
