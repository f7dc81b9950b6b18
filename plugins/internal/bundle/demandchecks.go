package bundle

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad-autoscaler/plugins"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/query"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/agentfiles"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/validate"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

const (
	keyQuery = "query"

	// A cooldown within either of these costs a wave little beside its boot.
	harmlessCooldown    = 30 * time.Second
	harmlessEvaluations = 3
)

// makesQuery is false for the agent's own fixed-value, for which it asks no APM.
func makesQuery(c agentfiles.Check) bool {
	return c.Strategy.Name != plugins.InternalStrategyFixedValue && !agentfiles.IsTemplated(c.Query)
}

func checkDemandQuery(v *validate.Setup, _ *validate.Policy, c agentfiles.Check) {
	if !makesQuery(c) {
		return
	}
	at := c.Locate(keyQuery)
	q, warnings, err := query.Parse(c.Query)
	for _, err := range settings.Split(err) {
		v.Add(failure, at, "%v", err)
	}
	for _, w := range warnings {
		severity := warning
		if strings.HasPrefix(w.Message, "unknown key") {
			severity = failure
		}
		v.Add(severity, at, "in the query: %s", w.Message)
	}
	switch mode := v.ModeOf(c); {
	case err != nil || mode == "":
	case q.Metric == query.NodesNeeded && mode != plugins.InternalStrategyPassThrough:
		v.Add(failure, c.Strategy.Locate("mode"), "%s is a count, and mode %s would not take it for one; use pass-through, or ask for metric=%s",
			q.Metric, mode, query.CPUPercent)
	case q.Metric != query.NodesNeeded && mode == plugins.InternalStrategyPassThrough:
		v.Add(failure, c.Strategy.Locate("mode"), "%s is a percentage, and pass-through would take it for a count; use target-value, or ask for metric=%s",
			q.Metric, query.NodesNeeded)
	}
}

func checkDemandPolicies(v *validate.Setup) {
	groups := groupsOf(v)
	for _, p := range v.Policies {
		countsNodes := false
		for _, c := range p.Using(query.Driver) {
			q, _, err := query.Parse(c.Query)
			if err != nil || !makesQuery(c) {
				continue
			}
			checkQueriedGroup(v, p, c, q, groups)
			if q.Metric == query.NodesNeeded && v.ModeOf(c) == plugins.InternalStrategyPassThrough {
				countsNodes = true
				checkSparesWork(v, p, c)
			}
		}
		if countsNodes {
			checkCooldowns(v, p)
		}
	}
}

func checkQueriedGroup(v *validate.Setup, p *validate.Policy, c agentfiles.Check, q query.Query, groups map[string]*validate.Policy) {
	switch at := c.Locate(keyQuery); {
	case q.Group == "" && q.Metric == query.NodesNeeded && !p.Foreign && p.Group.Name != "":
		v.Add(failure, at, "the query and the target would disagree on the count, as when a node is cordoned; add group=%s", p.Group.Name)
	case q.Group == "":
	case groups[q.Group] == nil:
		missingGroup(v, p, at, "the query's group", q.Group, slices.Sorted(maps.Keys(groups)))
	case c.Strategy.Has(keyChain):
		v.Add(failure, at, "a chain must measure the nodes of all its members, and the query has only those of group %q; "+
			"drop the chain and give each policy's query its own group and a priority", q.Group)
	case q.Metric == query.NodesNeeded && q.Group != p.Group.Name && (p.Group.Name != "" || p.Foreign):
		v.Add(failure, at, "the query counts the nodes of group %q, which this policy's target does not scale", q.Group)
	}
}

// checkSparesWork looks for a scale-in that is not told to take only empty nodes.
func checkSparesWork(v *validate.Setup, p *validate.Policy, c agentfiles.Check) {
	selector := p.Target.Values[sdk.TargetConfigNodeSelectorStrategy]
	aware := slices.ContainsFunc(awareChecks(p), func(a awareCheck) bool { return a.Position == c.Position })
	if aware && !p.Foreign || strings.HasPrefix(strings.ToLower(selector), sdk.TargetNodeSelectorStrategyEmpty) || agentfiles.IsTemplated(selector) {
		return
	}
	remedy := "set node_selector_strategy = \"" + sdk.TargetNodeSelectorStrategyEmptyIgnoreSystemJobs + "\""
	if !p.Foreign {
		remedy = "use the capacity-aware strategy, or " + remedy
	}
	v.Add(warning, c.Strategy.Position, "%s leaves out only empty nodes, but a scale-in may drain one that has work; %s", query.NodesNeeded, remedy)
}

func checkCooldowns(v *validate.Setup, p *validate.Policy) {
	t := v.Agent.TimingOf(p.Policy)
	limit := max(harmlessCooldown, harmlessEvaluations*t.Interval.Value)
	for _, cooldown := range slices.Compact([]agentfiles.Duration{t.CooldownOnScaleUp, t.Cooldown}) {
		after := "each launch"
		if cooldown != t.CooldownOnScaleUp {
			after = "a scale-in"
		}
		advice := "waiting work gets no nodes for %s after " + after + "; nodes on their way are already counted, and idle_delay paces scale-ins, so set %s to %s or less"
		switch {
		case cooldown.Value <= limit || t.Interval.Templated:
		case cooldown.Key == "cooldown" || cooldown.Key == "cooldown_on_scale_up":
			v.Add(warning, cooldown.Position, advice, cooldown.Value, cooldown.Key, limit)
		case v.AgentKnown:
			v.Add(warning, p.Position, "with the agent's default cooldown, "+advice, cooldown.Value, "cooldown", limit)
		default:
			v.Add(warning, p.Position, "unless the agent has a default_cooldown, "+advice, cooldown.Value, "cooldown", limit)
		}
	}
}
