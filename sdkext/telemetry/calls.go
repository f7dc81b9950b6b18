package telemetry

import (
	"context"
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	outcomeOK          = "ok"
	outcomeClientError = "client_error"
	outcomeServerError = "server_error"
	outcomeTimeout     = "timeout"
	outcomeUnreachable = "unreachable"
)

var outcomes = []string{outcomeOK, outcomeClientError, outcomeServerError, outcomeTimeout, outcomeUnreachable}

type callKey struct{ service, outcome string }

// timing is one call on its way to a statsd sink.
type timing struct {
	callKey
	took time.Duration
}

func newLatency() *prometheus.HistogramVec {
	return prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Namespace: namespace, Name: "api_call_duration_seconds", Help: "Time until the headers of a reply, or the failure.",
		Buckets: []float64{.005, .025, .1, .25, .5, 1, 2.5, 5, 10, 30},
	}, apiCalls.labels)
}

// Measure counts and times the requests that go through a transport. The
// service becomes a label, so it must be one of a few constants.
func (r *Recorder) Measure(service string, transport http.RoundTripper) http.RoundTripper {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, outcome := range outcomes {
		// Starting from zero lets rate() see the first failure.
		r.calls[callKey{service, outcome}] += 0
	}
	return &measuredTransport{r, service, transport}
}

type measuredTransport struct {
	recorder *Recorder
	service  string
	next     http.RoundTripper
}

func (t *measuredTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	began := time.Now()
	response, err := t.next.RoundTrip(request)
	r := t.recorder
	r.update(func() {
		call := timing{callKey{t.service, outcomeOf(request.Context(), response, err)}, time.Since(began)}
		r.calls[call.callKey]++
		if request.URL.Query().Has("index") {
			return // A blocking query's time is that until something changes.
		}
		r.latency.WithLabelValues(r.driver, call.service, call.outcome).Observe(call.took.Seconds())
		for _, queue := range r.timings {
			select {
			case queue <- call:
			default: // The sink is down or behind.
			}
		}
	})
	return response, err
}

// outcomeOf has no word for throttling: each cloud says it with other statuses,
// and the refusals carry it as a class.
func outcomeOf(ctx context.Context, response *http.Response, err error) string {
	switch {
	case err != nil && (os.IsTimeout(err) || errors.Is(context.Cause(ctx), context.DeadlineExceeded)):
		return outcomeTimeout
	case err != nil:
		return outcomeUnreachable
	case response.StatusCode >= http.StatusInternalServerError:
		return outcomeServerError
	case response.StatusCode >= http.StatusBadRequest:
		return outcomeClientError
	default:
		return outcomeOK
	}
}
