package asg

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/outdated"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

const (
	maxFilterValues = 200
	// detailsInterval is how soon EC2 is asked again about instances that it has
	// not described, and detailsDeniedInterval how soon after a denial.
	detailsInterval       = 30 * time.Second
	detailsDeniedInterval = 5 * time.Minute
	detailsTimeout        = 3 * time.Second
)

// markOutdated calls EC2 only with resolve, since the stock role may not.
func (p *pool) markOutdated(ctx context.Context, seen *provider.Observation, g group, resolve bool) {
	if resolve {
		p.details.follow(ctx, g.live)
		if p.details.denied {
			seen.Warnings = append(seen.Warnings, "without ec2:DescribeInstances, instances of an earlier subnet, market or image are not found outdated")
		}
	}
	origins := make([]outdated.Instance, len(g.live))
	for i, in := range g.live {
		d := p.details.known[in.id]
		origins[i] = outdated.Instance{
			ID: in.id, TemplateID: in.template.ID, Version: in.template.Version, Image: cmp.Or(in.image, d.image),
			Offering: refusal.Offering{MachineType: in.instanceType, Zone: in.zone, Market: d.market},
		}
	}
	verdict := p.judge.Compare(ctx, outdated.Definition{Templates: g.templates(), Offerings: seen.Offerings}, origins, resolve)
	// The members begin with g.live.
	for i, in := range g.live {
		d := p.details.known[in.id]
		seen.Members[i].Outdated = cmp.Or(g.configurationDifference(in), verdict.Outdated[in.id], g.subnetDifference(d.subnet))
		seen.Members[i].Created = d.launched
	}
	seen.Revision += verdict.Revision
	seen.Warnings = append(seen.Warnings, verdict.Warnings...)
}

func templateOf(spec *types.LaunchTemplateSpecification) outdated.Template {
	if spec == nil {
		return outdated.Template{}
	}
	return outdated.Template{
		ID: awssdk.ToString(spec.LaunchTemplateId), Name: awssdk.ToString(spec.LaunchTemplateName), Version: awssdk.ToString(spec.Version),
	}
}

// templates gives every template that the group may launch from.
func (g group) templates() []outdated.Template {
	common := g.LaunchTemplate
	if mix := g.MixedInstancesPolicy; mix != nil && mix.LaunchTemplate != nil {
		common = mix.LaunchTemplate.LaunchTemplateSpecification
	}
	overrides := g.overrides()
	if len(overrides) == 0 {
		overrides = []types.LaunchTemplateOverrides{{}}
	}
	var templates []outdated.Template
	for _, override := range overrides {
		spec := cmp.Or(override.LaunchTemplateSpecification, common)
		t := templateOf(spec)
		if t.OwnImage = override.ImageId != nil; spec != nil && !slices.Contains(templates, t) {
			templates = append(templates, t)
		}
	}
	return templates
}

// configurationDifference is empty for an attached instance, which names neither
// a launch configuration nor a template.
func (g group) configurationDifference(in instance) string {
	current := awssdk.ToString(g.LaunchConfigurationName)
	if in.configuration != current && (in.configuration != "" || in.template != outdated.Template{}) {
		return outdated.OtherConfiguration
	}
	return ""
}

func (g group) subnetDifference(subnet string) string {
	subnets := strings.FieldsFunc(awssdk.ToString(g.VPCZoneIdentifier), func(r rune) bool { return r == ',' || r == ' ' })
	if subnet != "" && len(subnets) > 0 && !slices.Contains(subnets, subnet) {
		return outdated.OtherSubnet
	}
	return ""
}

// details holds what only EC2 says of the group's instances. Each is read once.
type details struct {
	describe func(context.Context, *ec2.DescribeInstancesInput, ...func(*ec2.Options)) (*ec2.DescribeInstancesOutput, error)
	known    map[string]detail
	nextRead time.Time
	denied   bool
}

type detail struct {
	subnet, image string
	market        refusal.Market
	launched      time.Time
}

func (d *details) follow(ctx context.Context, live []instance) {
	known := make(map[string]detail, len(live))
	var unknown []string
	for _, in := range live {
		if found, ok := d.known[in.id]; ok {
			known[in.id] = found
		} else {
			unknown = append(unknown, in.id)
		}
	}
	if d.known = known; len(unknown) == 0 || time.Now().Before(d.nextRead) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, detailsTimeout)
	defer cancel()
	d.nextRead = time.Now().Add(detailsInterval)
	for ids := range slices.Chunk(unknown, maxFilterValues) {
		err := d.read(ctx, ids)
		if d.denied = aws.Denial(err) != nil; d.denied {
			d.nextRead = time.Now().Add(detailsDeniedInterval)
		}
		if err != nil {
			return
		}
	}
}

// read uses a filter, since one ID that EC2 does not know yet would fail the call.
func (d *details) read(ctx context.Context, ids []string) error {
	reply, err := d.describe(ctx, &ec2.DescribeInstancesInput{Filters: []ec2types.Filter{{Name: new("instance-id"), Values: ids}}},
		func(o *ec2.Options) { o.Retryer = aws.ReadRetryer })
	if err != nil {
		return err
	}
	for _, reservation := range reply.Reservations {
		for _, in := range reservation.Instances {
			found := detail{awssdk.ToString(in.SubnetId), awssdk.ToString(in.ImageId), refusal.OnDemand, awssdk.ToTime(in.LaunchTime)}
			if in.InstanceLifecycle == ec2types.InstanceLifecycleTypeSpot {
				found.market = refusal.Spot
			}
			d.known[awssdk.ToString(in.InstanceId)] = found
		}
	}
	return nil
}
