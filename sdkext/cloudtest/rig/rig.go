// Package rig runs the real Nomad Autoscaler agent, and any of our plugins,
// against a [cloudtest.World] on loopback. It needs a Unix system.
//
// The agent gets an environment of its own in which every SDK default leads to
// the World: credentials, endpoints, the metadata server and a proxy that
// forwards nothing. So a configuration written for real clouds runs unchanged,
// except that Compute is reached without gce_endpoint only on Linux, the one
// system on which the agent can be made to trust the proxy's certificate.
package rig

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// Options configures a Rig. In AgentHCL, policies and Env these are replaced:
//
//	{{url}}           the World's address
//	{{gce_endpoint}}  the value for the gce_endpoint key
//	{{credentials}}   the path of a throwaway service-account key
//	{{state_dir}}     a directory that outlives restarts of the agent
type Options struct {
	World *cloudtest.World
	// Plugins names the binaries to install. With none, the agent is stock.
	Plugins []string
	// AgentHCL holds the plugin blocks. The Rig adds an APM called "prometheus"
	// and overrides logging, http, plugin_dir, Nomad's address and policy.dir.
	AgentHCL string
	// Policies maps a name to the HCL of a policy file.
	Policies map[string]string
	// Metrics are the values that Prometheus queries have from the start.
	Metrics map[string]float64

	// AgentBinary defaults to $RIG_AGENT, then to bin/nomad-autoscaler.
	AgentBinary string
	// PluginDir defaults to $RIG_PLUGIN_DIR, then to bin/plugins.
	PluginDir string
	// NomadAddress points the agent at a real Nomad instead of the World's.
	NomadAddress string
	// LogLevel is "trace", "debug" (the default) or "info". A quieter agent
	// would not say when it has started.
	LogLevel string
	// DefaultInterval, if set, is for policies that name no evaluation_interval.
	DefaultInterval time.Duration
	// Env adds KEY=value entries to the agent's environment.
	Env []string
}

// Rig is an agent and the servers that it talks to. Its methods that start,
// stop or reconfigure the agent must not be called concurrently.
type Rig struct {
	// URL is the World's address.
	URL string
	// StateDir is what {{state_dir}} stands for.
	StateDir   string
	Prometheus *Prometheus
	// Log holds what the agent and its plugins wrote, across restarts.
	Log *Log

	opts                    Options
	dir                     string
	prometheusURL, proxyURL string
	servers                 []*http.Server
	serving                 sync.WaitGroup
	agent                   *process
	// sinceRun is the log of the latest agent alone.
	sinceRun *Log
}

// Start is [New] followed by [Rig.Run].
func Start(opts Options) (*Rig, error) {
	r, err := New(opts)
	if err != nil {
		return nil, err
	}
	if err := r.Run(); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// New starts the servers and writes the files, but does not run the agent yet.
// The caller must call Close.
func New(opts Options) (*Rig, error) {
	if opts.World == nil {
		return nil, errors.New("rig: Options.World is required")
	}
	if err := opts.findBinaries(); err != nil {
		return nil, err
	}
	// The name is short because plugins put their Unix sockets below it.
	dir, err := os.MkdirTemp("", "rig")
	if err != nil {
		return nil, err
	}
	r := &Rig{opts: opts, dir: dir, StateDir: filepath.Join(dir, "state"), Prometheus: &Prometheus{}, Log: newLog()}
	r.sinceRun = r.Log
	for query, value := range opts.Metrics {
		r.Prometheus.Set(query, value)
	}
	if err := r.prepare(); err != nil {
		return nil, errors.Join(fmt.Errorf("rig: %w", err), r.Close())
	}
	return r, nil
}

// Close kills the agent and its plugins, and removes the servers and files.
func (r *Rig) Close() error {
	r.Kill()
	var errs []error
	for _, server := range r.servers {
		errs = append(errs, server.Close())
	}
	r.serving.Wait()
	return errors.Join(append(errs, os.RemoveAll(r.dir))...)
}

// SetPolicy writes a policy file, or removes it if hcl is empty. A running
// agent sees a new or removed file after [Rig.Reload], and an edit only after
// [Rig.Restart].
func (r *Rig) SetPolicy(name, hcl string) error {
	file := filepath.Join("policies", name+".hcl")
	if hcl == "" {
		return os.Remove(r.path(file))
	}
	return r.write(file, r.expand(hcl))
}

// SetAgentHCL replaces Options.AgentHCL, from the next reload or run.
func (r *Rig) SetAgentHCL(hcl string) error { return r.write("agent.hcl", r.expand(hcl)) }

// PluginDir returns the agent's plugin_dir.
func (r *Rig) PluginDir() string { return r.path("plugins") }

// Environ returns the agent's environment, in which a test can also run a
// plugin's commands.
func (r *Rig) Environ() []string {
	env := []string{
		"HOME=" + r.path("home"),
		"TMPDIR=" + r.path("tmp"),
		"NOMAD_ADDR=" + r.nomadAddress(),
		"HTTP_PROXY=" + r.proxyURL,
		"HTTPS_PROXY=" + r.proxyURL,
		"SSL_CERT_FILE=" + r.path("proxy.pem"),
		"GOOGLE_APPLICATION_CREDENTIALS=" + r.path("key.json"),
		"GCE_METADATA_HOST=" + strings.TrimPrefix(r.URL, "http://"),
		"AWS_ENDPOINT_URL=" + r.URL,
		"AWS_ACCESS_KEY_ID=fake",
		"AWS_SECRET_ACCESS_KEY=fake",
		"AWS_EC2_METADATA_DISABLED=true",
	}
	for _, entry := range r.opts.Env {
		env = append(env, r.expand(entry))
	}
	return env
}

func (o *Options) findBinaries() error {
	root := moduleRoot()
	var err error
	if o.AgentBinary, err = filepath.Abs(cmp.Or(o.AgentBinary, os.Getenv("RIG_AGENT"), filepath.Join(root, "bin", "nomad-autoscaler"))); err != nil {
		return err
	}
	if o.PluginDir, err = filepath.Abs(cmp.Or(o.PluginDir, os.Getenv("RIG_PLUGIN_DIR"), filepath.Join(root, "bin", "plugins"))); err != nil {
		return err
	}
	if _, err := os.Stat(o.AgentBinary); err != nil {
		return fmt.Errorf("rig: the agent is missing; run `make agent`: %w", err)
	}
	for _, name := range o.Plugins {
		if _, err := os.Stat(filepath.Join(o.PluginDir, name)); err != nil {
			return fmt.Errorf("rig: the plugin %s is missing; run `make build`: %w", name, err)
		}
	}
	return nil
}

// moduleRoot falls back to the working directory outside a module.
func moduleRoot() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	return "."
}

