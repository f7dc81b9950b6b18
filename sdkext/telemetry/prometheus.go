package telemetry

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const (
	// scrapeTimeout and idleTimeout free what a stalled or vanished scraper holds.
	scrapeTimeout = 30 * time.Second
	idleTimeout   = 5 * time.Minute
)

// serve answers scrapes until the context ends or the listener fails.
func (r *Recorder) serve(ctx context.Context, address string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	r.log.Info("serving metrics", "address", listener.Addr().String())

	server := &http.Server{
		Handler: r.handler(), ReadTimeout: scrapeTimeout, WriteTimeout: scrapeTimeout, IdleTimeout: idleTimeout,
		ErrorLog: r.log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
	}
	failed := make(chan error)
	go func() { failed <- server.Serve(listener) }()
	select {
	case <-ctx.Done():
		_ = server.Close() // Serve reports the outcome.
		return <-failed
	case err := <-failed:
		_ = server.Close() // Only connections are left to close.
		return err
	}
}

// InProcess gives the page of metrics to a caller that has no socket for it, such as
// a test on virtual time. From then on the recorder records as if it had a sink.
func (r *Recorder) InProcess() http.Handler {
	r.configuring.Lock()
	defer r.configuring.Unlock()
	r.sinks["in process"] = &sink{stop: func() {}}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.on = true
	return r.handler()
}

func (r *Recorder) handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{r}, r.latency,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
	return mux
}

type collector struct{ recorder *Recorder }

// Describe promises nothing, since the series come and go with the policies.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	for _, s := range c.recorder.samples() {
		// A name that is not UTF-8 costs its own series, and no others.
		if m, err := prometheus.NewConstMetric(s.desc, s.kind, s.value, s.values...); err == nil {
			metrics <- m
		}
	}
}
