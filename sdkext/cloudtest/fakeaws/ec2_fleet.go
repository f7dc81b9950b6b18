package fakeaws

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// FleetConfig describes an EC2 Fleet that exists before the test begins.
type FleetConfig struct {
	// ID is made up if it is empty.
	ID string
	// Overrides, of which there is at least one, also give the region.
	Overrides []FleetOverride
	// Target is in weight units. OnDemandTarget is the part of it that a Spot
	// fleet buys On-Demand.
	Target, OnDemandTarget int
	// Market defaults to Spot.
	Market Market
	// AllocationStrategy is for that market, and defaults to "lowest-price".
	AllocationStrategy string
	// Request makes it a fleet of type "request", not "maintain".
	Request bool
	// NoTermination sets its ExcessCapacityTerminationPolicy.
	NoTermination bool
	// Rebalance turns on capacity rebalancing with the strategy "launch".
	Rebalance bool
	// PlacementGroup and ImageParameter are named by its launch template.
	PlacementGroup, ImageParameter string
	// TemplateVersion is "$Latest", "$Default", or empty for a number.
	TemplateVersion string
	Node            cloudtest.NodeConfig
}

// FleetOverride is one instance type in one Zone or Subnet.
type FleetOverride struct {
	Type         string
	Zone, Subnet string
	// Weight defaults to 1.
	Weight float64
}

// Fleet is an EC2 Fleet. One of type "maintain" replaces the instances that it
// loses, and retries by itself after [cloudtest.Delays].Retry. A launch that is under way
// lands even if the target has been lowered since.
type Fleet struct {
	region       *awsRegion
	id, kind     string
	pools        []*fleetPool
	strategies   map[Market]string
	instanceTags map[string]string
	// launch is the reply to CreateFleet.
	launch wireFleetLaunch

	state        string
	target       fleetTarget
	excessPolicy string
	// shedding is set while the last modification allows terminations.
	shedding bool

	// flagged is nil without capacity rebalancing. It holds the weights of the
	// instances that run on and are not part of fulfilled.
	flagged map[string]float64

	fulfilled, inFlight map[Market]float64
	// lost is what a request fleet has had and will not replace.
	lost map[Market]float64
	// failing lasts until a market is filled. paused numbers the wait for its
	// next try, so that a wait which was cut short does not end a later one.
	failing map[Market]bool
	paused  map[Market]int

	history awsJournal[fleetRecord]
}

// AddFleet adds a fleet whose instances have already joined Nomad, whatever
// the stock and quotas.
func (a *AWS) AddFleet(config FleetConfig) *Fleet {
	a.w.Lock()
	defer a.w.Unlock()
	if len(config.Overrides) == 0 {
		a.w.Failf("a fleet needs at least one override")
		return a.region("").newFleet(config.ID, fleetMaintain)
	}
	first := config.Overrides[0]
	r := a.region(awsRegionOf(a.placement(cmp.Or(first.Subnet, first.Zone)).zone))
	f := r.newFleet(config.ID, fleetMaintain)
	if config.Request {
		f.kind = fleetRequest
	}
	if config.NoTermination {
		f.excessPolicy = fleetKeepsExcess
	}
	if config.Rebalance {
		f.flagged = map[string]float64{}
	}
	f.target = fleetTarget{Total: config.Target, OnDemand: config.OnDemandTarget, Default: cmp.Or(config.Market, Spot)}
	f.strategies[f.target.Default] = config.AllocationStrategy

	template := r.addTemplate(LaunchTemplate{Name: f.id, Node: config.Node, PlacementGroup: config.PlacementGroup, ImageParameter: config.ImageParameter})
	ref := wireTemplateRef{ID: template.ID, Version: repinned(config.TemplateVersion, template.number)}
	for _, o := range config.Overrides {
		sent := wireFleetPool{ref, wireFleetOverride{Type: o.Type, Subnet: o.Subnet, Zone: o.Zone}}
		if o.Weight != 0 {
			sent.Override.Weight = strconv.FormatFloat(o.Weight, 'f', -1, 64)
		}
		if p, err := r.newPool(template, sent, o.Subnet); err != nil {
			a.w.Failf("fleet %s: %s", f.id, err.message)
		} else {
			f.pools = append(f.pools, p)
		}
	}
	for _, m := range ec2Markets {
		for _, p := range f.allocate(f.pools, m, f.shortfall(m), func(*fleetPool) *awsError { return nil }).reserved {
			r.occupy(p.launchSpec, m)
			f.addInstance(p, m).bootLongAgo()
		}
	}
	f.open()
	return f
}

// ID returns the fleet's ID.
func (f *Fleet) ID() string { return f.id }

// Target returns the total target capacity that the fleet is working to.
func (f *Fleet) Target() int {
	f.region.w.Lock()
	defer f.region.w.Unlock()
	return f.target.Total
}

// Instances returns the pending and running members, oldest first.
func (f *Fleet) Instances() []EC2Instance {
	f.region.w.Lock()
	defer f.region.w.Unlock()
	return liveEC2Instances(f.members())
}

// SetTarget changes the total at once and terminates nothing, as a careful
// operator would.
func (f *Fleet) SetTarget(total int) {
	f.region.w.Lock()
	defer f.region.w.Unlock()
	target := f.target
	target.Total = total
	f.retarget(target, false)
}

// FlagForRebalance gives Spot instances a rebalance recommendation. A fleet with
// Rebalance replaces them, up to twice its target, and leaves them running.
func (f *Fleet) FlagForRebalance(ids ...string) {
	f.region.w.Lock()
	defer f.region.w.Unlock()
	f.flag(ids...)
}

