package fakeaws

import (
	"cmp"
	"math"
	"slices"
)

// FillerOrder says where the real cause stands when throttling, a vCPU quota or
// a missing permission fails several overrides of an instant fleet. The others
// get an UnfulfillableCapacity entry that only points at it.
type FillerOrder int

// The orders of fillers.
const (
	// FillersAround puts the cause at a place drawn from the World's seed.
	FillersAround FillerOrder = iota
	FillersAfter
	FillersBefore
	// NoFillers repeats the cause for every override.
	NoFillers
)

// FleetError is a scripted entry in an instant fleet's errors.
type FleetError struct {
	Code, Message string
	// NoOverride leaves out the template, override and lifecycle.
	NoOverride bool
}

// FleetFiller returns the entry that EC2 puts beside the real cause.
func FleetFiller() FleetError {
	return FleetError{Code: "UnfulfillableCapacity", Message: "Failed to fulfill capacity. Please review errors in the response."}
}

// ScriptFleet makes the next instant fleet launch at most launched instances
// and report exactly these errors, which name the request's overrides in turn.
// Each call scripts one more fleet.
func (a *AWS) ScriptFleet(launched int, entries ...FleetError) {
	a.w.Lock()
	defer a.w.Unlock()
	a.scripts = append(a.scripts, fleetScript{launched, slices.Clone(entries)})
}

type fleetScript struct {
	launched int
	entries  []FleetError
}

type poolRefusal struct {
	pool *fleetPool
	*awsError
}

// allocation is the outcome of one attempt: a pool for each instance reserved,
// and a refusal for each pool that was tried in vain.
type allocation struct {
	reserved []*fleetPool
	units    float64
	refusals []poolRefusal
}

func (a allocation) covers(units float64) bool { return units-a.units < fleetEpsilon }

// allocate reserves at least the units, if it can. The price of an instance is
// taken to follow its vCPUs, and ties go by the order of the request.
func (f *Fleet) allocate(pools []*fleetPool, m Market, units float64, reserve func(*fleetPool) *awsError) (a allocation) {
	strategy := f.strategies[m]
	queue := slices.SortedStableFunc(slices.Values(pools), func(x, y *fleetPool) int {
		if strategy == "prioritized" || strategy == "capacity-optimized-prioritized" {
			return cmp.Compare(x.priority, y.priority)
		}
		return cmp.Compare(float64(x.vCPUs)/x.weight, float64(y.vCPUs)/y.weight)
	})
	for len(queue) > 0 && !a.covers(units) {
		p := queue[0]
		if err := reserve(p); err != nil {
			a.refusals, queue = append(a.refusals, poolRefusal{p, err}), queue[1:]
			continue
		}
		a.reserved, a.units = append(a.reserved, p), a.units+p.weight
		if strategy == "diversified" {
			queue = append(queue[1:], p)
		}
	}
	return a
}

// instantLaunch is the one attempt of an instant fleet.
type instantLaunch struct {
	*awsCall
	fleet  *Fleet
	tokens *tokenBucket
	// allowed is how many more instances a script lets through.
	allowed int
}

func (c *awsCall) launchInstant(f *Fleet) *awsError {
	l := &instantLaunch{c, f, c.bucket(BucketLaunches), math.MaxInt}
	if c.behavior.ThrottleWholeFleet && !l.tokens.holds(f.target.Total) {
		return awsThrottled(c.service, c.action)
	}
	var script *fleetScript
	if len(c.scripts) > 0 {
		script, c.scripts = &c.scripts[0], c.scripts[1:]
		l.allowed = script.launched
	}
	for _, m := range ec2Markets {
		if f.target.wanted(m) > 0 {
			l.report(m, l.allocate(m))
		}
	}
	if script != nil {
		f.launch.Errors = nil
		for n, e := range script.entries {
			entry := wireFleetError{Code: e.Code, Message: e.Message}
			if !e.NoOverride {
				entry.Pool, entry.Lifecycle = &f.pools[n%len(f.pools)].sent, f.target.Default
			}
			f.launch.Errors = append(f.launch.Errors, entry)
		}
	}
	fleets := c.fleets
	fleets[f.id] = f
	c.w.At(c.w.Now().Add(fleetMemory), func() { delete(fleets, f.id) })
	return nil
}

