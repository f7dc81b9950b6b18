// Package demand is the nomad-demand APM. It turns the work that Nomad runs and
// cannot place into the number of nodes that each group needs.
package demand

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/plugins/base"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/query"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/redact"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/telemetry"
)

// Plugin is the agent's apm.APM.
type Plugin struct {
	log     hclog.Logger
	wrap    func(service string, transport http.RoundTripper) http.RoundTripper
	metrics *telemetry.Recorder
	secrets redact.Secrets

	// configuring is held while the engine is replaced.
	configuring sync.Mutex
	engine      atomic.Pointer[engine]
}

// The services that a transport may be for.
const (
	// ServiceNomad is the APM's reading of the cluster.
	ServiceNomad = "nomad"
	// ServiceLedger is Nomad Variables.
	ServiceLedger = "ledger"
)

// New returns a plugin that is waiting for SetConfig. wrap, if not nil, is put
// around each transport to Nomad.
func New(log hclog.Logger, wrap func(service string, transport http.RoundTripper) http.RoundTripper) *Plugin {
	return &Plugin{log: log, wrap: wrap, metrics: telemetry.New(query.Driver, log)}
}

// Close stops the reading of Nomad and the export of metrics.
func (p *Plugin) Close() {
	p.configuring.Lock()
	defer p.configuring.Unlock()
	if e := p.engine.Swap(nil); e != nil {
		e.stop()
	}
	p.metrics.Close()
}

// PluginInfo names the plugin to the agent.
func (p *Plugin) PluginInfo() (*base.PluginInfo, error) {
	return &base.PluginInfo{Name: query.Driver, PluginType: sdk.PluginTypeAPM}, nil
}

// CheckAgent checks the agent's plugin block, without the network.
func CheckAgent(block map[string]string) ([]settings.Warning, error) {
	_, err := ledger.Open(block, hclog.NewNullLogger(), nil)
	warnings := settings.Unknown(block, slices.Concat(ledger.Keys(), telemetry.Keys()))
	return append(warnings, telemetry.Check(block)...), err
}

// SetConfig is called at the start and at every reload. It does not wait for
// Nomad, since the agent does not start if a plugin rejects its block.
func (p *Plugin) SetConfig(block map[string]string) error {
	p.secrets.Configure(block)
	warnings, _ := CheckAgent(block) // Opening the ledger gives the same error.
	for _, w := range warnings {
		p.log.Warn("ignoring a key of the plugin block", "warning", w.Message)
	}
	records, err := ledger.Open(block, p.log, p.transport(ServiceLedger))
	if err != nil {
		return err
	}
	client, err := nomadapi.New(block, p.transport(ServiceNomad))
	if err != nil {
		return err
	}

	p.configuring.Lock()
	defer p.configuring.Unlock()
	p.metrics.Configure(block)
	// A reload keeps what has been learnt, unless it may be of another cluster.
	cluster := block["nomad_address"] + " " + block["nomad_region"]
	if e := p.engine.Load(); e != nil && e.cluster == cluster {
		e.reader.SetClient(client)
		e.records.use(records)
	} else if old := p.engine.Swap(startEngine(p, cluster, client, records)); old != nil {
		old.stop()
	}
	return nil
}

func (p *Plugin) transport(service string) func(http.RoundTripper) http.RoundTripper {
	return func(transport http.RoundTripper) http.RoundTripper {
		if p.wrap != nil {
			transport = p.wrap(service, transport)
		}
		return p.secrets.Watch(p.metrics.Measure(service, transport))
	}
}

// harmless rewords what makes the agent stop all of its policies.
var harmless = strings.NewReplacer("EOF", "eof", "connection refused", "refused connection", "\n", "; ")

// Query answers from memory, with one sample for the present whatever the range.
// It never panics, since the agent does not relaunch plugins.
func (p *Plugin) Query(text string, _ sdk.TimeRange) (sdk.TimestampedMetrics, error) {
	var value float64
	err := guard.Call(func() (err error) {
		e := p.engine.Load()
		if e == nil {
			return errors.New("the plugin has not been configured")
		}
		value, err = e.answer(text)
		return err
	})
	if err != nil {
		return nil, errors.New(harmless.Replace(err.Error()))
	}
	return sdk.TimestampedMetrics{{Timestamp: time.Now(), Value: value}}, nil
}

// QueryMultiple gives the one series that a query has.
func (p *Plugin) QueryMultiple(text string, r sdk.TimeRange) ([]sdk.TimestampedMetrics, error) {
	series, err := p.Query(text, r)
	if err != nil {
		return nil, err
	}
	return []sdk.TimestampedMetrics{series}, nil
}
