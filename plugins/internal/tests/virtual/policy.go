package virtual

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/nomad-autoscaler/plugins/shared"
	agenttarget "github.com/hashicorp/nomad-autoscaler/plugins/target"
	"github.com/hashicorp/nomad-autoscaler/sdk"
)

// Policy is a cluster scaling policy.
type Policy struct {
	Driver string
	// Plugin, if set, takes the place of the driver. The test starts and ends it.
	Plugin agenttarget.Controller
	Target map[string]string
	// Max defaults to 100,000, and Interval to 10 s. Cooldown defaults to none.
	Min, Max           int
	Interval, Cooldown time.Duration
	Checks             []Check
}

func (p Policy) interval() time.Duration { return cmp.Or(p.Interval, 10*time.Second) }

func (p Policy) statusDeadline() time.Duration { return p.interval() * 3 / 4 }

// block is the target block as the plugin gets it.
func (p Policy) block() map[string]string {
	block := map[string]string{shared.PluginConfigKeyGRPCTimeout: p.statusDeadline().String()}
	maps.Copy(block, p.Target)
	return block
}

// Check is one check of a policy.
type Check struct {
	// Strategy is "pass-through", "target-value" or "capacity-aware".
	Strategy string
	Config   map[string]string
	// Query is passed on to the strategy. Without a Metric it is asked of nomad-demand.
	Query string
	// Metric gives the query's value. NaN and infinities are no data.
	Metric func() float64
}

// Scale is one call of the target's Scale.
type Scale struct {
	At     time.Time
	Action sdk.ScalingAction
	Err    error
}

// Running is a policy that an agent has loaded.
type Running struct {
	agent *Agent
	// stop and edited reach the present handler, and are guarded by agent.mu.
	stop   context.CancelFunc
	edited chan struct{}

	mu      sync.Mutex
	policy  Policy
	status  sdk.TargetStatus
	err     error
	scales  []Scale
	actions map[int]sdk.ScalingAction
	answers map[int]Answer
}

// Run loads a policy.
func (a *Agent) Run(p Policy) *Running {
	a.mu.Lock()
	defer a.mu.Unlock()
	r := &Running{agent: a, policy: p, actions: map[int]sdk.ScalingAction{}, answers: map[int]Answer{}}
	a.policies = append(a.policies, r)
	r.start()
	return r
}

// Stop unloads the policy, which the plugins are not told.
func (r *Running) Stop() {
	r.agent.mu.Lock()
	defer r.agent.mu.Unlock()
	r.stop()
	r.agent.policies = slices.DeleteFunc(r.agent.policies, func(other *Running) bool { return other == r })
}

// Policy gives the policy as it now stands.
func (r *Running) Policy() Policy {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.policy
}

// Edit changes the policy in place, as an update from a policy source does. Its
// cooldown goes on, and the target hears of it at the next evaluation. The
// driver cannot change in this way.
func (r *Running) Edit(change func(*Policy)) {
	r.agent.mu.Lock()
	defer r.agent.mu.Unlock()
	r.apply(change)
	select {
	case r.edited <- struct{}{}:
	default:
	}
}

// SetMax edits the policy's max, of which no plugin is told.
func (r *Running) SetMax(most int) { r.Edit(func(p *Policy) { p.Max = most }) }

// Rename loads the changed policy under a new name, which is how a policy file
// is edited without a restart. The old one stops, and the new one starts at once
// with no cooldown. It also starts a policy that was stopped. change may be nil.
func (r *Running) Rename(change func(*Policy)) {
	r.agent.mu.Lock()
	defer r.agent.mu.Unlock()
	r.stop()
	if change != nil {
		r.apply(change)
	}
	if !slices.Contains(r.agent.policies, r) {
		r.agent.policies = append(r.agent.policies, r)
	}
	r.start()
}

// apply changes a copy, since an evaluation may be using the original.
func (r *Running) apply(change func(*Policy)) {
	p := r.Policy()
	p.Target, p.Checks = maps.Clone(p.Target), slices.Clone(p.Checks)
	for i := range p.Checks {
		p.Checks[i].Config = maps.Clone(p.Checks[i].Config)
	}
	change(&p)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.policy = p
}

// Status gives the target's latest answer.
func (r *Running) Status() sdk.TargetStatus {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status
}

// Err gives the first error that Status or a strategy has returned. A
// Status that misses its deadline is one.
func (r *Running) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// Scales gives every call of Scale so far.
func (r *Running) Scales() []Scale {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.scales)
}

// Action gives the latest answer of a check's strategy.
func (r *Running) Action(check int) sdk.ScalingAction {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.actions[check]
}
