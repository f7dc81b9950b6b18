package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
)

// concurrency is how many single nodes or jobs are read at a time.
const concurrency = 4

// Reading is a snapshot with the time up to which it is known to be complete.
type Reading struct {
	*Snapshot
	AsOf time.Time
	// Partial is set if some work may be hidden from the token, or could not be read.
	Partial bool
}

// Health says how far the last reading can be trusted.
type Health struct {
	// Heard is when Nomad last answered whether anything had changed.
	Heard time.Time
	// Fault is why the last call of some kind failed, and Hidden why the token
	// may not see all work.
	Fault, Hidden error
}

// Reader follows one cluster.
type Reader struct {
	client              atomic.Pointer[api.Client]
	nodeWatch, jobWatch watch
	woken               chan struct{}

	mu            sync.Mutex
	fault, hidden error
}

// NewReader returns a reader that is waiting for Run.
func NewReader(client *api.Client) *Reader {
	r := &Reader{nodeWatch: watch{path: nodesPath}, jobWatch: watch{path: jobsPath}, woken: make(chan struct{}, 1)}
	r.client.Store(client)
	return r
}

// SetClient changes how the same cluster is reached, as with a new token.
func (r *Reader) SetClient(client *api.Client) { r.client.Store(client) }

// Health may be called from any goroutine.
func (r *Reader) Health() Health {
	nodes, jobs := r.nodeWatch.get(), r.jobWatch.get()
	r.mu.Lock()
	defer r.mu.Unlock()
	return Health{Heard: earliest(nodes.at, jobs.at), Fault: cmp.Or(nodes.err, jobs.err, r.fault), Hidden: r.hidden}
}

// Run reads until the context ends. It hands use each new snapshot, and the
// same one again whenever Nomad confirms it.
func (r *Reader) Run(ctx context.Context, use func(Reading)) {
	var watches sync.WaitGroup
	defer watches.Wait()
	for _, w := range []*watch{&r.nodeWatch, &r.jobWatch} {
		watches.Go(func() { w.run(ctx, r.client.Load, r.wake) })
	}

	copied := newMirror()
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.woken:
		case <-due:
		}
		nodes, jobs := r.nodeWatch.get(), r.jobWatch.get()
		if nodes.err != nil || jobs.err != nil || nodes.at.IsZero() || jobs.at.IsZero() {
			continue
		}
		err := guard.Call(func() error {
			reading, err := copied.update(ctx, r.client.Load(), nodes, jobs)
			if reading.Snapshot != nil {
				use(reading)
			}
			return err
		})
		r.mu.Lock()
		r.fault, r.hidden = err, copied.sight.lacks
		r.mu.Unlock()
		if due = nil; err != nil {
			sleep(ctx, retryAfter)
		}
		if at, ok := copied.nextRead(nodes, jobs); ok {
			due = time.After(time.Until(at))
		}
	}
}

func (r *Reader) wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

func options(ctx context.Context) *api.QueryOptions {
	return (&api.QueryOptions{Namespace: api.AllNamespacesNamespace}).WithContext(ctx)
}

func earliest(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }
