// Package ledger is where targets publish their groups for the strategy, other
// targets and operators, and where the strategy says what it wants.
//
// The ledger is advisory: losing it costs a repeated refusal, never a machine.
// So a fault is logged once, and readers go on as if there were no record.
package ledger

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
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

	// maxRecordSize leaves a margin under the 64 KiB of a Nomad variable.
	maxRecordSize = 60 << 10
	// retention is how long the record of a policy that is gone is kept.
	retention = 24 * time.Hour
)

// Keys gives the keys of an agent's plugin block that Open reads.
func Keys() []string { return append([]string{keyLedger, keyStateDir}, nomadapi.Keys...) }

// Ledger may be used from several goroutines.
type Ledger struct {
	store  store
	health *health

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
	kind, dir := b.Keyword(keyLedger, "file", "file", "nomad"), b.String(keyStateDir)
	if err := b.Err(); err != nil {
		return nil, err
	}
	var s store = newFileStore(dir)
	if kind == "nomad" {
		client, err := nomadapi.New(block, wrap)
		if err != nil {
			return nil, err
		}
		s = &nomadStore{variables: client.Variables(), seen: map[string]variable{}}
	}
	return &Ledger{store: s, health: newHealth(log.With("ledger", s.String())), written: map[string]written{}}, nil
}

// String says where the records are.
func (l *Ledger) String() string { return l.store.String() }

// PutGroup publishes a group. It is cheap to call with nothing new.
func (l *Ledger) PutGroup(ctx context.Context, g Group) {
	l.put(ctx, groupKey(g.Name), &g, g.Interval)
}

// PutDemand publishes what a check wants of a group that is evaluated at the interval.
func (l *Ledger) PutDemand(ctx context.Context, d Demand, interval time.Duration) {
	l.put(ctx, demandKey(d.Group, d.Check), &d, interval)
}

// Group gives a group's record, fresh or not, or nil.
func (l *Ledger) Group(ctx context.Context, name string) *Group {
	var data []byte
	key := groupKey(name)
	// A failure has been logged, and leaves no data.
	_ = l.health.try(ctx, reading, func(ctx context.Context) (err error) {
		data, err = l.store.get(ctx, key)
		return err
	})
	if g := new(Group); l.decode(key, data, g) {
		return g
	}
	return nil
}

// Groups gives the record of every group, fresh or not.
func (l *Ledger) Groups(ctx context.Context) ([]*Group, error) {
	return list[Group](ctx, l, groupsFolder)
}

// Demands gives the record of each of a group's checks, fresh or not.
func (l *Ledger) Demands(ctx context.Context, group string) []*Demand {
	demands, _ := list[Demand](ctx, l, demandFolder(group)) // A failure has been logged.
	return demands
}

// Prune removes the records that nobody has written for a day.
func (l *Ledger) Prune(ctx context.Context) {
	groups, _ := l.Groups(ctx) // A failure has been logged.
	var keys []string
	for _, g := range groups {
		for _, d := range l.Demands(ctx, g.Name) {
			if time.Since(d.Expires) > retention {
				keys = append(keys, demandKey(d.Group, d.Check))
			}
		}
		if time.Since(g.Expires) > retention {
			keys = append(keys, groupKey(g.Name))
		}
	}
	for _, key := range keys {
		_ = l.store.remove(ctx, key) // Another target got there first, or the next try will.
	}
}

type record interface{ header() *Header }

// missedEvaluations is how many a writer may miss before its record is stale.
const missedEvaluations = 3

func (l *Ledger) put(ctx context.Context, key string, r record, interval time.Duration) {
	now := time.Now()
	*r.header() = Header{}
	content, err := encode(r)
	if err == nil && !l.due(now, key, content) {
		return
	}
	*r.header() = Header{Format: format, Written: now, Expires: now.Add(l.store.heartbeat() + missedEvaluations*interval)}
	data, err := encode(r)
	l.health.judge(writing, key, err)
	if err != nil || l.health.try(ctx, writing, func(ctx context.Context) error { return l.store.put(ctx, key, data) }) != nil {
		return
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.written, func(_ string, w written) bool { return now.Sub(w.at) >= l.store.heartbeat() })
	l.written[key] = written{content, now}
}

func (l *Ledger) due(now time.Time, key string, content []byte) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := l.written[key]
	return !bytes.Equal(last.content, content) || now.Sub(last.at) >= l.store.heartbeat()
}

// encode sheds what matters least until the record fits.
func encode(r record) ([]byte, error) {
	for {
		data, err := json.Marshal(r)
		if err != nil || len(data) <= maxRecordSize {
			return data, err
		}
		g, _ := r.(*Group)
		switch {
		case g != nil && len(g.Freed) > 0:
			g.Freed = nil
		case g != nil && len(g.Holds) > len(g.Pools):
			g.Holds = g.Holds[:len(g.Holds)/2]
		case g != nil && g.Checkpoint != nil:
			g.Checkpoint = nil
		case g != nil && len(g.Holds) > 0:
			g.Holds = g.Holds[:len(g.Holds)/2]
		default:
			return nil, fmt.Errorf("a record of %d bytes is over the limit of %d", len(data), maxRecordSize)
		}
	}
}

func list[T any, R interface {
	*T
	record
}](ctx context.Context, l *Ledger, folder string) ([]R, error) {
	var stored map[string][]byte
	err := l.health.try(ctx, reading, func(ctx context.Context) (err error) {
		stored, err = l.store.list(ctx, folder)
		return err
	})
	var records []R
	for _, key := range slices.Sorted(maps.Keys(stored)) {
		if r := R(new(T)); l.decode(key, stored[key], r) {
			records = append(records, r)
		}
	}
	return records, err
}

func (l *Ledger) decode(key string, data []byte, r record) bool {
	if data == nil {
		return false
	}
	// A newer format may also fail to parse, and its number is the better explanation.
	err := json.Unmarshal(data, r)
	if found := r.header().Format; found > format || err == nil && found != format {
		err = fmt.Errorf("it has format %d, and this release reads format %d", found, format)
	}
	l.health.judge(reading, key, err)
	return err == nil
}
