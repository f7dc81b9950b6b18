package nodes

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/semaphore"
)

const (
	// unlikelyPrefix makes a list come back empty, but with the index of all nodes.
	unlikelyPrefix = "00000000"
	// shareFor is how long one group's list serves the others. Any update of an
	// allocation moves the index, so in a busy cluster each would fetch its own.
	shareFor = time.Second
)

// listing is every node as of one index. Groups share the stubs, so they are never changed.
type listing struct {
	index uint64
	stubs []*api.NodeListStub
	// askedAt is when Nomad was last asked about it, and writes how many of ours
	// had been made by then.
	askedAt time.Time
	writes  uint64
}

// listings gives all groups of a process their lists of nodes.
type listings struct {
	client *api.Client
	last   atomic.Pointer[listing]
	writes atomic.Uint64

	// turn lets one reader ask while the others wait for its answer, and guards the rest.
	turn   *semaphore.Weighted
	shared *listing
	// served has the readers that have had shared, and need news.
	served map[*Policy]bool
}

// outdate notes a write, after which no earlier list will do.
func (l *listings) outdate() { l.writes.Add(1) }

// get gives a list that was asked for at most shareFor ago, after the reader's
// last one and after the process's last write.
func (l *listings) get(ctx context.Context, reader *Policy) ([]*api.NodeListStub, error) {
	oldest, writes := time.Now().Add(-shareFor), l.writes.Load()
	if err := l.turn.Acquire(ctx, 1); err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	defer l.turn.Release(1)
	if l.shared == nil || l.served[reader] || l.shared.writes < writes || l.shared.askedAt.Before(oldest) {
		fetched, err := l.fetch(ctx)
		if err != nil {
			return nil, err
		}
		l.shared, l.served = fetched, map[*Policy]bool{}
	}
	l.served[reader] = true
	return l.shared.stubs, nil
}

// fetch always asks Nomad. A large cluster's list is megabytes, and its index
// alone tells whether the last one still holds.
func (l *listings) fetch(ctx context.Context) (*listing, error) {
	fetched := &listing{askedAt: time.Now(), writes: l.writes.Load()}
	if last := l.last.Load(); last != nil {
		_, meta, err := l.client.Nodes().List((&api.QueryOptions{Prefix: unlikelyPrefix}).WithContext(ctx))
		if err != nil {
			return nil, fmt.Errorf("listing nodes: %w", err)
		}
		if meta.LastIndex == last.index {
			fetched.index, fetched.stubs = last.index, last.stubs
			return fetched, nil
		}
	}
	stubs, meta, err := l.client.Nodes().List(new(api.QueryOptions).WithContext(ctx))
	if err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	for _, stub := range stubs {
		stub.Drivers = nil // They are most of a node's size, and of no use here.
	}
	fetched.index, fetched.stubs = meta.LastIndex, stubs
	l.last.Store(fetched)
	return fetched, nil
}
