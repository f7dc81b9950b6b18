package simulation

import (
	"fmt"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

// pool is the simulation's grip on one pool of any cloud.
type pool struct {
	name string
	// keys is its pool line.
	keys  string
	zones []string
	// size is nil for a pool that has none of its own.
	size                 func() int
	owns                 func(cloudtest.Machine) bool
	weighted, rebalances bool

	setStock func(zone string, left int)
	// setQuota limits the quota that all pools of the cloud share, in machines.
	setQuota func(machines int)
	preempt  func(cloudtest.Machine)
	// setNode is nil if the pool's machines cannot be made to fail to join.
	setNode func(cloudtest.NodeConfig)
	// launchLate, if set, lands the launches that the pool is short of at once.
	launchLate func()
	// untidy says what the plugin has left behind in the cloud.
	untidy func() string

	account
}

const (
	gceRegion = "europe-west1"
	awsRegion = "us-east-1"
	heavy     = 2
)

var (
	gceZones = []string{gceRegion + "-b", gceRegion + "-c", gceRegion + "-d"}
	awsZones = []string{awsRegion + "a", awsRegion + "b", awsRegion + "c"}
	// Each pool has types of its own, which is how its machines are told apart.
	awsFamilies = []string{"m5", "c5", "r5", "m6i"}

	batch = cloudtest.NodeConfig{Class: class}
)

func weight(m cloudtest.Machine) int {
	if strings.HasSuffix(m.Type, ".xlarge") {
		return heavy
	}
	return 1
}

func (r *run) addMIG(index, size int) *pool {
	p := &pool{name: fmt.Sprint("mig", index)}
	config := fakegce.MIGConfig{
		Project: "acme", Name: p.name, Size: size, Node: batch, PageSize: pick(r, 0, 4), Verify: r.maybe(r.seconds(1, 10)),
		Template: fakegce.InstanceTemplate{MachineType: "n2d-standard-4", Spot: r.oneIn(2)},
	}
	if r.oneIn(2) {
		config.Zone = gceZones[index%len(gceZones)]
		p.zones, p.keys = []string{config.Zone}, "zone="+config.Zone
	} else {
		config.Zones, config.Shape = gceZones, pick(r, "EVEN", "EVEN", "BALANCED")
		config.NoRedistribution = r.oneIn(4)
		p.zones, p.keys = gceZones, "region="+gceRegion
		p.rebalances = config.Shape == "EVEN" && !config.NoRedistribution
	}
	p.keys += " project=acme mig_name=" + p.name
	r.note("%+v", config)

	compute := fakegce.In(r.world)
	mig := compute.AddMIG(config)
	p.size, p.setNode = mig.TargetSize, mig.SetNode
	p.owns = func(m cloudtest.Machine) bool { return m.Group == p.name }
	p.setStock = func(zone string, left int) { compute.SetStock(zone, "n2d-standard-4", config.Template.Spot, left) }
	p.setQuota = func(machines int) { compute.SetQuota(gceRegion, "N2D_CPUS", 4*machines) }
	p.preempt = func(m cloudtest.Machine) { mig.Preempt(m.Name) }
	return p
}

// ec2Pool gives what the three kinds of pool on AWS share.
func (r *run) ec2Pool(kind string, index int) (p *pool, family string, market fakeaws.Market) {
	aws := fakeaws.In(r.world)
	family, market = awsFamilies[index], pick(r, fakeaws.Spot, fakeaws.OnDemand)
	return &pool{
		name:  fmt.Sprint(kind, index),
		zones: awsZones[:pick(r, 1, 1, 2, 3)],
		owns:  func(m cloudtest.Machine) bool { return strings.HasPrefix(m.Type, family+".") },
		setStock: func(zone string, left int) {
			for _, size := range []string{".large", ".xlarge"} {
				aws.SetStock(fakeaws.EC2Offering{Type: family + size, Zone: zone}, left)
			}
		},
		setQuota: func(machines int) { aws.SetQuota(awsRegion, "m5.large", market, 2*machines) },
		preempt:  func(m cloudtest.Machine) { aws.Interrupt(m.ID) },
	}, family, market
}

func (r *run) addInstantFleets(index, _ int) *pool {
	p, family, market := r.ec2Pool("instant", index)
	var subnets []string
	for _, zone := range p.zones {
		subnets = append(subnets, "subnet-"+p.name+zone)
		fakeaws.In(r.world).AddSubnet("subnet-"+p.name+zone, zone)
	}
	p.setNode = func(node cloudtest.NodeConfig) {
		fakeaws.In(r.world).AddLaunchTemplate(fakeaws.LaunchTemplate{Region: awsRegion, Name: p.name, Node: node})
	}
	p.setNode(batch)
	p.keys = fmt.Sprintf("launch_template_name=%s launch_template_version=$Latest instance_types=%s.large subnet_ids=%s capacity_type=%s",
		p.name, family, strings.Join(subnets, ","), market)
	return p
}

func (r *run) addMaintainFleet(index, size int) *pool {
	p, family, market := r.ec2Pool("maintain", index)
	config := fakeaws.FleetConfig{Target: size, Market: market, Node: batch, NoTermination: r.oneIn(2)}
	p.weighted = r.oneIn(4)
	for _, zone := range p.zones {
		if p.weighted {
			config.Overrides = append(config.Overrides, fakeaws.FleetOverride{Type: family + ".xlarge", Zone: zone, Weight: heavy})
		}
		config.Overrides = append(config.Overrides, fakeaws.FleetOverride{Type: family + ".large", Zone: zone})
	}
	r.note("%+v", config)
	fleet := fakeaws.In(r.world).AddFleet(config)
	p.keys, p.size = "fleet_id="+fleet.ID(), fleet.Target
	return p
}

func (r *run) addASG(index, size int) *pool {
	p, family, market := r.ec2Pool("asg", index)
	config := fakeaws.ASGConfig{
		Name: p.name, Zones: p.zones, Desired: size, Market: market, Node: batch,
		Types:      []fakeaws.ASGType{{Name: family + ".large"}},
		LaunchHook: pick(r, 0, 0, r.seconds(1, 40)), TerminateHook: pick(r, 0, 0, r.seconds(1, 40)),
	}
	if p.weighted = r.oneIn(4); p.weighted {
		config.Types = []fakeaws.ASGType{{Name: family + ".xlarge", Weight: heavy}, {Name: family + ".large", Weight: 1}}
	}
	if r.oneIn(2) {
		config.Suspended = []string{"AZRebalance"}
	}
	p.rebalances = len(p.zones) > 1 && config.Suspended == nil
	r.note("%+v", config)
	asg := fakeaws.In(r.world).AddASG(config)
	p.keys, p.size, p.setNode = "aws_asg_name="+p.name, asg.Desired, asg.SetNode
	p.launchLate = func() { asg.Launch(maxDemand, 0) }
	p.untidy = func() string {
		for _, in := range asg.Instances() {
			if in.Protected {
				return in.ID + " is still protected"
			}
		}
		return ""
	}
	return p
}

// vary sets every switch of the fakes for what the clouds leave undocumented.
func (r *run) vary() {
	flip := func() bool { return r.oneIn(2) }
	gce := fakegce.Behavior{
		StockRole: flip(), OperationDelay: r.maybe(r.seconds(0, 4)), ReadLag: r.maybe(r.seconds(0, 5)),
		ErrorsOnlyInListErrors: r.oneIn(4), StaleLastAttempt: flip(), Flicker: flip(), ErrorDetails: flip(),
		OmitTargetStatus: flip(), ShuffleErrors: flip(), PartialErrorURLs: flip(),
		InvalidDeleteFailsOperation: flip(), SkippedDeletesLowerSize: flip(), ReplacementDeleteKeepsSize: r.oneIn(4),
		RepeatGetsNewOperation: flip(), RandomVictims: flip(), PinnedSlots: flip(), NoRebalanceIntoDryZone: flip(),
	}
	aws := fakeaws.Behavior{
		PageSize: pick(r, 0, 0, 6), ListLag: r.maybe(r.seconds(0, 45)), Fillers: fakeaws.FillerOrder(r.dice.IntN(4)), EchoZone: flip(),
		FleetListLag: r.maybe(r.seconds(0, 10)), HistoryLag: r.maybe(30 * time.Second), Modify: r.maybe(r.seconds(0, 5)),
		SilentHistory: r.oneIn(6), NoErrorStatus: r.oneIn(6), TrueLastEvaluatedTime: flip(), OnlyTotalTarget: flip(), KeepTerminationPolicy: flip(),
		ASGReaction: r.maybe(r.seconds(0, 5)), ASGPending: r.maybe(r.seconds(0, 10)), BareActivityMessages: flip(),
		ProtectAnyState: flip(), ScaleInSparesPending: flip(), DecrementByOne: flip(),
		RefuseRepeatedTermination: flip(), RefuseSuspendedTermination: flip(),
	}
	r.decrementByOne = aws.DecrementByOne
	r.note("%+v", gce)
	r.note("%+v", aws)
	fakegce.In(r.world).SetBehavior(gce)
	fakeaws.In(r.world).SetBehavior(aws)
}
