package fakeaws

import (
	"maps"
	"slices"
	"strconv"
)

type wireASG struct {
	Name                             string `xml:"AutoScalingGroupName"`
	ARN                              string `xml:"AutoScalingGroupARN"`
	MinSize, MaxSize                 int
	DesiredCapacity                  int
	CreatedTime                      string
	Status                           string `xml:",omitempty"`
	PlacementGroup                   string `xml:",omitempty"`
	HealthCheckType                  string
	NewInstancesProtectedFromScaleIn bool
	LaunchTemplate                   *wireASGTemplate
	MixedInstancesPolicy             *wireASGMix
	Zones                            []string            `xml:"AvailabilityZones>member"`
	Subnets                          string              `xml:"VPCZoneIdentifier"`
	TerminationPolicies              []string            `xml:"TerminationPolicies>member"`
	Instances                        []wireASGInstance   `xml:"Instances>member"`
	Suspended                        []wireASGSuspension `xml:"SuspendedProcesses>member"`
	Tags                             []wireASGTag        `xml:"Tags>member"`
	WarmPoolSize                     int                 `xml:",omitempty"`
	WarmPoolMinSize                  *int                `xml:"WarmPoolConfiguration>MinSize"`
	ReuseOnScaleIn                   *bool               `xml:"WarmPoolConfiguration>InstanceReusePolicy>ReuseOnScaleIn"`
	CapacityRebalance                bool
}

type wireASGTemplate struct {
	ID      string `xml:"LaunchTemplateId"`
	Name    string `xml:"LaunchTemplateName"`
	Version string
}

type wireASGMix struct {
	Template        *wireASGTemplate  `xml:"LaunchTemplate>LaunchTemplateSpecification"`
	Overrides       []wireASGOverride `xml:"LaunchTemplate>Overrides>member"`
	OnDemandBase    int               `xml:"InstancesDistribution>OnDemandBaseCapacity"`
	OnDemandPercent int               `xml:"InstancesDistribution>OnDemandPercentageAboveBaseCapacity"`
}

type wireASGOverride struct {
	Name   string `xml:"InstanceType"`
	Weight int    `xml:"WeightedCapacity,omitempty"`
}

type wireASGInstance struct {
	ID                   string `xml:"InstanceId"`
	InstanceType         string
	AvailabilityZone     string
	LifecycleState       string
	HealthStatus         string
	ProtectedFromScaleIn bool
	WeightedCapacity     int `xml:",omitempty"`
	LaunchTemplate       *wireASGTemplate
}

type wireASGSuspension struct{ ProcessName, SuspensionReason string }

type wireASGTag struct {
	Group             string `xml:"ResourceId"`
	ResourceType      string
	Key, Value        string
	PropagateAtLaunch bool
}

func (g *ASG) wire(withInstances bool) wireASG {
	c := g.config
	out := wireASG{
		Name: c.Name, ARN: g.arn, MinSize: c.Min, MaxSize: c.Max, DesiredCapacity: c.Desired, CreatedTime: awsTime(g.created),
		Status: g.status, HealthCheckType: "EC2", NewInstancesProtectedFromScaleIn: c.ProtectNew, Zones: g.zoneNames(),
		Subnets: g.subnetList(), TerminationPolicies: []string{"OldestInstance"}, Tags: g.wireTags(), WarmPoolSize: c.WarmPool,
		PlacementGroup: c.PlacementGroup, CapacityRebalance: c.CapacityRebalance,
	}
	if c.ReuseOnScaleIn {
		out.ReuseOnScaleIn = &c.ReuseOnScaleIn
	}
	if c.WarmPool > 0 {
		out.WarmPoolMinSize = &c.WarmPool
	}
	for _, process := range slices.Sorted(maps.Keys(g.suspended)) {
		out.Suspended = append(out.Suspended, wireASGSuspension{process, g.suspended[process]})
	}
	template := &wireASGTemplate{g.template.ID, g.template.Name, c.TemplateVersion}
	if g.weighted() || len(c.Types) > 1 || c.Market == Spot {
		out.MixedInstancesPolicy = &wireASGMix{Template: template, Overrides: awsMap(c.Types, func(t ASGType) wireASGOverride { return wireASGOverride(t) })}
		out.MixedInstancesPolicy.OnDemandBase, out.MixedInstancesPolicy.OnDemandPercent = c.OnDemandBase, c.OnDemandPercent
		if c.Market == OnDemand {
			out.MixedInstancesPolicy.OnDemandPercent = 100
		}
	} else {
		out.LaunchTemplate = template
	}
	if !withInstances {
		return out
	}
	out.Instances = awsMap(slices.DeleteFunc(g.listed(), func(m *asgMember) bool { return m.reused }), (*asgMember).wireMember)
	return out
}

func (g *ASG) weighted() bool {
	return slices.ContainsFunc(g.config.Types, func(t ASGType) bool { return t.Weight > 0 })
}

func (m *asgMember) wireMember() wireASGInstance {
	template := &wireASGTemplate{m.template.ID, m.template.Name, strconv.Itoa(m.template.number)}
	i := wireASGInstance{m.id, m.instanceType, m.subnet.zone, m.lifecycleState, "Healthy", m.protected, 0, template}
	if m.unhealthy {
		i.HealthStatus = "Unhealthy"
	}
	if m.owner.weighted() {
		i.WeightedCapacity = m.units()
	}
	return i
}

func (g *ASG) wireTags() []wireASGTag {
	return awsMap(sortedAWSTags(g.config.Tags), func(t awsTag) wireASGTag {
		return wireASGTag{g.config.Name, "auto-scaling-group", t.Key, t.Value, g.propagated[t.Key]}
	})
}
