package asg

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/catalog"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/outdated"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// group is one reading of an Auto Scaling group.
type group struct {
	types.AutoScalingGroup
	desired, min, max int
	// live are the instances that count towards desired, and leaving those
	// that no longer do. Standby and warm-pool instances are in neither.
	live, leaving []instance
}

type instance struct {
	id, zone, instanceType string
	state                  types.LifecycleState
	weight                 int
	protected              bool
	// It was launched from a template or a configuration. AWS seldom gives the image.
	template             outdated.Template
	configuration, image string
}

// readGroup takes the instances for which terminated is true to be leaving,
// whatever the reply says.
func readGroup(raw types.AutoScalingGroup, terminated func(id string) bool) (group, error) {
	if raw.DesiredCapacity == nil || raw.MaxSize == nil {
		return group{}, refusal.List{{Class: refusal.Transient, Message: "AWS described the group without its size"}}
	}
	g := group{AutoScalingGroup: raw, desired: int(*raw.DesiredCapacity), min: int(awssdk.ToInt32(raw.MinSize)), max: int(*raw.MaxSize)}
	for _, listed := range raw.Instances {
		in, err := g.readInstance(listed)
		if err != nil {
			return group{}, err
		}
		switch in.stage() {
		case "Standby", "EnteringStandby", "Warmed", "Terminated", "Detached":
		case "Terminating", "Detaching":
			g.leaving = append(g.leaving, in)
		default:
			if terminated(in.id) {
				g.leaving = append(g.leaving, in)
			} else {
				g.live = append(g.live, in)
			}
		}
	}
	return g, nil
}

func (g group) readInstance(listed types.Instance) (instance, error) {
	weight, err := g.weight(listed)
	return instance{
		id:            awssdk.ToString(listed.InstanceId),
		zone:          awssdk.ToString(listed.AvailabilityZone),
		instanceType:  awssdk.ToString(listed.InstanceType),
		state:         listed.LifecycleState,
		weight:        weight,
		protected:     awssdk.ToBool(listed.ProtectedFromScaleIn),
		template:      templateOf(listed.LaunchTemplate),
		configuration: awssdk.ToString(listed.LaunchConfigurationName),
		image:         awssdk.ToString(listed.ImageId),
	}, err
}

// stage is the lifecycle state without a hook's suffix, such as ":Wait".
func (in instance) stage() string {
	stage, _, _ := strings.Cut(string(in.state), ":")
	return stage
}

func (in instance) inService() bool { return in.state == types.LifecycleStateInService }

// weight refuses to guess: too low a figure would have us lower the group to
// less than it runs.
func (g group) weight(listed types.Instance) (int, error) {
	text := awssdk.ToString(listed.WeightedCapacity)
	for _, override := range g.overrides() {
		if text == "" && awssdk.ToString(override.InstanceType) == awssdk.ToString(listed.InstanceType) {
			text = awssdk.ToString(override.WeightedCapacity)
		}
	}
	unit := cmp.Or(awssdk.ToString(g.DesiredCapacityType), "units")
	if text == "" && unit == "units" {
		return 1, nil
	}
	if weight, err := strconv.Atoi(text); err == nil && weight > 0 {
		return weight, nil
	}
	return 0, aws.Misconfigured("the group counts %s, but gives %s the weight %q", unit, awssdk.ToString(listed.InstanceId), text)
}

func (g group) overrides() []types.LaunchTemplateOverrides {
	if g.MixedInstancesPolicy == nil || g.MixedInstancesPolicy.LaunchTemplate == nil {
		return nil
	}
	return g.MixedInstancesPolicy.LaunchTemplate.Overrides
}

func (g group) capacity() int {
	var total int
	for _, in := range g.live {
		total += in.weight
	}
	return total
}

func (g group) excess() int { return g.capacity() - g.desired }

func (g group) hasLaunchedSince(earlier group) bool {
	known := make(map[string]bool, len(earlier.live))
	for _, in := range earlier.live {
		known[in.id] = true
	}
	return slices.ContainsFunc(g.live, func(in instance) bool { return !known[in.id] })
}

// wouldTerminate reports whether AWS could end an instance and still meet desired.
// With weights, a smaller excess is only rounding.
func (g group) wouldTerminate() bool {
	excess := g.excess()
	return slices.ContainsFunc(g.live, func(in instance) bool { return in.weight <= excess })
}

