package simulation

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

type kind string

const (
	mig      kind = "mig"
	instant  kind = "instant"
	maintain kind = "maintain"
	asg      kind = "asg"
)

func (k kind) driver() string {
	return map[kind]string{mig: "gce-mig", instant: "aws-ec2-fleet", maintain: "aws-ec2-fleet", asg: "aws-asg"}[k]
}

func (k kind) service() cloudtest.Service {
	return map[kind]cloudtest.Service{mig: fakegce.Service, instant: fakeaws.ServiceEC2, maintain: fakeaws.ServiceEC2, asg: fakeaws.ServiceAutoScaling}[k]
}

// pool is one pool of any cloud, and what can be done to it.
type pool struct {
	kind  kind
	name  string
	group *group
	// key is that of its pool line, and keys are those within it.
	key, keys string
	zones     []string
	// types is empty on GCE.
	types                               []string
	owns                                func(cloudtest.Machine) bool
	weighted, rebalances, splitsMarkets bool
	// hooked and replacesAtRisk are set for Auto Scaling groups only.
	hooked, replacesAtRisk bool
	// spot and fillsOneZone are set for MIGs only.
	spot, fillsOneZone bool
	deleted            atomic.Bool

	// size, resize and remove are nil for instant fleets, which have no group in the cloud.
	size   func() int
	resize func(int)
	remove func()

	setStock func(zone string, left int)
	// setQuota limits the quota that all pools of the cloud share, in machines.
	setQuota func(machines int)
	preempt  func(cloudtest.Machine)
	// setNode is nil if the pool's machines cannot be made to fail to join.
	setNode func(cloudtest.NodeConfig)
	// publish gives it a new template, and node is what a sound one makes of a machine.
	publish func(cloudtest.NodeConfig)
	node    cloudtest.NodeConfig

	// The fake behind it, if it is of that kind.
	mig   *fakegce.MIG
	asg   *fakeaws.ASG
	fleet *fakeaws.Fleet

	poolAccount
	imageAccount
}

func (p *pool) line(priority int) string { return fmt.Sprintf("priority=%d %s", priority, p.keys) }

func (p *pool) requestedSize() int {
	if p.size == nil || p.deleted.Load() {
		return 0
	}
	return p.size()
}

const (
	gceRegion = "europe-west1"
	awsRegion = "us-east-1"
	heavy     = 2
	// otherType is that of the instances of no pool.
	otherType = "g5.2xlarge"
)

var (
	gceZones = []string{gceRegion + "-b", gceRegion + "-c", gceRegion + "-d"}
	awsZones = []string{awsRegion + "a", awsRegion + "b", awsRegion + "c"}
	// Each pool has types of its own, which is how its machines are told apart.
	awsFamilies = []string{"m5", "c5", "r5", "m6i"}

	healthy = cloudtest.NodeConfig{Class: class}
)

func weight(m cloudtest.Machine) int {
	if strings.HasSuffix(m.Type, ".xlarge") {
		return heavy
	}
	return 1
}

func (r *run) addPool(k kind, index, size int) *pool {
	p := &pool{kind: k, name: fmt.Sprint(k, index), key: fmt.Sprint("pool_", k, index), node: healthy}
	map[kind]func(p *pool, index, size int){mig: r.addMIG, instant: r.addInstantFleets, maintain: r.addMaintainFleet, asg: r.addASG}[k](p, index, size)
	return p
}

func (r *run) addMIG(p *pool, index, size int) {
	p.node.DrainOnShutdown = pick(r, 0, 0, 25*time.Second)
	config := fakegce.MIGConfig{
		Project: "acme", Name: p.name, Size: size, Node: p.node, PageSize: pick(r, 0, r.mostDemand/2), Verify: r.maybe(r.seconds(1, 10)),
		Template: fakegce.InstanceTemplate{MachineType: "n2d-standard-4", Spot: r.oneIn(2) && !r.oneMarket},
	}
	p.zones, p.keys = gceZones, "region="+gceRegion
	switch {
	case r.rebalancing:
		config.Zones, config.Shape = gceZones, "EVEN"
	case r.falseShape:
		config.Zones, config.Shape = gceZones, pick(r, "ANY", "EVEN")
		config.NoRedistribution = config.Shape == "EVEN"
		r.network.misreport(p.name, config.Shape, map[string]string{"ANY": "EVEN", "EVEN": "BALANCED"}[config.Shape])
	case r.oneIn(2):
		config.Zones, config.Shape, config.NoRedistribution = gceZones, pick(r, "EVEN", "EVEN", "BALANCED", "ANY"), r.oneIn(4)
	default:
		config.Zone = gceZones[index%len(gceZones)]
		p.zones, p.keys = []string{config.Zone}, "zone="+config.Zone
	}
	p.rebalances = config.Shape == "EVEN" && !config.NoRedistribution || r.falseShape && config.Shape == "ANY"
	p.spot, p.fillsOneZone = config.Template.Spot, config.Shape == "ANY"
	p.keys += " project=acme mig_name=" + p.name
	r.note("%+v", config)

	compute := fakegce.In(r.world)
	p.mig = compute.AddMIG(config)
	p.size, p.resize, p.remove, p.setNode = p.mig.TargetSize, p.mig.Resize, p.mig.Remove, p.mig.SetNode
	p.publish = func(node cloudtest.NodeConfig) { p.mig.SetTemplate(config.Template, node) }
	p.owns = func(m cloudtest.Machine) bool { return m.Group == p.name }
	p.setStock = func(zone string, left int) { compute.SetStock(zone, "n2d-standard-4", config.Template.Spot, left) }
	p.setQuota = func(machines int) { compute.SetQuota(gceRegion, "N2D_CPUS", 4*machines) }
	p.preempt = func(m cloudtest.Machine) { p.mig.Preempt(m.Name) }
}

