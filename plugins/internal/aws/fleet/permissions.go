package fleet

import (
	"context"
	"slices"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/google/uuid"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// CheckPermissions tries each subnet, since a role may be limited to some.
func (p *instantPool) CheckPermissions(ctx context.Context, seen provider.Observation) []provider.Finding {
	findings := p.region.tryTermination(ctx, seen.Members)
	var template types.ResponseLaunchTemplateData
	versions, err := p.region.template(ctx, p.templateRefs()[0])
	if noSuchTemplate(err) {
		return findings // Check has said so, and every dry run would repeat it.
	} else if len(versions) > 0 && versions[0].LaunchTemplateData != nil {
		template = *versions[0].LaunchTemplateData
	}
	for _, subnet := range p.Subnets {
		offerings := slices.DeleteFunc(slices.Clone(seen.Offerings), func(o refusal.Offering) bool { return o.Subnet != subnet })
		if len(offerings) == 0 {
			continue
		}
		consequence := "nothing can be launched in " + subnet
		input := fleetInput(p.Recipe, uuid.NewString(), 1, offerings)
		input.DryRun = new(true)
		_, err := p.region.ec2.CreateFleet(ctx, input)
		findings = append(findings, aws.Tried("ec2:CreateFleet", consequence, err)...)
		findings = append(findings, aws.Tried("ec2:RunInstances", consequence, p.tryLaunch(ctx, template, offerings))...)
	}
	return findings
}

// tryLaunch is a dry run of what a fleet does in the caller's name. That of the
// fleet itself passes without ec2:RunInstances, ec2:CreateTags or iam:PassRole.
func (p *instantPool) tryLaunch(ctx context.Context, template types.ResponseLaunchTemplateData, offerings []refusal.Offering) (err error) {
	input := &ec2.RunInstancesInput{
		DryRun: new(true), MinCount: new(int32(1)), MaxCount: new(int32(1)), SubnetId: &offerings[0].Subnet,
		LaunchTemplate:    &types.LaunchTemplateSpecification{LaunchTemplateName: &p.TemplateName, Version: &p.TemplateVersion},
		TagSpecifications: []types.TagSpecification{{ResourceType: types.ResourceTypeInstance, Tags: tagsOf(p.Recipe)}},
	}
	if p.TemplateID != "" {
		input.LaunchTemplate.LaunchTemplateId, input.LaunchTemplate.LaunchTemplateName = &p.TemplateID, nil
	}
	if p.Market == refusal.Spot {
		input.InstanceMarketOptions = &types.InstanceMarketOptionsRequest{MarketType: types.MarketTypeSpot}
	}
	// EC2 takes no subnet beside a template's network interfaces, only within one.
	for _, n := range template.NetworkInterfaces {
		input.SubnetId = nil
		input.NetworkInterfaces = append(input.NetworkInterfaces, types.InstanceNetworkInterfaceSpecification{
			DeviceIndex: new(awssdk.ToInt32(n.DeviceIndex)), NetworkCardIndex: n.NetworkCardIndex, SubnetId: &offerings[0].Subnet,
			Groups: n.Groups, AssociatePublicIpAddress: n.AssociatePublicIpAddress,
		})
	}
	// A policy that insists on IMDSv2 has been seen to deny a dry run that leaves it to the template.
	if options := template.MetadataOptions; options != nil && options.HttpTokens != "" {
		input.MetadataOptions = &types.InstanceMetadataOptionsRequest{HttpTokens: types.HttpTokensState(options.HttpTokens)}
	}
	// A type that the zone or the image does not suit says nothing of the role.
	for _, o := range offerings {
		input.InstanceType = types.InstanceType(o.MachineType)
		if _, err = p.region.ec2.RunInstances(ctx, input); err == nil || aws.Refusals(err)[0].Code == "DryRunOperation" || aws.Refusals(err)[0].Class != refusal.Config {
			break
		}
	}
	return err
}

func (p *maintainPool) CheckPermissions(ctx context.Context, seen provider.Observation) []provider.Finding {
	return append(aws.Tried("ec2:ModifyFleet", "the fleet can neither grow nor scale in", p.tryModification(ctx)), p.region.tryTermination(ctx, seen.Members)...)
}

func (p *maintainPool) tryModification(ctx context.Context) error {
	input := p.modification(totalOnly(p.fleet.target()))
	input.DryRun = new(true)
	_, err := p.region.ec2.ModifyFleet(ctx, input)
	return err
}

func (r *region) tryTermination(ctx context.Context, members []provider.Member) []provider.Finding {
	const action, consequence = "ec2:TerminateInstances", "the pool cannot scale in"
	if members = slices.DeleteFunc(slices.Clone(members), departing); len(members) > 0 {
		return aws.Tried(action, consequence, r.dryTermination(ctx, members))
	}
	// A role that may end only tagged instances is denied one that does not exist.
	if len(aws.Tried(action, consequence, r.dryTermination(ctx, []provider.Member{{ID: aws.NoInstance}}))) > 0 {
		return aws.Risks("not checked: the permission " + action + ", until the pool has an instance to try it on")
	}
	return nil
}

// dryTermination tries both ends of the list, so that one odd instance does not
// speak for all.
func (r *region) dryTermination(ctx context.Context, members []provider.Member) (err error) {
	if len(members) == 0 {
		return nil
	}
	for _, id := range slices.Compact([]string{members[0].ID, members[len(members)-1].ID}) {
		if _, err = r.ec2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{id}, DryRun: new(true)}); aws.Denial(err) == nil {
			break
		}
	}
	return err
}