// desiredForAll is the desired capacity that comes nearest to leaving no excess.
func (g group) desiredForAll() int { return max(g.desired, min(g.capacity(), g.max)) }

// suspension says that a process is suspended and why, or is empty.
func (g group) suspension(process string) string {
	for _, suspended := range g.SuspendedProcesses {
		if awssdk.ToString(suspended.ProcessName) == process {
			return fmt.Sprintf("the group's %s process is suspended (%s)", process,
				cmp.Or(awssdk.ToString(suspended.SuspensionReason), "no reason given"))
		}
	}
	return ""
}

// markets gives an empty market if the launch template decides, since the
// stock role may not read templates.
func (g group) markets() []refusal.Market {
	if g.MixedInstancesPolicy == nil {
		return []refusal.Market{""}
	}
	switch split := g.MixedInstancesPolicy.InstancesDistribution; {
	case split != nil && len(split.DistributionSegments) > 0:
		return []refusal.Market{""}
	case split == nil || split.OnDemandPercentageAboveBaseCapacity == nil || *split.OnDemandPercentageAboveBaseCapacity == 100:
		return []refusal.Market{refusal.OnDemand}
	case *split.OnDemandPercentageAboveBaseCapacity == 0 && awssdk.ToInt32(split.OnDemandBaseCapacity) == 0:
		return []refusal.Market{refusal.Spot}
	default:
		return []refusal.Market{refusal.OnDemand, refusal.Spot}
	}
}

// split is nil unless the group keeps both markets in a ratio.
func (g group) split() *provider.Split {
	if len(g.markets()) < 2 {
		return nil
	}
	d := g.MixedInstancesPolicy.InstancesDistribution
	return &provider.Split{Market: refusal.OnDemand, Base: int(awssdk.ToInt32(d.OnDemandBaseCapacity)), Percent: int(*d.OnDemandPercentageAboveBaseCapacity)}
}

// offerings takes the pool, account and region from base.
func (g group) offerings(base refusal.Offering) []refusal.Offering {
	var instanceTypes []string
	for _, override := range g.overrides() {
		instanceTypes = append(instanceTypes, awssdk.ToString(override.InstanceType))
	}
	var offerings []refusal.Offering
	for _, base.Zone = range orUnknown(g.AvailabilityZones) {
		for _, base.MachineType = range orUnknown(instanceTypes) {
			for _, base.Market = range g.markets() {
				offerings = append(offerings, catalog.Complete(base))
			}
		}
	}
	return offerings
}

func orUnknown(values []string) []string {
	if len(values) == 0 {
		return []string{""}
	}
	return values
}

func (g group) members(base refusal.Offering, keep func(instance) bool) []provider.Member {
	if markets := g.markets(); len(markets) == 1 {
		base.Market = markets[0]
	}
	members := make([]provider.Member, 0, len(g.live)+len(g.leaving))
	for i, in := range slices.Concat(g.live, g.leaving) {
		base.Zone, base.MachineType = in.zone, in.instanceType
		m := provider.Member{ID: in.id, MachineID: in.id, Weight: in.weight, Offering: catalog.Complete(base), Keep: keep(in)}
		switch {
		case i >= len(g.live):
			m.State = provider.Leaving
		case in.inService():
			m.State = provider.Running
		case in.stage() == "Pending":
			m.State = provider.Starting
		default:
			// AWS is working on it, as when it replaces a root volume.
			m.State, m.Keep = provider.Running, true
		}
		members = append(members, m)
	}
	return members
}

func (g group) protectsNew() bool { return awssdk.ToBool(g.NewInstancesProtectedFromScaleIn) }

func (g group) rebalances() bool {
	return len(g.AvailabilityZones) > 1 && g.suspension("AZRebalance") == ""
}

func (g group) revision() string {
	suspended := g.suspension("Launch") != ""
	zones := slices.Sorted(slices.Values(g.AvailabilityZones))
	subnets := slices.Sorted(strings.SplitSeq(awssdk.ToString(g.VPCZoneIdentifier), ","))
	return aws.Revision(g.LaunchConfigurationName, g.LaunchTemplate, g.MixedInstancesPolicy, g.PlacementGroup, zones, subnets, g.max, suspended)
}