// onEC2 fills in what the three kinds of pool on AWS share.
func (r *run) onEC2(p *pool, index int) (family string, market fakeaws.Market) {
	aws := fakeaws.In(r.world)
	family, market = awsFamilies[index], pick(r, fakeaws.Spot, fakeaws.OnDemand)
	if r.oneMarket {
		market = fakeaws.OnDemand
	}
	if p.zones = awsZones[:pick(r, 1, 1, 2, 3)]; r.rebalancing {
		p.zones = awsZones
	}
	p.types = []string{family + ".large"}
	if p.weighted = p.kind != instant && !r.unweighted && r.oneIn(4); p.weighted {
		p.types = []string{family + ".xlarge", family + ".large"}
	}
	p.owns = func(m cloudtest.Machine) bool { return slices.Contains(p.types, m.Type) }
	p.setStock = func(zone string, left int) {
		for _, name := range p.types {
			aws.SetStock(fakeaws.EC2Offering{Type: name, Zone: zone}, left)
		}
	}
	p.setQuota = func(machines int) { aws.SetQuota(awsRegion, "m5.large", market, 2*machines) }
	p.preempt = func(m cloudtest.Machine) { aws.Interrupt(m.ID) }
	return family, market
}

// addInstantFleets starts with no machines, since only the plugin can launch them.
func (r *run) addInstantFleets(p *pool, index, _ int) {
	family, market := r.onEC2(p, index)
	if r.oneIn(2) {
		p.types = append(p.types, family+"d.large")
	}
	var subnets []string
	for _, zone := range p.zones {
		subnets = append(subnets, "subnet-"+p.name+zone)
		fakeaws.In(r.world).AddSubnet("subnet-"+p.name+zone, zone)
	}
	p.publish = func(node cloudtest.NodeConfig) {
		fakeaws.In(r.world).AddLaunchTemplate(fakeaws.LaunchTemplate{Region: awsRegion, Name: p.name, Node: node})
	}
	p.setNode = func(node cloudtest.NodeConfig) { r.publish(p, node) }
	p.publish(healthy)
	p.keys = fmt.Sprintf("launch_template_name=%s launch_template_version=$Latest instance_types=%s subnet_ids=%s capacity_type=%s",
		p.name, strings.Join(p.types, ","), strings.Join(subnets, ","), market)
}

func (r *run) addMaintainFleet(p *pool, index, size int) {
	_, market := r.onEC2(p, index)
	config := fakeaws.FleetConfig{Target: size, Market: market, Node: healthy, NoTermination: r.oneIn(2), Rebalance: r.keepsFlagged}
	config.TemplateVersion = pick(r, "", "$Latest", "$Default")
	if r.keepsFlagged {
		config.Market = fakeaws.Spot
	}
	for _, zone := range p.zones {
		for _, name := range p.types {
			config.Overrides = append(config.Overrides, fakeaws.FleetOverride{Type: name, Zone: zone, Weight: float64(p.statedWeight(name))})
		}
	}
	r.note("%+v", config)
	p.fleet = fakeaws.In(r.world).AddFleet(config)
	p.keys, p.size, p.resize, p.remove = "fleet_id="+p.fleet.ID(), p.fleet.Target, p.fleet.SetTarget, p.fleet.Forget
	p.publish = func(node cloudtest.NodeConfig) { p.fleet.PublishVersion(node) }
}