func (f *Fleet) flag(ids ...string) {
	for _, i := range f.members() {
		fits := f.flaggedUnits()+i.weight <= float64(f.target.Total)
		if f.flagged != nil && fits && i.live() && i.market == Spot && f.flagged[i.id] == 0 && slices.Contains(ids, i.id) {
			f.flagged[i.id] = i.weight
			f.fulfilled[Spot] -= i.weight
		}
	}
	f.reconcile()
}

func (f *Fleet) flaggedUnits() (units float64) {
	for _, weight := range f.flagged {
		units += weight
	}
	return units
}

// Forget makes EC2 deny all knowledge of the fleet and ends its instances, as
// two days after it was deleted.
func (f *Fleet) Forget() {
	f.region.w.Lock()
	defer f.region.w.Unlock()
	f.state = "deleted"
	delete(f.region.fleets, f.id)
	for _, i := range f.members() {
		i.shutDown()
	}
}

// SetState forces the FleetState, such as "deleted_running". The fleet launches
// only while it is "active" or "modifying".
func (f *Fleet) SetState(state string) {
	f.region.w.Lock()
	defer f.region.w.Unlock()
	f.state = state
	f.reconcile()
}

func (r *awsRegion) newFleet(id, kind string) *Fleet {
	id = cmp.Or(id, "fleet-"+r.w.UUID())
	return &Fleet{
		region: r, id: id, kind: kind, state: "active", excessPolicy: fleetTerminatesExcess, launch: wireFleetLaunch{ID: id},
		strategies: map[Market]string{}, instanceTags: map[string]string{fleetIDTag: id},
		fulfilled: map[Market]float64{}, inFlight: map[Market]float64{}, lost: map[Market]float64{},
		failing: map[Market]bool{}, paused: map[Market]int{},
	}
}

// open starts a fleet that outlasts its request.
func (f *Fleet) open() {
	f.region.fleets[f.id] = f
	f.region.lastingFleets = append(f.region.lastingFleets, f)
	f.record(fleetRecord{Type: "fleetRequestChange", SubType: "submitted"})
	f.record(fleetRecord{Type: "fleetRequestChange", SubType: "active"})
	f.reconcile()
}

// members includes those that have ended but are still listed.
func (f *Fleet) members() []*ec2Instance { return f.region.tagged(fleetIDTag, f.id) }

func (f *Fleet) addInstance(p *fleetPool, m Market) *ec2Instance {
	i := f.region.newInstance(p.launchSpec, m, f.id, f.instanceTags)
	f.fulfilled[m] += p.weight
	if f.kind == fleetInstant {
		// An instant fleet never learns what became of its instances.
		return i
	}
	i.onEnd = func() {
		f.fulfilled[m] -= p.weight - f.flagged[i.id]
		delete(f.flagged, i.id)
		if f.kind == fleetRequest {
			f.lost[m] += p.weight
		}
		f.recordInstance("terminated", i)
		// Not at once: the fleet may be in the middle of shedding.
		f.region.w.After(0, f.reconcile)
	}
	return i
}

// fleetEpsilon absorbs the rounding of fractional weights.
const fleetEpsilon = 1e-9

func (f *Fleet) shortfall(m Market) float64 {
	return float64(f.target.wanted(m)) - f.fulfilled[m] - f.lost[m]
}

func (f *Fleet) retarget(target fleetTarget, shedding bool) {
	f.target, f.shedding = target, shedding
	clear(f.paused)
	f.shed()
	f.reconcile()
}

func (f *Fleet) reconcile() {
	if f.state != "active" && f.state != "modifying" {
		return
	}
	for _, m := range ec2Markets {
		if f.shortfall(m) < fleetEpsilon {
			f.failing[m] = false
		}
		if units := f.shortfall(m) - f.inFlight[m]; units > fleetEpsilon && f.paused[m] == 0 {
			f.inFlight[m] += units
			f.region.w.After(f.region.w.Delays().Create, func() { f.land(m, units) })
		}
	}
}

func (f *Fleet) land(m Market, units float64) {
	w := f.region.w
	f.inFlight[m] -= units
	a := f.allocate(f.pools, m, units, func(p *fleetPool) *awsError { return f.region.reserve(p.launchSpec, m) })
	for _, p := range a.reserved {
		i := f.addInstance(p, m)
		i.bootAfter(0)
		f.recordInstance("launched", i)
	}
	f.recordRefusals(m, a.refusals, !a.covers(units))
	if !a.covers(units) {
		pause := f.region.nextSerial()
		f.failing[m], f.paused[m] = true, pause
		w.After(cmp.Or(f.region.behavior.FleetRetry, w.Delays().Retry), func() {
			if f.paused[m] == pause {
				delete(f.paused, m)
				f.reconcile()
			}
		})
	}
	f.shed()
	f.reconcile()
}

// shed picks the oldest instances, which are the likeliest to hold work.
func (f *Fleet) shed() {
	if !f.shedding || !slices.ContainsFunc(ec2Markets, func(m Market) bool { return f.fulfilled[m] > float64(f.target.wanted(m)) }) {
		return
	}
	for _, i := range f.members() {
		if i.live() && f.shortfall(i.market)+i.weight < fleetEpsilon {
			i.kill("its fleet's termination policy, after ModifyFleet without no-termination")
		}
	}
}

func (f *Fleet) activityStatus() string {
	status := "fulfilled"
	for _, m := range ec2Markets {
		switch {
		case f.kind == fleetInstant || f.shortfall(m) < fleetEpsilon:
		case f.failing[m] && !f.region.behavior.NoErrorStatus:
			return "error"
		default:
			status = "pending_fulfillment"
		}
	}
	return status
}
