package validate

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad-autoscaler/plugins"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/agentfiles"
)

// nodeQuery is all that the Nomad APM can say of nodes. It reads the middle
// part as a class, whatever the last part says.
var nodeQuery = regexp.MustCompile(`^node_percentage-allocated_(?:cpu|memory)/([^/]*)/(.*)$`)

// asksNomad is false for fixed-value, for which the agent makes no query.
func (v *Setup) asksNomad(c agentfiles.Check) bool {
	apm := v.Agent.Plugin(sdk.PluginTypeAPM, c.Source)
	return apm != nil && apm.Driver == plugins.InternalAPMNomad && c.Strategy.Name != plugins.InternalStrategyFixedValue
}

func (v *Setup) isShortQuery(c agentfiles.Check) bool {
	return v.asksNomad(c) && strings.Contains(c.Query, "_") && !strings.Contains(c.Query, "/")
}

// ExpandedQuery does for a pool of nodes what the agent's policy package does,
// which cannot be imported without every cloud's SDK.
func (v *Setup) ExpandedQuery(p *Policy, c agentfiles.Check) string {
	if block := (sdk.ScalingPolicyTarget{Config: p.Target.Values}); v.isShortQuery(c) && block.IsNodePoolTarget() {
		return fmt.Sprintf("node_%s/%s/class", c.Query, p.Target.Values[sdk.TargetConfigKeyClass])
	}
	return c.Query
}

// measuredClass gives the class of nodes that a check asks the Nomad APM about, or "".
func (v *Setup) measuredClass(p *Policy, c agentfiles.Check) string {
	if parts := nodeQuery.FindStringSubmatch(v.ExpandedQuery(p, c)); parts != nil && v.asksNomad(c) {
		return parts[1]
	}
	return ""
}

// narrowedBy gives the target's keys that choose among the nodes of its class.
func (p *Policy) narrowedBy() []string {
	return slices.DeleteFunc([]string{sdk.TargetConfigKeyDatacenter, sdk.TargetConfigKeyNodePool}, func(key string) bool {
		return !p.Target.Has(key)
	})
}

func (v *Setup) checkNomadQuery(p *Policy, c agentfiles.Check) {
	if !v.asksNomad(c) {
		return
	}
	if c.Instant {
		v.Add(failure, c.Locate("query_window"), "the Nomad APM refuses an instant query, so every evaluation fails")
	}
	target, query := sdk.ScalingPolicyTarget{Config: p.Target.Values}, v.ExpandedQuery(p, c)
	if target.IsJobTaskGroupTarget() || strings.HasPrefix(query, "taskgroup_") {
		return
	}
	at, class, parts := c.Locate("query"), p.Target.Values[sdk.TargetConfigKeyClass], nodeQuery.FindStringSubmatch(query)
	switch {
	case v.isShortQuery(c) && !target.IsNodePoolTarget():
		if !p.Foreign {
			v.Add(failure, at, "the agent expands a short query only for a target block with node_class")
		}
	case parts == nil:
		v.Add(failure, at, `query = %.80q: expected "percentage-allocated_cpu" or "percentage-allocated_memory", `+
			`or the same as "node_QUERY/CLASS/class", which is all that the Nomad APM knows of nodes`, c.Query)
	case parts[1] == "":
		v.Add(failure, at, "the query needs node_class in the target block: it asks for an empty class, which no node has, so every evaluation fails")
	case parts[2] != "class":
		v.Add(warning, at, "the Nomad APM selects nodes only by class, and takes %.80q for one", parts[1])
	case c.Strategy.Has(keyChain) || class == "":
		// The members of a chain measure their nodes together.
	case parts[1] != class:
		if !agentfiles.IsTemplated(class) {
			v.Add(warning, at, "the query measures the class %.80q, but the target scales %.80q", parts[1], class)
		}
	case len(p.narrowedBy()) > 0:
		keys := strings.Join(p.narrowedBy(), " and ")
		v.Add(warning, at, "the query measures the class in every %s, and ignores the target's %s", keys, keys)
	}
}

// checkEmptyPool looks for a policy that can remove the last node which its
// own query needs. One failed query fails the whole evaluation, whatever on_error says.
func (v *Setup) checkEmptyPool(p *Policy) {
	class := p.Target.Values[sdk.TargetConfigKeyClass]
	measures := func(c agentfiles.Check) bool { return v.measuredClass(p, c) == class && !c.Scheduled }
	keepsNodes := func(c agentfiles.Check) bool {
		return v.ModeOf(c) == plugins.InternalStrategyFixedValue && c.Strategy.Values["value"] != "0"
	}
	if p.Min > 0 || !p.BoundsKnown || p.dryRun || class == "" || !slices.ContainsFunc(p.Checks, measures) ||
		slices.ContainsFunc(p.Checks, keepsNodes) || !v.movesOf(p.Checks...).down {
		return
	}
	sharing := slices.DeleteFunc(slices.Clone(v.Policies), func(other *Policy) bool {
		return other == p || other.dryRun || other.Target.Values[sdk.TargetConfigKeyClass] != class
	})
	chained := slices.ContainsFunc(p.Checks, func(c agentfiles.Check) bool { return c.Strategy.Has(keyChain) })
	if chained && len(sharing) == 0 || slices.ContainsFunc(sharing, func(other *Policy) bool { return other.Min > 0 || !other.BoundsKnown }) {
		return
	}
	// Nodes of the class that this policy does not scale would keep the query working.
	severity := failure
	if len(p.narrowedBy()) > 0 || !v.AllRead {
		severity = warning
	}
	v.Add(severity, p.Locate("min"), "with min = 0 the pool can empty for good: the Nomad APM fails on a class that has no node, "+
		"and the policy never grows again; set min = 1, or use another APM such as nomad-demand")
}
