// Package mig is the provider for Compute Engine's managed instance groups.
package mig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/auth/httptransport"
	"github.com/hashicorp/go-cleanhttp"
	"github.com/mitchellh/go-homedir"
	"google.golang.org/api/compute/v1"
	"google.golang.org/api/option"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/gce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// Driver is the gce-mig driver.
var Driver = func() provider.Driver {
	driver := gce.Driver
	driver.Connect = connect
	return driver
}()

// pingAfter is the silence after which a connection is tested, as in Google's
// own transport. All calls share one, and TCP would keep a dead one for 15 minutes.
const pingAfter = 31 * time.Second

type cloud struct {
	service *compute.Service
	client  *http.Client
	tokens  *tokens
}

func connect(env provider.Env) (provider.Cloud, error) {
	var options []option.ClientOption
	if endpoint := env.Settings.String(gce.KeyEndpoint); endpoint != "" {
		if u, err := url.Parse(endpoint); err != nil || u.Host == "" {
			env.Settings.Reject(gce.KeyEndpoint, "a URL such as https://compute.googleapis.com/compute/v1/")
		}
		options = append(options, option.WithEndpoint(strings.TrimSuffix(endpoint, "/")+"/"))
	}
	key := env.Settings.String(gce.KeyCredentials)
	if err := env.Settings.Err(); err != nil {
		return nil, err
	}

	base := cleanhttp.DefaultPooledTransport()
	base.HTTP2 = &http.HTTP2Config{SendPingTimeout: pingAfter}
	transport := env.Wrap(base)
	creds, err := findCredentials(key, &credentials.DetectOptions{
		Scopes: []string{compute.CloudPlatformScope}, Client: &http.Client{Transport: transport}, DisableAsyncRefresh: true,
	})
	if err != nil {
		return nil, err
	}
	tokens := &tokens{source: creds.TokenProvider}
	creds.TokenProvider = tokens
	client, err := httptransport.NewClient(&httptransport.Options{Credentials: creds, BaseRoundTripper: transport, DisableTelemetry: true})
	if err != nil {
		return nil, err
	}
	service, err := compute.NewService(context.Background(), append(options, option.WithHTTPClient(client))...)
	return &cloud{service, client, tokens}, err
}

// findCredentials takes a path or inline JSON. Its errors never repeat the
// value, which may be a mangled key.
func findCredentials(value string, options *credentials.DetectOptions) (*auth.Credentials, error) {
	if value == "" {
		return credentials.DetectDefault(options)
	}
	key := []byte(value)
	if !strings.HasPrefix(value, "{") {
		path, err := homedir.Expand(value)
		if err == nil {
			key, err = os.ReadFile(path)
		}
		if unreadable, ok := errors.AsType[*os.PathError](err); ok {
			err = unreadable.Err
		}
		if err != nil {
			return nil, fmt.Errorf("%s: expected a key as JSON or the path of one: %w", gce.KeyCredentials, err)
		}
	}
	var file struct {
		Type credentials.CredType `json:"type"`
	}
	if json.Unmarshal(key, &file) != nil || file.Type == "" {
		return nil, fmt.Errorf(`%s: expected a key as JSON, with a "type"`, gce.KeyCredentials)
	}
	return credentials.NewCredentialsFromJSON(file.Type, key, options)
}

func (c *cloud) Pool(config provider.PoolConfig) (provider.Pool, error) {
	group, err := gce.ParseGroup(config)
	if err != nil {
		return nil, err
	}
	return &pool{api: api{c.service, c.client, group}, tokens: c.tokens, templates: map[string]*template{}}, nil
}
