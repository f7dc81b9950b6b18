package fleet

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/catalog"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/outdated"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// definition is a maintain fleet that we are able to scale.
type definition struct {
	types.FleetData
	targets   types.TargetCapacitySpecification
	overrides []override
	templates []outdated.Template
	// placed is set if an override names a placement group.
	placed bool
}

// override leaves empty what the launch template decides.
type override struct {
	instanceType, subnet, zone string
	weight                     int
}

func define(fleet types.FleetData) (definition, error) {
	id := awssdk.ToString(fleet.FleetId)
	switch {
	case fleet.FleetState == types.FleetStateCodeDeleted:
		return definition{}, aws.NoSuchPool("fleet %s has been deleted", id)
	case fleet.Type == types.FleetTypeInstant:
		return definition{}, aws.Misconfigured("%s is an instant fleet, which cannot be resized: "+
			"replace fleet_id with a launch template, instance_types and subnet_ids", id)
	case fleet.Type != types.FleetTypeMaintain:
		return definition{}, aws.Misconfigured("%s is a %s fleet, which cannot be resized: fleet_id must name a maintain fleet", id, fleet.Type)
	case fleet.TargetCapacitySpecification == nil || fleet.TargetCapacitySpecification.TotalTargetCapacity == nil:
		return definition{}, refusal.List{{Class: refusal.Transient, Message: "EC2 gave no target capacity for " + id}}
	case fleet.TargetCapacitySpecification.TargetCapacityUnitType == types.TargetCapacityUnitTypeMemoryMib:
		return definition{}, aws.Misconfigured("%s counts its capacity in memory-mib: only units and vcpu are supported", id)
	}

	d := definition{FleetData: fleet, targets: *fleet.TargetCapacitySpecification}
	for _, template := range fleet.LaunchTemplateConfigs {
		if t := template.LaunchTemplateSpecification; t != nil {
			d.templates = append(d.templates, outdated.Template{
				ID: awssdk.ToString(t.LaunchTemplateId), Name: awssdk.ToString(t.LaunchTemplateName), Version: awssdk.ToString(t.Version),
				OwnImage: slices.ContainsFunc(template.Overrides, func(o types.FleetLaunchTemplateOverrides) bool { return o.ImageId != nil }),
			})
		}
		if len(template.Overrides) == 0 {
			d.overrides = append(d.overrides, override{})
		}
		for _, o := range template.Overrides {
			d.placed = d.placed || o.Placement != nil && awssdk.ToString(o.Placement.GroupName) != ""
			weight := awssdk.ToFloat64(o.WeightedCapacity)
			if weight != math.Trunc(weight) {
				return definition{}, aws.Misconfigured("%s gives %s the weight %g: only whole weights are supported", id, o.InstanceType, weight)
			}
			for subnet := range strings.SplitSeq(awssdk.ToString(o.SubnetId), ",") {
				d.overrides = append(d.overrides, override{
					instanceType: string(o.InstanceType),
					subnet:       strings.TrimSpace(subnet),
					zone:         awssdk.ToString(o.AvailabilityZone),
					weight:       int(weight),
				})
			}
		}
	}
	if len(d.overrides) == 0 {
		d.overrides = []override{{}}
	}
	return d, nil
}

func (d definition) target() int { return int(awssdk.ToInt32(d.targets.TotalTargetCapacity)) }

func (d definition) failing() bool { return d.ActivityStatus == types.FleetActivityStatusError }

// ended says why the fleet will take no change again, or is empty.
func (d definition) ended() string {
	if state := string(d.FleetState); state == "failed" || strings.HasPrefix(state, "deleted") {
		return fmt.Sprintf("fleet %s is in state %s", awssdk.ToString(d.FleetId), state)
	}
	return ""
}

// split gives the market that growth goes to, and the other with its target.
func (d definition) split() (growing, fixed refusal.Market, fixedTarget int) {
	if d.targets.DefaultTargetCapacityType == types.DefaultTargetCapacityTypeSpot {
		return refusal.Spot, refusal.OnDemand, int(awssdk.ToInt32(d.targets.OnDemandTargetCapacity))
	}
	return refusal.OnDemand, refusal.Spot, int(awssdk.ToInt32(d.targets.SpotTargetCapacity))
}

