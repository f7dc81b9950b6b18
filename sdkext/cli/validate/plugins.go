package validate

import (
	"slices"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/agentfiles"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

// Plugins are those that a binary can check. All of them use the ledger.
type Plugins struct {
	// Targets need a Connect only for live checks.
	Targets []provider.Driver
	Others  []Plugin
	// CheckTargets is optional. It is called last, for what spans target blocks.
	CheckTargets func(*Setup)
}

// Plugin is a strategy or an APM, with the checks that are its own.
type Plugin struct {
	// Kind is sdk.PluginTypeStrategy or sdk.PluginTypeAPM, and Name the driver's.
	Kind, Name string
	// CheckAgent checks the agent's plugin block. The error joins one
	// *settings.Error for each bad value.
	CheckAgent func(block map[string]string) ([]settings.Warning, error)
	// CheckUse is called for each check that uses the plugin, in disabled policies too.
	CheckUse func(*Setup, *Policy, agentfiles.Check)
	// Mode is optional. It names the agent's own strategy by which a strategy
	// block computes, whose keys are then checked as that strategy's.
	Mode func(block map[string]string) string
	// ReadsJobs is set if the plugin lists Nomad's nodes, jobs and allocations.
	ReadsJobs bool
	// CheckTogether is optional. It is called last, for what spans policies.
	CheckTogether func(*Setup)
}

// With adds a target, in the place of any of the same name.
func (ps Plugins) With(driver provider.Driver) Plugins {
	ps.Targets = slices.DeleteFunc(slices.Clone(ps.Targets), func(d provider.Driver) bool { return d.Name == driver.Name })
	ps.Targets = append(ps.Targets, driver)
	return ps
}

// Has reports whether the driver that an agent's block names is one of these.
func (ps Plugins) Has(driver string) bool { return ps.KindOf(driver) != "" }

// KindOf gives "" for a driver that is not one of these.
func (ps Plugins) KindOf(driver string) string {
	if other := ps.other(driver); other != nil {
		return other.Kind
	}
	if ps.target(driver) != nil {
		return sdk.PluginTypeTarget
	}
	return ""
}

func (ps Plugins) target(driver string) *provider.Driver {
	if i := slices.IndexFunc(ps.Targets, func(d provider.Driver) bool { return d.Name == agentfiles.Canonical(driver) }); i >= 0 {
		return &ps.Targets[i]
	}
	return nil
}

func (ps Plugins) other(driver string) *Plugin {
	if i := slices.IndexFunc(ps.Others, func(p Plugin) bool { return p.Name == driver }); i >= 0 {
		return &ps.Others[i]
	}
	return nil
}
