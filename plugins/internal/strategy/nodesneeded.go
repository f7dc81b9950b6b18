package strategy

import (
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// markNodesNeeded adapts an action that rests on nomad-demand's nodes_needed.
// That count leaves out only empty nodes, so the target must take no others.
func (e *evaluation) markNodesNeeded(action *sdk.ScalingAction) {
	action.Canonicalize()
	if action.Direction == sdk.ScaleDirectionNone {
		// The agent applies min and max only to an action with a direction, and an
		// empty group with no work would never have one.
		action.Direction, action.Count = sdk.ScaleDirectionUp, int64(e.count)
		if action.Reason == "" {
			action.Reason = "the group has the nodes that it needs"
		}
	}
	action.Meta[ledger.MetaOnlyEmpty] = action.Count
}
