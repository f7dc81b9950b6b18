package fakeaws

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// ASGConfig describes an Auto Scaling group that exists before the test begins.
type ASGConfig struct {
	Name string
	// Zones, of which there is at least one, are zones or IDs of subnets. They
	// also give the region.
	Zones []string
	// Types are tried in order, and default to "m5.large". Several types, a
	// weight or the Spot market make a mixed instances policy.
	Types []ASGType
	// Market defaults to OnDemand.
	Market Market
	// OnDemandBase and OnDemandPercent give a Spot group an On-Demand part: so
	// many units, and that share of the rest.
	OnDemandBase, OnDemandPercent int
	// PlacementGroup is named by the group itself, not by its template.
	PlacementGroup string
	// Min, Max and Desired are in weight units. Max defaults to 100,000. The
	// desired capacity is running and joined from the start, whatever the quota.
	Min, Max, Desired int
	Node              cloudtest.NodeConfig
	Tags              map[string]string

	// ProtectNew protects every new instance from scale-in, the first ones too.
	ProtectNew bool
	// Suspended names processes, such as "AZRebalance".
	Suspended []string
	// LaunchHook and TerminateHook are how long lifecycle hooks keep an
	// instance in Pending:Wait and Terminating:Wait.
	LaunchHook, TerminateHook time.Duration
	// Hook is a termination hook beside TerminateHook.
	Hook ASGHook
	// CapacityRebalance replaces Spot members that are at risk or warned.
	CapacityRebalance bool
	// TemplateVersion is "$Latest", "$Default", or empty for a number.
	TemplateVersion string
	// ImageParameter is that of its [LaunchTemplate], which is named as the group.
	ImageParameter string
	// ReuseOnScaleIn has the members that a scale-in picks wait for the hooks in
	// the warm pool, which the group's own description leaves out.
	ReuseOnScaleIn bool
	// WarmPool is the size of a warm pool, which shows in the group's
	// description and activities but is never drawn on.
	WarmPool int
	// OldActivities, half of them failures, are spread over the last six weeks.
	OldActivities int
}

// ASGType is an instance type of a group. A zero Weight is left out, and counts as 1.
type ASGType struct {
	Name   string
	Weight int
}

// ASG is a fake Auto Scaling group. Its methods act as AWS or another operator
// would, so the machines that they remove never count as harm.
//
// A launch shows nowhere for [cloudtest.Delays].Create, and then lands even if the desired
// capacity has been lowered since. The group sheds what is then too much by
// terminating its oldest unprotected instances. It retries failed launches, and
// evens out its zones and markets, after [cloudtest.Delays].Retry.
type ASG struct {
	region *awsRegion
	// config holds the current Min, Max, Desired, Tags and ProtectNew.
	config   ASGConfig
	arn      string
	created  time.Time
	status   string
	template *ec2TemplateVersion
	zones    []*asgZone
	// lostZones have been taken out of the group, and may still have members.
	lostZones []*asgZone
	// lightest and heaviest are the extremes of its types' weights.
	lightest, heaviest int
	propagated         map[string]bool
	suspended          map[string]string

	// members is in order of launch. The departed are swept out in batches.
	members  []*asgMember
	departed int
	// capacity, onDemand and unprotected count the Pending and InService members.
	capacity, onDemand, unprotected int

	flights  []*asgFlight
	inFlight int
	reacting bool
	// pause numbers the wait for the next try, and is 0 if there is none.
	pause        int
	failingSince time.Time
	// dying is the message with which new instances die while Pending.
	dying string

	// shedding is nil unless the desired capacity was lowered past what the
	// group has or is getting.
	shedding *asgShedding
	// skewedBy is the client's action that unbalanced the group, if one did.
	skewedBy    string
	rebalancing bool
	rebalanced  int

	hookTimeouts int

	activities awsJournal[*asgActivity]
	unfinished []*asgActivity
	refreshes  []*asgRefresh
}

