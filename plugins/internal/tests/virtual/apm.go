package virtual

import (
	"math"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/nomad-autoscaler/sdk"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand"
)

// Disturbance stands between nomad-demand and Nomad.
type Disturbance func(r *http.Request, nomad http.RoundTripper) (*http.Response, error)

type apmLink struct{ disturbance atomic.Pointer[Disturbance] }

// DisturbAPM changes the APM's reading of Nomad, and no other plugin's, until
// it is called with nil.
func (a *Agent) DisturbAPM(d Disturbance) { a.link.disturbance.Store(&d) }

type apmTransport struct {
	link  *apmLink
	nomad http.RoundTripper
}

func (t apmTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if d := t.link.disturbance.Load(); d != nil && *d != nil {
		return (*d)(r, t.nomad)
	}
	return t.nomad.RoundTrip(r)
}

// apmFor starts the APM only if it is needed, since it reads Nomad all the time.
func (a *Agent) apmFor(policy Policy) *demand.Plugin {
	p := a.process
	if p.apm == nil && slices.ContainsFunc(policy.Checks, func(c Check) bool { return c.Metric == nil }) {
		p.apm = demand.New(a.logger(), func(service string, _ http.RoundTripper) http.RoundTripper {
			if service == demand.ServiceLedger {
				return p
			}
			return apmTransport{&a.link, p}
		})
		require.NoError(a.t, p.apm.SetConfig(a.block))
	}
	return p.apm
}

// Answer is the APM's reply to a query.
type Answer struct {
	Value float64
	Err   error
}

// Answer gives the APM's latest reply to a check.
func (r *Running) Answer(check int) Answer {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.answers[check]
}

// measure gives no data for a failed query, which also ends the evaluation.
func (h *handler) measure(i int, check Check) float64 {
	if check.Metric != nil {
		return check.Metric()
	}
	series, err := h.apm.Query(check.Query, sdk.TimeRange{})
	answer := Answer{math.NaN(), err}
	if err == nil {
		answer.Value = series[0].Value
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.answers[i] = answer
	return answer.Value
}
