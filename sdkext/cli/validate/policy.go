package validate

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/agentfiles"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/target"
)

const (
	keyGroup   = "capacity_group"
	keyChain   = "chain"
	keyDryRun  = "dry-run"
	poolPrefix = "pool_"

	// standIn is the value of a key that must be in an agent's block which was
	// not given, so that the pools can still be compared with each other.
	standIn = "set-by-the-agent"
)

// Policy is a policy with what the plugins make of it.
type Policy struct {
	*agentfiles.Policy
	// Plugin is the agent's block for the target. It and driver are nil unless
	// the target is known to be ours.
	Plugin *agentfiles.Plugin
	driver *provider.Driver
	// Group has no name if that could not be made out.
	Group target.Group
	// Foreign is set if the target is known not to be ours.
	Foreign bool
	dryRun  bool
	// poolsKnown is set if Group has all of the policy's pools, and templated
	// if a job's template supplies some key of the target.
	poolsKnown, templated bool
	// missing has a stand-in for each key that the pools need from an agent's
	// block that was not given.
	missing map[string]string
	// uses has the checks that use each of the other plugins, by driver.
	uses map[string][]agentfiles.Check
}

// Using gives the checks whose source or strategy is one of Plugins.Others.
func (p *Policy) Using(driver string) []agentfiles.Check { return p.uses[driver] }

func (v *Setup) checkPolicy(written *agentfiles.Policy) *Policy {
	p := &Policy{Policy: written, missing: map[string]string{}, uses: map[string][]agentfiles.Check{}}
	p.dryRun = settings.New(p.Target.Values).Bool(keyDryRun)
	v.checkTarget(p)
	if agentfiles.IsTemplated(p.Group.Name) {
		p.Group.Name = ""
	}
	v.checkVotes(p)
	for _, c := range p.Checks {
		source := v.resolve(sdk.PluginTypeAPM, c.Source, c.Locate("source"))
		v.checkNomadQuery(p, c)
		v.checkMode(c)
		strategy := v.resolve(sdk.PluginTypeStrategy, c.Strategy.Name, c.Strategy.Position)
		if strategy == nil && !v.AgentKnown {
			v.Add(unchecked, c.Strategy.Position, "strategy %q: only the agent's file says which driver that is", c.Strategy.Name)
		}
		v.checkUse(p, c, source)
		v.checkUse(p, c, strategy)
	}
	return p
}

func (v *Setup) checkUse(p *Policy, c agentfiles.Check, block *agentfiles.Plugin) {
	if block == nil {
		return
	}
	if plugin := v.plugins.other(block.Driver); plugin != nil {
		p.uses[plugin.Name] = append(p.uses[plugin.Name], c)
		plugin.CheckUse(v, p, c)
	}
}

// resolve finds the agent's block that a policy names. Without the agent's
// files, a block that is named after one of our drivers is taken to be one.
func (v *Setup) resolve(kind, name string, at agentfiles.Position) *agentfiles.Plugin {
	if plugin := v.Agent.Plugin(kind, name); plugin != nil {
		return plugin
	}
	if !v.AgentKnown {
		if v.plugins.KindOf(name) == kind {
			return &agentfiles.Plugin{Kind: kind, Name: name, Driver: name}
		}
		return nil
	}
	var names []string
	for _, plugin := range v.Agent.Plugins {
		if plugin.Kind == kind {
			names = append(names, plugin.Name)
		}
	}
	v.Add(failure, at, "the agent has no %s block named %.80q; the nearest is %q", kind, name, settings.Nearest(name, names))
	return nil
}

func (v *Setup) checkTarget(p *Policy) {
	plugin := v.resolve(sdk.PluginTypeTarget, p.Target.Name, p.Target.Position)
	if plugin == nil {
		if !v.AgentKnown {
			v.Add(unchecked, p.Target.Position, "target %q: only the agent's file says which driver that is", p.Target.Name)
		}
		p.Group.Name = strings.TrimSpace(p.Target.Values[keyGroup])
		return
	}
	if p.driver = v.plugins.target(plugin.Driver); p.driver == nil {
		p.Foreign = true
		return
	}
	p.Plugin = plugin

	block := WithoutSecrets(p.Target.Values)
	group, warnings, err := target.CheckPolicy(*p.driver, plugin.Values, block)
	v.addWarnings(p.Target.Keys, warnings)
	for _, err := range settings.Split(err) {
		v.addTargetError(p, err)
	}
	if len(p.missing) > 0 && len(plugin.Values) == 0 {
		group, _, err = target.CheckPolicy(*p.driver, p.missing, block) // Its errors are among those above.
	}
	p.poolsKnown = err == nil
	p.templated = agentfiles.IsTemplated(slices.Collect(maps.Values(block))...)
	if p.Group = group; !v.AgentKnown && !p.Target.Has(keyGroup) {
		p.Group.Name = ""
	}
}

// addTargetError puts a bad value where it is written: in a pool line, in the
// target block or among the agent's defaults.
func (v *Setup) addTargetError(p *Policy, err error) {
	bad, ok := errors.AsType[*settings.Error](err)
	if !ok {
		v.Add(failure, p.Target.Position, "%v", err)
		return
	}
	bare := &settings.Error{Key: bad.Key, Value: bad.Value, Expected: bad.Expected}
	inheritable := bad.Key == keyGroup || slices.Contains(p.driver.PoolKeys, bad.Key)
	switch {
	case poolLineSets(p.Target.Values[bad.Within], bad.Key):
		v.Add(failure, p.Target.Locate(bad.Within), "%v", bad)
	case p.Target.Has(bad.Key):
		v.Add(failure, p.Target.Locate(bad.Key), "%v", bare)
	case p.Plugin.Has(bad.Key):
		v.Add(failure, p.Plugin.Locate(bad.Key), "%v", bare)
	case inheritable && !v.AgentKnown:
		p.missing[bad.Key] = standIn
		v.Add(unchecked, p.Target.Position, "%s is not set here, so it must be in the agent's target block, which was not read", bad.Key)
	default:
		v.Add(failure, p.Target.Locate(bad.Within), "%v", bad)
	}
}

var keyInPoolLine = regexp.MustCompile(`([\w-]+)\s*=`)

func poolLineSets(line, key string) bool {
	return slices.ContainsFunc(keyInPoolLine.FindAllStringSubmatch(line, -1), func(found []string) bool {
		return strings.EqualFold(found[1], key)
	})
}
