package nodes

import (
	"errors"
	"math"
	"strconv"

	"github.com/hashicorp/nomad-autoscaler/sdk"
	"github.com/hashicorp/nomad-autoscaler/sdk/helper/scaleutils"
	"github.com/hashicorp/nomad-autoscaler/sdk/helper/scaleutils/nodepool"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

// Keys are the stock targets' keys for finding, choosing and draining nodes.
var Keys = []string{
	sdk.TargetConfigKeyClass, sdk.TargetConfigKeyDatacenter, sdk.TargetConfigKeyNodePool,
	sdk.TargetConfigKeyDrainDeadline, sdk.TargetConfigKeyIgnoreSystemJobs, sdk.TargetConfigKeyNodePurge,
	sdk.TargetConfigNodeSelectorStrategy, scaleutils.XNodeFilterOptionIgnoreInit,
	scaleutils.XNodeFilterOptionIgnoreDrain, scaleutils.XNodeFilterOptionIgnoreIneligible,
}

// Policy is what a target block says about nodes.
type Policy struct {
	Drain    inventory.DrainTerms
	Selector string

	pool         nodepool.ClusterNodePoolIdentifier
	filter       *scaleutils.NodeFilterOptions
	takeCordoned bool
}

// ParsePolicy reads a target block, with the stock targets' defaults but for the deadline.
func ParsePolicy(block map[string]string) (*Policy, error) {
	b := settings.New(block, map[string]string{scaleutils.XNodeFilterOptionIgnoreIneligible: "true"})
	p := &Policy{
		Drain: inventory.DrainTerms{
			Deadline:         b.Duration(sdk.TargetConfigKeyDrainDeadline, 0, math.MinInt64),
			DeadlineSet:      b.String(sdk.TargetConfigKeyDrainDeadline) != "",
			IgnoreSystemJobs: b.Bool(sdk.TargetConfigKeyIgnoreSystemJobs),
			Purge:            b.Bool(sdk.TargetConfigKeyNodePurge),
		},
		Selector: b.Keyword(sdk.TargetConfigNodeSelectorStrategy, sdk.TargetNodeSelectorStrategyLeastBusy,
			sdk.TargetNodeSelectorStrategyLeastBusy, sdk.TargetNodeSelectorStrategyNewestCreateIndex,
			sdk.TargetNodeSelectorStrategyOldestCreateIndex, sdk.TargetNodeSelectorStrategyEmpty,
			sdk.TargetNodeSelectorStrategyEmptyIgnoreSystemJobs),
		takeCordoned: b.Bool(scaleutils.XNodeFilterOptionIgnoreIneligible),
	}

	p.Drain.OnlyEmpty = p.Selector == sdk.TargetNodeSelectorStrategyEmpty || p.Selector == sdk.TargetNodeSelectorStrategyEmptyIgnoreSystemJobs

	var err error
	if p.pool, err = nodepool.NewClusterNodePoolIdentifier(block); err != nil {
		b.Reject(sdk.TargetConfigKeyClass, "at least one of node_class, datacenter and node_pool")
	}
	filter := map[string]string{}
	for _, key := range []string{scaleutils.XNodeFilterOptionIgnoreInit, scaleutils.XNodeFilterOptionIgnoreDrain} {
		filter[key] = strconv.FormatBool(b.Bool(key))
	}
	p.filter, err = scaleutils.NewNodeFilterOptions(filter)
	return p, errors.Join(b.Err(), err)
}
