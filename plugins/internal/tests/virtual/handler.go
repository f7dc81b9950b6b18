package virtual

import (
	"cmp"
	"context"
	"maps"
	"math"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	passthrough "github.com/hashicorp/nomad-autoscaler/plugins/builtin/strategy/pass-through/plugin"
	targetvalue "github.com/hashicorp/nomad-autoscaler/plugins/builtin/strategy/target-value/plugin"
	"github.com/hashicorp/nomad-autoscaler/plugins/shared"
	agentstrategy "github.com/hashicorp/nomad-autoscaler/plugins/strategy"
	agenttarget "github.com/hashicorp/nomad-autoscaler/plugins/target"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/strategy"
)

// handler evaluates a policy as the agent's handler does. That one cannot be
// imported without the SDK of every cloud that the agent supports.
type handler struct {
	*Running
	target     agenttarget.Controller
	apm        *demand.Plugin
	strategies map[string]agentstrategy.Runner

	// busy is set from a call of Scale to the end of its cooldown.
	busy atomic.Bool
}

func (r *Running) start() {
	h := &handler{
		Running: r, target: r.Policy().Plugin, apm: r.agent.apmFor(r.Policy()),
		strategies: map[string]agentstrategy.Runner{
			strategy.Name:  r.agent.process.strategy,
			"pass-through": passthrough.NewPassThroughPlugin(hclog.NewNullLogger()),
			"target-value": targetvalue.NewTargetValuePlugin(hclog.NewNullLogger()),
		},
	}
	if h.target == nil {
		h.target = r.agent.target(r.Policy().Driver)
	}
	var ctx context.Context
	ctx, r.stop = context.WithCancel(r.agent.process.ctx)
	r.edited = make(chan struct{}, 1)
	go h.run(ctx, r.Policy(), r.edited)
}

func (h *handler) run(ctx context.Context, first Policy, edited <-chan struct{}) {
	if h.askStatus(ctx, first) == nil {
		return
	}
	interval := first.interval()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-edited:
			if changed := h.Policy().interval(); changed != interval {
				interval = changed
				ticker.Reset(interval)
			}
		case <-ticker.C:
			h.evaluate(ctx, h.Policy())
		}
	}
}

func (h *handler) askStatus(ctx context.Context, p Policy) *sdk.TargetStatus {
	if ctx.Err() != nil {
		return nil
	}
	began := time.Now()
	status, err := h.target.Status(p.block())
	if ctx.Err() != nil {
		return nil
	}
	if time.Since(began) > p.statusDeadline() {
		status, err = nil, context.DeadlineExceeded
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.err = cmp.Or(h.err, err); err == nil {
		h.status = *status
	}
	return status
}

func (h *handler) evaluate(ctx context.Context, p Policy) {
	status := h.askStatus(ctx, p)
	if status == nil || !status.Ready {
		return
	}
	var winner *sdk.ScalingAction
	for i, check := range p.Checks {
		value := h.measure(i, check)
		if math.IsNaN(value) || math.IsInf(value, 0) {
			return
		}
		action := h.runCheck(i, check, value, status.Count)
		action.CapCount(int64(p.Min), int64(cmp.Or(p.Max, 100_000)))
		winner = sdk.PreemptScalingAction(winner, &action)
	}
	if winner != nil && winner.Direction != sdk.ScaleDirectionNone && winner.Count != status.Count && h.busy.CompareAndSwap(false, true) {
		go h.scale(p, *winner)
	}
}

func (h *handler) runCheck(i int, check Check, value float64, count int64) sdk.ScalingAction {
	result, err := h.strategies[check.Strategy].Run(&sdk.ScalingCheckEvaluation{
		Check: &sdk.ScalingPolicyCheck{
			Name: strconv.Itoa(i), Query: check.Query, Strategy: &sdk.ScalingPolicyStrategy{Name: check.Strategy, Config: check.Config},
		},
		Metrics: sdk.TimestampedMetrics{{Timestamp: time.Now(), Value: value}},
		Action:  &sdk.ScalingAction{},
	}, count)

	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil {
		h.err = cmp.Or(h.err, err)
		return sdk.ScalingAction{}
	}
	action := *result.Action
	h.actions[i], action.Meta = action, maps.Clone(action.Meta)
	return action
}

func (h *handler) scale(p Policy, action sdk.ScalingAction) {
	if p.Target["dry-run"] == "true" {
		action.SetDryRun()
	}
	// On its way to a plugin, Meta passes through JSON.
	sent, err := shared.ScalingActionToProto(action)
	if err == nil {
		action, err = shared.ProtoToScalingAction(sent)
	}
	at := time.Now()
	if err == nil {
		err = h.target.Scale(action, p.block())
	}
	h.mu.Lock()
	h.scales = append(h.scales, Scale{at, action, err})
	h.mu.Unlock()

	if err != nil || p.Cooldown == 0 {
		h.busy.Store(false)
		return
	}
	time.AfterFunc(p.Cooldown, func() { h.busy.Store(false) })
}