func (l *instantLaunch) allocate(m Market) allocation {
	// An override that can never work is reported even if it was not needed.
	var usable []*fleetPool
	var unsupported []poolRefusal
	for _, p := range l.fleet.pools {
		if err := l.checkOffered(p.launchSpec); err != nil {
			unsupported = append(unsupported, poolRefusal{p, err})
		} else {
			usable = append(usable, p)
		}
	}
	options := l.under(fleetOptionFields[m])
	least := float64(options.number("MinTargetCapacity", 0))
	refusals := unsupported
	for _, pools := range singleChoices(usable, options) {
		a := l.fleet.allocate(pools, m, float64(l.fleet.target.wanted(m)), func(p *fleetPool) *awsError { return l.reserveIn(p, m) })
		if a.units > 0 && a.units >= least {
			a.refusals = append(refusals, a.refusals...)
			return a
		}
		for _, p := range a.reserved {
			l.unreserve(p.launchSpec, m)
			l.tokens.tokens++
			l.allowed++
		}
		for _, r := range a.refusals {
			if least > 0 && r.code == "InsufficientInstanceCapacity" {
				r.awsError = awsErrorf("UnfulfillableCapacity", "Unable to fulfill request due to MinTargetCapacity constraints. "+
					"Please adjust your request and try again.")
			}
			refusals = append(refusals, r)
		}
	}
	return allocation{refusals: refusals}
}

// singleChoices splits the pools into the sets of which only one may be used.
func singleChoices(pools []*fleetPool, options awsQuery) (choices [][]*fleetPool) {
	index := map[EC2Offering]int{}
	for _, p := range pools {
		var key EC2Offering
		if options.get("SingleInstanceType") == "true" {
			key.Type = p.instanceType
		}
		if options.get("SingleAvailabilityZone") == "true" {
			key.Zone = p.subnet.zone
		}
		if _, ok := index[key]; !ok {
			index[key], choices = len(choices), append(choices, nil)
		}
		choices[index[key]] = append(choices[index[key]], p)
	}
	return choices
}

func (l *instantLaunch) reserveIn(p *fleetPool, m Market) *awsError {
	if denied := l.mayLaunch(p.launchSpec); denied != nil {
		return denied
	}
	if !l.tokens.holds(1) || l.allowed <= 0 {
		return awsErrorf("RequestLimitExceeded", "Request limit exceeded.")
	}
	err := l.reserve(p.launchSpec, m)
	if err == nil {
		l.tokens.take(1)
		l.allowed--
	}
	return err
}

// report launches what was reserved, and adds it and the refusals to the reply.
func (l *instantLaunch) report(m Market, a allocation) {
	reply, index := &l.fleet.launch, map[*fleetPool]int{}
	for _, p := range a.reserved {
		i := l.fleet.addInstance(p, m)
		i.bootAfter(l.w.Delays().Create)
		if _, ok := index[p]; !ok {
			index[p] = len(reply.Instances)
			reply.Instances = append(reply.Instances, wireFleetInstances{Pool: p.sent, Lifecycle: m, Type: p.instanceType})
		}
		entry := &reply.Instances[index[p]]
		entry.IDs = append(entry.IDs, i.id)
	}
	l.hideBehindFillers(m, a.refusals)
	for _, r := range a.refusals {
		reply.Errors = append(reply.Errors, wireFleetError{&r.pool.sent, m, r.code, r.message})
	}
}

// hideBehindFillers keeps one entry of each cause that is not the override's own.
func (l *instantLaunch) hideBehindFillers(m Market, refusals []poolRefusal) {
	if l.behavior.Fillers == NoFillers {
		return
	}
	filler := awsErrorf(FleetFiller().Code, "%s", FleetFiller().Message)
	kept, seen := map[string]int{}, map[string]int{}
	for n, r := range refusals {
		cause := r.code
		switch r.code {
		case "VcpuLimitExceeded":
			cause += vCPUQuotaOf(r.pool.instanceType, m).family
		case "RequestLimitExceeded", "UnauthorizedOperation":
		default:
			continue
		}
		seen[cause]++
		switch order := l.behavior.Fillers; {
		case seen[cause] == 1:
			kept[cause] = n
		case order == FillersBefore, order == FillersAround && l.w.Rand().IntN(seen[cause]) == 0:
			refusals[kept[cause]].awsError, kept[cause] = filler, n
		default:
			refusals[n].awsError = filler
		}
	}
}

type wireFleetLaunch struct {
	ID        string               `xml:"fleetId"`
	Errors    []wireFleetError     `xml:"errorSet>item"`
	Instances []wireFleetInstances `xml:"fleetInstanceSet>item"`
}

type wireFleetError struct {
	Pool      *wireFleetPool `xml:"launchTemplateAndOverrides"`
	Lifecycle Market         `xml:"lifecycle,omitempty"`
	Code      string         `xml:"errorCode"`
	Message   string         `xml:"errorMessage"`
}

type wireFleetInstances struct {
	Pool      wireFleetPool `xml:"launchTemplateAndOverrides"`
	Lifecycle Market        `xml:"lifecycle"`
	IDs       []string      `xml:"instanceIds>item"`
	Type      string        `xml:"instanceType"`
}
