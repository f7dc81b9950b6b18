package fakeaws

import (
	"cmp"
	"slices"
	"strings"
)

func (r *awsRegion) findFleet(id string) (*Fleet, *awsError) {
	if f := r.fleets[id]; f != nil {
		return f, nil
	}
	return nil, awsErrorf("InvalidFleetId.NotFound", "The fleet ID '%s' does not exist", id)
}

var fleetFields = awsFields[*Fleet]{named: map[string]func(*Fleet) string{
	"type":            func(f *Fleet) string { return f.kind },
	"fleet-state":     func(f *Fleet) string { return strings.ReplaceAll(f.state, "_", "-") },
	"activity-status": func(f *Fleet) string { return strings.ReplaceAll(f.activityStatus(), "_", "-") },
}}

func (c *awsCall) describeFleets() (any, *awsError) {
	var asked []*Fleet
	for _, id := range c.list("FleetId") {
		f, err := c.findFleet(id)
		if err != nil {
			return nil, err
		}
		asked = append(asked, f)
	}
	if asked == nil {
		asked = c.lastingFleets
	}
	page, next, err := awsPage(c, asked, fleetFields, 1000, 1000)
	return struct {
		Fleets []wireFleet `xml:"fleetSet>item"`
		Next   string      `xml:"nextToken,omitempty"`
	}{awsMap(page, (*Fleet).wire), next}, err
}

func (c *awsCall) describeFleetInstances() (any, *awsError) {
	f, err := c.findFleet(c.get("FleetId"))
	if err != nil {
		return nil, err
	}
	if f.kind == fleetInstant {
		return nil, awsErrorf("Unsupported", "Describe fleet instances is not supported by this type of fleet.")
	}
	from, size, err := c.paging(1000, 1000)
	if err != nil {
		return nil, err
	}
	asOf := c.w.Now().Add(-c.behavior.FleetListLag)
	page, next := pageOfInstances(f.members(), from, size, func(i *ec2Instance) bool {
		return !i.launched.After(asOf) && (i.live() || i.ended.After(asOf))
	})
	type member struct {
		ID          string `xml:"instanceId"`
		Type        string `xml:"instanceType"`
		SpotRequest string `xml:"spotInstanceRequestId,omitempty"`
		Health      string `xml:"instanceHealth"`
	}
	return struct {
		ID      string   `xml:"fleetId"`
		Members []member `xml:"activeInstanceSet>item"`
		Next    string   `xml:"nextToken,omitempty"`
	}{f.id, awsMap(page, func(i *ec2Instance) member {
		m := member{ID: i.id, Type: i.instanceType, Health: "healthy"}
		if i.market == Spot {
			m.SpotRequest = "sir" + i.id[1:]
		}
		return m
	}), next}, nil
}

func (c *awsCall) modifyFleet() (any, *awsError) {
	f, err := c.findFleet(c.get("FleetId"))
	if err != nil {
		return nil, err
	}
	sent, policy := c.under("TargetCapacitySpecification"), c.get("ExcessCapacityTerminationPolicy")
	switch {
	case f.kind != fleetMaintain:
		return nil, awsErrorf("FleetNotInModifiableState", "Fleet %s is not a modifiable fleet request type.", f.id)
	case f.state != "active" && f.state != "submitted":
		return nil, awsErrorf("FleetNotInModifiableState", "Fleet %s is in the %s state and cannot be modified.", f.id, f.state)
	case !slices.Contains([]string{"", fleetTerminatesExcess, fleetKeepsExcess}, policy):
		return nil, awsErrorf("InvalidParameterValue", "Invalid value '%s' for ExcessCapacityTerminationPolicy.", policy)
	case c.behavior.OnlyTotalTarget && (sent.has("OnDemandTargetCapacity") || sent.has("SpotTargetCapacity")):
		return nil, awsErrorf("InvalidTargetCapacitySpecification", "Currently we only support total target capacity modification.")
	}
	target, pools := f.target, f.pools
	if c.has("TargetCapacitySpecification") {
		if target, err = target.updated(sent); err != nil {
			return nil, err
		}
	}
	if c.has("LaunchTemplateConfig") {
		if pools, err = c.parsePools("LaunchTemplateConfig", f.kind); err != nil {
			return nil, err
		}
	}
	f.excessPolicy = cmp.Or(policy, f.excessPolicy)
	if c.behavior.KeepTerminationPolicy {
		policy = f.excessPolicy
	}
	f.state = "modifying"
	f.record(fleetRecord{Type: "fleetRequestChange", SubType: "modify_in_progress"})
	c.w.After(c.behavior.Modify, func() {
		if f.state == "modifying" {
			f.state, f.pools = "active", pools
			f.record(fleetRecord{Type: "fleetRequestChange", SubType: "modify_succeeded"})
			f.retarget(target, policy != fleetKeepsExcess)
		}
	})
	return struct {
		Return bool `xml:"return"`
	}{true}, nil
}

type wireFleet struct {
	wireFleetLaunch
	Type              string            `xml:"type"`
	State             string            `xml:"fleetState"`
	Status            string            `xml:"activityStatus"`
	Fulfilled         float64           `xml:"fulfilledCapacity"`
	FulfilledOnDemand float64           `xml:"fulfilledOnDemandCapacity"`
	ExcessPolicy      string            `xml:"excessCapacityTerminationPolicy"`
	Target            fleetTarget       `xml:"targetCapacitySpecification"`
	Configs           []wireFleetConfig `xml:"launchTemplateConfigs>item"`
	SpotStrategy      string            `xml:"spotOptions>allocationStrategy"`
	Rebalance         *string           `xml:"spotOptions>maintenanceStrategies>capacityRebalance>replacementStrategy"`
	OnDemandStrategy  string            `xml:"onDemandOptions>allocationStrategy"`
}

type wireFleetConfig struct {
	Template  wireTemplateRef     `xml:"launchTemplateSpecification"`
	Overrides []wireFleetOverride `xml:"overrides>item"`
}

func (f *Fleet) wire() wireFleet {
	out := wireFleet{
		wireFleetLaunch: f.launch, Type: f.kind, State: f.state, Status: f.activityStatus(),
		Fulfilled: f.fulfilled[OnDemand] + f.fulfilled[Spot], FulfilledOnDemand: f.fulfilled[OnDemand],
		ExcessPolicy: f.excessPolicy, Target: f.target,
		SpotStrategy: cmp.Or(f.strategies[Spot], "lowest-price"), OnDemandStrategy: cmp.Or(f.strategies[OnDemand], "lowest-price"),
	}
	if f.flagged != nil {
		out.Rebalance = new("launch")
	}
	if f.region.behavior.FulfilledCountsFlagged {
		out.Fulfilled += f.flaggedUnits()
	}
	for n, p := range f.pools {
		if n == 0 || p.sent.Template != f.pools[n-1].sent.Template {
			out.Configs = append(out.Configs, wireFleetConfig{Template: p.sent.Template})
		}
		// An override that lists several subnets became a pool for each.
		if n == 0 || p.sent != f.pools[n-1].sent {
			last := &out.Configs[len(out.Configs)-1]
			last.Overrides = append(last.Overrides, p.sent.Override)
		}
	}
	return out
}
