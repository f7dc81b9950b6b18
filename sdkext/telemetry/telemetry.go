// Package telemetry exports a plugin's metrics to Prometheus, statsd and
// DogStatsD. A plugin runs in a process of its own, from which the agent's
// sinks cannot be reached.
//
// Nothing here may stop scaling, so faults are logged and never returned.
package telemetry

import (
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

const (
	keyPrometheus = "metrics_address"
	keyStatsd     = "statsd_address"
	keyDogStatsd  = "dogstatsd_address"
)

// Keys gives the keys of an agent's plugin block that Configure reads.
func Keys() []string { return []string{keyPrometheus, keyStatsd, keyDogStatsd} }

// Check warns of each address that Configure would ignore. It is no error,
// because the agent does not start if a plugin rejects its block.
func Check(block map[string]string) []settings.Warning {
	var warnings []settings.Warning
	for _, key := range Keys() {
		if _, err := parseAddress(block, key); err != nil {
			warnings = append(warnings, settings.Warning{Key: key, Message: err.Error()})
		}
	}
	return warnings
}

func parseAddress(block map[string]string, key string) (string, error) {
	b := settings.New(block)
	address := b.String(key)
	if address == "" {
		return "", b.Err()
	}
	_, port, _ := net.SplitHostPort(address) // On an error the port is empty.
	// Port 0 lets the system choose, which only a listener can.
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 && key != keyPrometheus {
		b.Reject(key, `a host and a port, as in "127.0.0.1:9464"`)
		return "", b.Err()
	}
	return address, nil
}

// Recorder holds the metrics of one plugin, and may be used from several
// goroutines. Until it has a sink it records nothing and runs no goroutine.
type Recorder struct {
	driver  string
	log     hclog.Logger
	latency *prometheus.HistogramVec

	// configuring is held while sinks start and stop, which mu must not be:
	// they take it to read.
	configuring sync.Mutex
	sinks       map[string]*sink

	mu       sync.Mutex
	on       bool
	groups   map[Group]*group
	rejected map[Group]rejection
	checked  map[string]*checked
	demand   demand
	notices  notices
	calls    map[callKey]int
	// timings has a queue for each statsd sink, by key.
	timings map[string]chan timing
}

// New returns a recorder for the named driver, with no sink.
func New(driver string, log hclog.Logger) *Recorder {
	return &Recorder{
		driver: driver, log: log, latency: newLatency(), sinks: map[string]*sink{},
		groups: map[Group]*group{}, rejected: map[Group]rejection{},
		checked: map[string]*checked{}, calls: map[callKey]int{}, timings: map[string]chan timing{},
	}
}

// Configure starts, moves and stops sinks to match an agent's plugin block. A
// sink whose address is unchanged is not disturbed, and nor are the counters.
func (r *Recorder) Configure(block map[string]string) {
	r.configuring.Lock()
	defer r.configuring.Unlock()
	for _, key := range Keys() {
		address, _ := parseAddress(block, key) // Check reports it.
		if old := r.sinks[key]; old != nil && old.address != address {
			old.stop()
			delete(r.sinks, key)
		}
		if address != "" && r.sinks[key] == nil {
			r.sinks[key] = r.startSink(key, address)
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.timings, func(key string, _ chan timing) bool { return r.sinks[key] == nil })
	r.forgetRejectedAtReload()
	if r.on = len(r.sinks) > 0; !r.on {
		clear(r.groups)
		clear(r.rejected)
		clear(r.checked)
		r.demand, r.notices = demand{}, notices{}
	}
}

// Close stops every sink, and waits until its socket and goroutines are gone.
func (r *Recorder) Close() { r.Configure(nil) }

// update changes the recorded state, unless nobody would see it.
func (r *Recorder) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.on {
		change()
	}
}

// sample is the present value of one series.
type sample struct {
	*metric
	value float64
	// values are those of the metric's labels.
	values []string
}

// emitter adds a sample, given the labels that follow the driver.
type emitter func(m *metric, value float64, labels ...string)

// samples derives every series from the recorded state. No series is stored,
// so none can outlive its group or pool, and ages grow while a loop hangs.
func (r *Recorder) samples() []sample {
	var samples []sample
	emit := func(m *metric, value float64, labels ...string) {
		samples = append(samples, sample{m, value, slices.Concat([]string{r.driver}, labels)})
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	emit(up, 1)
	for key, count := range r.calls {
		emit(apiCalls, float64(count), key.service, key.outcome)
	}
	for name, g := range r.groups {
		g.emit(name.Name, name.emitter(emit))
	}
	r.emitRejected(emit)
	r.demand.emit(emit)
	r.notices.emit(emit)
	r.forgetSilentChecks()
	for name, c := range r.checked {
		c.emit(name, emit)
	}
	return samples
}
