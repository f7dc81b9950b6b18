package simulation

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

func (r *run) anyPool() *pool {
	return pick(r, slices.DeleteFunc(r.pools(), func(p *pool) bool { return p.deleted.Load() })...)
}

// refusing marks the time in which requests may be refused, and so parked.
func (r *run) refusing() (over func()) {
	r.checkRules()
	end := r.refusals.begin()
	r.checkRules() // What is under way may be refused, and asked for elsewhere, within the second.
	return func() {
		r.checkRules()
		end()
	}
}

func (r *run) stockOut() {
	p := r.anyPool()
	zones := pick(r, p.zones, []string{pick(r, p.zones...)})
	end := r.limitStock(p, zones, pick(r, 0, 0, 1, 2))
	// All MIGs have one machine type, so those of one market share their stock.
	hasStock := func(other *pool) bool {
		dry := slices.DeleteFunc(slices.Clone(other.zones), func(zone string) bool { return !slices.Contains(zones, zone) })
		shares := other.kind == mig && p.kind == mig && other.spot == p.spot && len(dry) > 0
		return other != p && (!shares || len(dry) < len(other.zones) && (!other.fillsOneZone || !r.stuckInDryZones))
	}
	if slices.ContainsFunc(r.pools(), hasStock) {
		r.endLast(end)
	} else {
		r.endLater(end)
	}
}

func (r *run) limitStock(p *pool, zones []string, left int) (end func()) {
	r.note("%s has %d left in %v", p.name, left, zones)
	over := r.refusing()
	for _, zone := range zones {
		p.setStock(zone, left)
	}
	return func() {
		r.note("%s has stock in %v", p.name, zones)
		for _, zone := range zones {
			p.setStock(zone, -1)
		}
		over()
	}
}

// soldOut leaves no pool any stock.
func (r *run) soldOut() (end func()) {
	var ends []func()
	for _, p := range r.pools() {
		ends = append(ends, r.limitStock(p, p.zones, 0))
	}
	return together(ends...)
}

func together(ends ...func()) func() {
	return func() {
		for _, end := range ends {
			end()
		}
	}
}

func (r *run) quota() {
	p, machines := r.anyPool(), r.between(0, r.mostDemand/2)
	r.note("the quota of %s is %d", p.name, machines)
	over := r.refusing()
	p.setQuota(machines)
	r.endLater(func() {
		r.note("the quota of %s is lifted", p.name)
		p.setQuota(-1)
		over()
	})
}

type cloudError struct{ code, message string }

// Each list begins with a quota that all pools would share, if it were true.
var (
	gceErrors = []cloudError{
		{"QUOTA_EXCEEDED", "Quota 'CPUS_ALL_REGIONS' exceeded.  Limit: 0.0 globally."},
		{"ZONE_RESOURCE_POOL_EXHAUSTED", "The zone 'projects/acme/zones/europe-west1-c' does not have enough resources available to fulfill the request."},
		{"IP_SPACE_EXHAUSTED", "IP space of 'projects/acme/regions/europe-west1/subnetworks/default' is exhausted."},
		{"PERMISSIONS_ERROR", "Required 'compute.instances.create' permission for 'projects/acme'"},
		{"RATE_LIMIT_EXCEEDED", "Rate Limit Exceeded"},
		{"INTERNAL_ERROR", "Internal error. Please try again or contact Google Support."},
		{"NEVER_SEEN_BEFORE", "The request could not be completed."},
	}
	awsErrors = []cloudError{
		{"VcpuLimitExceeded", "You have requested more vCPU capacity than your current vCPU limit of 0 allows."},
		{"MaxSpotInstanceCountExceeded", "Max spot instance count exceeded"},
		{"InsufficientInstanceCapacity", "We currently do not have sufficient capacity in the Availability Zone you requested (us-east-1b)."},
		{"VolumeLimitExceeded", "You have exceeded your maximum gp3 storage limit."},
		{"UnauthorizedOperation", "You are not authorized to perform this operation."},
		{"InvalidAMIID.NotFound", "The image id '[ami-0123456789abcdef0]' does not exist"},
		{"Unsupported", "The requested configuration is currently not supported."},
		{"RequestLimitExceeded", "Request limit exceeded."},
		{"InternalError", "An internal error has occurred"},
		{"UnfulfillableCapacity", "Failed to fulfill capacity. Please review errors in the response."},
		{"NeverSeenBefore", "The request could not be completed."},
	}
)

func (p *pool) errors() []cloudError {
	if p.kind == mig {
		return gceErrors
	}
	return awsErrors
}

// misleadingError fails one pool, zone or type, in words that have nothing to
// do with how far the fault reaches or how long it lasts.
func (r *run) misleadingError() {
	p := r.anyPool()
	zone, types := "", p.types
	switch {
	case p.kind == mig:
	case len(p.zones) > 1 && (len(r.pools()) == 1 || r.oneIn(2)):
		zone = pick(r, p.zones...)
	case p.kind == instant && len(types) > 1 && r.oneIn(2):
		types = []string{pick(r, types...)}
	}
	end := r.failLaunches(p, zone, types, pick(r, p.errors()...))
	if len(r.pools()) > 1 || zone != "" || len(types) < len(p.types) {
		r.endLast(end)
	} else {
		r.endLater(end)
	}
}

// misleadingQuota fails every pool but one, as if none had any quota left.
func (r *run) misleadingQuota() {
	works := r.anyPool()
	r.edit(works.group, func(target keys) { target[works.key] = works.line(3) })
	for _, p := range r.pools() {
		if p != works {
			r.endLast(r.failLaunches(p, "", p.types, p.errors()[0]))
		}
	}
}

