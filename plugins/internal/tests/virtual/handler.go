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
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/strategy"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/target"
)

// handler evaluates a policy as the agent's handler does. That one cannot be
// imported without the SDK of every cloud that the agent supports.
type handler struct {
	*Running
	block      map[string]string
	target     *target.Plugin
	strategies map[string]agentstrategy.Runner

	// busy is set from a call of Scale to the end of its cooldown.
	busy atomic.Bool
}

func (r *Running) start() {
	interval := cmp.Or(r.policy.Interval, 10*time.Second)
	h := &handler{
		Running: r, block: maps.Clone(r.policy.Target), target: r.agent.target(r.policy.Driver),
		strategies: map[string]agentstrategy.Runner{
			strategy.Name:  r.agent.process.strategy,
			"pass-through": passthrough.NewPassThroughPlugin(hclog.NewNullLogger()),
			"target-value": targetvalue.NewTargetValuePlugin(hclog.NewNullLogger()),
		},
	}
	h.block[shared.PluginConfigKeyGRPCTimeout] = (interval * 3 / 4).String()
	var ctx context.Context
	ctx, r.stop = context.WithCancel(r.agent.process.ctx)
	go h.run(ctx, interval)
}

func (h *handler) run(ctx context.Context, interval time.Duration) {
	if h.askStatus(ctx) == nil {
		return
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			h.evaluate(ctx)
		}
	}
}

func (h *handler) askStatus(ctx context.Context) *sdk.TargetStatus {
	status, err := h.target.Status(maps.Clone(h.block))
	if ctx.Err() != nil {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.err = cmp.Or(h.err, err); err == nil {
		h.status = *status
	}
	return status
}

func (h *handler) evaluate(ctx context.Context) {
	status := h.askStatus(ctx)
	if status == nil || !status.Ready {
		return
	}
	var winner *sdk.ScalingAction
	for i, check := range h.policy.Checks {
		value := check.Metric()
		if math.IsNaN(value) || math.IsInf(value, 0) {
			return
		}
		action := h.runCheck(i, value, status.Count)
		action.CapCount(int64(h.policy.Min), int64(cmp.Or(h.policy.Max, 100_000)))
		winner = sdk.PreemptScalingAction(winner, &action)
	}
	if winner != nil && winner.Direction != sdk.ScaleDirectionNone && winner.Count != status.Count && h.busy.CompareAndSwap(false, true) {
		go h.scale(*winner)
	}
}

func (h *handler) runCheck(i int, value float64, count int64) sdk.ScalingAction {
	check := h.policy.Checks[i]
	result, err := h.strategies[check.Strategy].Run(&sdk.ScalingCheckEvaluation{
		Check:   &sdk.ScalingPolicyCheck{Name: strconv.Itoa(i), Strategy: &sdk.ScalingPolicyStrategy{Name: check.Strategy, Config: check.Config}},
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

func (h *handler) scale(action sdk.ScalingAction) {
	if h.block["dry-run"] == "true" {
		action.SetDryRun()
	}
	// On its way to a plugin, Meta passes through JSON.
	sent, err := shared.ScalingActionToProto(action)
	if err == nil {
		action, err = shared.ProtoToScalingAction(sent)
	}
	at := time.Now()
	if err == nil {
		err = h.target.Scale(action, maps.Clone(h.block))
	}
	h.mu.Lock()
	h.scales = append(h.scales, Scale{at, action, err})
	h.mu.Unlock()

	if err != nil || h.policy.Cooldown == 0 {
		h.busy.Store(false)
		return
	}
	time.AfterFunc(h.policy.Cooldown, func() { h.busy.Store(false) })
}
