package validate

import (
	"cmp"
	"context"
	"os"
	"slices"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/agentfiles"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/redact"
)

const keyNomadToken = "nomad_token"

// nomadUse is what the plugins that share an address and a token do with them.
type nomadUse struct {
	at     agentfiles.Position
	config map[string]string
	// ownToken is set if the files give the token.
	ownToken bool

	// target is set for dry runs too, and drains only for a policy that is none.
	target, drains, readsJobs bool
	ledger, prunes            bool
	lock                      *agentfiles.Lock
}

func (v *Setup) checkNomad(ctx context.Context) {
	switch {
	case len(v.Policies) == 0:
	case v.Agent.Job.File != "":
		v.Add(unchecked, v.Agent.Job, "the Nomad token, since a job's task has its own address and identity; validate the rendered files from inside the task")
	case !v.AgentKnown:
		v.Add(unchecked, v.Policies[0].Position, "the Nomad token, since the agent's file was not read")
	default:
		for _, use := range v.nomadUses() {
			v.checkNomadUse(ctx, use)
		}
	}
}

func (v *Setup) nomadUses() (uses []*nomadUse) {
	useOf := func(p *agentfiles.Plugin) *nomadUse {
		config := v.Agent.Config(p)
		for _, use := range uses {
			if !slices.ContainsFunc(nomadapi.Keys, func(key string) bool { return use.config[key] != config[key] }) {
				return use
			}
		}
		use := &nomadUse{at: cmp.Or(v.Agent.Nomad, p.Position, v.Agent.Lock.Position), config: config, ownToken: v.Agent.HasToken() || p.Has(keyNomadToken)}
		if slices.ContainsFunc(nomadapi.Keys, p.Has) {
			use.at = p.Position
		}
		uses = append(uses, use)
		return use
	}
	for _, plugin := range v.Agent.Plugins {
		place, _ := agentfiles.LedgerOf(v.Agent.Config(plugin)) // A bad value has been reported.
		inNomad := place.Address != ""
		for _, p := range v.Policies {
			if p.Plugin == plugin {
				use := useOf(plugin)
				use.target, use.drains = true, use.drains || !p.dryRun
				use.ledger, use.prunes = use.ledger || inNomad, use.prunes || inNomad && !p.dryRun
			} else if other := v.plugins.other(plugin.Driver); other != nil && p.names(plugin) && (inNomad || other.ReadsJobs) {
				use := useOf(plugin)
				use.ledger, use.readsJobs = use.ledger || inNomad, use.readsJobs || other.ReadsJobs
			}
		}
	}
	if v.Agent.Lock.Enabled {
		useOf(&agentfiles.Plugin{}).lock = &v.Agent.Lock
	}
	return uses
}

// names reports whether a check of the policy uses the agent's strategy or apm block.
func (p *Policy) names(plugin *agentfiles.Plugin) bool {
	return slices.ContainsFunc(p.Checks, func(c agentfiles.Check) bool {
		return plugin.Kind == sdk.PluginTypeAPM && c.Source == plugin.Name || plugin.Kind == sdk.PluginTypeStrategy && c.Strategy.Name == plugin.Name
	})
}

func (v *Setup) checkNomadUse(ctx context.Context, use *nomadUse) {
	client, err := nomadapi.New(use.config, nil)
	if err != nil {
		v.Add(unchecked, use.at, "the Nomad token: %v", err)
		return
	}
	token := use.config[keyNomadToken]
	if !use.ownToken && token != "" && token == os.Getenv("NOMAD_TOKEN") {
		v.Add(unchecked, use.at, "the agent's own Nomad token: its files have none, so NOMAD_TOKEN of this environment was used")
	}
	ctx, cancel := context.WithTimeout(ctx, poolTimeout)
	defer cancel()
	findings := (&tokenCheck{client: client, token: token, region: use.config["nomad_region"]}).run(ctx, use)
	var secrets redact.Secrets
	secrets.Configure(use.config)
	for i, f := range findings {
		findings[i].Message = secrets.Message(f.Message)
	}
	v.addLive(use.at, "", findings)
}