func (r *run) failLaunches(p *pool, zone string, types []string, e cloudError) (end func()) {
	r.note("launches of %s %v in zone %q fail with %s", p.name, types, zone, e.code)
	ends := []func(){func() { r.note("launches of %s no longer fail", p.name) }}
	over := r.refusing()
	if p.kind == mig {
		p.mig.FailCreations(&fakegce.InstanceError{Code: e.code, Message: e.message})
		ends = append(ends, func() { p.mig.FailCreations(nil) })
	}
	for _, name := range types {
		ends = append(ends, fakeaws.In(r.world).FailLaunches(fakeaws.EC2Offering{Type: name, Zone: zone}, e.code, e.message))
	}
	return together(append(ends, over)...)
}

// dryZones leaves regional MIGs, which spread what they are asked for over all
// zones, one zone with stock.
func (r *run) dryZones() {
	var ends []func()
	for _, p := range r.pools() {
		ends = append(ends, r.limitStock(p, p.zones[1:], 0))
	}
	r.want(r.mostDemand)
	r.endAfter(r.seconds(60, 90), together(ends...))
	r.pass(time.Minute)
}

// restockDuringAWrite arranges the race in which a launch lands between a read and a write.
func (r *run) restockDuringAWrite() {
	p := r.anyPool()
	end := r.limitStock(p, p.zones, 0)
	lift := r.inject(cloudtest.Fault{
		Service: p.kind.service(), WritesOnly: true, Skip: r.between(1, 4), Times: 1, Delay: r.seconds(0, 3),
		Before: func(cloudtest.Call) { r.restock(p) },
	})
	r.endLater(together(lift, end))
}

func (r *run) restock(p *pool) {
	for _, zone := range p.zones {
		p.setStock(zone, -1)
	}
	if p.kind == asg {
		p.asg.Launch(r.mostDemand, 0)
	}
}

// launchAsSizeFalls lands an Auto Scaling group's refused launches just as they are withdrawn.
func (r *run) launchAsSizeFalls() {
	end := r.soldOut()
	r.want(r.mostDemand)
	remove := r.network.onCall(func(c call) {
		for _, p := range r.pools() {
			if strings.Contains(c.body, p.name+"&DesiredCapacity=") && p.asg.Capacity() < p.asg.Desired() {
				r.restock(p)
			}
		}
	})
	r.passUntil(2*time.Minute, func() bool { return r.machines().capacity(r.anyPool()) >= r.wanted() })
	together(remove, end)()
}

// unevenASG grows into one zone, and then leaves AWS time to even the zones out.
func (r *run) unevenASG() {
	var ends []func()
	for _, p := range r.pools() {
		ends = append(ends, r.limitStock(p, p.zones[1:], 0))
	}
	r.want(r.mostDemand)
	r.passUntil(2*time.Minute, r.demandIsMet)
	together(ends...)()
	r.pass(2 * time.Minute)
}

// returningSurplus keeps an instance of a fleet flagged for rebalancing, for
// which the fleet launches another beyond its target, however often that is removed.
func (r *run) returningSurplus() {
	const mostTrims = 3
	p := r.anyPool()
	var trims atomic.Int64
	var trimmed moment
	r.world.OnMachineStop(func(cloudtest.Machine) {
		trims.Add(1)
		trimmed.mark()
	})
	var flagged machines
	for trimmed.mark(); trimmed.within(90*time.Second) && trims.Load() <= mostTrims; r.pass(time.Second) {
		if members := r.members(machine.takesWork); len(members) > 0 && len(r.members(flagged.has)) == 0 {
			flagged = machines{pick(r, members...)}
			r.note("%s is flagged for rebalancing", flagged[0].ID)
			p.fleet.FlagForRebalance(flagged[0].ID)
		}
	}
	if trims.Load() > mostTrims {
		r.broke("%s was trimmed again, though its surplus had come back after %d trims", p.name, mostTrims)
	}
	for _, m := range r.members(flagged.has) {
		r.replace(m)
	}
}

// otherCluster starts instances that have a group's tags, and work in another Nomad.
func (r *run) otherCluster() {
	p := r.anyPool()
	r.raiseDemand()
	r.passUntil(time.Minute, r.demandIsMet)
	r.note("another cluster launches instances with the tags of %s", p.name)
	like := fakeaws.EC2Instance{
		Type: otherType, Subnet: "subnet-" + p.name + p.zones[0],
		Tags: keys{"nomad-autoscaler-capacity:group": p.group.name, "nomad-autoscaler-capacity:pool": p.name},
	}
	r.harm.watch(fakeaws.In(r.world).AddInstances(r.between(1, 4), like, cloudtest.NodeConfig{NeverJoin: true}))
	r.endAfter(joinTimeout+time.Minute, func() {})
}

func (r *run) preempt() {
	p, share := r.anyPool(), pick(r, 1, 2, 4)
	// The loss of a machine that was starting reads as a refusal.
	defer r.refusing()()
	for _, m := range r.members(func(m machine) bool { return m.pool == p && r.oneIn(share) }) {
		r.note("%s of %s is preempted", m.name(), p.name)
		r.harm.reclaim(m)
	}
}

// zoneOutage fails the launches in one zone of AWS, and the calls that touch it.
func (r *run) zoneOutage() {
	zone := pick(r, awsZones...)
	r.note("%s is disrupted", zone)
	over := together(r.refusing(), r.callFaults.begin())
	fakeaws.In(r.world).DisruptZone(zone, true)
	r.endLater(func() {
		r.note("%s works again", zone)
		fakeaws.In(r.world).DisruptZone(zone, false)
		over()
	})
}
