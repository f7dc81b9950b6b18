// Package target turns a provider.Driver into a Nomad Autoscaler target plugin
// that stays actionable when the cloud refuses machines.
package target

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/plugins/base"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/nodes"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/once"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/redact"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/telemetry"
)

const (
	// pruneEvery is how often the records of removed policies are looked for.
	pruneEvery = 6 * time.Hour
	// firstPrune keeps that out of the agent's start.
	firstPrune = time.Hour
	// unnamed stands in the metrics for a group whose block gives it no name.
	unnamed = "unnamed"
)

// Plugin is the agent's target.Target. It runs one loop for each group.
type Plugin struct {
	driver    provider.Driver
	log       hclog.Logger
	transport http.RoundTripper
	metrics   *telemetry.Recorder
	leases    *ledger.Leases
	notices   noticeBoard
	secrets   redact.Secrets
	logged    once.Conditions

	ctx     context.Context // ends with Close
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	seeds    *rand.Rand
	backend  *backend
	loops    map[loopKey]*loop
	prunedAt time.Time
}

// backend is all that comes from the agent's plugin block. A reload replaces it whole.
type backend struct {
	block   map[string]string
	cloud   provider.Cloud
	cluster *nodes.Cluster
	ledger  *ledger.Ledger
}

// Option adapts a Plugin for a test.
type Option func(*Plugin)

// WithTransport sends all requests, to the cloud and to Nomad, through the transport.
func WithTransport(transport http.RoundTripper) Option {
	return func(p *Plugin) { p.transport = transport }
}

// WithSeed makes the jitter repeatable.
func WithSeed(seed uint64) Option {
	return func(p *Plugin) { p.seeds = rand.New(rand.NewPCG(seed, seed)) }
}

// WithMetrics passes on the page of the plugin's metrics.
func WithMetrics(take func(http.Handler)) Option {
	return func(p *Plugin) { take(p.metrics.InProcess()) }
}

