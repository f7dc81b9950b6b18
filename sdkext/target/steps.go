package target

import (
	"cmp"
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// writeTimeout leaves time for a removal that takes one call for each machine.
const writeTimeout = 2 * time.Minute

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
	case h.key.dryRun:
		return plan.DryRun
	case h.ctx.Err() != nil || h.suspended.Load() || !h.plugin.leases.Lease(h.ctx, h.key.name).MayWrite():
		return plan.Stopped
	case h.evaluations.active():
		return plan.Active
	default:
		return plan.Finishing
	}
}

func (h host) Do(step plan.Step) {
	switch step := step.(type) {
	case *plan.ReadNomad:
		h.readNomad(step)
	case *plan.ReadPools:
		h.readPools(step)
	case *plan.ReadStrategy:
		h.readStrategy(step)
	case *plan.ReadChecks:
		h.readChecks(step)
	case *plan.ReadControls:
		h.readControls(step)
	case *plan.ReadNeighbours:
		h.readNeighbours(step)
	case *plan.ReadNotices:
		if !h.key.dryRun {
			step.Notices = h.plugin.notices.recent()
		}
	case *plan.ReadServices:
		step.Err = h.askNomad(h.ctx, func(ctx context.Context) (err error) {
			step.Services, err = h.backend.cluster.Services(ctx, step.NodeIDs, step.Awaited)
			return err
		})
	case *plan.Publish:
		h.publish(step)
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
			if step.How == plan.Lower {
				return h.pools[step.Pool].Withdraw(ctx, step.Removal)
			}
			return h.terminate(ctx, step)
		})
	case *plan.Tidy:
		step.Err = h.write(func(ctx context.Context) error { return h.pools[step.Pool].(provider.Tidier).Tidy(ctx) })
	case *plan.CheckRemoval:
		if pool, ok := h.pools[step.Pool].(provider.RemovalChecker); ok {
			step.Err = h.write(func(ctx context.Context) error { return pool.CheckRemoval(ctx, step.Members) })
		}
	case *plan.Rank:
		step.Err = h.rank(step)
	case *plan.NodeTasks:
		h.doNodeTasks(step)
	}
}

func (h host) rank(step *plan.Rank) error {
	strategy := h.policy.nodes.Selector
	if step.Oldest {
		strategy = sdk.TargetNodeSelectorStrategyOldestCreateIndex
	}
	return h.askNomad(h.ctx, func(ctx context.Context) (err error) {
		step.Ranked, step.Idle, err = h.backend.cluster.Rank(ctx, strategy, step.NodeIDs)
		return err
	})
}

func (h host) doNodeTasks(step *plan.NodeTasks) {
	err := h.write(func(ctx context.Context) error {
		return h.askNomad(ctx, func(ctx context.Context) error {
			h.backend.cluster.Do(ctx, step.Tasks).Start(h.ctx, h.wake)
			return nil
		})
	})
	for _, task := range step.Tasks {
		task.Err = cmp.Or(h.plugin.clean(task.Err), err)
	}
}

// write is ask for a call that changes something, and so needs the lease.
func (h host) write(call func(context.Context) error) error {
	err := errMayNotWrite
	h.plugin.leases.Write(h.ctx, h.key.name, func() { err = h.ask(h.ctx, longestReplyWait, call) })
	return err
}

func (h host) askNomad(ctx context.Context, call func(context.Context) error) error {
	return h.ask(ctx, h.nomadLimit(longestReplyWait), call)
}

// ask bounds a call to a provider or to Nomad, and makes its error safe to show.
func (h host) ask(ctx context.Context, replyLimit time.Duration, call func(context.Context) error) error {
	w := watchForStall(ctx, replyLimit, writeTimeout)
	defer w.stop()
	return h.plugin.clean(w.explain(guard.Call(func() error { return call(w.ctx) })))
}

func scaleReply(obstacle string) reply {
	if obstacle == "" {
		return reply{}
	}
	return reply{err: sdk.NewTargetScalingNoOpError("%s", obstacle)}
}
