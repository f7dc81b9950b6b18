package asg

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/catalog"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/instancetypes"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/outdated"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// otherZonesGrace is how long a request that only some zones have refused is
// left standing. AWS starts with the emptiest zone, which is the one out of
// stock, so a request that is withdrawn at once might never reach the others.
const otherZonesGrace = 90 * time.Second

// excessTimeout is far longer than AWS takes to act on an excess.
const excessTimeout = 5 * time.Minute

type pool struct {
	config
	client *autoscaling.Client

	// last is the latest reading.
	last          group
	activities    activities
	refresh       refresh
	launchHooks   launchHooks
	protection    protection
	judge         outdated.Judge
	details       details
	describeTypes instancetypes.Describer
	// postponer is nil without a lifecycle_hook.
	postponer *postponer
	warmPool  warmPool
	// terminated holds when AWS accepted each recent termination.
	terminated map[string]time.Time
	// raisedTo is the size that Tidy has asked for, until a reading shows it.
	raisedTo   int
	decrements decrements
	// terminationDeniedAt is when IAM last denied a termination.
	terminationDeniedAt time.Time
	// noExcessAt is when the group last had no excess to explain.
	noExcessAt time.Time
}

func (p *pool) describe(ctx context.Context) (group, error) {
	reply, err := aws.Classified(p.client.DescribeAutoScalingGroups(ctx,
		&autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{p.name}}, retryRead))
	if err != nil {
		return group{}, err
	}
	if len(reply.AutoScalingGroups) != 1 || awssdk.ToString(reply.AutoScalingGroups[0].AutoScalingGroupName) != p.name {
		return group{}, aws.NoSuchPool("Auto Scaling group %q not found in %s", p.name, p.region)
	}
	p.activities.failures.SetClock(reply.ResultMetadata)
	maps.DeleteFunc(p.terminated, func(_ string, at time.Time) bool { return time.Since(at) > terminationMemory })
	g, err := readGroup(reply.AutoScalingGroups[0], func(id string) bool { return !p.terminated[id].IsZero() })
	if err != nil {
		return group{}, err
	}
	p.last = g
	p.protection.adopt(g.Tags)
	p.decrements.follow(g)
	return g, nil
}

func (p *pool) Observe(ctx context.Context, query provider.Query) (provider.Observation, error) {
	g, err := p.describe(ctx)
	if err != nil {
		return provider.Observation{}, err
	}
	p.refresh.read(ctx, p.client, p.name, query.Fresh)
	noScaling := p.refresh.active
	if status := awssdk.ToString(g.Status); status != "" {
		noScaling = "the group's status is " + status
	}

	base := refusal.Offering{Pool: p.id, Account: catalog.AccountOf(awssdk.ToString(g.AutoScalingGroupARN)), Region: p.region}
	seen := provider.Observation{
		Sized: true,
		Size:  g.desired,
		Min:   g.min,
		Max:   &g.max,
		Members: g.members(base, func(in instance) bool {
			return p.keepProtected && in.protected && !p.protection.isOurs(in.id) || p.decrements.ignoreWeights && in.weight > 1
		}),
		Offerings: g.offerings(base),
		Revision:  g.revision(),
		Split:     g.split(),
		SelfTrims: p.excessIsTemporary(g),
		NoGrowth:  noScaling,
		NoRemoval: cmp.Or(noScaling, g.suspension("Terminate")),
		Untidy:    p.protection.held && (p.mustRaiseDesired(g) || !p.protection.release.blocked()),

		ReplacesInterrupted: awssdk.ToBool(g.CapacityRebalance),
	}
	if seen.Tidied = p.raisedTo > 0 && g.desired == p.raisedTo; seen.Tidied || !p.protection.held {
		p.raisedTo = 0
	}
	if g.excess() < 0 {
		seen.Refusals = p.causes(ctx, g, seen.Offerings, query.Since)
		p.launchHooks.follow(ctx, len(seen.Refusals) > 0)
	}
	seen.CanLower = noScaling == "" && p.launchHooks.whyNotLower() == "" && p.protection.whyNotLower(g) == "" && !launchLikely(g, seen.Refusals, query.Since)
	if g.rebalances() {
		seen.Rebalances = g.AvailabilityZones
	}
	seen.LaunchesAhead = (g.rebalances() || seen.Split != nil) && g.suspension("Launch")+g.suspension("Terminate") == ""
	seen.Warnings = p.warnings(g)
	p.markOutdated(ctx, &seen, g, query.Outdated)
	if p.postponer != nil {
		p.markWaiting(ctx, &seen, g, base)
	}
	return seen, nil
}

// excessIsTemporary reports whether AWS can be expected to terminate what exceeds
// desired. An excess that lasts, as one of protected instances does, is real capacity.
func (p *pool) excessIsTemporary(g group) bool {
	if g.excess() <= 0 || p.refresh.active != "" || p.noExcessAt.IsZero() {
		p.noExcessAt = time.Now()
	}
	return !p.protection.held && time.Since(p.noExcessAt) < excessTimeout
}

func (p *pool) causes(ctx context.Context, g group, offerings []refusal.Offering, since time.Time) refusal.List {
	// A suspended group makes no attempt, and so logs no failure.
	if suspension := g.suspension("Launch"); suspension != "" {
		return aws.Misconfigured("%s", suspension)
	}
	refused := p.activities.causes(ctx, p.client, p.name, offerings, since)
	if awssdk.ToString(g.PlacementGroup) != "" {
		return catalog.InPlacementGroup(refused, offerings)
	}
	return refused
}

// launchLikely reports whether some zone has yet to refuse the group's request.
// Lowering would not stop that launch, only leave it for AWS to terminate.
func launchLikely(g group, refused refusal.List, since time.Time) bool {
	if g.excess() >= 0 || time.Since(since) > otherZonesGrace {
		return false
	}
	untried := slices.Clone(g.AvailabilityZones)
	for _, r := range refused {
		if r.Zone == "" || r.Scope.Zone == "" && r.Scope.Subnet == "" {
			return false
		}
		untried = slices.DeleteFunc(untried, func(zone string) bool { return zone == r.Zone })
	}
	return len(untried) > 0
}

func (p *pool) warnings(g group) []string {
	warnings := []string{p.activities.warning, p.refresh.warning, p.launchHooks.warning(), p.protection.warning(g)}
	if p.decrements.ignoreWeights {
		warnings = append(warnings, "terminating a weighted instance lowered the desired capacity by only 1, so AWS replaced it: "+
			"no more are removed until the agent is reloaded")
	}
	return slices.DeleteFunc(warnings, func(warning string) bool { return warning == "" })
}

func (p *pool) Request(ctx context.Context, request provider.Request) ([]provider.Member, error) {
	g, err := p.describe(ctx)
	if err != nil {
		return nil, err
	}
	if suspension := g.suspension("Launch"); suspension != "" {
		return nil, aws.Misconfigured("%s", suspension)
	}
	// A request may be repeated long after, and must not then undo the growth
	// that someone else has asked for.
	if request.Size <= g.desired {
		return nil, nil
	}
	p.activities.failures.Supersede()
	return nil, p.setDesired(ctx, request.Size)
}

// setDesired does not use SetDesiredCapacity, which the stock role lacks.
func (p *pool) setDesired(ctx context.Context, desired int) error {
	p.decrements.id = ""
	_, err := aws.Classified(p.client.UpdateAutoScalingGroup(ctx,
		&autoscaling.UpdateAutoScalingGroupInput{AutoScalingGroupName: &p.name, DesiredCapacity: new(int32(desired))}))
	return err
}
