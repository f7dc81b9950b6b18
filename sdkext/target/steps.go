package target

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

const writeTimeout = 30 * time.Second

// host does the I/O of one pass of the planner.
type host struct {
	*loop
	ctx context.Context
	// call is nil if the pass is a poll.
	call *call
}

func (host) Now() time.Time { return time.Now() }

func (host) NewToken() string { return uuid.NewString() }

func (h host) Mode() plan.Mode {
	switch {
	case h.dryRun.Load():
		return plan.DryRun
	case h.ctx.Err() != nil:
		return plan.Stopped
	case h.active():
		return plan.Active
	default:
		return plan.Finishing
	}
}

func (h host) Do(step plan.Step) {
	switch step := step.(type) {
	case *plan.ReadNomad:
		h.readNomad(h.ctx, step)
	case *plan.ReadPools:
		h.readPools(h.ctx, step)
	case *plan.ReadStrategy:
		h.readStrategy(h.ctx, step)
	case *plan.ReadNeighbours:
		h.readNeighbours(h.ctx, step)
	case *plan.Publish:
		h.publish(h.ctx, step)
	case *plan.AnswerStatus:
		h.call.answer(reply{status: &sdk.TargetStatus{Ready: step.Ready, Count: int64(step.Count)}})
	case *plan.AnswerScale:
		h.call.answer(scaleReply(step.Obstacle))
	case *plan.Launch:
		step.Err = h.write(func(ctx context.Context) (err error) {
			step.Launched, err = h.pools[step.Pool].Request(ctx, step.Request)
			return err
		})
	case *plan.Remove:
		step.Err = h.write(func(ctx context.Context) error {
			if step.Lower {
				return h.pools[step.Pool].Withdraw(ctx, step.Removal)
			}
			return h.pools[step.Pool].Terminate(ctx, step.Removal)
		})
	case *plan.Tidy:
		step.Err = h.write(func(ctx context.Context) error { return h.pools[step.Pool].(provider.Tidier).Tidy(ctx) })
	case *plan.Rank:
		step.Err = h.write(func(ctx context.Context) (err error) {
			step.Ranked, err = h.backend.cluster.Rank(ctx, h.policy.nodes, step.NodeIDs, h.log)
			return err
		})
	case *plan.NodeTasks:
		ctx, cancel := context.WithTimeout(h.ctx, writeTimeout)
		defer cancel()
		h.backend.cluster.Do(ctx, h.policy.nodes, step.Tasks)
	}
}

func (h host) write(call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(h.ctx, writeTimeout)
	defer cancel()
	return guard.Call(func() error { return call(ctx) })
}

func scaleReply(obstacle string) reply {
	if obstacle == "" {
		return reply{}
	}
	return reply{err: sdk.NewTargetScalingNoOpError("%s", obstacle)}
}
