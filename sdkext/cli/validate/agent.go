package validate

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/agentfiles"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/plain"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/target"
)

const keyMetricsAddress = "metrics_address"

// certificateKeys name files that may exist only where the agent runs.
var certificateKeys = []string{"nomad_ca-cert", "nomad_ca-path", "nomad_client-cert", "nomad_client-key"}

func (v *Setup) checkAgent() {
	var ours []*agentfiles.Plugin
	for _, p := range v.Agent.Plugins {
		switch kind := v.plugins.KindOf(p.Driver); kind {
		case "":
			v.checkForeignDriver(p)
		case p.Kind:
			ours = append(ours, p)
			v.checkPluginBlock(p)
			v.checkInstalled(p)
		default:
			v.Add(failure, p.Position, "%s is %s, and belongs in %s block", p.Driver, plain.OneOf(kind), plain.OneOf(kind))
		}
	}
	v.checkOneLedger(ours)
	v.checkMetricsAddresses(ours)
}

func (v *Setup) checkForeignDriver(p *agentfiles.Plugin) {
	if meant := strings.ToLower(strings.ReplaceAll(strings.TrimSuffix(p.Driver, ".exe"), "_", "-")); v.plugins.KindOf(meant) != "" {
		v.Add(failure, p.Position, "driver = %q: expected %q", p.Driver, meant)
	} else if p.Kind == sdk.PluginTypeTarget && p.File != "" {
		v.Add(unchecked, p.Position, "target %q and its policies' target blocks: the driver %q is not one of these plugins", p.Name, p.Driver)
	}
}

func (v *Setup) checkPluginBlock(p *agentfiles.Plugin) {
	block := maps.Clone(p.Values)
	for _, key := range certificateKeys {
		if _, err := os.Stat(block[key]); err != nil && block[key] != "" {
			v.Add(unchecked, p.Locate(key), "%s: the file cannot be reached from here", key)
			for _, key := range certificateKeys {
				delete(block, key)
			}
		}
	}

	var warnings []settings.Warning
	var err error
	if driver := v.plugins.target(p.Driver); driver == nil {
		warnings, err = v.plugins.other(p.Driver).CheckAgent(block)
	} else {
		warnings, err = target.CheckAgent(*driver, block)
		if driver.CheckConnect != nil {
			b := settings.New(block)
			driver.CheckConnect(b)
			err = errors.Join(err, b.Err())
		}
	}
	v.addWarnings(p.Keys, warnings)
	v.AddErrors(p.Keys, err)
}

// addWarnings makes errors of the mistakes that a running plugin can only log.
func (v *Setup) addWarnings(keys agentfiles.Keys, warnings []settings.Warning) {
	for _, w := range warnings {
		severity := failure
		if w.Harmless {
			severity = warning
		}
		v.AddForKey(severity, keys.Locate(w.Key), "%s", w.Message)
	}
}

// AddErrors puts each bad value at its key.
func (v *Setup) AddErrors(keys agentfiles.Keys, err error) {
	for _, err := range settings.Split(err) {
		at := keys.Position
		if bad, ok := errors.AsType[*settings.Error](err); ok {
			at = keys.Locate(bad.Key)
		}
		v.Add(failure, at, "%v", err)
	}
}

// checkInstalled matters most where the agent would use its own driver and say nothing.
func (v *Setup) checkInstalled(p *agentfiles.Plugin) {
	dir := v.Agent.PluginDir.Value
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return // The agent runs somewhere else.
	}
	name := agentfiles.Canonical(p.Driver)
	if needed := agentfiles.NameOn(runtime.GOOS, name); p.Driver != needed {
		v.Add(warning, p.Position, "on %s the agent starts this plugin only with driver = %q", runtime.GOOS, needed)
	}
	// The separator keeps LookPath from searching PATH when the directory is ".".
	if _, err := exec.LookPath(filepath.Clean(dir) + string(filepath.Separator) + name); err != nil {
		outcome := "will not start"
		if agentfiles.IsBuiltIn(name) {
			outcome = "will use its built-in driver"
		}
		v.Add(warning, p.Position, "plugin_dir holds no executable %s, so the agent %s", name, outcome)
	}
}

func (v *Setup) checkOneLedger(ours []*agentfiles.Plugin) {
	var first *agentfiles.Plugin
	var shared agentfiles.LedgerPlace
	for _, p := range ours {
		place, err := agentfiles.LedgerOf(v.Agent.Config(p))
		if err != nil {
			continue // It has been reported as a bad value.
		}
		if first == nil {
			first, shared = p, place
		}
		if place == shared {
			continue
		}
		severity, verb, key := failure, "would", "ledger"
		switch {
		case !place.InNomad() && !shared.InNomad():
			key = "state_dir"
		case place.Namespace == shared.Namespace:
			// Two addresses may lead to one cluster.
			severity, verb, key = warning, "may", "nomad_address"
		case place.InNomad() && shared.InNomad():
			key = "nomad_namespace"
		}
		v.Add(severity, p.Locate(key), "%s %q %s not share a ledger with %s %q at %s: it uses %s, and that one %s",
			p.Kind, p.Name, verb, first.Kind, first.Name, first.Position, place, shared)
	}
}

func (v *Setup) checkMetricsAddresses(ours []*agentfiles.Plugin) {
	owners := map[string]*agentfiles.Plugin{}
	for _, p := range ours {
		address := strings.TrimSpace(p.Values[keyMetricsAddress])
		if owner := owners[address]; owner == nil {
			owners[address] = p
		} else if address != "" && !strings.HasSuffix(address, ":0") {
			v.Add(warning, p.Locate(keyMetricsAddress), "%s %q at %s has the same %s, and only one of the two processes can listen there",
				owner.Kind, owner.Name, owner.Position, keyMetricsAddress)
		}
	}
}