type asgZone struct {
	subnet   *awsSubnet
	specs    []*launchSpec
	capacity int
}

// AddASG creates a group.
func (a *AWS) AddASG(config ASGConfig) *ASG {
	a.w.Lock()
	defer a.w.Unlock()
	if len(config.Zones) == 0 {
		a.w.Failf("group %s needs at least one zone", config.Name)
		config.Zones = []string{"us-east-1a"}
	}
	if config.Types = slices.Clone(config.Types); len(config.Types) == 0 {
		config.Types = []ASGType{{Name: "m5.large"}}
	}
	config.Market, config.Max = cmp.Or(config.Market, OnDemand), cmp.Or(config.Max, 100_000)
	r := a.region(awsRegionOf(a.placement(config.Zones[0]).zone))
	g := &ASG{
		region: r, config: config, created: a.w.Now().Add(-asgMemory), propagated: map[string]bool{}, suspended: map[string]string{},
		arn: "arn:aws:autoscaling:" + r.name + ":" + Account + ":autoScalingGroup:" + a.w.UUID() + ":autoScalingGroupName/" + config.Name,
		template: r.addTemplate(LaunchTemplate{
			Name: config.Name, InstanceType: config.Types[0].Name, Node: config.Node, PlacementGroup: config.PlacementGroup, ImageParameter: config.ImageParameter,
		}),
	}
	g.config.TemplateVersion = repinned(config.TemplateVersion, g.template.number)
	g.config.Tags = map[string]string{}
	maps.Copy(g.config.Tags, config.Tags)
	weights := awsMap(config.Types, func(t ASGType) int { return max(t.Weight, 1) })
	g.lightest, g.heaviest = slices.Min(weights), slices.Max(weights)
	for _, place := range config.Zones {
		z := &asgZone{subnet: a.placement(place)}
		for n, t := range config.Types {
			z.specs = append(z.specs, a.newLaunchSpec(g.template, t.Name, z.subnet, float64(weights[n])))
		}
		g.zones = append(g.zones, z)
	}
	g.suspend("User suspended", config.Suspended...)
	g.logPast()
	for g.capacity < config.Desired {
		z, market := emptiestZone(g.zones), g.shortMarket()
		r.occupy(z.specs[0], market)
		g.addMember(z, z.specs[0], market, asgInService).bootLongAgo()
	}
	r.groups[config.Name] = g
	return g
}

// ASGInstance describes a member of a group.
type ASGInstance struct {
	ID, Type, Zone string
	// State is the LifecycleState, such as "InService".
	State     string
	Weight    int
	Protected bool
}

// Instances returns the members that the group lists, oldest first.
func (g *ASG) Instances() []ASGInstance {
	g.region.w.Lock()
	defer g.region.w.Unlock()
	return awsMap(g.listed(), func(m *asgMember) ASGInstance {
		return ASGInstance{m.id, m.instanceType, m.subnet.zone, m.lifecycleState, m.units(), m.protected}
	})
}

// Desired returns the desired capacity.
func (g *ASG) Desired() int {
	g.region.w.Lock()
	defer g.region.w.Unlock()
	return g.config.Desired
}

// Capacity returns the weight of the Pending and InService members.
func (g *ASG) Capacity() int {
	g.region.w.Lock()
	defer g.region.w.Unlock()
	return g.capacity
}

// Tags returns the group's tags.
func (g *ASG) Tags() map[string]string {
	g.region.w.Lock()
	defer g.region.w.Unlock()
	return maps.Clone(g.config.Tags)
}

func (g *ASG) operate(change func()) {
	g.region.w.Lock()
	defer g.region.w.Unlock()
	change()
	g.react()
}

// SetDesired sets the desired capacity, whatever the limits.
func (g *ASG) SetDesired(n int) { g.operate(func() { g.setDesired(n, "") }) }

