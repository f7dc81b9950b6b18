package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/catalog"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/outdated"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// These tags are the only record of which instances are ours, so changing one
// would orphan every running instance. The keys hold no "/", which EC2 rejects
// if a launch template exposes tags through instance metadata.
const (
	tagGroup = "nomad-autoscaler-capacity:group"
	tagPool  = "nomad-autoscaler-capacity:pool"
)

// subnetRetry is how often missing subnets are looked for again.
const subnetRetry = 5 * time.Minute

// mostOverrides is far fewer than make a fleet too large for EC2.
const mostOverrides = 300

// instantPool launches one instant fleet for each request.
type instantPool struct {
	catalog.Fleet
	region     *region
	search     *search
	terminator *terminator
	templates  templates

	found      map[string]types.Subnet
	lookedUpAt time.Time
	offerings  []refusal.Offering
	// unproven holds the launch times of instances not yet seen running.
	unproven map[string]time.Time
	tokens   tokens
}

func newInstantPool(cfg catalog.Fleet, r *region) *instantPool {
	return &instantPool{
		Fleet: cfg, region: r, search: newSearch(r), terminator: newTerminator(r), templates: newTemplates(r),
		unproven: map[string]time.Time{},
	}
}

func (p *instantPool) Observe(ctx context.Context, query provider.Query) (provider.Observation, error) {
	if err := p.lookUpSubnets(ctx); err != nil {
		return provider.Observation{}, err
	}
	instances, err := p.search.find(ctx, p.criteria(query))
	if err != nil {
		return provider.Observation{}, err
	}
	p.terminator.noteListed(instances)
	base := refusal.Offering{Pool: p.ID, Account: p.region.account(ctx), Region: p.region.name}
	if len(p.offerings) == 0 || p.offerings[0].Account != base.Account {
		p.offerings = p.listOfferings(base)
	}

	seen := provider.Observation{
		Tagged:     true,
		Offerings:  p.offerings,
		SpansZones: len(p.offerings) <= mostOverrides,
		Budget:     new(p.region.budget()),
		Warnings:   p.search.warnings(),
	}
	for _, instance := range instances {
		m := member(instance, base)
		m.Former, m.Keep = tagOf(instance, tagPool) != p.Name, p.search.stale(instance)
		if !p.inOtherVPC(instance) {
			m.Created = awssdk.ToTime(instance.LaunchTime)
		}
		seen.Members = append(seen.Members, m)
		if !departing(m) {
			seen.Size++
		}
		seen.Rejected = append(seen.Rejected, p.diedAtLaunch(instance, m)...)
	}
	maps.DeleteFunc(p.unproven, func(_ string, at time.Time) bool { return time.Since(at) > listingLag })

	if query.Outdated {
		seen.Revision = aws.Revision(p.InstanceTypes, p.Subnets, p.Market)
	}
	p.templates.markOutdated(ctx, &seen, query, p.templateRefs(), p.search.origins(instances))
	if missing := p.missingSubnets(); missing != "" {
		seen.Warnings = append(seen.Warnings, missing)
	}
	return seen, nil
}

// criteria select the instances with the pool's tags. The least preferred of the
// group's instant pools in a region also takes those whose pool has been renamed
// or removed.
func (p *instantPool) criteria(query provider.Query) criteria {
	var siblings []string
	for _, id := range query.Pools {
		if name, ok := strings.CutPrefix(id, strings.TrimSuffix(p.ID, p.Name)); ok {
			siblings = append(siblings, name)
		}
	}
	takesFormer := len(siblings) > 0 && siblings[0] == p.Name
	c := criteria{filters: []types.Filter{filter("tag:"+tagGroup, p.Group)}, likely: query.Machines}
	if !takesFormer {
		c.filters = append(c.filters, filter("tag:"+tagPool, p.Name))
	}
	// Nobody can tell whose they are, and the fallback pools' room must stay free.
	if len(siblings) > 0 && len(siblings) == len(query.Pools) && siblings[len(siblings)-1] == p.Name {
		c.presumedTags = tagsOf(p.Recipe)
	}
	c.matches = func(instance types.Instance) bool {
		name := tagOf(instance, tagPool)
		return tagOf(instance, tagGroup) == p.Group && (name == p.Name || takesFormer && name != "" && !slices.Contains(siblings, name))
	}
	return c
}

