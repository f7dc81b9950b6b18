package agentfiles

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-multierror"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/hashicorp/nomad-autoscaler/agent/config"
	"github.com/hashicorp/nomad-autoscaler/plugins"
	"github.com/hashicorp/nomad-autoscaler/sdk"
	nomadconfig "github.com/hashicorp/nomad-autoscaler/sdk/helper/nomad"
)

// Agent is the agent's configuration, merged from all of its files.
type Agent struct {
	// Plugins includes the blocks that the agent has by default.
	Plugins              []*Plugin
	PluginDir, PolicyDir Setting
	// Nomad is where the token or else the nomad block stands, and Job where a job's
	// template configures the agent. Either may be the zero value.
	Nomad, Job Position
	Lock       Lock

	nomad    *config.Agent
	defaults Timing
}

// Lock is the variable by which agents with high_availability choose their leader.
type Lock struct {
	Position
	Enabled         bool
	Namespace, Path string
}

// Setting is a value and where it was written.
type Setting struct {
	Position
	Value string
}

// Plugin is an apm, target or strategy block of the agent. Policies use its
// Name, which need not be its Driver.
type Plugin struct {
	Kind, Name, Driver string
	Keys
	// document tells apart the templates of one job, which the agent sees as files.
	document int
}

// NewAgent gives an agent that has read no file.
func NewAgent() *Agent {
	a := &Agent{nomad: &config.Agent{Nomad: &config.Nomad{}}, Lock: Lock{Namespace: "default", Path: "nomad-autoscaler/lock"}}
	for kind, names := range map[string][]string{
		sdk.PluginTypeAPM:    {plugins.InternalAPMNomad},
		sdk.PluginTypeTarget: {plugins.InternalTargetNomad},
		sdk.PluginTypeStrategy: {
			plugins.InternalStrategyFixedValue, plugins.InternalStrategyPassThrough,
			plugins.InternalStrategyTargetValue, plugins.InternalStrategyThreshold,
		},
	} {
		for _, name := range names {
			a.Plugins = append(a.Plugins, &Plugin{Kind: kind, Name: name, Driver: name})
		}
	}
	return a
}

// Plugin gives the block of that kind and name, or nil.
func (a *Agent) Plugin(kind, name string) *Plugin {
	if i := slices.IndexFunc(a.Plugins, func(p *Plugin) bool { return p.Kind == kind && p.Name == name }); i >= 0 {
		return a.Plugins[i]
	}
	return nil
}

// Config gives what the plugin is handed: its own keys, and those that it
// inherits from the nomad block and the NOMAD_* variables.
func (a *Agent) Config(p *Plugin) map[string]string {
	block := map[string]string{}
	maps.Copy(block, p.Values)
	inherit, _ := strconv.ParseBool(block[plugins.ConfigKeyNomadConfigInherit]) // The agent takes a bad value for false.
	if inherit || !p.Has(plugins.ConfigKeyNomadConfigInherit) {
		nomadconfig.MergeMapWithAgentConfig(block, nomadconfig.MergeDefaultWithAgentConfig(a.nomad.Nomad))
	}
	return block
}

// HasToken reports whether the nomad block gives a token.
func (a *Agent) HasToken() bool { return a.nomad.Nomad.Token != "" }

func (a *Agent) noteNomad(root Block, decoded *config.Agent) {
	for _, b := range root.blocks("nomad") {
		if b.Has("token") || a.Nomad.File == "" {
			a.Nomad = b.Locate("token")
		}
	}
	if ha := decoded.HighAvailability; ha != nil {
		a.Lock = Lock{
			Position: root.blocks("high_availability")[0].Position, Enabled: *cmp.Or(ha.Enabled, &a.Lock.Enabled),
			Namespace: cmp.Or(ha.LockNamespace, a.Lock.Namespace), Path: cmp.Or(ha.LockPath, a.Lock.Path),
		}
	}
}

var agentDurations = map[string][]string{
	"nomad":                      {"block_query_wait_time"},
	"policy":                     {"default_cooldown", "default_evaluation_interval"},
	"policy_eval":                {"ack_timeout"},
	"telemetry":                  {"collection_interval", "prometheus_retention_time"},
	"high_availability":          {"lock_delay", "lock_ttl"},
	"dynamic_application_sizing": {"metrics_preload_threshold", "evaluate_after"},
}

