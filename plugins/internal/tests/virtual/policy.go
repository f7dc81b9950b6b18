package virtual

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"
)

// Policy is a cluster scaling policy.
type Policy struct {
	Driver string
	Target map[string]string
	// Max defaults to 100,000, and Interval to 10 s. Cooldown defaults to none.
	Min, Max           int
	Interval, Cooldown time.Duration
	Checks             []Check
}

// Check is one check of a policy.
type Check struct {
	// Strategy is "pass-through", "target-value" or "capacity-aware".
	Strategy string
	Config   map[string]string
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
	agent  *Agent
	policy Policy
	stop   context.CancelFunc

	mu      sync.Mutex
	status  sdk.TargetStatus
	err     error
	scales  []Scale
	actions map[int]sdk.ScalingAction
}

// Run loads a policy.
func (a *Agent) Run(p Policy) *Running {
	a.mu.Lock()
	defer a.mu.Unlock()
	r := &Running{agent: a, policy: p, actions: map[int]sdk.ScalingAction{}}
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

// Status gives the target's latest answer.
func (r *Running) Status() sdk.TargetStatus {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status
}

// Err gives the first error that Status or a strategy has returned.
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
