package strategy

import (
	"net/http"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/telemetry"
)

func (p *Plugin) measure(transport http.RoundTripper) http.RoundTripper {
	if p.wrap != nil {
		transport = p.wrap(transport)
	}
	return p.metrics.Measure("ledger", transport)
}

// report reads the action's Meta, so that the metrics agree with the agent's log.
func (e *evaluation) report(action *sdk.ScalingAction) {
	if e.Group == "" || action == nil {
		return
	}
	d := telemetry.Decision{Group: e.Group, Check: e.checkID(), Wanted: demandOf(action, e.count)}
	if e.own != nil {
		d.Interval = e.own.Interval
	}
	if wanted, ok := action.Meta[ledger.MetaHeldBack].(int); ok {
		d.Wanted, d.HeldBack = wanted, wanted-e.count
	}
	_, d.Shifted = action.Meta[metaShifted]
	e.metrics.Decided(d)
}
