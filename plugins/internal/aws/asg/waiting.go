package asg

import (
	"context"
	"slices"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// servedMemory is how long an instance may be listed in neither the group nor
// its warm pool, on its way from one to the other.
const servedMemory = 10 * time.Minute

// hookedPool is a pool with a lifecycle_hook.
type hookedPool struct {
	*pool
	*postponer
}

// markWaiting finds the instances that wait for us to drain them.
func (p *pool) markWaiting(ctx context.Context, seen *provider.Observation, g group, base refusal.Offering) {
	returning := group{leaving: p.returning(ctx, g)}
	seen.Members = append(seen.Members, returning.members(base, func(instance) bool { return false })...)
	seen.Warnings = append(seen.Warnings, p.postponer.warnings(ctx)...)
	if p.warmPool.denied {
		seen.Warnings = append(seen.Warnings, "without autoscaling:DescribeWarmPool, instances that return to the warm pool are not drained")
	}
	waiting := map[string]bool{}
	for _, in := range slices.Concat(g.leaving, returning.leaving) {
		if in.state == types.LifecycleStateTerminatingWait || in.state == types.LifecycleStateWarmedPendingWait {
			waiting[in.id] = true
		}
	}
	held := p.postponer.holds(waiting)
	for i, m := range seen.Members {
		seen.Members[i].AwaitsDrain = held[m.ID]
	}
}

// warmPool follows the instances that a scale-in returns to the warm pool, which
// the group's own description leaves out.
type warmPool struct {
	// served says when each instance was last seen in the group, or waiting after that.
	served  map[string]time.Time
	waiting []types.Instance
	denied  bool
	readAt  time.Time
}

// returning must tell them from new instances, which a launch hook keeps in the same state.
func (p *pool) returning(ctx context.Context, g group) []instance {
	w := &p.warmPool
	if c := g.WarmPoolConfiguration; c == nil || c.InstanceReusePolicy == nil || !awssdk.ToBool(c.InstanceReusePolicy.ReuseOnScaleIn) {
		*w = warmPool{}
		return nil
	}
	served := map[string]time.Time{}
	for id, at := range w.served {
		if time.Since(at) < servedMemory {
			served[id] = at
		}
	}
	listed := map[string]bool{}
	for _, in := range slices.Concat(g.live, g.leaving) {
		served[in.id], listed[in.id] = time.Now(), true
	}
	w.served = served
	if w.read(ctx, p.client, p.name); len(w.waiting) > 0 {
		p.launchHooks.follow(ctx, false)
	}
	var returning []instance
	for _, raw := range w.waiting {
		in, err := g.readInstance(raw)
		if err == nil && !listed[in.id] && (!served[in.id].IsZero() || p.launchHooks.ruledOut()) {
			returning, served[in.id] = append(returning, in), time.Now()
		}
	}
	return returning
}

// read keeps the last answer if a call fails.
func (w *warmPool) read(ctx context.Context, client *autoscaling.Client, name string) {
	if w.denied && time.Since(w.readAt) < hookInterval {
		return
	}
	w.readAt = time.Now()
	var waiting []types.Instance
	for pages := autoscaling.NewDescribeWarmPoolPaginator(client, &autoscaling.DescribeWarmPoolInput{AutoScalingGroupName: &name}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx, retryRead)
		if w.denied = aws.Denial(err) != nil; w.denied {
			w.waiting = nil
		}
		if err != nil {
			return
		}
		waiting = append(waiting, slices.DeleteFunc(page.Instances, func(in types.Instance) bool {
			return in.LifecycleState != types.LifecycleStateWarmedPendingWait
		})...)
	}
	w.waiting = waiting
}
