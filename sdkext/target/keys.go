package target

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad-autoscaler/plugins/shared"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/nodes"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/telemetry"
)

const (
	keyQueryWait = "nomad_block-query-wait-time"
	// inheritedQueryWait is what the agent gives every plugin when nobody has set it.
	inheritedQueryWait = "5m0s"
)

// Keys gives those that any target reads from a target block, and from a pool line.
func Keys() (block, poolLine []string) {
	return slices.Concat(groupKeys, policyOnlyKeys()), slices.Clone(poolLineKeys)
}

func agentOnlyKeys(driver provider.Driver) []string {
	return slices.Concat(driver.AgentKeys, ledger.Keys(), telemetry.Keys())
}

func policyOnlyKeys() []string { return append([]string{keyDryRun}, nodes.Keys...) }

func agentBlockWarnings(driver provider.Driver, block map[string]string) []settings.Warning {
	warnings := ignoredKeys(driver, block, slices.Concat(agentOnlyKeys(driver), groupKeys, driver.PoolKeys))
	if wait := block[keyQueryWait]; wait != "" && wait != inheritedQueryWait {
		warnings = append(warnings, noEffect(keyQueryWait, "this plugin polls Nomad, and makes no blocking query"))
	}
	return misplaced(warnings, policyOnlyKeys(), "a policy's target block")
}

func targetBlockWarnings(driver provider.Driver, block map[string]string) []settings.Warning {
	block = maps.Clone(block)
	maps.DeleteFunc(block, func(key, _ string) bool {
		return strings.HasPrefix(key, poolPrefix) || key == shared.PluginConfigKeyGRPCTimeout
	})
	warnings := ignoredKeys(driver, block, slices.Concat(policyOnlyKeys(), groupKeys, driver.PoolKeys))
	return misplaced(warnings, agentOnlyKeys(driver), "the agent's plugin block")
}

// ignoredKeys says of each key that does nothing why not, for the log and for validate alike.
func ignoredKeys(driver provider.Driver, block map[string]string, known []string) []settings.Warning {
	warnings := settings.Unknown(block, known)
	for _, key := range slices.Sorted(maps.Keys(driver.NoEffect)) {
		if _, set := block[key]; set && slices.Contains(known, key) {
			warnings = append(warnings, noEffect(key, driver.NoEffect[key]))
		}
	}
	return warnings
}

func noEffect(key, why string) settings.Warning {
	return settings.Warning{Key: key, Harmless: true, Message: fmt.Sprintf("%q has no effect: %s", key, why)}
}

// misplaced rewords the warnings of keys that belong in another block.
func misplaced(warnings []settings.Warning, keys []string, home string) []settings.Warning {
	for i, w := range warnings {
		if slices.Contains(keys, w.Key) {
			warnings[i].Message = fmt.Sprintf("%q is read only from %s", w.Key, home)
		}
	}
	return warnings
}
