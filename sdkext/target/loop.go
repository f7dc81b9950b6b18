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
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

const (
	// missedEvaluations is how many Status calls may fail to come before the
	// policy is taken to be removed, disabled or running on another agent. The
	// agent tells a plugin of none of these.
	missedEvaluations = 3
	// leastPatience covers the pause of a policy that is being reloaded.
	leastPatience = 5 * time.Second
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
	called   atomic.Pointer[time.Time]
	dryRun   atomic.Bool
	verdict  atomic.Pointer[verdict]
	notReady atomic.Pointer[string]

	random  *rand.Rand
	policy  *policy
	backend *backend
	group   *plan.Group
	// pools is keyed by name.
	pools map[string]provider.Pool
	// readAt is when each pool was last read past its cache in this pass.
	readAt      map[string]time.Time
	nomadReadAt time.Time
	prunedAt    time.Time
	// told is the last line logged on each subject that would recur at every evaluation.
	told map[string]string
}

func newLoop(p *Plugin, key loopKey, random *rand.Rand) *loop {
	l := &loop{plugin: p, key: key, log: p.log.With("group", key.name), calls: make(chan call), random: random, told: map[string]string{}}
	l.called.Store(new(time.Now()))
	l.notReady.Store(new(""))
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
	return l.called.Load().Add(max(leastPatience, missedEvaluations*interval))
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
		l.tellOnce("failure", hclog.Error, "cannot scale the group", "error", err.Error())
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
		l.tellOnce("key "+w.Message, hclog.Warn, "ignoring a key of the target block", "warning", w.Message)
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

// pass reads, answers, acts, and gives the time until the next pass is needed.
func (l *loop) pass(ctx context.Context, c *call) time.Duration {
	scaling := c != nil && c.demand != nil
	l.readAt = map[string]time.Time{}
	pools, nomad := slices.Sorted(maps.Keys(l.pools)), true
	if c == nil {
		pools, nomad = l.group.InFlight()
	}
	if nomad {
		l.readNomad(ctx)
	}
	l.readPools(ctx, pools, scaling)

	switch {
	case scaling && l.dryRun.Load():
		c.answer(reply{err: l.preview(ctx, c.demand.Count)})
	case scaling:
		if err := l.group.SetGoal(time.Now(), *c.demand); err != nil {
			c.answer(reply{err: sdk.NewTargetScalingNoOpError("%s", err)})
		}
	default:
		l.heedStrategy(ctx)
	}
	l.heedNeighbours(ctx)

	// The strategy runs as soon as Status returns, and must find this reading.
	status := l.publish(ctx)
	if c != nil && !scaling {
		if status.Ready {
			l.group.Evaluated()
		}
		c.answer(reply{status: status})
	}

	count := int(status.Count)
	l.act(ctx, func(began change) {
		if scaling && (began == grew && c.demand.Count > count || began == shrank && c.demand.Count < count) {
			c.answer(reply{})
		}
	})
	poll := l.group.Rest(time.Now(), l.active())
	l.publish(ctx)
	if scaling {
		c.answer(reply{err: sdk.NewTargetScalingNoOpError("%s", l.group.Obstacle(time.Now(), c.demand.Count))})
	}
	l.prune(ctx)

	if l.dryRun.Load() {
		return 0
	}
	return poll
}
