package fakeaws

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

func asgInvalid(format string, args ...any) *awsError {
	return awsErrorf("ValidationError", format, args...)
}

func (r *awsRegion) findGroup(name string) (*ASG, *awsError) {
	if g := r.groups[name]; g != nil {
		return g, nil
	}
	return nil, asgInvalid("AutoScalingGroup name not found - AutoScalingGroup '%s' not found", name)
}

// groupsNamed passes over unknown names, and returns all groups for no name.
func (r *awsRegion) groupsNamed(names []string) (groups []*ASG) {
	if len(names) == 0 {
		names = slices.Collect(maps.Keys(r.groups))
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if g := r.groups[name]; g != nil {
			groups = append(groups, g)
		}
	}
	return groups
}

func (c *awsCall) describeAutoScalingGroups() (any, *awsError) {
	fields := awsFields[*ASG]{tags: func(g *ASG) map[string]string { return g.config.Tags }}
	page, next, err := awsPage(c, c.groupsNamed(c.list("AutoScalingGroupNames.member")), fields, 50, 100)
	return struct {
		Groups []wireASG `xml:"AutoScalingGroups>member"`
		Next   string    `xml:"NextToken,omitempty"`
	}{awsMap(page, func(g *ASG) wireASG { return g.wire(c.get("IncludeInstances") != "false") }), next}, err
}

func (c *awsCall) setDesiredCapacity() (any, *awsError) {
	g, err := c.findGroup(c.get("AutoScalingGroupName"))
	if err != nil {
		return nil, err
	}
	n := c.number("DesiredCapacity", -1)
	switch {
	case n > g.config.Max:
		return nil, asgInvalid("New SetDesiredCapacity value %d is above max value %d for the AutoScalingGroup.", n, g.config.Max)
	case n < g.config.Min:
		return nil, asgInvalid("New SetDesiredCapacity value %d is below min value %d for the AutoScalingGroup.", n, g.config.Min)
	}
	g.setDesired(n, c.action)
	return struct{}{}, nil
}

func (c *awsCall) updateAutoScalingGroup() (any, *awsError) {
	g, err := c.findGroup(c.get("AutoScalingGroupName"))
	if err != nil {
		return nil, err
	}
	least, most := c.number("MinSize", g.config.Min), c.number("MaxSize", g.config.Max)
	desired := c.number("DesiredCapacity", min(max(g.config.Desired, least), most))
	zones := slices.Sorted(slices.Values(c.list("AvailabilityZones.member")))
	switch {
	case least < 0 || least > most:
		return nil, asgInvalid("Max bound, %d, must be greater than or equal to min bound, %d", most, least)
	case desired < least || desired > most:
		return nil, asgInvalid("Desired capacity:%d must be between the specified min size:%d and max size:%d", desired, least, most)
	case len(zones) > 0 && !slices.Equal(zones, g.zoneNames()):
		return nil, asgInvalid("The availability zones of the specified subnets and the Auto Scaling group do not match")
	}
	if c.has("NewInstancesProtectedFromScaleIn") {
		g.config.ProtectNew = c.get("NewInstancesProtectedFromScaleIn") == "true"
	}
	g.config.Min, g.config.Max = least, most
	g.setDesired(desired, c.action)
	return struct{}{}, nil
}

func (c *awsCall) terminateInstanceInAutoScalingGroup() (any, *awsError) {
	if c.has("InstanceIds.member.2") {
		return nil, asgInvalid("cloudtest terminates one instance at a time")
	}
	if c.has("InstanceIds") && !c.has("AutoScalingGroupName") {
		return nil, asgInvalid("AutoScalingGroupName is required with InstanceIds.")
	}
	id := cmp.Or(c.get("InstanceId"), c.get("InstanceIds.member.1"))
	m := c.groupMembers[id]
	if m == nil {
		return nil, asgInvalid("Instance Id not found - No managed instance found for instance ID: %s", id)
	}
	g, decrement := m.owner, 0
	// An instance on standby is not part of the desired capacity.
	if c.get("ShouldDecrementDesiredCapacity") == "true" && m.lifecycleState != asgStandby {
		if decrement = m.units(); c.behavior.DecrementByOne {
			decrement = 1
		}
	}
	switch {
	case m.leaving() && c.behavior.RefuseRepeatedTermination:
		return nil, asgInvalid("The instance %s is not in a valid state: it is already %s.", id, m.lifecycleState)
	case !g.runs("Terminate") && c.behavior.RefuseSuspendedTermination:
		return nil, asgInvalid("The instance %s cannot be terminated while the Terminate process is suspended.", id)
	// An instance whose weight overshot the desired capacity can still go.
	case decrement > 0 && (g.config.Desired <= g.config.Min || g.config.Min > 0 && g.config.Desired-decrement < g.config.Min):
		return nil, asgInvalid("Currently, desiredSize equals minSize (%d). Terminating instance without replacement will violate "+
			"group's min size constraint. Either set shouldDecrementDesiredCapacity flag to false or lower group's min size.", g.config.Min)
	}
	const cause = "an instance was taken out of service in response to a user request"
	desired := max(0, g.config.Desired-decrement)
	var activity *asgActivity
	if m.leaving() {
		g.setDesired(desired, "a repeated "+c.action)
		activity = g.begin("InProgress", "Terminating EC2 instance: "+id, cause, m.zone)
		c.w.After(c.w.Delays().Delete, func() { g.finish(activity, "Successful", "") })
	} else {
		g.config.Desired = desired
		skewedBy := g.skewedBy
		activity = g.terminate(m, c.action, cause)
		if decrement == 0 && g.capacity < desired {
			// Its replacement goes to the emptiest zone and the short market.
			g.skewedBy = skewedBy
		}
	}
	return struct{ Activity *asgActivity }{activity}, nil
}