func (f *Files) addAgent(root Block) {
	var decoded config.Agent
	diagnostics := gohcl.DecodeBody(root.body, nil, &decoded)
	if f.failed(root.File, allowSingleNamespace(root, &decoded, diagnostics)) {
		f.agentUnread = true
		return
	}
	for _, b := range root.blocks("dynamic_application_sizing") {
		f.Findings.AddForKey(Warning, b.Position,
			"dynamic_application_sizing needs Nomad Autoscaler Enterprise; the community agent will not start with it")
	}
	for kind, keys := range agentDurations {
		for _, b := range root.blocks(kind) {
			f.checkDurations(b, keys...)
		}
	}
	if eval := decoded.PolicyEval; eval != nil && eval.DeliveryLimitPtr != nil {
		eval.DeliveryLimit = *eval.DeliveryLimitPtr
	}
	// The other blocks are left out, since what is valid there depends on the agent's edition.
	f.addAgentErrors(root.Position, (&config.Agent{Policy: decoded.Policy, PolicyEval: decoded.PolicyEval}).Validate())

	a := cmp.Or(f.Agent, NewAgent())
	f.Agent, a.nomad = a, a.nomad.Merge(&config.Agent{Nomad: decoded.Nomad})
	a.noteNomad(root, &decoded)
	if decoded.PluginDir != "" {
		a.PluginDir = Setting{root.Locate("plugin_dir"), decoded.PluginDir}
	}
	if decoded.Policy != nil && decoded.Policy.Dir != "" {
		a.PolicyDir = Setting{root.blocks("policy")[0].Locate("dir"), decoded.Policy.Dir}
	}
	for _, b := range root.blocks("policy") {
		a.defaults.Interval = cmp.Or(b.duration("default_evaluation_interval"), a.defaults.Interval)
		a.defaults.Cooldown = cmp.Or(b.duration("default_cooldown"), a.defaults.Cooldown)
	}
	for kind, declared := range map[string][]*config.Plugin{
		sdk.PluginTypeAPM: decoded.APMs, sdk.PluginTypeTarget: decoded.Targets, sdk.PluginTypeStrategy: decoded.Strategies,
	} {
		for i, b := range root.blocks(kind, "name") {
			if IsTemplated(declared[i].Name, declared[i].Driver) {
				f.agentUnread = true
				continue
			}
			f.mergePlugin(&Plugin{kind, declared[i].Name, declared[i].Driver, keysOfConfig(b, declared[i].Config), f.documents})
		}
	}
	slices.SortFunc(a.Plugins, func(p, q *Plugin) int { return cmp.Or(cmp.Compare(q.Kind, p.Kind), cmp.Compare(p.Name, q.Name)) })
}

// allowSingleNamespace accepts a string for the list of namespaces, as the agent does.
func allowSingleNamespace(root Block, decoded *config.Agent, diagnostics hcl.Diagnostics) hcl.Diagnostics {
	for _, nomad := range root.blocks("nomad") {
		if name, ok := nomad.text("namespace"); ok && decoded.Nomad != nil {
			decoded.Nomad.Namespaces = []string{name}
			written := nomad.attribute("namespace").Range
			return slices.DeleteFunc(diagnostics, func(d *hcl.Diagnostic) bool { return d.Subject != nil && d.Subject.Overlaps(written) })
		}
	}
	return diagnostics
}

// mergePlugin follows the agent, which never merges two blocks key by key.
func (f *Files) mergePlugin(later *Plugin) {
	earlier := f.Agent.Plugin(later.Kind, later.Name)
	switch {
	case earlier == nil:
		f.Agent.Plugins = append(f.Agent.Plugins, later)
		return
	case earlier.document == later.document:
		f.Findings.Add(Warning, later.Position, "this block replaces the one at %s", earlier.Position)
		*earlier = *later
		return
	case earlier.Driver != later.Driver:
		f.Findings.Add(Warning, later.Position, "the agent keeps the driver that %s %q had first, %q", later.Kind, later.Name, earlier.Driver)
	}
	if len(later.Values) > 0 && len(earlier.Values) > 0 {
		f.Findings.Add(Warning, later.Position, "this config replaces the whole of that at %s; the agent does not merge their keys", earlier.Position)
	}
	if len(later.Values) > 0 || earlier.File == "" {
		earlier.Keys, earlier.document = later.Keys, later.document
	}
}

// addAgentErrors notes what one of the agent's own validators found.
func (f *Files) addAgentErrors(at Position, err error) {
	errs := []error{err}
	if many, ok := errors.AsType[*multierror.Error](err); ok {
		errs = many.Errors
	}
	for _, err := range errs {
		if err != nil {
			f.Findings.Add(Error, at, "%s", strings.Join(strings.Fields(err.Error()), " "))
		}
	}
}