func (r *run) addASG(p *pool, index, size int) {
	_, market := r.onEC2(p, index)
	config := fakeaws.ASGConfig{
		Name: p.name, Zones: p.zones, Desired: size, Market: market, Node: healthy,
		LaunchHook: pick(r, 0, 0, r.seconds(1, 40)), TerminateHook: pick(r, 0, 0, r.seconds(1, 40)),
	}
	for _, name := range p.types {
		config.Types = append(config.Types, fakeaws.ASGType{Name: name, Weight: p.statedWeight(name)})
	}
	if r.oneIn(2) && !r.rebalancing {
		config.Suspended = []string{"AZRebalance"}
	}
	if market == fakeaws.Spot && !p.weighted && r.oneIn(3) {
		config.OnDemandBase, config.OnDemandPercent = r.between(0, 2), pick(r, 25, 50)
		p.splitsMarkets = true
	}
	config.TemplateVersion = pick(r, "", "$Latest", "$Default")
	config.CapacityRebalance = market == fakeaws.Spot && r.oneIn(4)
	if p.hooked, p.replacesAtRisk = r.hooks, config.CapacityRebalance; p.hooked {
		config.Hook = fakeaws.ASGHook{Name: hookName, HeartbeatTimeout: hookTimeout, Direct: r.oneIn(2)}
	}
	p.rebalances = len(p.zones) > 1 && config.Suspended == nil || p.splitsMarkets
	r.note("%+v", config)
	p.asg = fakeaws.In(r.world).AddASG(config)
	p.keys, p.size, p.resize, p.remove, p.setNode = "aws_asg_name="+p.name, p.asg.Desired, p.asg.SetDesired, p.asg.Remove, p.asg.SetNode
	p.publish = func(node cloudtest.NodeConfig) { p.asg.PublishVersion(node) }
	if p.hooked {
		p.keys += " lifecycle_hook=" + hookName
	}
}

// statedWeight is 0 in a pool that has no weights.
func (p *pool) statedWeight(instanceType string) int {
	if !p.weighted {
		return 0
	}
	return weight(cloudtest.Machine{Type: instanceType})
}

// setBehaviors sets every switch of the fakes for what the clouds leave undocumented.
func (r *run) setBehaviors() (fakegce.Behavior, fakeaws.Behavior) {
	flip := func() bool { return r.oneIn(2) }
	gce := fakegce.Behavior{
		StockRole: flip(), OperationDelay: r.maybe(r.seconds(0, 4)), ReadLag: r.maybe(r.seconds(0, 5)),
		ErrorsOnlyInListErrors: r.oneIn(4), StaleLastAttempt: flip(), Flicker: flip(), ErrorDetails: flip(),
		OmitTargetStatus: flip(), ShuffleErrors: flip(), PartialErrorURLs: flip(),
		InvalidDeleteFailsOperation: flip(), SkippedDeletesLowerSize: flip(), ReplacementDeleteKeepsSize: r.oneIn(4),
		RepeatGetsNewOperation: flip(), RandomVictims: flip(), PinnedSlots: flip(), NoRebalanceIntoDryZone: flip(),
		BlindPlacement: flip(), RepairDelay: r.maybe(r.seconds(0, 10)), DeadVMsUnstable: flip(), StableLag: r.maybe(r.seconds(0, 10)),
		SilentNotice: flip(),
	}
	aws := fakeaws.Behavior{
		PageSize: pick(r, 0, 0, r.mostDemand*3/4), ListLag: r.maybe(r.seconds(0, 45)), Fillers: fakeaws.FillerOrder(r.random.IntN(4)), EchoZone: flip(),
		FleetListLag: r.maybe(r.seconds(0, 10)), HistoryLag: r.maybe(30 * time.Second), Modify: r.maybe(r.seconds(0, 5)),
		SilentHistory: r.oneIn(6), NoErrorStatus: r.oneIn(6), TrueLastEvaluatedTime: flip(), OnlyTotalTarget: flip(), KeepTerminationPolicy: flip(),
		ASGReaction: r.maybe(r.seconds(0, int(slowestReaction.Seconds()))), ASGPending: r.maybe(r.seconds(0, 10)), BareActivityMessages: flip(),
		ProtectAnyState: flip(), ScaleInSparesPending: flip(), DecrementByOne: flip(),
		RefuseRepeatedTermination: flip(), RefuseSuspendedTermination: flip(), FulfilledCountsFlagged: !r.oneIn(8),
		FleetInProgress: r.maybe(r.seconds(0, 10)), InProgressAsEntry: flip(),
	}
	if r.quickASG {
		aws.ASGReaction = 0
	}
	if r.slowListing {
		aws.ListLag = r.seconds(25, 45)
	}
	r.decrementByOne, r.stuckInDryZones = aws.DecrementByOne, gce.PinnedSlots && gce.BlindPlacement
	fakegce.In(r.world).SetBehavior(gce)
	fakeaws.In(r.world).SetBehavior(aws)
	return gce, aws
}
