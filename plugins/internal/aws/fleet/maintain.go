package fleet

import (
	"cmp"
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
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/catalog"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/outdated"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

const (
	// tagFleetID is set by EC2, and nobody else can set it.
	tagFleetID = "aws:ec2:fleet-id"
	// memberListLife bounds how long a replacement, which changes none of the
	// fleet's figures, can go unnoticed.
	memberListLife = time.Minute
)

// maintainPool is an existing fleet of type maintain.
type maintainPool struct {
	catalog.Fleet
	region     *region
	search     *search
	terminator *terminator
	templates  templates
	history    history
	base       fixedBase

	// fleet, members and origins are from the latest observation.
	fleet    definition
	members  []provider.Member
	origins  []outdated.Instance
	listedAt time.Time
	// zones maps subnets to zones, and to "" those that could not be looked up.
	zones map[string]string
}

func newMaintainPool(cfg catalog.Fleet, r *region) *maintainPool {
	return &maintainPool{
		Fleet: cfg, region: r, search: newSearch(r), terminator: newTerminator(r), templates: newTemplates(r),
		zones: map[string]string{},
	}
}

func (p *maintainPool) Observe(ctx context.Context, query provider.Query) (provider.Observation, error) {
	fleet, err := p.describe(ctx)
	if err != nil {
		return provider.Observation{}, err
	}
	p.lookUpZones(ctx, fleet)
	place := refusal.Offering{Pool: p.ID, Account: p.region.account(ctx), Region: p.region.name}
	if query.Fresh || !p.atRest(fleet) {
		members, err := p.listMembers(ctx, fleet, place, query.Machines)
		if err != nil {
			return provider.Observation{}, err
		}
		p.members, p.listedAt = members, time.Now()
	}
	p.fleet = fleet
	p.base.follow(fleet, query.Memo)

	seen := provider.Observation{
		Sized:      true,
		Size:       fleet.target(),
		Members:    p.members,
		Offerings:  fleet.offerings(place, p.zones),
		Revision:   aws.Revision(fleet.LaunchTemplateConfigs, fleet.SpotOptions, fleet.OnDemandOptions),
		Memo:       p.base.memo(),
		Surge:      fleet.surge(capacity(p.members)),
		LowerFirst: true,
		Busy:       fleet.FleetState == types.FleetStateCodeModifying,
		CanLower:   fleet.ended() == "",
		NoGrowth:   fleet.ended(),
		NoRemoval:  fleet.ended(),
		Warnings:   append(fleet.risks(), p.search.warnings()...),

		ReplacesInterrupted: fleet.rebalanceStrategy() != "",
	}
	p.templates.markOutdated(ctx, &seen, query, fleet.templates, p.origins)
	if _, fixed, units := fleet.split(); units > 0 {
		seen.Split = &provider.Split{Market: fixed, Base: units}
	}
	switch short := capacity(p.members) < seen.Size; {
	case short && fleet.ended() != "":
		seen.Refusals = aws.Misconfigured("%s", fleet.ended())
	case short:
		p.history.read(ctx, p.region, p.FleetID, seen.Offerings, fleet.failing())
		seen.Refusals = p.templates.narrow(ctx, fleet.templates, p.history.causes(query.Since, fleet.failing()), seen.Offerings)
		if fleet.placed {
			seen.Refusals = catalog.InPlacementGroup(seen.Refusals, seen.Offerings)
		}
	}
	if p.history.denied {
		seen.Warnings = append(seen.Warnings, "without ec2:DescribeFleetHistory, the cause of a failed launch is unknown")
	}
	return seen, nil
}

func (p *maintainPool) describe(ctx context.Context) (definition, error) {
	reply, err := aws.Classified(p.region.ec2.DescribeFleets(ctx, &ec2.DescribeFleetsInput{FleetIds: []string{p.FleetID}}, retryRead))
	if refused := aws.Refusals(err); err != nil {
		refused[0].NoSuchPool = strings.HasSuffix(refused[0].Code, "InvalidFleetId.NotFound")
		return definition{}, refused
	}
	p.history.failures.SetClock(reply.ResultMetadata)
	for _, fleet := range reply.Fleets {
		if awssdk.ToString(fleet.FleetId) == p.FleetID {
			return define(fleet)
		}
	}
	return definition{}, aws.NoSuchPool("fleet %s not found in %s", p.FleetID, p.region.name)
}

// atRest reports whether the last member list still stands.
func (p *maintainPool) atRest(fleet definition) bool {
	return time.Since(p.listedAt) < memberListLife &&
		fleet.FleetState == types.FleetStateCodeActive &&
		fleet.target() == p.fleet.target() &&
		capacity(p.members) >= fleet.target() &&
		float64(capacity(p.members)) == awssdk.ToFloat64(fleet.FulfilledCapacity) &&
		!slices.ContainsFunc(p.members, func(m provider.Member) bool { return m.State != provider.Running })
}

func capacity(members []provider.Member) int {
	var total int
	for _, m := range members {
		if m.State != provider.Leaving {
			total += m.Weight
		}
	}
	return total
}

// lookUpZones is best effort: an offering without a zone only shares fewer holds.
func (p *maintainPool) lookUpZones(ctx context.Context, fleet definition) {
	unknown := map[string]string{}
	for _, override := range fleet.overrides {
		if _, known := p.zones[override.subnet]; !known && override.subnet != "" && override.zone == "" {
			unknown[override.subnet] = ""
		}
	}
	found, err := p.region.subnets(ctx, slices.Sorted(maps.Keys(unknown)))
	if err != nil && !aws.Refusals(err)[0].Class.NeedsOperator() {
		return
	}
	for id := range unknown {
		p.zones[id] = awssdk.ToString(found[id].AvailabilityZone)
	}
}

// listMembers joins the fleet's own list with a search by tag. Either may lag,
// and only the second knows states and zones.
func (p *maintainPool) listMembers(ctx context.Context, fleet definition, place refusal.Offering, named []provider.Identity) ([]provider.Member, error) {
	undescribed, err := p.activeInstances(ctx)
	if err != nil {
		return nil, err
	}
	instances, err := p.describeMembers(ctx, undescribed, named)
	if err != nil {
		return nil, err
	}
	p.terminator.noteListed(instances)
	p.origins = p.search.origins(instances)
	var members []provider.Member
	for _, instance := range instances {
		delete(undescribed, *instance.InstanceId)
		if m := member(instance, place); m.State != provider.Gone {
			m.Weight, m.Keep, m.Created = fleet.weight(m.Offering), p.search.stale(instance), awssdk.ToTime(instance.LaunchTime)
			members = append(members, m)
		}
	}
	for id, instanceType := range undescribed {
		p.terminator.noteLaunch()
		place.MachineType = instanceType
		m := running(id, catalog.Complete(place))
		m.State, m.Weight, m.Keep = provider.Starting, fleet.weight(m.Offering), p.search.byID()
		members = append(members, m)
	}
	slices.SortFunc(members, func(a, b provider.Member) int { return cmp.Compare(a.ID, b.ID) })
	return members, nil
}

// describeMembers finds the instances that have the fleet's tag or are active in it.
func (p *maintainPool) describeMembers(ctx context.Context, active map[string]string, named []provider.Identity) ([]types.Instance, error) {
	c := criteria{filters: []types.Filter{filter("tag:"+tagFleetID, p.FleetID)}, likely: slices.Clone(named)}
	c.matches = func(instance types.Instance) bool {
		_, isActive := active[*instance.InstanceId]
		return isActive || tagOf(instance, tagFleetID) == p.FleetID
	}
	for id := range active {
		c.likely = append(c.likely, provider.Identity{MachineID: id})
	}
	found, err := p.search.find(ctx, c)
	if err != nil || p.search.byID() {
		return found, err
	}
	untagged := maps.Clone(active)
	for _, instance := range found {
		delete(untagged, *instance.InstanceId)
	}
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(untagged)), maxFilterValues) {
		more, err := p.region.instances(ctx, filter("instance-id", ids...))
		if err != nil {
			return nil, err
		}
		found = slices.Concat(found, slices.DeleteFunc(more, func(instance types.Instance) bool { return !slices.Contains(ids, *instance.InstanceId) }))
	}
	return found, nil
}

