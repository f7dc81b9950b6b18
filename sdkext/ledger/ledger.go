// Package ledger is where targets publish their groups for the strategy, other
// targets and operators, where the strategy says what it wants, and where
// agents agree on which of them writes to a pool.
//
// Losing the ledger costs a repeated refusal, never a machine. So a fault is
// logged here once, and its callers need only decide how to go on without it.
package ledger

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

const (
	product = "nomad-autoscaler-capacity"

	keyLedger   = "ledger"
	keyStateDir = "state_dir"

	// missedEvaluations is how many a writer may miss before its record is stale.
	missedEvaluations = 3
	// retention is how long the record of a policy that is gone is kept.
	retention = 24 * time.Hour
)

// Keys gives the keys of an agent's plugin block that Open reads.
func Keys() []string { return append([]string{keyLedger, keyStateDir}, nomadapi.Keys...) }

// Ledger may be used from several goroutines.
type Ledger struct {
	store store
	// local is the state_dir, whichever store has the records.
	local     *fileStore
	health    *health
	sightings sightings
	listing   listing

	mu sync.Mutex
	// written is the content of each record that this process keeps alive.
	written map[string]written
}

type written struct {
	content []byte
	at      time.Time
}

// Open returns the ledger that an agent's plugin block names, without touching
// it. wrap, if not nil, is put around the transport to Nomad.
func Open(block map[string]string, log hclog.Logger, wrap func(http.RoundTripper) http.RoundTripper) (*Ledger, error) {
	b := settings.New(block)
	kind, local := b.Keyword(keyLedger, "file", "file", "nomad"), newFileStore(b.String(keyStateDir))
	if err := b.Err(); err != nil {
		return nil, err
	}
	l := &Ledger{store: local, local: local, written: map[string]written{}, listing: listing{turn: make(chan struct{}, 1)}}
	if kind == "nomad" {
		client, err := nomadapi.New(block, wrap)
		if err != nil {
			return nil, err
		}
		l.store = &nomadStore{client: client, seen: map[string]stored{}}
	}
	l.health = &health{log: log.With("ledger", l.String())}
	l.health.secrets.Configure(block)
	return l, nil
}

// String says where the records are.
func (l *Ledger) String() string { return l.store.String() }

var errCheckpointDropped = errors.New("its checkpoint is too large to store, so a restart would lose the group's goal")

// PutGroup publishes a group. It is cheap to call with nothing new.
func (l *Ledger) PutGroup(ctx context.Context, g Group) {
	key := groupKey(g.Name)
	if g.DryRun {
		key = dryRunKey(g.Name)
	}
	lifetime := l.lifetime(g.Interval)
	if g.Disabled {
		lifetime = 0
	}
	if !l.put(ctx, key, &g, lifetime) {
		return
	}
	var dropped error
	if g.CheckpointDropped {
		dropped = errCheckpointDropped
	}
	l.health.judge("storing only part of a ledger record", key, dropped)
	if !g.DryRun {
		l.listing.noteWritten(&g)
	}
}

// PutDemand publishes what a check wants of a group that is evaluated at the interval.
func (l *Ledger) PutDemand(ctx context.Context, d Demand, interval time.Duration) {
	l.put(ctx, demandKey(d.Group, d.Check), &d, l.lifetime(interval))
}

// lifetime is how long a record stays fresh.
func (l *Ledger) lifetime(interval time.Duration) time.Duration {
	return l.store.heartbeat() + missedEvaluations*interval
}

// put reports whether it wrote.
func (l *Ledger) put(ctx context.Context, key string, r record, lifetime time.Duration) bool {
	now := time.Now()
	*r.header() = Header{}
	content, err := encode(r)
	if err == nil && !l.due(now, key, content) {
		return false
	}
	*r.header() = Header{Format: format, Written: now, Expires: now.Add(lifetime)}
	data, err := encode(r)
	l.health.judge("cannot write a ledger record", key, err)
	if err != nil || l.health.try(ctx, func(ctx context.Context) error { return l.store.put(ctx, key, data) }) != nil {
		return false
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if _, known := l.written[key]; !known {
		maps.DeleteFunc(l.written, func(_ string, w written) bool { return now.Sub(w.at) >= 2*l.store.heartbeat() })
	}
	l.written[key] = written{content, now}
	return true
}

func (l *Ledger) due(now time.Time, key string, content []byte) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := l.written[key]
	return !bytes.Equal(last.content, content) || now.Sub(last.at) >= l.store.heartbeat()
}

// Prune removes the status records that nobody has written for a day.
func (l *Ledger) Prune(ctx context.Context) {
	// A failure has been logged, and the next turn makes up for it.
	groups, _ := l.Groups(ctx)
	// A variable is removed only as it was last read.
	_, _ = list[Members](ctx, l, membersFolder)
	_, _ = list[History](ctx, l, historyFolder)
	dryRuns, _ := list[Group](ctx, l, dryRunsFolder)
	old := func(h Header) bool { return time.Since(h.Expires) > retention }
	var keys []string
	for _, g := range append(groups, dryRuns...) {
		for _, d := range l.Demands(ctx, g.Name) {
			if old(d.Header) {
				keys = append(keys, demandKey(d.Group, d.Check))
			}
		}
		if old(g.Header) {
			keys = append(keys, membersKey(g.Name, g.DryRun))
		}
		if old(g.Header) && g.DryRun {
			keys = append(keys, dryRunKey(g.Name))
		} else if old(g.Header) {
			keys = append(keys, historyKey(g.Name), groupKey(g.Name))
		}
	}
	needs, _ := l.Needs(ctx)
	for _, n := range needs {
		if old(n.Header) {
			keys = append(keys, needKey(n.Subject))
		}
	}
	for _, key := range keys {
		limited, cancel := context.WithTimeout(ctx, callTimeout)
		_ = l.store.remove(limited, key) // Another target got there first, or the next try will.
		cancel()
		l.sightings.forget(key)
	}
}
