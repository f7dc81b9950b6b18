package nodes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/semaphore"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
)

const (
	// unlikelyPrefix makes a list come back empty, but with the index of all nodes.
	unlikelyPrefix = "00000000"
	// shareFor is how long one group's list serves the others. Any update of an
	// allocation moves the index, so in a busy cluster each would fetch its own.
	shareFor = time.Second
	// busyAfter is how many moves in a row show that asking for the index first is a wasted call.
	busyAfter = 2
)

// listing is every node as of one index. Groups share the stubs, so they are never changed.
type listing struct {
	index uint64
	// stubs has the newest node first.
	stubs []*api.NodeListStub
	// moves counts the lists in a row that each had a new index.
	moves int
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

// latest gives the last list, however old.
func (l *listings) latest(ctx context.Context) ([]*api.NodeListStub, error) {
	if last := l.last.Load(); last != nil {
		return last.stubs, nil
	}
	return l.get(ctx, nil)
}

// listedNode skips the drivers, which are most of a node's size and of no use here.
type listedNode struct {
	api.NodeListStub
	Drivers struct{}
}

// fetch always asks Nomad. A large cluster's list is megabytes, and its index
// alone tells whether the last one still holds.
func (l *listings) fetch(ctx context.Context) (*listing, error) {
	fetched, last := &listing{askedAt: time.Now(), writes: l.writes.Load()}, l.last.Load()
	if last != nil && last.moves < busyAfter {
		page, err := nomadapi.List[struct{}](ctx, l.client, "/v1/nodes", &api.QueryOptions{Prefix: unlikelyPrefix})
		if err != nil {
			return nil, fmt.Errorf("listing nodes: %w", err)
		}
		if page.Index == last.index {
			fetched.index, fetched.stubs = last.index, last.stubs
			l.last.CompareAndSwap(last, fetched)
			return fetched, nil
		}
	}
	page, err := nomadapi.List[*listedNode](ctx, l.client, "/v1/nodes", &api.QueryOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	fetched.index, fetched.stubs = page.Index, make([]*api.NodeListStub, len(page.Items))
	for i, node := range page.Items {
		fetched.stubs[i] = &node.NodeListStub
	}
	slices.SortFunc(fetched.stubs, func(a, b *api.NodeListStub) int { return cmp.Compare(b.CreateIndex, a.CreateIndex) })
	if last != nil && last.index != page.Index {
		fetched.moves = last.moves + 1
	}
	l.last.Store(fetched)
	return fetched, nil
}
