package ledger

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// listingAge is how long the groups of a process share one listing. In an
// outage each of them looks at all the others every two seconds.
const listingAge = time.Second

// listing is the groups' records as last listed, and as written here since.
type listing struct {
	// turn is held while the store is read.
	turn chan struct{}

	mu     sync.Mutex
	at     time.Time
	err    error
	listed []*Group
	// written has, by name, what the listing may have missed.
	written map[string]*Group
}

// RecentGroups is Groups at a cost that does not grow with the number of
// callers. What other processes wrote may be a second old. The records are
// shared, and must not be changed.
func (l *Ledger) RecentGroups(ctx context.Context) ([]*Group, error) {
	c := &l.listing
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if time.Since(c.at) >= listingAge {
		c.mu.Lock()
		c.written = map[string]*Group{}
		c.mu.Unlock()
		c.listed, c.err = l.Groups(ctx)
		c.at = time.Now()
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	groups := slices.DeleteFunc(slices.Clone(c.listed), func(g *Group) bool { return c.written[g.Name] != nil })
	groups = slices.AppendSeq(groups, maps.Values(c.written))
	slices.SortFunc(groups, byName)
	return groups, c.err
}

func (c *listing) noteWritten(g *Group) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.written != nil {
		c.written[g.Name] = g
	}
}
