package cloudtest

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Fault disturbs the calls that it matches. Its effects come in the order of
// its fields. Several faults can hit one call; the first failure wins.
type Fault struct {
	// Service, Op, Resource and WritesOnly select calls. An empty field matches
	// anything.
	Service    Service
	Op         string
	Resource   string
	WritesOnly bool
	// Skip lets this many matching calls pass first.
	Skip int
	// Chance is the probability of hitting a matching call. Zero means always.
	Chance float64
	// Times is how many calls it hits. Zero means all, until it is lifted.
	Times int

	// Before runs just ahead of the call, and may use the World. It is the
	// place to arrange a race or a crash.
	Before func(Call)
	// AfterEffect lets the call take effect first, so that what follows hits
	// only the reply.
	AfterEffect bool
	// Delay is added latency.
	Delay time.Duration
	// Hang holds the call until the client gives up or the fault is lifted.
	Hang bool
	// Drop closes the connection without a reply. Over a real socket net/http
	// silently repeats a GET that was dropped on a reused connection.
	Drop bool
	// Status answers with this HTTP status, in the service's own error format.
	// Code (for Compute, the reason) and Message default to what the service
	// usually says with that status.
	Status  int
	Code    string
	Message string
}

type activeFault struct {
	Fault
	seen, hits int
	lifted     chan struct{}
}

// Inject adds a fault, and returns the function that lifts it.
func (w *World) Inject(f Fault) (lift func()) {
	w.Lock()
	defer w.Unlock()
	active := &activeFault{Fault: f, lifted: make(chan struct{})}
	w.faults = append(w.faults, active)
	return sync.OnceFunc(func() {
		w.Lock()
		defer w.Unlock()
		w.faults = slices.DeleteFunc(w.faults, func(f *activeFault) bool { return f == active })
		close(active.lifted)
	})
}

// faultsFor uses up and returns the faults that hit a call.
func (w *World) faultsFor(c Call) []*activeFault {
	var hit []*activeFault
	for _, f := range w.faults {
		if !(Match{f.Service, f.Op, f.WritesOnly}).matches(c.kind()) || f.Resource != "" && f.Resource != c.Resource {
			continue
		}
		if f.seen++; f.seen <= f.Skip || f.Chance > 0 && w.rand.Float64() >= f.Chance {
			continue
		}
		f.hits++
		hit = append(hit, f)
	}
	w.faults = slices.DeleteFunc(w.faults, func(f *activeFault) bool { return f.Times > 0 && f.hits >= f.Times })
	return hit
}

// disturb applies the faults of one phase of a call. It returns a zero
// response and no error if the call is to go on.
func disturb(ctx context.Context, faults []*activeFault, afterEffect bool, b Fake, c Call) (Response, error) {
	for _, f := range faults {
		if f.AfterEffect != afterEffect {
			continue
		}
		if f.Delay > 0 {
			if err := sleep(ctx, f.Delay, nil); err != nil {
				return Response{}, err
			}
		}
		if f.Hang {
			select {
			case <-f.lifted:
			case <-ctx.Done():
				return Response{}, ctx.Err()
			}
		}
		if f.Drop {
			return Response{}, errDropped
		}
		if f.Status != 0 {
			return b.Failure(c, f.Status, f.Code, f.Message), nil
		}
	}
	return Response{}, nil
}

// sleep waits for d, or less if interrupt is closed.
func sleep(ctx context.Context, d time.Duration, interrupt <-chan struct{}) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-interrupt:
	case <-ctx.Done():
	}
	return ctx.Err()
}
