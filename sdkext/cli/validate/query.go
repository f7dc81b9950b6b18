package validate

import (
	"fmt"
	"strings"

	"github.com/hashicorp/nomad-autoscaler/plugins"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/agentfiles"
)

func (v *Setup) isShortQuery(c agentfiles.Check) bool {
	apm := v.Agent.Plugin(sdk.PluginTypeAPM, c.Source)
	return apm != nil && apm.Driver == plugins.InternalAPMNomad && strings.Contains(c.Query, "_") && !strings.Contains(c.Query, "/")
}

// ExpandedQuery does for a pool of nodes what the agent's policy package does,
// which cannot be imported without every cloud's SDK.
func (v *Setup) ExpandedQuery(p *Policy, c agentfiles.Check) string {
	if block := (sdk.ScalingPolicyTarget{Config: p.Target.Values}); v.isShortQuery(c) && block.IsNodePoolTarget() {
		return fmt.Sprintf("node_%s/%s/class", c.Query, p.Target.Values[sdk.TargetConfigKeyClass])
	}
	return c.Query
}