func (c *awsCall) setInstanceProtection() (any, *awsError) {
	g, err := c.findGroup(c.get("AutoScalingGroupName"))
	if err != nil {
		return nil, err
	}
	ids := c.list("InstanceIds.member")
	if len(ids) == 0 || len(ids) > 50 {
		return nil, asgInvalid("The number of instance IDs must be from 1 to 50.")
	}
	for _, id := range ids {
		switch m := c.groupMembers[id]; {
		case m == nil || m.owner != g:
			return nil, asgInvalid("The instance %s is not part of Auto Scaling group %s.", id, g.config.Name)
		case m.lifecycleState != asgInService && m.lifecycleState != asgStandby && !c.behavior.ProtectAnyState:
			return nil, asgInvalid("The instance %s is not in InService or EnteringStandby or Standby.", id)
		}
	}
	for _, id := range ids {
		m := c.groupMembers[id]
		g.update(m, m.lifecycleState, c.get("ProtectedFromScaleIn") == "true")
	}
	g.react()
	return struct{}{}, nil
}

// editTags applies an edit for each tag of the call, to copies, so that a bad
// tag leaves every group as it was.
func (c *awsCall) editTags(edit func(tag awsTag, q awsQuery, tags map[string]string, propagated map[string]bool)) (any, *awsError) {
	tags, propagated := map[*ASG]map[string]string{}, map[*ASG]map[string]bool{}
	for _, q := range c.objects("Tags.member") {
		g, err := c.findGroup(q.get("ResourceId"))
		if err != nil {
			return nil, err
		}
		if q.get("ResourceType") != "auto-scaling-group" {
			return nil, asgInvalid("The only supported resource type is auto-scaling-group.")
		}
		tag := awsTag{q.get("Key"), q.get("Value")}
		if problem := tag.problem(); problem != "" {
			return nil, asgInvalid("%s", problem)
		}
		if tags[g] == nil {
			tags[g], propagated[g] = maps.Clone(g.config.Tags), maps.Clone(g.propagated)
		}
		if edit(tag, q, tags[g], propagated[g]); len(tags[g]) > awsMaxTags {
			return nil, awsErrorf("LimitExceeded", "An Auto Scaling group can have at most %d tags.", awsMaxTags)
		}
	}
	for g := range tags {
		g.config.Tags, g.propagated = tags[g], propagated[g]
	}
	return struct{}{}, nil
}

func (c *awsCall) createOrUpdateTags() (any, *awsError) {
	for _, q := range c.objects("Tags.member") {
		if !q.has("PropagateAtLaunch") {
			return nil, asgInvalid("Incomplete tags information for these tags, or no value for PropagateAtLaunch: %s", q.get("Key"))
		}
	}
	return c.editTags(func(tag awsTag, q awsQuery, tags map[string]string, propagated map[string]bool) {
		tags[tag.Key] = tag.Value
		if delete(propagated, tag.Key); q.get("PropagateAtLaunch") == "true" {
			propagated[tag.Key] = true
		}
	})
}

func (c *awsCall) deleteTags() (any, *awsError) {
	return c.editTags(func(tag awsTag, q awsQuery, tags map[string]string, propagated map[string]bool) {
		if !q.has("Value") || tags[tag.Key] == tag.Value {
			delete(tags, tag.Key)
			delete(propagated, tag.Key)
		}
	})
}

func (c *awsCall) describeTags() (any, *awsError) {
	var all []wireASGTag
	for _, g := range c.groupsNamed(nil) {
		all = append(all, g.wireTags()...)
	}
	page, next, err := awsPage(c, all, awsFields[wireASGTag]{named: map[string]func(wireASGTag) string{
		"auto-scaling-group":  func(t wireASGTag) string { return t.Group },
		"key":                 func(t wireASGTag) string { return t.Key },
		"value":               func(t wireASGTag) string { return t.Value },
		"propagate-at-launch": func(t wireASGTag) string { return strconv.FormatBool(t.PropagateAtLaunch) },
	}}, 50, 100)
	return struct {
		Tags []wireASGTag `xml:"Tags>member"`
		Next string       `xml:"NextToken,omitempty"`
	}{page, next}, err
}

func (g *ASG) zoneNames() []string {
	return slices.Compact(slices.Sorted(slices.Values(awsMap(g.zones, func(z *asgZone) string { return z.subnet.zone }))))
}

func (g *ASG) subnetList() string {
	return strings.Join(awsMap(g.zones, func(z *asgZone) string { return z.subnet.id }), ",")
}
