package asg

import (
	"context"
	"slices"
	"strconv"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/instancetypes"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

func (p *pool) Check(ctx context.Context) []provider.Finding {
	seen, err := p.Observe(ctx, provider.Query{Fresh: true})
	if err != nil {
		return aws.Unreadable(err)
	}
	g := p.last
	risks := slices.Concat(seen.Warnings, []string{g.suspension("Launch"), g.suspension("Terminate"), seen.NoGrowth})
	if p.postponer == nil {
		risks = append(risks, undrainedEnds(g, seen.LaunchesAhead)...)
	}
	if g.min == g.max {
		risks = append(risks, "the group's minimum and maximum size are equal, so it cannot be scaled")
	}
	if p.keepProtected && g.protectsNew() && !p.protection.held {
		risks = append(risks, "the group protects every new instance and scale_in_protection is true, so none will be scaled in")
	}
	findings := aws.Risks(slices.DeleteFunc(risks, func(risk string) bool { return risk == "" || strings.HasPrefix(risk, "lifecycle_hook:") })...)
	if p.postponer != nil {
		findings = append(findings, p.postponer.check(ctx)...)
	}
	if _, err := readActivities(ctx, p.client, p.name, func(types.Activity) bool { return true }); err != nil {
		findings = append(findings, aws.Unchecked("the group's activities, which give the causes of failed launches", err)...)
	}
	return append(findings, aws.Risks("not checked: whether the zones offer the instance types, which only the EC2 API can tell")...)
}

func (p *pool) MachineTypes(ctx context.Context) ([]provider.MachineType, error) {
	weights := map[string]int{}
	for _, override := range p.last.overrides() {
		// One that is left out counts as 1.
		weights[awssdk.ToString(override.InstanceType)], _ = strconv.Atoi(awssdk.ToString(override.WeightedCapacity))
	}
	return instancetypes.LookUp(ctx, p.describeTypes, weights)
}

// undrainedEnds names the terminations that only a lifecycle_hook would let us drain for.
func undrainedEnds(g group, launchesAhead bool) (risks []string) {
	if awssdk.ToBool(g.CapacityRebalance) {
		risks = append(risks, "capacity rebalancing is on, so AWS terminates spot instances at risk without a drain")
	}
	if awssdk.ToInt32(g.MaxInstanceLifetime) > 0 {
		risks = append(risks, "the group has a maximum instance lifetime, after which AWS terminates instances without a drain")
	}
	if launchesAhead && g.desired >= g.max {
		risks = append(risks, "the group is at its maximum size, so AWS terminates instances without a drain if its zones or markets become uneven")
	}
	return risks
}
