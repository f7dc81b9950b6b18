package bundle

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/strategy"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/agentfiles"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/validate"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

const (
	keyGroup = "capacity_group"
	keyChain = "chain"

	failure   = agentfiles.Error
	warning   = agentfiles.Warning
	unchecked = agentfiles.Unchecked
)

var capacityAware = validate.Plugin{
	Kind: sdk.PluginTypeStrategy, Name: strategy.Name,
	CheckAgent: strategy.CheckAgent, CheckUse: checkStrategy, Mode: modeOf, CheckTogether: checkGroupsAndChains,
}

// awareCheck is a check that uses capacity-aware.
type awareCheck struct {
	agentfiles.Check
	strategy.Config
	// invalid is set if Config may lack its chain.
	invalid bool
}

func awareChecks(p *validate.Policy) []awareCheck {
	var checks []awareCheck
	for _, c := range p.Using(strategy.Name) {
		config, _, err := strategy.ParseConfig(validate.WithoutSecrets(c.Strategy.Values))
		checks = append(checks, awareCheck{Check: c, Config: config, invalid: err != nil})
	}
	return checks
}

func checkStrategy(v *validate.Setup, _ *validate.Policy, c agentfiles.Check) {
	_, warnings, err := strategy.ParseConfig(validate.WithoutSecrets(c.Strategy.Values))
	for _, w := range warnings {
		severity := warning
		if strings.HasPrefix(w.Message, "unknown key") {
			severity = failure
		}
		v.AddForKey(severity, c.Strategy.Locate(w.Key), "%s", w.Message)
	}
	v.AddErrors(c.Strategy.Keys, err)
}

func modeOf(block map[string]string) string {
	if config, _, err := strategy.ParseConfig(validate.WithoutSecrets(block)); err == nil {
		return config.Mode
	}
	return ""
}

func groupsOf(v *validate.Setup) map[string]*validate.Policy {
	groups := map[string]*validate.Policy{}
	for _, p := range v.Policies {
		if groups[p.Group.Name] == nil && p.Group.Name != "" {
			groups[p.Group.Name] = p
		}
	}
	return groups
}

func checkGroupsAndChains(v *validate.Setup) {
	groups := groupsOf(v)
	for _, p := range v.Policies {
		for _, c := range awareChecks(p) {
			checkOwnGroup(v, p, c)
			checkChain(v, p, c, groups)
		}
	}
}

func checkOwnGroup(v *validate.Setup, p *validate.Policy, c awareCheck) {
	switch at := c.Strategy.Locate(keyGroup); {
	case c.Group == "" || c.Group == p.Group.Name:
	case p.Foreign:
		v.Add(failure, at, "capacity_group = %.80q: target %q is not one of these plugins, and has no group", c.Group, p.Target.Name)
	case p.Group.Name != "":
		v.Add(failure, at, "capacity_group = %.80q: expected the group of this policy's target, which is %q", c.Group, p.Group.Name)
	case !v.AgentKnown:
		v.Add(unchecked, at, "that %.80q is the target's group, since the target block sets no capacity_group", c.Group)
	}
}

func missingMember(v *validate.Setup, p *validate.Policy, c awareCheck, name string, groups map[string]*validate.Policy) {
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(groups)), func(group string) bool { return group == c.Group })
	missingGroup(v, p, c.Strategy.Locate(keyChain), "chain member", name, others)
}

// missingGroup is an error only if the group can be nowhere else. what says how the policy uses it.
func missingGroup(v *validate.Setup, p *validate.Policy, at agentfiles.Position, what, name string, known []string) {
	hint := ""
	if nearest := settings.Nearest(name, known); nearest != "" {
		hint = "; the nearest group is " + nearest
	}
	unnamed := func(other *validate.Policy) bool { return other.Group.Name == "" && !other.Foreign }
	switch i := slices.IndexFunc(v.Disabled, func(other *validate.Policy) bool { return other.Group.Name == name }); {
	case i >= 0:
		v.Add(warning, at, "%s %q belongs to the disabled policy at %s, and will take no demand", what, name, v.Disabled[i].Position)
	case !v.AllRead || slices.ContainsFunc(v.Policies, unnamed):
		v.Add(unchecked, at, "%s %q: no target has that capacity_group, but not every group's name could be made out", what, name)
	case sharesNomadLedger(p):
		v.Add(unchecked, at, "%s %q: no target here has that capacity_group, so another agent's must%s", what, name, hint)
	default:
		v.Add(failure, at, "%s %q: no target in the files given has that capacity_group%s", what, name, hint)
	}
}

func sharesNomadLedger(p *validate.Policy) bool {
	if p.Plugin == nil {
		return false
	}
	place, err := agentfiles.LedgerOf(p.Plugin.Values)
	return err == nil && place.InNomad()
}