func (r *Rig) prepare() error {
	for _, sub := range []string{"home", "tmp", "state", "plugins", "policies"} {
		if err := os.Mkdir(r.path(sub), 0o700); err != nil {
			return err
		}
	}
	// Links, because executing a file that was just copied can fail with "text
	// file busy" when another test forks at the wrong moment.
	for _, name := range slices.Compact(slices.Sorted(slices.Values(r.opts.Plugins))) {
		if err := os.Symlink(filepath.Join(r.opts.PluginDir, name), r.path("plugins", name)); err != nil {
			return err
		}
	}
	if err := r.startServers(); err != nil {
		return err
	}
	key, err := serviceAccountKey(r.URL + "/token")
	if err != nil {
		return err
	}
	errs := []error{r.write("key.json", key), r.SetAgentHCL(r.opts.AgentHCL)}
	for name, hcl := range r.opts.Policies {
		errs = append(errs, r.SetPolicy(name, hcl))
	}
	return errors.Join(errs...)
}

func (r *Rig) startServers() error {
	proxy, err := newProxy()
	if err != nil {
		return err
	}
	r.serve(proxy, r.opts.World)
	var worldErr, prometheusErr, proxyErr error
	r.URL, worldErr = r.listen(r.opts.World)
	r.prometheusURL, prometheusErr = r.listen(r.Prometheus)
	r.proxyURL, proxyErr = r.listen(proxy)
	return errors.Join(worldErr, prometheusErr, proxyErr, r.write("proxy.pem", proxy.certificatePEM))
}

func (r *Rig) listen(h http.Handler) (url string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	r.serve(listener, h)
	return "http://" + listener.Addr().String(), nil
}

func (r *Rig) serve(listener net.Listener, h http.Handler) {
	// Killed agents leave broken connections, which are not worth a log line.
	server := &http.Server{Handler: h, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	r.servers = append(r.servers, server)
	r.serving.Go(func() { _ = server.Serve(listener) })
}

func (r *Rig) nomadAddress() string { return cmp.Or(r.opts.NomadAddress, r.URL) }

func (r *Rig) path(elem ...string) string { return filepath.Join(r.dir, filepath.Join(elem...)) }

func (r *Rig) write(name, content string) error {
	return os.WriteFile(r.path(name), []byte(content), 0o600)
}

func (r *Rig) expand(text string) string {
	return strings.NewReplacer(
		"{{url}}", r.URL,
		"{{gce_endpoint}}", r.URL+"/compute/v1/",
		"{{credentials}}", r.path("key.json"),
		"{{state_dir}}", r.StateDir,
	).Replace(text)
}
