// Package nomadapi builds the Nomad client that a plugin block describes.
package nomadapi

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/go-cleanhttp"
	"github.com/hashicorp/nomad-autoscaler/plugins"
	nomadconfig "github.com/hashicorp/nomad-autoscaler/sdk/helper/nomad"
	"github.com/hashicorp/nomad/api"
)

// Keys are those that the agent may add to any plugin's block.
var Keys = []string{
	plugins.ConfigKeyNomadConfigInherit, "nomad_address", "nomad_region", "nomad_namespace", "nomad_token",
	"nomad_http-auth", "nomad_ca-cert", "nomad_ca-path", "nomad_client-cert", "nomad_client-key",
	"nomad_tls-server-name", "nomad_skip-verify", "nomad_block-query-wait-time",
}

// Concurrency is how many calls are made at a time. Nomad allows a client 100 connections.
const Concurrency = 16

// callTimeout bounds a call whose context has no deadline.
const callTimeout = 30 * time.Second

// New returns a client. wrap, if not nil, is put around its transport.
func New(block map[string]string, wrap func(http.RoundTripper) http.RoundTripper) (*api.Client, error) {
	config := nomadconfig.ConfigFromNamespacedMap(block)
	config.Address = cmp.Or(config.Address, api.DefaultConfig().Address)
	if config.Namespace == api.AllNamespacesNamespace {
		config.Namespace = api.DefaultNamespace // A variable lives in one namespace.
	}

	transport := cleanhttp.DefaultPooledTransport()
	transport.MaxIdleConnsPerHost = Concurrency
	if socket, ok := strings.CutPrefix(config.Address, "unix://"); ok {
		config.Address, transport.Proxy = "http://127.0.0.1", nil
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}
	}
	transport.TLSClientConfig = new(tls.Config)
	config.HttpClient = &http.Client{Transport: transport, Timeout: callTimeout}
	if err := api.ConfigureTLS(config.HttpClient, config.TLSConfig); err != nil {
		return nil, fmt.Errorf("configuring TLS for Nomad: %w", err)
	}
	if wrap != nil {
		config.HttpClient.Transport = wrap(transport)
	}
	config.HttpClient.Transport = headerKeeper{config.HttpClient.Transport}

	client, err := api.NewClient(config)
	if err != nil {
		// The client's own error repeats the address, which may hold a password.
		return nil, errors.New("nomad_address is not a valid URL")
	}
	return client, nil
}

// StatusCode gives the HTTP status of a reply that was an error, or 0.
func StatusCode(err error) int {
	if reply, ok := errors.AsType[api.UnexpectedResponseError](err); ok {
		return reply.StatusCode()
	}
	return 0
}
