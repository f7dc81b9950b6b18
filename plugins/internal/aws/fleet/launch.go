package fleet

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/catalog"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Request asks for exactly the units given. Pacing is left to Observe's Budget
// because a count clamped here would differ when the token is repeated.
func (p *instantPool) Request(ctx context.Context, request provider.Request) ([]provider.Member, error) {
	if request.Units <= 0 || len(request.Offerings) == 0 {
		return nil, nil
	}
	offerings := oneSubnetPerZone(request)
	p.terminator.noteLaunch()

	var launched []provider.Member
	reply, err := p.region.ec2.CreateFleet(ctx, fleetInput(p.Recipe, p.tokens.clientToken(request.Token), request.Units, offerings))
	refused := aws.Refusals(err, offerings...)
	if stillInProgress(reply, refused) {
		return nil, p.tokens.inProgress()
	}
	if err == nil {
		if launched = launchedMembers(reply, offerings); len(launched) == 0 {
			p.tokens.launchedNothing()
		}
		refused = p.replyRefusals(reply, offerings, len(launched), request.Units)
	}
	for _, m := range launched {
		p.unproven[m.ID] = time.Now()
		p.search.noteLaunch(m)
	}
	p.region.spend(len(launched))
	// Our own pacing has no code, and says nothing about EC2's bucket.
	if slices.ContainsFunc(refused, func(r refusal.Refusal) bool { return r.Class == refusal.Throttle && r.Code != "" }) {
		p.region.throttled()
	}
	return launched, asError(p.templates.narrow(ctx, p.templateRefs(), refused, offerings))
}

const (
	codeInProgress = "IdempotentCallInProgress"
	// inProgressLimit is far longer than EC2 takes over an instant fleet.
	inProgressLimit = 5 * time.Minute
)

// stillInProgress reports whether EC2 is at work on an earlier call with the token.
func stillInProgress(reply *ec2.CreateFleetOutput, refused refusal.List) bool {
	if len(refused) > 0 {
		return strings.HasSuffix(refused[0].Code, codeInProgress)
	}
	return slices.ContainsFunc(reply.Errors, func(entry types.CreateFleetError) bool {
		return strings.HasSuffix(awssdk.ToString(entry.ErrorCode), codeInProgress)
	})
}

// tokens gives a repeated request a new client token once EC2 has said that the
// last one launched nothing. EC2 replays its reply to a token, so a throttled
// fleet would otherwise stay throttled for good. The tokens form a fixed series,
// which a restarted process walks again without launching twice.
type tokens struct {
	request string
	empty   int
	// busySince is when EC2 first said that the token was in progress.
	busySince time.Time
}

func (t *tokens) clientToken(request string) string {
	if t.request != request {
		*t = tokens{request: request}
	}
	if t.empty == 0 {
		return request
	}
	return fmt.Sprintf("%s-%d", request, t.empty)
}

func (t *tokens) launchedNothing() { t.empty++ }

// inProgress has the caller repeat the token. Transient says that the outcome is
// unknown. Later answers count as throttling, which is waited out: a run of
// transient errors would send the demand to another pool, and both would launch.
func (t *tokens) inProgress() refusal.List {
	class := refusal.Transient
	if t.busySince.IsZero() {
		t.busySince = time.Now()
	} else if time.Since(t.busySince) < inProgressLimit {
		class = refusal.Throttle
	}
	return refusal.List{{Class: class, Code: codeInProgress, Message: "EC2 is still at work on an earlier try of this launch"}}
}

// oneSubnetPerZone keeps the offerings of one subnet in each zone, as EC2 allows a
// fleet no more. Choosing by token spreads launches, and is repeatable.
func oneSubnetPerZone(request provider.Request) []refusal.Offering {
	subnets := map[string][]string{}
	for _, o := range request.Offerings {
		subnets[o.Zone] = append(subnets[o.Zone], o.Subnet)
	}
	pick := crc32.ChecksumIEEE([]byte(request.Token))
	return slices.DeleteFunc(slices.Clone(request.Offerings), func(o refusal.Offering) bool {
		return o.Subnet != subnets[o.Zone][pick%uint32(len(subnets[o.Zone]))]
	})
}