// activeInstances maps the IDs in the fleet's own list to instance types. The
// SDK has no paginator for this call.
func (p *maintainPool) activeInstances(ctx context.Context) (map[string]string, error) {
	active := map[string]string{}
	input := &ec2.DescribeFleetInstancesInput{FleetId: &p.FleetID, MaxResults: new(int32(pageSize))}
	for {
		page, err := aws.Classified(p.region.ec2.DescribeFleetInstances(ctx, input, retryRead))
		if err != nil {
			return nil, err
		}
		for _, instance := range page.ActiveInstances {
			if id := awssdk.ToString(instance.InstanceId); id != "" {
				active[id] = awssdk.ToString(instance.InstanceType)
			}
		}
		if input.NextToken = page.NextToken; awssdk.ToString(page.NextToken) == "" {
			return active, nil
		}
	}
}

func (p *maintainPool) Request(ctx context.Context, request provider.Request) ([]provider.Member, error) {
	p.history.failures.Supersede()
	return nil, p.retarget(ctx, p.fleet.raised(request.Size, p.base.units))
}

func (p *maintainPool) Withdraw(ctx context.Context, removal provider.Removal) error {
	return p.retarget(ctx, p.fleet.lowered(removal, p.members))
}

func (p *maintainPool) retarget(ctx context.Context, target *types.TargetCapacitySpecificationRequest) error {
	p.base.noteSent(p.fleet, target)
	err := p.modify(ctx, target)
	if err != nil && target.OnDemandTargetCapacity != nil && strings.HasPrefix(aws.Refusals(err)[0].Code, "InvalidTargetCapacitySpecification") {
		// Some fleets take only a total. Theirs may launch to restore the
		// split, which costs an instance but harms none.
		return p.modify(ctx, totalOnly(int(*target.TotalTargetCapacity)))
	}
	return err
}

func (p *maintainPool) modification(target *types.TargetCapacitySpecificationRequest) *ec2.ModifyFleetInput {
	return &ec2.ModifyFleetInput{
		FleetId:                     &p.FleetID,
		TargetCapacitySpecification: target,
		// On growth too: AWS does not say what leaving it out means.
		ExcessCapacityTerminationPolicy: types.FleetExcessCapacityTerminationPolicyNoTermination,
	}
}

func (p *maintainPool) modify(ctx context.Context, target *types.TargetCapacitySpecificationRequest) error {
	p.listedAt = time.Time{}
	reply, err := aws.Classified(p.region.ec2.ModifyFleet(ctx, p.modification(target)))
	if err == nil && reply.Return != nil && !*reply.Return {
		return refusal.List{{Class: refusal.Unknown, Message: fmt.Sprintf("EC2 did not modify %s and gave no reason", p.FleetID)}}
	}
	return err
}

func (p *maintainPool) Terminate(ctx context.Context, removal provider.Removal) error {
	p.listedAt = time.Time{}
	return p.terminator.terminate(ctx, removal)
}

func (p *maintainPool) CheckRemoval(ctx context.Context, members []provider.Member) error {
	if denied := aws.Denial(p.tryModification(ctx)); denied != nil {
		return denied
	}
	return aws.Denial(p.region.dryTermination(ctx, members))
}
