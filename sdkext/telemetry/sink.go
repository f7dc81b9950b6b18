package telemetry

import (
	"context"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
)

const (
	// retryEvery is short because a busy port is most often held by the agent
	// that this one replaces.
	retryEvery = 2 * time.Second
	// provenAfter is how long a sink must work before its next fault is news. A
	// UDP socket opens well enough while nobody listens.
	provenAfter = time.Minute
)

// sink is a goroutine that exports to one address, and never gives up.
type sink struct {
	address string
	stop    func()
}

func (r *Recorder) startSink(key, address string) *sink {
	export := r.serve
	if key != keyPrometheus {
		export = r.newPusher(key).push
	}

	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for first := true; ; first = false {
			began := time.Now()
			err := guard.Call(func() error { return export(ctx, address) })
			if ctx.Err() == nil && (first || time.Since(began) > provenAfter) {
				r.log.Warn("cannot export metrics, and will keep trying", key, address, "error", err)
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(retryEvery):
			}
		}
	}()
	return &sink{address, func() {
		cancel()
		<-stopped
	}}
}