// fleetInput depends on nothing but its arguments, since EC2
// rejects a repeated token whose parameters differ.
func fleetInput(r catalog.Recipe, token string, units int, offerings []refusal.Offering) *ec2.CreateFleetInput {
	template := &types.FleetLaunchTemplateSpecificationRequest{Version: &r.TemplateVersion}
	if r.TemplateID != "" {
		template.LaunchTemplateId = &r.TemplateID
	} else {
		template.LaunchTemplateName = &r.TemplateName
	}
	overrides := make([]types.FleetLaunchTemplateOverridesRequest, len(offerings))
	for i, o := range offerings {
		overrides[i] = types.FleetLaunchTemplateOverridesRequest{InstanceType: types.InstanceType(o.MachineType), SubnetId: &o.Subnet}
		if strings.HasSuffix(r.Strategy, "prioritized") {
			overrides[i].Priority = new(float64(max(0, slices.Index(r.InstanceTypes, o.MachineType))))
		}
	}
	input := &ec2.CreateFleetInput{
		Type:                  types.FleetTypeInstant,
		ClientToken:           &token,
		LaunchTemplateConfigs: []types.FleetLaunchTemplateConfigRequest{{LaunchTemplateSpecification: template, Overrides: overrides}},
		TargetCapacitySpecification: &types.TargetCapacitySpecificationRequest{
			TotalTargetCapacity:       new(int32(units)),
			DefaultTargetCapacityType: types.DefaultTargetCapacityType(r.Market),
		},
		TagSpecifications: []types.TagSpecification{{
			ResourceType: types.ResourceTypeInstance,
			Tags:         tagsOf(r),
		}},
	}
	if r.Market == refusal.Spot {
		input.SpotOptions = &types.SpotOptionsRequest{AllocationStrategy: types.SpotAllocationStrategy(r.Strategy)}
	} else {
		input.OnDemandOptions = &types.OnDemandOptionsRequest{AllocationStrategy: types.FleetOnDemandAllocationStrategy(r.Strategy)}
	}
	return input
}

func launchedMembers(reply *ec2.CreateFleetOutput, offerings []refusal.Offering) []provider.Member {
	var members []provider.Member
	for _, batch := range reply.Instances {
		instanceType, subnet := echoed(batch.LaunchTemplateAndOverrides)
		offering := offeringsOf(cmp.Or(batch.InstanceType, instanceType), subnet, offerings)[0]
		for _, id := range batch.InstanceIds {
			members = append(members, running(id, offering))
		}
	}
	return members
}

func echoed(echo *types.LaunchTemplateAndOverridesResponse) (instanceType types.InstanceType, subnet string) {
	if echo == nil || echo.Overrides == nil {
		return "", ""
	}
	return echo.Overrides.InstanceType, awssdk.ToString(echo.Overrides.SubnetId)
}

// offeringsOf narrows the offerings by as much as the reply names of them.
func offeringsOf(instanceType types.InstanceType, subnet string, offerings []refusal.Offering) []refusal.Offering {
	for _, differs := range []func(refusal.Offering) bool{
		func(o refusal.Offering) bool { return o.Subnet != subnet },
		func(o refusal.Offering) bool { return o.MachineType != string(instanceType) },
	} {
		if named := slices.DeleteFunc(slices.Clone(offerings), differs); len(named) > 0 {
			offerings = named
		}
	}
	return offerings
}

// commonZone is empty if the offerings are in several.
func commonZone(offerings []refusal.Offering) string {
	if slices.ContainsFunc(offerings, func(o refusal.Offering) bool { return o.Zone != offerings[0].Zone }) {
		return ""
	}
	return offerings[0].Zone
}

func (p *instantPool) replyRefusals(reply *ec2.CreateFleetOutput, offerings []refusal.Offering, launched, asked int) refusal.List {
	var refused refusal.List
	for _, entry := range reply.Errors {
		instanceType, subnet := echoed(entry.LaunchTemplateAndOverrides)
		named := offeringsOf(instanceType, subnet, offerings)
		r := catalog.Refuse(awssdk.ToString(entry.ErrorCode), awssdk.ToString(entry.ErrorMessage), named...)
		if launched >= asked && (r.Class == refusal.Noise || r.Class == refusal.Throttle || r.Class == refusal.Transient) {
			continue
		}
		// Transient would say that the outcome is unknown, and it is not.
		answered := r.Class == refusal.Transient
		if answered {
			r.Class = refusal.Unknown
		}
		// What launched beside an error proves that the whole pool is not at fault.
		if r.Scope == (refusal.Scope{}) && r.Class != refusal.Noise && (answered || launched > 0) {
			r.Scope = refusal.Scope{Pool: p.ID, Zone: commonZone(named), MachineType: string(instanceType)}
		}
		refused = append(refused, r)
	}
	if launched < asked && len(refused) == 0 {
		zone := commonZone(offerings)
		refused = refusal.List{{
			Class:   refusal.Unknown,
			Scope:   refusal.Scope{Pool: p.ID, Zone: zone},
			Zone:    zone,
			Message: fmt.Sprintf("EC2 launched %d of %d instances and gave no reason", launched, asked),
		}}
	}
	return refused
}