func (d definition) offerings(base refusal.Offering, zones map[string]string) []refusal.Offering {
	growing, fixed, fixedTarget := d.split()
	markets := []refusal.Market{growing}
	if fixedTarget > 0 {
		markets = append(markets, fixed)
	}
	var offerings []refusal.Offering
	for _, market := range markets {
		for _, o := range d.overrides {
			base.Market, base.MachineType, base.Subnet, base.Zone = market, o.instanceType, o.subnet, cmp.Or(o.zone, zones[o.subnet])
			offerings = append(offerings, catalog.Complete(base))
		}
	}
	return offerings
}

// weight gives an instance's units, which may differ from place to place.
func (d definition) weight(o refusal.Offering) int {
	if d.targets.TargetCapacityUnitType == types.TargetCapacityUnitTypeVcpu {
		return max(1, o.VCPUs)
	}
	weight := 0
	for _, override := range d.overrides {
		if override.instanceType != o.MachineType && override.instanceType != "" {
			continue
		}
		if override.subnet != "" && override.subnet == o.Subnet || override.zone != "" && override.zone == o.Zone {
			return max(1, override.weight)
		}
		weight = cmp.Or(weight, override.weight)
	}
	return max(1, weight)
}

func totalOnly(total int) *types.TargetCapacitySpecificationRequest {
	return &types.TargetCapacitySpecificationRequest{TotalTargetCapacity: new(int32(total))}
}

// lowered gives the targets after a removal. It names the markets only if it
// must: to keep them within the total, or so that an instance of the market
// with a fixed target is not replaced.
func (d definition) lowered(removal provider.Removal, members []provider.Member) *types.TargetCapacitySpecificationRequest {
	_, fixed, fixedTarget := d.split()
	leaving := map[string]bool{}
	newFixed := min(fixedTarget, removal.Size)
	var shrinks bool
	for _, m := range removal.Members {
		leaving[m.ID] = true
		shrinks = shrinks || m.Offering.Market == fixed
	}
	if shrinks {
		var staying int
		for _, m := range members {
			if m.Offering.Market == fixed && m.State != provider.Leaving && !leaving[m.ID] {
				staying += m.Weight
			}
		}
		newFixed = min(newFixed, staying)
	}

	named := awssdk.ToInt32(d.targets.OnDemandTargetCapacity) + awssdk.ToInt32(d.targets.SpotTargetCapacity)
	if newFixed == fixedTarget && int(named) <= removal.Size {
		return totalOnly(removal.Size)
	}
	return d.withFixed(removal.Size, newFixed)
}

// raised gives the targets after growth, which first restores the base.
func (d definition) raised(total, base int) *types.TargetCapacitySpecificationRequest {
	_, _, fixedTarget := d.split()
	if restored := min(base, fixedTarget+total-d.target()); restored > fixedTarget {
		return d.withFixed(total, restored)
	}
	return totalOnly(total)
}

func (d definition) withFixed(total, fixedTarget int) *types.TargetCapacitySpecificationRequest {
	onDemand := fixedTarget
	if _, fixed, _ := d.split(); fixed == refusal.Spot {
		onDemand = total - fixedTarget
	}
	target := totalOnly(total)
	target.OnDemandTargetCapacity, target.SpotTargetCapacity = new(int32(onDemand)), new(int32(total-onDemand))
	return target
}

// rebalanceStrategy is empty without capacity rebalancing.
func (d definition) rebalanceStrategy() types.FleetReplacementStrategy {
	if spot := d.SpotOptions; spot != nil && spot.MaintenanceStrategies != nil && spot.MaintenanceStrategies.CapacityRebalance != nil {
		return spot.MaintenanceStrategies.CapacityRebalance.ReplacementStrategy
	}
	return ""
}

// surge gives the units that capacity rebalancing has replaced and left running.
// No call marks those instances, but the fulfilled capacity leaves them out. They
// count again once the target is too low for EC2 to have replaced so many, so
// that a fleet can still be emptied.
func (d definition) surge(present int) int {
	if d.rebalanceStrategy() == "" {
		return 0
	}
	counted := max(d.target(), int(awssdk.ToFloat64(d.FulfilledCapacity)))
	return max(0, min(present-counted, d.target()))
}

// risks names the settings with which EC2 ends instances that nobody drained.
func (d definition) risks() []string {
	var risks []string
	if d.rebalanceStrategy() == types.FleetReplacementStrategyLaunchBeforeTerminate {
		risks = append(risks, "capacity rebalancing is launch-before-terminate, so EC2 terminates instances at risk without a drain")
	}
	if awssdk.ToBool(d.TerminateInstancesWithExpiration) && d.ValidUntil != nil {
		risks = append(risks, "EC2 will terminate every instance without a drain when the fleet expires on "+d.ValidUntil.Format("2006-01-02"))
	}
	return risks
}
