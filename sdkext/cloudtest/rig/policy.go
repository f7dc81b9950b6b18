package rig

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Keys are the settings of one block.
type Keys map[string]string

// With returns a copy that also has the other keys, which take precedence.
func (k Keys) With(other Keys) Keys {
	all := Keys{}
	maps.Copy(all, k)
	maps.Copy(all, other)
	return all
}

func (k Keys) hcl() string {
	var out strings.Builder
	for _, key := range slices.Sorted(maps.Keys(k)) {
		fmt.Fprintf(&out, "%s = %q\n", key, k[key])
	}
	return out.String()
}

// Policy describes a scaling policy.
type Policy struct {
	Name string
	// Max defaults to 50.
	Min, Max int
	// Interval and Cooldown default to a second.
	Interval, Cooldown time.Duration
	Checks             []Check
	// Driver names the target.
	Driver string
	Target Keys
}

// Check reads one query, and is named after it.
type Check struct {
	// Source is "nomad-demand", or by default the Rig's Prometheus.
	Source   string
	Query    string
	Strategy string
	Config   Keys
	// Group is the check's group, if it has one.
	Group string
}

// HCL returns the policy's file.
func (p Policy) HCL() string {
	var out strings.Builder
	fmt.Fprintf(&out, "scaling %q {\nenabled = true\nmin = %d\nmax = %d\npolicy {\n", p.Name, p.Min, cmp.Or(p.Max, 50))
	out.WriteString(Keys{
		"evaluation_interval": cmp.Or(p.Interval, time.Second).String(), "cooldown": cmp.Or(p.Cooldown, time.Second).String(),
	}.hcl())
	for _, c := range p.Checks {
		fmt.Fprintf(&out, "check %q {\n%sstrategy %q {\n%s}\n}\n",
			c.Query, Keys{"source": cmp.Or(c.Source, "prometheus"), "query": c.Query, "group": c.Group}.hcl(), c.Strategy, c.Config.hcl())
	}
	fmt.Fprintf(&out, "target %q {\n%s}\n}\n}\n", p.Driver, p.Target.hcl())
	return out.String()
}

// PluginBlock returns the agent's block for one of our plugins. It works on
// every system, since it needs no proxy.
func PluginBlock(driver string, extra Keys) string {
	kind, config := "target", Keys{"state_dir": "{{state_dir}}"}
	switch driver {
	case "capacity-aware":
		kind = "strategy"
	case "nomad-demand":
		kind = "apm"
	case "gce-mig":
		config["gce_endpoint"] = "{{gce_endpoint}}"
	}
	return fmt.Sprintf("%s %[2]q {\ndriver = %[2]q\nconfig = {\n%s}\n}\n", kind, driver, config.With(extra).hcl())
}

// OptionsFor returns Options that run the policies with those of our plugins
// that they name. The caller adds the World.
func OptionsFor(policies ...Policy) Options {
	opts := Options{Policies: map[string]string{}}
	install := func(driver string) {
		if !slices.Contains(opts.Plugins, driver) {
			opts.Plugins = append(opts.Plugins, driver)
			opts.AgentHCL += PluginBlock(driver, nil)
		}
	}
	for _, p := range policies {
		opts.Policies[p.Name] = p.HCL()
		install(p.Driver)
		for _, c := range p.Checks {
			if c.Strategy == "capacity-aware" {
				install(c.Strategy)
			}
			if c.Source != "" {
				install(c.Source)
			}
		}
	}
	return opts
}
