package cluster

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
)

const (
	nodesPath = "/v1/nodes"
	jobsPath  = "/v1/jobs"

	// blockFor is short, because a query for one job is not woken by the summaries
	// of the others, and because its answer is the proof that Nomad is there.
	blockFor = 4 * time.Second
	// answerWithin allows for Nomad's jitter and a slow link.
	answerWithin = blockFor + 6*time.Second
	retryAfter   = 3 * time.Second
)

// watch follows a list's index with blocking queries for a single entry.
type watch struct {
	path string

	mu     sync.Mutex
	latest seen
}

// seen is an index, with a time at which it was the list's.
type seen struct {
	index uint64
	at    time.Time
	// err is why the last call failed, if it did.
	err error
}

func (w *watch) get() seen {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.latest
}

func (w *watch) run(ctx context.Context, client func() *api.Client, wake func()) {
	for rest := time.Duration(0); sleep(ctx, rest); {
		began, latest := time.Now(), w.get()
		latest.err = guard.Call(func() error { return w.ask(ctx, client(), &latest) })
		w.mu.Lock()
		w.latest = latest
		w.mu.Unlock()
		wake()
		if rest = leastRest - time.Since(began); latest.err != nil {
			rest = retryAfter
		}
	}
}

func (w *watch) ask(ctx context.Context, client *api.Client, latest *seen) error {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	query := options(ctx)
	query.PerPage = 1
	if latest.err == nil {
		query.WaitIndex, query.WaitTime = latest.index, blockFor
	}
	at := time.Now()
	meta, err := client.Raw().Query(w.path, new([]struct{}), query)
	if err != nil {
		return fmt.Errorf("watching %s: %w", w.path, err)
	}
	if meta.LastIndex == query.WaitIndex {
		at = at.Add(min(blockFor, time.Since(at)))
	}
	latest.index, latest.at = meta.LastIndex, at
	return nil
}

// sleep reports whether the context is still alive.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
