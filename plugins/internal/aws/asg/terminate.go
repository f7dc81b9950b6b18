package asg

import (
	"context"
	"slices"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// terminationMemory is how long our own record outranks AWS's listing. A
// termination has no idempotency token and may be slow to show. Sent twice, it
// could lower the group twice, and AWS would pick the second victim.
const terminationMemory = 2 * time.Minute

// decrements checks that a termination takes the instance's weight off the
// desired capacity, which AWS does not promise. If it took less, the instance
// would be replaced, and its replacement drained in turn, for ever.
type decrements struct {
	// id is a weighted termination that has yet to show, and from the desired
	// capacity ahead of it.
	id            string
	from          int
	ignoreWeights bool
}

// follow waits for AWS's own word that the instance is leaving. An earlier
// reading could show any size that the group has lately had.
func (d *decrements) follow(g group) {
	if d.id == "" || slices.ContainsFunc(g.Instances, func(in types.Instance) bool {
		return awssdk.ToString(in.InstanceId) == d.id && !strings.HasPrefix(string(in.LifecycleState), "Terminat")
	}) {
		return
	}
	d.id, d.ignoreWeights = "", d.ignoreWeights || g.desired == d.from-1 && g.desired > 0
}

func (p *pool) Terminate(ctx context.Context, removal provider.Removal) error {
	var g group
	observed := p.last
	var refused refusal.List
	for i, m := range removal.Members {
		// AWS does not say how much a weighted instance takes off desired.
		if i == 0 || removal.Members[i-1].Weight > 1 {
			var err error
			if g, err = p.describe(ctx); err != nil {
				return append(refused, aws.Refusals(err)...)
			}
		}
		// The set was chosen to keep the group even without the new instances.
		if i == 0 && (g.rebalances() || g.split() != nil) && g.hasLaunchedSince(observed) {
			return provider.ErrChanged
		}
		gone, err := p.terminate(ctx, &g, removal, m)
		refused = append(refused, aws.Refusals(err)...)
		// The next call would fail too, act on wrong figures, or leave the group uneven.
		if refused.Has(refusal.Throttle) || refused.Has(refusal.Transient) || !gone && (g.rebalances() || g.split() != nil) {
			break
		}
	}
	return asError(refused)
}

// Recreate leaves desired as it is, so AWS launches into the zone and market that
// each termination leaves short.
func (p *pool) Recreate(ctx context.Context, removal provider.Removal) error {
	g, err := p.describe(ctx)
	if err != nil {
		return err
	}
	if suspension := g.suspension("Launch"); suspension != "" {
		return aws.Misconfigured("%s", suspension)
	}
	var refused refusal.List
	for _, m := range removal.Members {
		if !slices.ContainsFunc(g.live, func(in instance) bool { return in.id == m.ID }) {
			continue
		}
		confirmed, err := removal.Confirm(ctx, []provider.Member{m})
		if err != nil {
			return append(refused, aws.Refusals(err)...)
		}
		if len(confirmed) == 0 {
			continue
		}
		_, err = p.sendTermination(ctx, m.ID, false)
		if refused = append(refused, aws.Refusals(err)...); failsForAll(refused) {
			break
		}
	}
	return asError(refused)
}

// terminate ends one instance unless Nomad needs it again, and brings g up to date.
func (p *pool) terminate(ctx context.Context, g *group, removal provider.Removal, m provider.Member) (gone bool, _ error) {
	id := m.ID
	i := slices.IndexFunc(g.live, func(in instance) bool { return in.id == id })
	if i < 0 {
		return true, nil
	}
	weight := g.live[i].weight
	after := *g
	after.live = slices.Delete(slices.Clone(g.live), i, i+1)

	// If the others meet desired nothing is launched in its place, and a
	// decrement would only hand the excess on to a victim of AWS's choice.
	decrement := after.excess() < 0
	if decrement {
		after.desired -= weight
		// With weights, rounding can leave an excess as large as a smaller
		// instance, or a desired capacity too low to subtract from.
		if (after.wouldTerminate() || after.desired < g.min) && g.desiredForAll() > g.desired {
			if err := p.setDesired(ctx, g.desiredForAll()); err != nil {
				return false, err
			}
			g.desired = g.desiredForAll()
			after.desired = g.desired - weight
		}
		if after.wouldTerminate() {
			return false, aws.Misconfigured("terminating %s would let AWS terminate another instance: raise the group's maximum size to %d", id, g.capacity())
		}
	}

	if confirmed, err := removal.Confirm(ctx, []provider.Member{m}); err != nil || len(confirmed) == 0 {
		return false, err
	}
	switch found, err := p.sendTermination(ctx, id, decrement); {
	case err != nil:
		return false, err
	case found:
		if decrement && weight > 1 {
			p.decrements.id, p.decrements.from = id, g.desired
		}
		*g = after
	default:
		g.live = after.live
	}
	return true, nil
}

func (p *pool) sendTermination(ctx context.Context, id string, decrement bool) (found bool, _ error) {
	_, err := p.client.TerminateInstanceInAutoScalingGroup(ctx,
		&autoscaling.TerminateInstanceInAutoScalingGroupInput{InstanceId: &id, ShouldDecrementDesiredCapacity: &decrement})
	if err == nil {
		p.terminated[id] = time.Now()
		return true, nil
	}
	refused := aws.Refusals(err)
	if strings.Contains(strings.ToLower(refused[0].Message), "instance id not found") {
		return false, nil
	}
	if refused[0].Code == "AccessDenied" {
		p.terminationDeniedAt = time.Now()
	}
	refused[0].Message = id + ": " + refused[0].Message
	return false, refused
}

// denialMemory is how long a denied termination speaks for the next.
const denialMemory = 10 * time.Minute

// CheckRemoval makes two calls that change nothing, since Auto Scaling has no dry
// run. Neither proves a denial alone: a role may terminate without being allowed
// to update, and one that is limited to named groups is denied an instance of none.
func (p *pool) CheckRemoval(ctx context.Context, _ []provider.Member) error {
	if time.Since(p.terminationDeniedAt) > denialMemory {
		_, err := p.client.UpdateAutoScalingGroup(ctx, &autoscaling.UpdateAutoScalingGroupInput{AutoScalingGroupName: &p.name})
		if aws.Denial(err) == nil {
			return nil
		}
	}
	_, err := p.client.TerminateInstanceInAutoScalingGroup(ctx,
		&autoscaling.TerminateInstanceInAutoScalingGroupInput{InstanceId: new(aws.NoInstance), ShouldDecrementDesiredCapacity: new(false)})
	return aws.Denial(err)
}