// SetNode changes what the machines that start from now on become in Nomad.
func (g *ASG) SetNode(config cloudtest.NodeConfig) { g.operate(func() { g.template.Node = config }) }

// SetStatus sets the Status that a group has only while it is being deleted.
func (g *ASG) SetStatus(status string) { g.operate(func() { g.status = status }) }

// Remove deletes the whole group, which is then no longer described.
func (g *ASG) Remove() {
	g.operate(func() {
		delete(g.region.groups, g.config.Name)
		g.setDesired(0, "")
		for _, m := range g.listed() {
			m.shutDown()
		}
	})
}

// Launch makes up to n of the launches that the group is short of succeed,
// whatever the stock, and land after a delay. With no delay, in a [cloudtest.Fault]'s
// Before, it arranges a launch that lands between a client's read and its write.
func (g *ASG) Launch(n int, landsAfter time.Duration) {
	g.operate(func() {
		for range n {
			z := emptiestZone(g.zones)
			spec, units := z.specs[0], int(z.specs[0].weight)
			g.recallFlights(units)
			if g.capacity+g.inFlight >= g.config.Desired {
				return
			}
			market := g.shortMarket()
			g.region.occupy(spec, market)
			if landsAfter <= 0 {
				g.land(z, spec, market)
				continue
			}
			// The zone is counted early so that the next launch goes elsewhere.
			g.inFlight, z.capacity = g.inFlight+units, z.capacity+units
			g.region.w.At(g.region.w.Now().Add(landsAfter), func() {
				g.inFlight, z.capacity = g.inFlight-units, z.capacity-units
				g.land(z, spec, market)
			})
		}
	})
}

// FailPending makes new instances die while Pending, and cancels their
// activities with this message, until it is given "".
func (g *ASG) FailPending(message string) { g.operate(func() { g.dying = message }) }

// Suspend suspends processes. "Launch", "Terminate" and "AZRebalance" have effects.
func (g *ASG) Suspend(processes ...string) {
	g.operate(func() { g.suspend("User suspended", processes...) })
}

// SuspendAsAWS suspends Launch as AWS does by itself after a day of failures.
func (g *ASG) SuspendAsAWS() { g.operate(g.suspendAsAWS) }

// Resume resumes processes.
func (g *ASG) Resume(processes ...string) {
	g.operate(func() {
		for _, p := range processes {
			delete(g.suspended, p)
		}
		g.failingSince = time.Time{}
	})
}

func (g *ASG) suspend(reason string, processes ...string) {
	for _, p := range processes {
		g.suspended[p] = reason + " at " + asgSecond(g.region.w.Now())
	}
}

func (g *ASG) suspendAsAWS() { g.suspend("Administrative suspension", "Launch") }

func (g *ASG) runs(process string) bool { return g.suspended[process] == "" }

// Protect sets or clears the scale-in protection of members.
func (g *ASG) Protect(protected bool, ids ...string) {
	g.withMembers(ids, func(m *asgMember) { g.update(m, m.lifecycleState, protected) })
}

// SetStandby moves InService members to Standby or back, and adjusts the
// desired capacity by their weight.
func (g *ASG) SetStandby(standby bool, ids ...string) {
	g.withMembers(ids, func(m *asgMember) {
		switch {
		case standby && m.lifecycleState == asgInService:
			g.update(m, asgStandby, m.protected)
			g.config.Desired = max(0, g.config.Desired-m.units())
		case !standby && m.lifecycleState == asgStandby:
			g.update(m, asgInService, m.protected)
			g.config.Desired += m.units()
		}
	})
}

func (g *ASG) withMembers(ids []string, change func(*asgMember)) {
	g.operate(func() {
		for _, id := range ids {
			if m := g.region.groupMembers[id]; m != nil && m.owner == g {
				change(m)
			} else {
				g.region.w.Failf("%s is not a member of group %s", id, g.config.Name)
			}
		}
	})
}
