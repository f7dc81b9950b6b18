package fakeaws

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
)

var ec2InstanceFields = awsFields[*ec2Instance]{
	named: map[string]func(*ec2Instance) string{
		"instance-id":         func(i *ec2Instance) string { return i.id },
		"instance-state-name": func(i *ec2Instance) string { return i.state },
		"instance-type":       func(i *ec2Instance) string { return i.instanceType },
		"instance-lifecycle":  (*ec2Instance).lifecycle,
		"availability-zone":   func(i *ec2Instance) string { return i.subnet.zone },
		"subnet-id":           func(i *ec2Instance) string { return i.subnet.id },
	},
	tags: func(i *ec2Instance) map[string]string { return i.tags },
}

// lifecycle is absent on On-Demand instances.
func (i *ec2Instance) lifecycle() string {
	if i.market == Spot {
		return string(Spot)
	}
	return ""
}

func (r *awsRegion) lists(i *ec2Instance) bool {
	return i != nil && i.region == r && !r.w.Now().Before(i.listedFrom)
}

// findInstances returns those that are listed, oldest first, and the other IDs.
func (r *awsRegion) findInstances(ids []string) (found []*ec2Instance, missing []string) {
	for _, id := range ids {
		if i := r.instances[id]; r.lists(i) {
			found = append(found, i)
		} else {
			missing = append(missing, id)
		}
	}
	slices.SortFunc(found, func(a, b *ec2Instance) int { return cmp.Compare(a.serial, b.serial) })
	return slices.Compact(found), missing
}

func (c *awsCall) namedInstances() ([]*ec2Instance, *awsError) {
	found, missing := c.findInstances(c.list("InstanceId"))
	for _, id := range missing {
		if !strings.HasPrefix(id, "i-") {
			return nil, awsErrorf("InvalidInstanceID.Malformed", "Invalid id: %q", id)
		}
	}
	if slices.ContainsFunc(found, func(i *ec2Instance) bool { return c.disruptedZones[i.subnet.zone] }) {
		return nil, zoneDisrupted()
	}
	switch len(missing) {
	case 0:
		return found, nil
	case 1:
		return nil, awsErrorf("InvalidInstanceID.NotFound", "The instance ID '%s' does not exist", missing[0])
	}
	return nil, awsErrorf("InvalidInstanceID.NotFound", "The instance IDs '%s' do not exist", strings.Join(missing, ", "))
}

// candidates narrows a search by index, so that the pools of a large region do
// not each pay for all of its instances.
func (c *awsCall) candidates(filters []awsFilter) ([]*ec2Instance, *awsError) {
	if c.has("InstanceId") {
		if c.has("MaxResults") {
			return nil, awsErrorf("InvalidParameterCombination", "The parameter instancesSet cannot be used with the parameter maxResults")
		}
		return c.namedInstances()
	}
	for zone := range c.disruptedZones {
		if awsRegionOf(zone) == c.name {
			return nil, zoneDisrupted()
		}
	}
	fewest := c.listed.items
	for _, f := range filters {
		if n := len(f.exact) + len(f.patterns); n > 200 {
			return nil, awsErrorf("FilterLimitExceeded", "The maximum number of filter values specified on a single call is 200")
		}
		if len(f.patterns) > 0 {
			continue
		}
		values, narrowed := slices.Collect(maps.Keys(f.exact)), fewest
		if key, ok := strings.CutPrefix(f.name, "tag:"); ok && len(values) == 1 {
			narrowed = c.tagged(key, values[0])
		} else if f.name == "instance-id" {
			narrowed, _ = c.findInstances(values)
		}
		if len(narrowed) < len(fewest) {
			fewest = narrowed
		}
	}
	return fewest, nil
}

func (c *awsCall) describeInstances() (any, *awsError) {
	filters := c.filters()
	matches, err := ec2InstanceFields.matcher(filters)
	if err != nil {
		return nil, err
	}
	from, size, err := c.paging(math.MaxInt, 1000)
	if err != nil {
		return nil, err
	}
	all, err := c.candidates(filters)
	if err != nil {
		return nil, err
	}
	page, next := pageOfInstances(all, from, size, func(i *ec2Instance) bool { return c.lists(i) && matches(i) })

	type reservation struct {
		ID        string            `xml:"reservationId"`
		Owner     string            `xml:"ownerId"`
		Instances []wireEC2Instance `xml:"instancesSet>item"`
	}
	var reservations []reservation
	for n, i := range page {
		if n == 0 || page[n-1].launchSpec != i.launchSpec {
			reservations = append(reservations, reservation{ID: "r" + i.id[1:], Owner: Account})
		}
		last := &reservations[len(reservations)-1]
		last.Instances = append(last.Instances, i.wire())
	}
	return struct {
		Reservations []reservation `xml:"reservationSet>item"`
		Next         string        `xml:"nextToken,omitempty"`
	}{reservations, next}, nil
}

func (c *awsCall) terminateInstances() (any, *awsError) {
	if !c.has("InstanceId") {
		return nil, awsErrorf("InvalidParameterCombination", "No instances specified")
	}
	if c.has("InstanceId.1001") {
		return nil, awsErrorf("InvalidParameterValue", "At most 1000 instances can be terminated in one request.")
	}
	instances, err := c.namedInstances()
	if err != nil {
		return nil, err
	}
	if !c.bucket(BucketTerminations).take(len(instances)) {
		return nil, awsThrottled(c.service, c.action)
	}
	type change struct {
		ID       string       `xml:"instanceId"`
		Current  wireEC2State `xml:"currentState"`
		Previous wireEC2State `xml:"previousState"`
	}
	return struct {
		Changes []change `xml:"instancesSet>item"`
	}{awsMap(instances, func(i *ec2Instance) change {
		previous := i.wireState()
		i.kill("TerminateInstances")
		return change{i.id, i.wireState(), previous}
	})}, nil
}

type wireEC2State struct {
	Code int    `xml:"code"`
	Name string `xml:"name"`
}

var ec2StateCodes = map[string]int{ec2Pending: 0, ec2Running: 16, ec2ShuttingDown: 32, ec2Terminated: 48}

func (i *ec2Instance) wireState() wireEC2State { return wireEC2State{ec2StateCodes[i.state], i.state} }

type wireEC2Instance struct {
	ID        string       `xml:"instanceId"`
	Image     string       `xml:"imageId"`
	Type      string       `xml:"instanceType"`
	State     wireEC2State `xml:"instanceState"`
	Reason    *string      `xml:"stateReason>code"`
	Launched  string       `xml:"launchTime"`
	Zone      string       `xml:"placement>availabilityZone"`
	Subnet    string       `xml:"subnetId,omitempty"`
	Lifecycle string       `xml:"instanceLifecycle,omitempty"`
	Cores     int          `xml:"cpuOptions>coreCount"`
	Threads   int          `xml:"cpuOptions>threadsPerCore"`
	Tags      []awsTag     `xml:"tagSet>item"`
}

func (i *ec2Instance) wire() wireEC2Instance {
	threads := max(1, min(i.vCPUs, 2))
	out := wireEC2Instance{
		ID: i.id, Image: i.image, Type: i.instanceType, State: i.wireState(), Launched: awsTime(i.launched),
		Zone: i.subnet.zone, Lifecycle: i.lifecycle(), Cores: i.vCPUs / threads, Threads: threads, Tags: sortedAWSTags(i.tags),
	}
	if i.state != ec2Terminated {
		out.Subnet = i.subnet.id
	}
	if i.reason != "" {
		out.Reason = &i.reason
	}
	return out
}
