package telemetry

import (
	"maps"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// demand is what the nomad-demand APM has read and answered.
type demand struct {
	readAt time.Time
	// answers are by subject.
	answers map[string]answered
}

type answered struct {
	ledger.Need
	expires time.Time
}

// ReadCluster notes up to when the APM's copy of Nomad is complete.
func (r *Recorder) ReadCluster(asOf time.Time) { r.update(func() { r.demand.readAt = asOf }) }

// Answered takes the APM's latest answer to a query that is asked at the
// interval. It stands until the next, or until the query falls silent.
func (r *Recorder) Answered(n ledger.Need, interval time.Duration) {
	r.update(func() {
		if r.demand.answers == nil {
			r.demand.answers = map[string]answered{}
		}
		r.demand.forgetSilent()
		r.demand.answers[n.Subject] = answered{n, time.Now().Add(max(leastMemory, missedEvaluations*interval))}
	})
}

func (d *demand) forgetSilent() {
	maps.DeleteFunc(d.answers, func(_ string, a answered) bool { return time.Now().After(a.expires) })
}

func (d *demand) emit(emit emitter) {
	if !d.readAt.IsZero() {
		emit(demandReadAge, time.Since(d.readAt).Seconds())
	}
	d.forgetSilent()
	for subject, a := range d.answers {
		emit(demandNeeded, float64(a.Needed), subject)
		emit(demandWaiting, float64(a.Waiting.Allocations), subject)
		emit(demandUnplaceable, float64(a.Unplaceable.Allocations), subject)
		emit(demandPassedOver, oneIf(a.PassedOver != ""), subject)
		emit(demandUnsure, oneIf(a.Unsure != ""), subject)
	}
}
