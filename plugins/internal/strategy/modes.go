package strategy

import (
	"github.com/hashicorp/go-hclog"
	fixedvalue "github.com/hashicorp/nomad-autoscaler/plugins/builtin/strategy/fixed-value/plugin"
	passthrough "github.com/hashicorp/nomad-autoscaler/plugins/builtin/strategy/pass-through/plugin"
	targetvalue "github.com/hashicorp/nomad-autoscaler/plugins/builtin/strategy/target-value/plugin"
	threshold "github.com/hashicorp/nomad-autoscaler/plugins/builtin/strategy/threshold/plugin"
	"github.com/hashicorp/nomad-autoscaler/plugins/strategy"
	"github.com/hashicorp/nomad-autoscaler/sdk"
)

const (
	targetValue   = "target-value"
	thresholdMode = "threshold"
)

// mode is one of the agent's own strategies, so that its keys and results carry over.
type mode struct {
	create func(hclog.Logger) strategy.Strategy
	keys   []string
	// absolute is set if the demand is not worked out from the present count.
	absolute bool
}

var modes = map[string]mode{
	targetValue:    {targetvalue.NewTargetValuePlugin, []string{"target", "threshold", "max_scale_up", "max_scale_down"}, false},
	"pass-through": {passthrough.NewPassThroughPlugin, []string{"max_scale_up", "max_scale_down"}, true},
	thresholdMode:  {threshold.NewThresholdPlugin, []string{"upper_bound", "lower_bound", "delta", "percentage", "value", "within_bounds_trigger"}, false},
	"fixed-value":  {fixedvalue.NewFixedValuePlugin, []string{"value"}, true},
}

// run gives the mode's action for a count, or nil if it has no metrics to judge by.
func (m mode) run(log hclog.Logger, eval *sdk.ScalingCheckEvaluation, count int) (*sdk.ScalingAction, error) {
	own := *eval
	own.Action = &sdk.ScalingAction{}
	result, err := m.create(log).Run(&own, int64(count))
	if result == nil {
		return nil, err
	}
	return result.Action, err
}

// demandOf gives the count that an action stands for.
func demandOf(action *sdk.ScalingAction, count int) int {
	if action.Direction == sdk.ScaleDirectionNone {
		return count
	}
	return int(min(max(action.Count, 0), Unbounded))
}
