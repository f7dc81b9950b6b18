package ledger

import (
	"context"
	"maps"
	"slices"
	"time"
)

// ReadGroup gives a group's record, fresh or not. With no error, nil means that
// there is none that this release can use. An error means that nothing is known.
func (l *Ledger) ReadGroup(ctx context.Context, name string) (*Group, error) {
	key := groupKey(name)
	g, err := read[Group](ctx, l, key)
	if g != nil {
		l.health.judge("ignoring the checkpoint of a ledger record", key, g.unpack())
	}
	return g, err
}

// Group is ReadGroup for a caller to whom a failed read is as good as no record.
func (l *Ledger) Group(ctx context.Context, name string) *Group {
	g, _ := l.ReadGroup(ctx, name) // A failure has been logged.
	return g
}

// ReadDryRun is ReadGroup for the dry run of that name.
func (l *Ledger) ReadDryRun(ctx context.Context, name string) (*Group, error) {
	return read[Group](ctx, l, dryRunKey(name))
}

func read[T any, R interface {
	*T
	record
}](ctx context.Context, l *Ledger, key string) (R, error) {
	var found stored
	err := l.health.try(ctx, func(ctx context.Context) (err error) {
		found, err = l.store.get(ctx, key)
		return err
	})
	if r := R(new(T)); l.decode(key, found.data, r) {
		return r, nil
	}
	return nil, err
}

// Groups gives the record of every live group, fresh or not. Its cost grows
// with their number, so a group's evaluation calls Group or RecentGroups.
func (l *Ledger) Groups(ctx context.Context) ([]*Group, error) {
	return list[Group](ctx, l, groupsFolder)
}

// Demands gives the record of each of a group's checks, fresh or not.
func (l *Ledger) Demands(ctx context.Context, group string) []*Demand {
	demands, _ := list[Demand](ctx, l, demandFolder(group)) // A failure has been logged.
	return demands
}

func list[T any, R interface {
	*T
	record
}](ctx context.Context, l *Ledger, folder string) ([]R, error) {
	var listed map[string][]byte
	err := l.health.try(ctx, func(ctx context.Context) (err error) {
		listed, err = l.store.list(ctx, folder)
		return err
	})
	var records []R
	for _, key := range slices.Sorted(maps.Keys(listed)) {
		if r := R(new(T)); l.decode(key, listed[key], r) {
			records = append(records, r)
		}
	}
	return records, err
}

func (l *Ledger) decode(key string, data []byte, r record) bool {
	if data == nil {
		return false
	}
	err := parse(data, r)
	if l.health.judge("ignoring a ledger record", key, err); err != nil {
		return false
	}
	l.sightings.correct(time.Now(), key, r)
	if g, ok := r.(*Group); ok && g.Expires.Sub(g.Written) > l.lifetime(g.Interval) {
		g.Expires = g.Written.Add(l.lifetime(g.Interval))
	}
	return true
}
