package target

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

const (
	writeTimeout = 30 * time.Second
	// maxSteps ends a pass that would otherwise keep Status waiting.
	maxSteps = 500
)

// change is what a step began.
type change int

const (
	nothing change = iota
	grew
	shrank
)

// act takes steps until there are none, and reports what each one began.
func (l *loop) act(ctx context.Context, report func(change)) {
	for range maxSteps {
		if l.dryRun.Load() || ctx.Err() != nil {
			return
		}
		step := l.group.Next(time.Now(), l.active())
		if step == nil {
			return
		}
		if !l.refresh(ctx, step) {
			report(l.take(ctx, step))
		}
	}
}

func (l *loop) take(ctx context.Context, step plan.Step) change {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()

	switch step := step.(type) {
	case *plan.Launch:
		if l.launch(ctx, step) && !step.Retry {
			return grew
		}
	case *plan.Remove:
		if l.remove(ctx, step) {
			return shrank
		}
	case *plan.Shrink:
		l.group.Ranked(time.Now(), step, l.rank(ctx, step))
	case *plan.Tend:
		// Others must not count on nodes that are about to drain.
		l.publish(ctx)
		l.backend.cluster.Tend(ctx, l.policy.nodes, step.Tasks)
		if l.group.Tended(time.Now(), step) {
			return shrank
		}
	case *plan.Tidy:
		err := guard.Call(func() error { return l.pools[step.Pool].(provider.Tidier).Tidy(ctx) })
		l.group.Tidied(time.Now(), step, err)
		delete(l.readAt, step.Pool)
	}
	return nothing
}

func (l *loop) launch(ctx context.Context, step *plan.Launch) bool {
	if step.Request.Token == "" {
		step.Request.Token = uuid.NewString()
	}
	l.group.BeginLaunch(time.Now(), step)
	l.publish(ctx)

	var launched []provider.Member
	err := guard.Call(func() (err error) {
		launched, err = l.pools[step.Pool].Request(ctx, step.Request)
		return err
	})
	return l.group.Launched(time.Now(), step, launched, err)
}

func (l *loop) remove(ctx context.Context, step *plan.Remove) bool {
	step.Removal.Token = uuid.NewString()
	l.group.BeginRemove(time.Now(), step)
	l.publish(ctx)

	remove := l.pools[step.Pool].Terminate
	if step.Lower {
		remove = l.pools[step.Pool].Withdraw
	}
	err := guard.Call(func() error { return remove(ctx, step.Removal) })
	return l.group.Removed(time.Now(), step, err)
}

func (l *loop) rank(ctx context.Context, step *plan.Shrink) (ranked []string) {
	if err := guard.Call(func() (err error) {
		ranked, err = l.backend.cluster.Rank(ctx, l.policy.nodes, step.Candidates, l.log)
		return err
	}); err != nil {
		l.tellOnce("rank", hclog.Error, "cannot choose nodes to drain", "error", err.Error())
	}
	return ranked
}

// preview logs what a count would lead to.
func (l *loop) preview(ctx context.Context, count int) error {
	actions, shrink := l.group.Preview(time.Now(), count)
	if shrink != nil {
		actions = slices.Concat(actions, l.group.PreviewVictims(time.Now(), shrink, l.rank(ctx, shrink)))
	}
	if len(actions) == 0 {
		actions = []string{"nothing: " + l.group.Obstacle(time.Now(), count)}
	}
	l.tellOnce("preview", hclog.Info, "dry-run plan", "count", count, "plan", strings.Join(actions, "; "))
	return sdk.NewTargetScalingNoOpError("dry-run")
}
