package agentfiles

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/hashicorp/nomad-autoscaler/plugins"
	"github.com/hashicorp/nomad-autoscaler/sdk"
)

// Policy is a scaling block that has a target.
type Policy struct {
	Block
	Name     string
	Enabled  bool
	Min, Max int64
	// BoundsKnown is unset if a template supplies Min or Max.
	BoundsKnown bool
	// Scheduled is set if the policy is evaluated only at certain times.
	Scheduled bool
	Target    Use
	Checks    []Check

	timing Timing
}

// Check is a check block that has a strategy.
type Check struct {
	Block
	Name, Source, Query string
	// VoteGroup is the check's group key.
	VoteGroup          string
	Instant, Scheduled bool
	Strategy           Use
}

// Use is a policy's target or strategy block.
type Use struct {
	// Name is that of one of the agent's blocks.
	Name string
	Keys
}

func (f *Files) addPolicies(root Block) {
	var decoded sdk.FileDecodeScalingPolicies
	if f.failed(root.File, gohcl.DecodeBody(root.body, nil, &decoded)) {
		return
	}
	earlier := map[string]*Policy{}
	for i, b := range root.blocks("scaling", "name") {
		p := f.policy(b, decoded.ScalingPolicies[i])
		if p == nil {
			f.Broken++
			continue
		}
		if lost := earlier[p.Name]; lost != nil {
			f.Findings.Add(Error, p.Position, "the agent drops the policy of the same name at %s", lost.Position)
			f.Policies = slices.DeleteFunc(f.Policies, func(other *Policy) bool { return other == lost })
		}
		earlier[p.Name], f.Policies = p, append(f.Policies, p)
	}
}

func (f *Files) policy(scaling Block, decoded *sdk.FileDecodeScalingPolicy) *Policy {
	if decoded.Doc == nil || decoded.Doc.Target == nil {
		f.Findings.Add(Error, scaling.Position, "a scaling block needs a policy block with a target block in it")
		return nil
	}
	doc, target := scaling.blocks("policy")[0], decoded.Doc.Target
	p := &Policy{
		Block: scaling, Name: decoded.Name, Enabled: decoded.Enabled || scaling.templated("enabled"), Min: decoded.Min, Max: decoded.Max,
		BoundsKnown: !scaling.templated("min") && !scaling.templated("max"), Scheduled: decoded.Doc.Schedule != nil,
		Target: Use{target.Name, keysOfBody(doc.blocks("target", "name")[0], target.Config)},
		timing: Timing{doc.duration("evaluation_interval"), doc.duration("cooldown"), doc.duration("cooldown_on_scale_up")},
	}
	// A bad duration costs the whole file, even in a policy that is disabled.
	f.checkDurations(doc, "cooldown", "cooldown_on_scale_up", "evaluation_interval")
	for i, b := range doc.blocks("check", "name") {
		check := decoded.Doc.Checks[i]
		f.checkDurations(b, "query_window_offset")
		if check.QueryWindowHCL != "instant" {
			f.checkDurations(b, "query_window")
		} else if p.Enabled {
			f.checkInstantQuery(b, check.Strategy)
		}
		if check.Strategy != nil {
			p.Checks = append(p.Checks, Check{
				Block: b, Name: check.Name, Source: cmp.Or(check.Source, plugins.InternalAPMNomad), Query: check.Query,
				VoteGroup: check.Group, Instant: check.QueryWindowHCL == "instant", Scheduled: check.Schedule != nil,
				Strategy: Use{check.Strategy.Name, keysOfBody(b.blocks("strategy", "name")[0], check.Strategy.Config)},
			})
		}
	}

	switch {
	case !scaling.Has("enabled"):
		f.Findings.Add(Warning, scaling.Position, "the agent ignores a policy that does not say enabled = true")
	case p.Enabled:
		if p.BoundsKnown && (p.Min < 0 || p.Min > p.Max) {
			f.Findings.Add(Error, scaling.Locate("min"), "min = %d: expected from 0 to max, which is %d", p.Min, p.Max)
		}
		decoded.Type = cmp.Or(decoded.Type, sdk.ScalingPolicyTypeCluster)
		if !leavesRulesOpen(decoded.Doc) {
			f.addAgentErrors(doc.Position, decoded.Translate().Validate())
		}
	}
	return p
}

// leavesRulesOpen reports whether a template supplies a value that the agent's
// validator judges. That names no line, so its findings could not be told apart.
func leavesRulesOpen(doc *sdk.FileDecodePolicyDoc) bool {
	open := IsTemplated(doc.OnCheckError, fmt.Sprint(doc.Schedule))
	for _, check := range doc.Checks {
		open = open || IsTemplated(check.OnError, fmt.Sprint(check.Schedule))
	}
	return open
}

func (f *Files) checkInstantQuery(check Block, strategy *sdk.ScalingPolicyStrategy) {
	if strategy == nil || strategy.Name != plugins.InternalStrategyThreshold {
		return
	}
	written := strategy.Config["within_bounds_trigger"]
	if trigger, err := strconv.Atoi(written); (err != nil || trigger != 1) && !IsTemplated(written) {
		f.Findings.Add(Error, check.Locate("query_window"), "an instant query needs within_bounds_trigger = 1 in its threshold block")
	}
}