func tagsOf(r catalog.Recipe) []types.Tag {
	return []types.Tag{{Key: new(tagGroup), Value: &r.Group}, {Key: new(tagPool), Value: &r.Name}}
}

func (p *instantPool) templateRefs() []outdated.Template {
	return []outdated.Template{{ID: p.TemplateID, Name: p.TemplateName, Version: p.TemplateVersion}}
}

// lookUpSubnets learns the subnets' zones, which never change.
func (p *instantPool) lookUpSubnets(ctx context.Context) error {
	if len(p.found) == len(p.Subnets) || len(p.found) > 0 && time.Since(p.lookedUpAt) < subnetRetry {
		return nil
	}
	found, err := p.region.subnets(ctx, p.Subnets)
	p.lookedUpAt = time.Now()
	switch {
	case len(found) > 0:
		p.found, p.offerings = found, nil
	case len(p.found) > 0:
		// What is already known keeps the pool usable.
	case err != nil:
		return err
	default:
		return aws.Misconfigured("%s", p.missingSubnets())
	}
	return nil
}

func (p *instantPool) missingSubnets() string {
	missing := slices.DeleteFunc(slices.Clone(p.Subnets), func(id string) bool { return p.found[id].SubnetId != nil })
	if len(missing) == 0 {
		return ""
	}
	return fmt.Sprintf("subnet_ids: %s not found in %s", strings.Join(missing, ", "), p.region.name)
}

func (p *instantPool) listOfferings(base refusal.Offering) []refusal.Offering {
	var offerings []refusal.Offering
	base.Market = p.Market
	for _, id := range p.Subnets {
		subnet, ok := p.found[id]
		if !ok {
			continue
		}
		for _, instanceType := range p.InstanceTypes {
			base.Zone, base.Subnet, base.MachineType = awssdk.ToString(subnet.AvailabilityZone), id, instanceType
			offering := catalog.Complete(base)
			offering.Quotas = append(offering.Quotas, catalog.QuotaFleets)
			offerings = append(offerings, offering)
		}
	}
	return offerings
}

// inOtherVPC spots instances that this recipe cannot have launched, however young.
func (p *instantPool) inOtherVPC(instance types.Instance) bool {
	for _, subnet := range p.found {
		if subnet.VpcId == nil || instance.VpcId == nil || *subnet.VpcId == *instance.VpcId {
			return false
		}
	}
	return true
}

// diedAtLaunch reports, once, why EC2 gave up on an instance that it had
// accepted. A volume quota or a bad KMS key shows in no other way, and would
// have us launch replacements without pause.
func (p *instantPool) diedAtLaunch(instance types.Instance, m provider.Member) refusal.List {
	if _, ok := p.unproven[m.ID]; !ok || instance.State == nil || instance.State.Name == types.InstanceStateNamePending {
		return nil
	}
	delete(p.unproven, m.ID)
	if !departing(m) || instance.StateReason == nil {
		return nil
	}
	cause := catalog.Refuse(awssdk.ToString(instance.StateReason.Code), awssdk.ToString(instance.StateReason.Message), m.Offering)
	// That leaves out ordinary ends, such as a shutdown or a spot interruption.
	if cause.Class == refusal.Unknown {
		return nil
	}
	return refusal.List{cause}
}

// Withdraw has nothing to do: an instant fleet leaves no request behind.
func (p *instantPool) Withdraw(context.Context, provider.Removal) error { return nil }

func (p *instantPool) Terminate(ctx context.Context, removal provider.Removal) error {
	return p.terminator.terminate(ctx, removal)
}

func (p *instantPool) CheckRemoval(ctx context.Context, members []provider.Member) error {
	return aws.Denial(p.region.dryTermination(ctx, members))
}
