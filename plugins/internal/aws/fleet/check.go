package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/instancetypes"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

func (p *instantPool) Check(ctx context.Context) []provider.Finding {
	seen, err := p.Observe(ctx, provider.Query{Fresh: true})
	if err != nil {
		return aws.Unreadable(err)
	}
	return slices.Concat(
		aws.Risks(seen.Warnings...),
		p.checkTemplate(ctx),
		p.region.checkOffered(ctx, seen.Offerings),
	)
}

func (p *instantPool) checkTemplate(ctx context.Context) []provider.Finding {
	versions, err := p.region.template(ctx, p.templateRefs()[0])
	switch {
	case noSuchTemplate(err):
		return []provider.Finding{{Fatal: true, Message: "the launch template cannot be used: " + err.Error()}}
	case err != nil:
		return aws.Unchecked("the launch template", err)
	case len(versions) == 0:
		return []provider.Finding{{Fatal: true, Message: "the launch template has no version " + p.TemplateVersion}}
	}
	data := versions[0].LaunchTemplateData
	if data == nil {
		return nil
	}
	var findings []provider.Finding
	if awssdk.ToBool(data.DisableApiTermination) {
		findings = aws.Risks("the launch template turns on termination protection, so its instances cannot be scaled in")
	}
	if p.Market == refusal.OnDemand && slices.ContainsFunc(data.TagSpecifications, func(tags types.LaunchTemplateTagSpecification) bool {
		return tags.ResourceType == types.ResourceTypeSpotInstancesRequest
	}) {
		findings = append(findings, provider.Finding{Fatal: true, Message: "the launch template tags spot requests, which fails every on-demand launch"})
	}
	return findings
}

func (p *maintainPool) Check(ctx context.Context) []provider.Finding {
	seen, err := p.Observe(ctx, provider.Query{Fresh: true})
	if err != nil {
		return aws.Unreadable(err)
	}
	if seen.NoGrowth != "" {
		return []provider.Finding{{Fatal: true, Message: seen.NoGrowth}}
	}
	findings := aws.Risks(seen.Warnings...)
	if p.fleet.ExcessCapacityTerminationPolicy != types.FleetExcessCapacityTerminationPolicyNoTermination {
		findings = append(findings, aws.Risks("the fleet terminates excess capacity, so anyone else who lowers its target ends instances without a drain")...)
	}
	if awssdk.ToBool(p.fleet.ReplaceUnhealthyInstances) {
		findings = append(findings, aws.Risks("the fleet replaces unhealthy instances, without a drain")...)
	}
	if _, err := aws.Classified(p.region.ec2.DescribeFleetHistory(ctx,
		&ec2.DescribeFleetHistoryInput{FleetId: &p.FleetID, StartTime: new(time.Now().Add(-time.Minute))}, retryRead)); err != nil {
		findings = append(findings, aws.Unchecked("the fleet's history, which gives the causes of failed launches", err)...)
	}
	return append(findings, p.region.checkOffered(ctx, seen.Offerings)...)
}

func (p *instantPool) MachineTypes(ctx context.Context) ([]provider.MachineType, error) {
	weights := map[string]int{}
	for _, name := range p.InstanceTypes {
		weights[name] = 1
	}
	return instancetypes.LookUp(ctx, p.region.ec2.DescribeInstanceTypes, weights)
}

func (p *maintainPool) MachineTypes(ctx context.Context) ([]provider.MachineType, error) {
	weights := map[string]int{}
	for _, o := range p.fleet.offerings(refusal.Offering{}, p.zones) {
		weights[o.MachineType] = p.fleet.weight(o)
	}
	return instancetypes.LookUp(ctx, p.region.ec2.DescribeInstanceTypes, weights)
}

// checkOffered looks for instance types that a zone never has, as opposed to
// those that it has run out of.
func (r *region) checkOffered(ctx context.Context, offerings []refusal.Offering) []provider.Finding {
	wanted := map[string][]string{}
	var leftToTemplate bool
	for _, o := range offerings {
		if o.MachineType == "" || o.Zone == "" {
			leftToTemplate = true
		} else if !slices.Contains(wanted[o.MachineType], o.Zone) {
			wanted[o.MachineType] = append(wanted[o.MachineType], o.Zone)
		}
	}
	instanceTypes := slices.Sorted(maps.Keys(wanted))
	offered, err := r.zonesOffering(ctx, instanceTypes)
	if err != nil {
		return aws.Unchecked("whether the zones offer the instance types", err)
	}

	var findings []provider.Finding
	usable := leftToTemplate
	for _, instanceType := range instanceTypes {
		lacking := slices.DeleteFunc(slices.Clone(wanted[instanceType]), func(zone string) bool { return slices.Contains(offered[instanceType], zone) })
		usable = usable || len(lacking) < len(wanted[instanceType])
		if len(lacking) > 0 {
			findings = append(findings, aws.Risks(fmt.Sprintf("%s is not offered in %s", instanceType, strings.Join(lacking, ", ")))...)
		}
	}
	if leftToTemplate {
		findings = append(findings, aws.Risks("not checked: instance types and zones that the fleet leaves to its launch template")...)
	}
	if !usable {
		findings = append(findings, provider.Finding{Fatal: true, Message: "none of the instance types is offered in any of the zones"})
	}
	return findings
}

func (r *region) zonesOffering(ctx context.Context, instanceTypes []string) (map[string][]string, error) {
	zones := map[string][]string{}
	for batch := range slices.Chunk(instanceTypes, maxFilterValues) {
		pages := ec2.NewDescribeInstanceTypeOfferingsPaginator(r.ec2, &ec2.DescribeInstanceTypeOfferingsInput{
			LocationType: types.LocationTypeAvailabilityZone,
			Filters:      []types.Filter{filter("instance-type", batch...)},
		})
		for pages.HasMorePages() {
			page, err := aws.Classified(pages.NextPage(ctx, retryRead))
			if err != nil {
				return nil, err
			}
			for _, o := range page.InstanceTypeOfferings {
				zones[string(o.InstanceType)] = append(zones[string(o.InstanceType)], awssdk.ToString(o.Location))
			}
		}
	}
	return zones, nil
}
