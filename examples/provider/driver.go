package main

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

const (
	keyEndpoint = "acme_endpoint"
	keyToken    = "acme_token"
	keyLabel    = "acme_label"
	keyZone     = "acme_zone"

	hostnameAttribute = "unique.hostname"
)

var driver = provider.Driver{
	Name:      "acme-servers",
	AgentKeys: []string{keyEndpoint, keyToken},
	PoolKeys:  []string{keyLabel, keyZone},
	Explain:   explain,
	Identify:  identify,
	PoolID: func(config provider.PoolConfig) (string, error) {
		p, err := readPool(config.Settings)
		return p.id(), err
	},
	CheckConnect: func(block *settings.Block) { readClient(block) },
	Connect: func(env provider.Env) (provider.Cloud, error) {
		c := readClient(env.Settings)
		c.http = &http.Client{Transport: env.Wrap(http.DefaultTransport)}
		return c, env.Settings.Err()
	},
}

// identify goes by the host name, since Nomad has no fingerprint for Acme. Acme
// names each server after its ID, which it never uses again.
func identify(attributes map[string]string) provider.Identity {
	if name := attributes[hostnameAttribute]; strings.HasPrefix(name, "srv-") {
		return provider.Identity{MachineID: name}
	}
	return provider.Identity{}
}

// readClient leaves what is wrong in the block's Err.
func readClient(block *settings.Block) *client {
	c := &client{endpoint: block.String(keyEndpoint), token: block.String(keyToken)}
	if u, err := url.Parse(c.endpoint); err != nil || u.Host == "" {
		block.Reject(keyEndpoint, "the URL of Acme's API")
	}
	// Reject shows the value, so a secret is rejected only for being absent.
	if c.token == "" {
		block.Reject(keyToken, "an API token")
	}
	return c
}

func readPool(block *settings.Block) (*pool, error) {
	p := &pool{label: block.String(keyLabel), zone: block.String(keyZone)}
	if p.label == "" {
		block.Reject(keyLabel, "the label that marks the pool's servers")
	}
	if p.zone == "" {
		block.Reject(keyZone, "a zone")
	}
	return p, block.Err()
}

// Pool makes the client a provider.Cloud.
func (c *client) Pool(config provider.PoolConfig) (provider.Pool, error) {
	p, err := readPool(config.Settings)
	p.client = c
	return p, err
}