// New returns a plugin that is waiting for SetConfig.
func New(driver provider.Driver, log hclog.Logger, options ...Option) *Plugin {
	p := &Plugin{driver: driver, log: log, metrics: telemetry.New(driver.Name, log), loops: map[loopKey]*loop{}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	WithSeed(rand.Uint64())(p)
	for _, option := range options {
		option(p)
	}
	p.leases, p.prunedAt = ledger.NewLeases(driver.Name), time.Now().Add(-pruneEvery+firstPrune)
	p.notices.wanted = make(chan struct{}, 1)
	p.running.Go(func() { p.leases.Run(p.ctx) })
	p.running.Go(p.receiveNotices)
	return p
}

// Close stops every loop where it stands, as the end of the process would.
func (p *Plugin) Close() {
	p.cancel()
	p.running.Wait()
	p.metrics.Close()
}

// PluginInfo names the plugin to the agent.
func (p *Plugin) PluginInfo() (*base.PluginInfo, error) {
	return &base.PluginInfo{Name: p.driver.Name, PluginType: sdk.PluginTypeTarget}, nil
}

// SetConfig is called at the start and at every reload. Groups keep their
// goals and holds, and on an error their old clients too.
func (p *Plugin) SetConfig(block map[string]string) error {
	p.secrets.Configure(block)
	return guard.Call(func() error {
		warnings, err := CheckAgent(p.driver, block)
		for _, w := range warnings {
			p.log.Warn("ignoring a key of the plugin block", "warning", w.Message)
		}
		if err != nil {
			return err
		}
		b, err := p.connect(block)
		if err != nil {
			return p.clean(err)
		}
		p.metrics.Configure(block)
		p.leases.Use(b.ledger)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.backend = b
		return nil
	})
}

func (p *Plugin) connect(block map[string]string) (*backend, error) {
	cloud, err := p.driver.Connect(provider.Env{Settings: settings.New(block), Wrap: p.wrap("cloud")})
	if err != nil {
		return nil, err
	}
	client, err := nomadapi.New(block, p.wrap("nomad"))
	if err != nil {
		return nil, err
	}
	records, err := ledger.Open(block, p.log, p.wrap("ledger"))
	if err != nil {
		return nil, err
	}
	cluster := nodes.NewCluster(client, p.driver.Identify)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.backend != nil {
		cluster.Inherit(p.backend.cluster)
	}
	return &backend{block: block, cloud: cloud, cluster: cluster, ledger: records}, nil
}

func (p *Plugin) wrap(service string) func(http.RoundTripper) http.RoundTripper {
	return func(transport http.RoundTripper) http.RoundTripper {
		if p.transport != nil {
			transport = p.transport
		}
		return replyNoter{p.secrets.Watch(p.metrics.Measure(service, transport))}
	}
}

// Status returns an error only for a target block that cannot work. Any other
// fault reads as "not ready", because the agent never starts a policy whose
// first Status fails.
func (p *Plugin) Status(block map[string]string) (*sdk.TargetStatus, error) {
	var status *sdk.TargetStatus
	err := p.withLoop(block, func(l *loop, c call) error {
		status = l.status(c)
		return nil
	})
	if _, clash := errors.AsType[clashError](err); clash {
		return &sdk.TargetStatus{}, nil
	}
	if err != nil {
		return nil, errors.New(harmless.Replace(err.Error()))
	}
	return status, nil
}

// harmless rewords what makes the agent stop all of its policies.
var harmless = strings.NewReplacer("EOF", "eof", "connection refused", "refused connection", "\n", "; ")

// Scale sets the goal and takes the first step. It returns nil, and so starts
// the policy's cooldown, only if that step is likely to change the cluster.
func (p *Plugin) Scale(action sdk.ScalingAction, block map[string]string) error {
	if action.Count == sdk.StrategyActionMetaValueDryRunCount {
		block = maps.Clone(block)
		block[keyDryRun] = "true"
	}
	return p.withLoop(block, func(l *loop, c call) error { return l.scale(c, action) })
}

func (p *Plugin) withLoop(block map[string]string, use func(*loop, call) error) error {
	return guard.Call(func() error {
		p.mu.Lock()
		b := p.backend
		p.mu.Unlock()
		if b == nil {
			return errors.New("the plugin has not been configured")
		}
		parsed, err := parsePolicy(p.driver, b.block, block)
		if err != nil {
			p.metrics.Rejected(parsed.series(), 0)
			return err
		}
		l, err := p.acquire(parsed)
		if p.noteClash(parsed, err); err != nil {
			return err
		}
		defer p.release(l)
		return use(l, call{policy: parsed, backend: b})
	})
}

// series also names a policy that was rejected, as far as that can be done.
func (p *policy) series() telemetry.Group {
	name := p.plan.Name
	if name == "" && len(p.plan.Pools) > 0 {
		name = derivedName(p.plan.Pools)
	}
	if name == "" || len(name) > maxGroupName {
		name = unnamed
	}
	return telemetry.Group{Name: name, DryRun: p.dryRun}
}

func (p *Plugin) noteClash(parsed *policy, clash error) {
	subject := parsed.plan.Name + " " + derivedName(parsed.plan.Pools)
	if clash == nil {
		p.metrics.Accepted(parsed.series())
		if !parsed.dryRun {
			p.logged.Ends(subject)
		}
		return
	}
	p.metrics.Rejected(parsed.series(), activeSpan(parsed.interval()))
	if p.logged.Begins(subject, clash.Error()) {
		p.log.Warn("not ready", "group", parsed.plan.Name, "reason", clash.Error())
	}
}

// pruneDue gives the turn to one group, for each would list the whole ledger.
func (p *Plugin) pruneDue() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.prunedAt) < pruneEvery {
		return false
	}
	p.prunedAt = time.Now()
	return true
}
