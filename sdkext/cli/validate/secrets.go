package validate

import (
	"strings"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/agentfiles"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/redact"
)

// checkSecrets passes over other people's plugins, which may have no other place for one.
func (v *Setup) checkSecrets(p *agentfiles.Policy) {
	check := func(kind string, use agentfiles.Use) {
		if plugin := v.Agent.Plugin(kind, use.Name); plugin != nil && v.plugins.KindOf(plugin.Driver) == "" {
			return
		}
		for key, value := range use.Values {
			if isSecret(key, value) {
				v.AddForKey(failure, use.Locate(key), "%.80s holds a secret, and the agent logs policies; move it to the agent's %s block", key, kind)
			}
		}
	}
	check(sdk.PluginTypeTarget, p.Target)
	for _, c := range p.Checks {
		check(sdk.PluginTypeStrategy, c.Strategy)
	}
}

func isSecret(key, value string) bool {
	if key == keyChain || key == keyGroup {
		return false // "api-token:0-5" is a member with bounds.
	}
	return redact.IsSecretKey(key) && !strings.HasPrefix(key, poolPrefix) && value != "" || redact.Hide(value) != value
}

// WithoutSecrets is what the plugins' checks are given, since their errors quote values.
func WithoutSecrets(block map[string]string) map[string]string {
	safe := map[string]string{}
	for key, value := range block {
		switch {
		case !isSecret(key, value):
			safe[key] = value
		case strings.HasPrefix(key, poolPrefix):
			safe[key] = redact.Hide(value)
		}
	}
	return safe
}
