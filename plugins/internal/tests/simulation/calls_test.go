package simulation

import (
	"net/http"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

func (r *run) service() cloudtest.Service { return r.anyPool().kind.service() }

func (r *run) inject(f cloudtest.Fault) (lift func()) {
	r.note("fault: %s writes=%t chance=%g times=%d after_effect=%t delay=%s hang=%t drop=%t status=%d",
		f.Service, f.WritesOnly, f.Chance, f.Times, f.AfterEffect, f.Delay, f.Hang, f.Drop, f.Status)
	ends := []func(){func() { r.note("the fault of %s is lifted", f.Service) }, r.world.Inject(f), r.callFaults.begin()}
	if f.Service == fakenomad.Service {
		ends = append(ends, r.nomadFaults.begin())
	}
	return together(ends...)
}

func (r *run) throttle() {
	r.endLater(r.inject(cloudtest.Fault{Service: r.service(), WritesOnly: r.oneIn(2), Chance: pick(r, 0.3, 1), Status: http.StatusTooManyRequests}))
}

func (r *run) failCalls() {
	r.endLater(r.inject(cloudtest.Fault{Service: r.service(), WritesOnly: r.oneIn(2), Chance: pick(r, 0.3, 1), Status: http.StatusInternalServerError}))
}

func (r *run) loseReplies() {
	service := r.service()
	if r.oneIn(3) && !r.schedule.inFocus {
		service = fakenomad.Service
	}
	r.endLater(r.inject(cloudtest.Fault{
		Service: service, WritesOnly: true, Times: r.between(1, 3),
		AfterEffect: true, Drop: r.oneIn(2), Hang: r.oneIn(6), Status: http.StatusInternalServerError,
	}))
}

func (r *run) slowSomeCalls() {
	r.endLater(r.inject(cloudtest.Fault{Service: pick(r, r.service(), fakenomad.Service), Chance: 0.5, AfterEffect: r.oneIn(2), Delay: r.seconds(0, 3)}))
}

// slowCloud makes a reading take longer than the agent waits for Status.
func (r *run) slowCloud() {
	r.endLast(r.inject(cloudtest.Fault{Service: r.service(), AfterEffect: r.oneIn(2), Delay: r.seconds(2, 4)}))
}

func (r *run) nomadOutage() {
	r.endLater(r.inject(cloudtest.Fault{
		Service: fakenomad.Service, WritesOnly: r.oneIn(4), Chance: pick(r, 0.3, 1), Hang: r.oneIn(4), Status: http.StatusInternalServerError,
	}))
}
