package demand

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
)

// othersAge is how long queries share a reading of the other groups' records.
const othersAge = time.Second

// records is the APM's use of the ledger, whose faults the ledger logs.
type records struct {
	ledger   atomic.Pointer[ledger.Ledger]
	restored atomic.Bool

	mu   sync.Mutex
	last map[string]reading
}

type reading struct {
	record *ledger.Members
	at     time.Time
}

func newRecords(l *ledger.Ledger) *records {
	r := &records{last: map[string]reading{}}
	r.use(l)
	return r
}

func (r *records) use(l *ledger.Ledger) { r.ledger.Store(l) }

// restore hands on what an earlier process stored, unless that has been done.
func (r *records) restore(ctx context.Context, use func([]*ledger.Need)) {
	if r.restored.Load() {
		return
	}
	if stored, err := r.ledger.Load().Needs(ctx); err == nil {
		use(stored)
		r.restored.Store(true)
	}
}

// publish waits for the stored shapes to have been read, so as not to overwrite them.
func (r *records) publish(ctx context.Context, n ledger.Need, interval time.Duration) {
	if r.restored.Load() {
		r.ledger.Load().PutNeed(ctx, n, interval)
	}
}

// members reads the asking group's record every time, since its target has just
// given the agent the count in it. Shared readings are given too, because the
// query that made one may not have reached the planner yet.
func (r *records) members(ctx context.Context, own string, others []string) map[string]*ledger.Members {
	var names []string
	if own != "" {
		names = append(names, own)
	}
	found := map[string]*ledger.Members{}
	r.mu.Lock()
	for _, name := range others {
		if last := r.last[name]; time.Since(last.at) < othersAge {
			found[name] = last.record
		} else {
			names = append(names, name)
		}
	}
	r.mu.Unlock()

	guard.Each(names, nomadapi.Concurrency, func(name string) error {
		record, err := r.ledger.Load().ReadMembers(ctx, name)
		r.mu.Lock()
		defer r.mu.Unlock()
		found[name], r.last[name] = record, reading{record, time.Now()}
		return err
	})
	return found
}
