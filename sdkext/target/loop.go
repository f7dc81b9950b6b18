package target

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/once"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

const (
	// missedEvaluations is how many Status calls may fail to come before the
	// policy is taken to be removed, disabled or running on another agent. The
	// agent tells a plugin of none of these.
	missedEvaluations = 3
	// shortestActiveSpan covers the pause of a policy that is being reloaded.
	shortestActiveSpan = 5 * time.Second
	// abandonAfter ends the loop of a removed policy whose removals cannot finish.
	abandonAfter = 24 * time.Hour
)

// loop pursues the goal of one group. All reads and writes of the group happen
// on its goroutine, one pass at a time.
type loop struct {
	plugin *Plugin
	key    loopKey
	log    hclog.Logger
	calls  chan call

	// Guarded by plugin.mu.
	callers              int
	claims, formerClaims []string
	// rivals are the groups that have been told that one of the claims is taken.
	rivals []string

	// Shared with callers.
	called  atomic.Pointer[time.Time]
	dryRun  atomic.Bool
	verdict atomic.Pointer[verdict]
	logged  once.Conditions

	random  *rand.Rand
	policy  *policy
	backend *backend
	group   *plan.Group
	// pools is keyed by name.
	pools    map[string]provider.Pool
	prunedAt time.Time
}

func newLoop(p *Plugin, key loopKey, random *rand.Rand) *loop {
	l := &loop{plugin: p, key: key, log: p.log.With("group", key.name), calls: make(chan call), random: random}
	l.called.Store(new(time.Now()))
	return l
}

func (l *loop) run(ctx context.Context) {
	var poll time.Duration
	for {
		wait := poll
		if poll == 0 {
			wait = max(time.Second, time.Until(l.activeUntil()))
		}
		select {
		case <-ctx.Done():
			return
		case c := <-l.calls:
			poll = l.guardedPass(ctx, &c)
		case <-time.After(wait):
			finished := l.group == nil || l.dryRun.Load() || l.group.Finished() || time.Since(l.activeUntil()) > abandonAfter
			if !l.active() && finished && l.plugin.retire(l) {
				return
			}
			if poll > 0 || !finished {
				poll = l.guardedPass(ctx, nil)
			}
		}
	}
}

func (l *loop) activeUntil() time.Time {
	interval := defaultStatusTimeout
	if l.policy != nil {
		interval = l.policy.interval()
	}
	return l.called.Load().Add(max(shortestActiveSpan, missedEvaluations*interval))
}

func (l *loop) active() bool { return time.Now().Before(l.activeUntil()) }

func (l *loop) guardedPass(ctx context.Context, c *call) (poll time.Duration) {
	err := guard.Call(func() error {
		if c != nil {
			if err := l.configure(ctx, c); err != nil {
				return err
			}
		}
		poll = l.pass(ctx, c)
		return nil
	})
	if err != nil {
		// Half-updated state is not to be trusted. The next call starts as a new process would.
		l.group, l.policy = nil, nil
		if l.logged.Begins("failure", err.Error()) {
			l.log.Error("cannot scale the group", "error", err.Error())
		}
		c.answer(reply{status: &sdk.TargetStatus{}, err: err})
	}
	return poll
}

// configure follows a changed policy or a reloaded agent.
func (l *loop) configure(ctx context.Context, c *call) error {
	if l.policy != nil && l.backend == c.backend && maps.Equal(l.policy.block, c.policy.block) {
		return nil
	}
	pools := map[string]provider.Pool{}
	for _, pc := range c.policy.plan.Pools {
		if l.policy != nil && l.backend == c.backend && slices.Contains(l.policy.plan.Pools, pc) {
			pools[pc.Name] = l.pools[pc.Name]
			continue
		}
		pool, err := c.backend.cloud.Pool(c.policy.pools[pc.Name])
		if err != nil {
			return err
		}
		pools[pc.Name] = pool
	}
	for _, w := range c.policy.warnings {
		if l.logged.Begins("key "+w.Message, "ignored") {
			l.log.Warn("ignoring a key of the target block", "warning", w.Message)
		}
	}

	l.policy, l.backend, l.pools = c.policy, c.backend, pools
	if l.group == nil {
		l.group = plan.New(l.policy.plan, l.random.Float64)
		l.restore(ctx)
	} else {
		l.group.Configure(l.policy.plan)
	}
	return nil
}

// pass gives the time until the next one is needed.
func (l *loop) pass(ctx context.Context, c *call) time.Duration {
	var trigger plan.Trigger
	if c != nil {
		trigger = plan.Trigger{Status: c.demand == nil, Demand: c.demand}
	}
	wait := l.group.Pass(host{l, ctx, c}, trigger)
	l.prune(ctx)
	return wait
}
