package target

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/once"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/redact"
)

// abandonAfter ends the loop of a removed policy whose removals cannot finish.
const abandonAfter = 24 * time.Hour

// loop pursues the goal of one group. All reads and writes of its pools happen
// on its goroutine, one pass at a time. What must not wait for a slow cloud is
// done elsewhere: the lease by the plugin, and the heartbeat by the publisher.
type loop struct {
	plugin *Plugin
	key    loopKey
	log    hclog.Logger

	// Shared with callers.
	calls       chan call
	woken       chan struct{}
	claim       claim
	evaluations evaluations
	// suspended is set while the policy seems to have been switched to dry-run.
	suspended atomic.Bool
	published *publisher
	postponed postponed
	logged    once.Conditions

	random  *rand.Rand
	policy  *policy
	backend *backend
	// pools is keyed by name.
	pools   map[string]provider.Pool
	sharers sharers
	reads   reads
	// group is nil until start has succeeded, which has been tried since startingSince.
	group         *plan.Group
	startingSince time.Time
	contest       *ledger.Condition
	controls      controls
	history       history
	// dryRunPlan is for the latest Scale, which came at scaledAt.
	dryRunPlan string
	scaledAt   time.Time
}

func newLoop(p *Plugin, key loopKey, random *rand.Rand) *loop {
	l := &loop{
		plugin: p, key: key, log: p.log.With("group", key.name), random: random,
		calls: make(chan call), woken: make(chan struct{}, 1), claim: claim{others: map[string]time.Time{}},
	}
	l.published, l.postponed.changed = newPublisher(l.mayPublish), make(chan struct{}, 1)
	return l
}

// wake asks for a pass as soon as the present one has ended. It never blocks.
func (l *loop) wake() {
	select {
	case l.woken <- struct{}{}:
	default:
	}
}

func (l *loop) run(ctx context.Context) {
	var heartbeat sync.WaitGroup
	defer heartbeat.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	heartbeat.Go(func() { l.published.keepFresh(ctx) })
	heartbeat.Go(func() { l.keepPostponing(ctx) })

	for poll := time.Duration(0); ; {
		wait, due := poll, poll > 0
		if !due {
			wait = max(time.Second, time.Until(l.evaluations.activeUntil()))
		}
		// The agent's call goes first, since it has a deadline.
		select {
		case c := <-l.calls:
			poll = l.guardedPass(ctx, &c)
			continue
		default:
		}
		select {
		case <-ctx.Done():
			return
		case c := <-l.calls:
			poll = l.guardedPass(ctx, &c)
			continue
		case <-l.woken:
			due = true
		case <-time.After(wait):
		}
		if l.retire(ctx) {
			return
		}
		if poll = 0; l.policy != nil && !l.suspended.Load() && (due || !l.finished()) {
			poll = l.guardedPass(ctx, nil)
		}
	}
}

func (l *loop) finished() bool {
	return l.group == nil || l.key.dryRun || l.suspended.Load() || l.group.Finished()
}

// retire ends the loop of a policy that has gone. Its removals are left to a
// group that wants its pools, which finds them in the drains' metadata.
func (l *loop) retire(ctx context.Context) bool {
	silent, finished := time.Since(l.evaluations.activeUntil()), l.finished()
	if silent < 0 || !finished && silent <= abandonAfter && !l.plugin.wanted(l) {
		return false
	}
	if l.publishLast(ctx); !l.plugin.retire(l) {
		return false
	}
	if !finished {
		l.log.Info("the policy has gone, and its removals are left to the next group that has their pools")
	}
	return true
}

func (l *loop) guardedPass(ctx context.Context, c *call) (poll time.Duration) {
	err := guard.Call(func() error {
		if c != nil {
			if err := l.configure(c); err != nil {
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
			l.log.Error("cannot scale the group", "error", redact.Hide(err.Error())) // A panic's stack is not to be cut.
		}
		err = l.plugin.clean(err)
		l.publishNotReady(err.Error())
		c.answer(reply{status: &sdk.TargetStatus{}, err: err})
	}
	return poll
}

// pass gives the time until the next one is needed.
func (l *loop) pass(ctx context.Context, c *call) time.Duration {
	if notReady, retry := l.start(ctx); notReady != "" {
		l.logWaiting(notReady)
		l.publishNotReady(notReady)
		c.answer(reply{status: &sdk.TargetStatus{}, err: sdk.NewTargetScalingNoOpError("%s", notReady)})
		return retry
	}
	var trigger plan.Trigger
	if c != nil {
		if trigger = (plan.Trigger{Status: c.demand == nil, Demand: c.demand, Interval: l.evaluations.interval()}); !trigger.Status {
			l.scaledAt = time.Now()
		}
	}
	if !l.key.dryRun && l.evaluations.active() {
		l.plugin.notices.wantedUntil(l.evaluations.activeUntil())
	}
	wait := l.group.Pass(host{l, ctx, c}, trigger)
	l.saveHistory(ctx)
	if !l.key.dryRun && l.plugin.pruneDue() {
		l.backend.ledger.Prune(ctx)
	}
	return wait
}
