package ledger

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
)

// Inspect is Groups for a person, who would rather wait for a slow store and
// must hear of each record that was left out. It includes dry runs.
func (l *Ledger) Inspect(ctx context.Context) (groups []*Group, unusable []error, err error) {
	for _, folder := range []string{groupsFolder, dryRunsFolder} {
		listed, err := l.store.list(ctx, folder)
		if err != nil {
			return groups, unusable, err
		}
		for _, key := range slices.Sorted(maps.Keys(listed)) {
			switch g := new(Group); {
			case listed[key] == nil: // It was removed after it was listed.
			case l.decode(key, listed[key], g):
				groups = append(groups, g)
			default:
				unusable = append(unusable, whyUnusable(key, g.Header))
			}
		}
	}
	return groups, unusable, nil
}

func whyUnusable(key string, h Header) error {
	if h.Format > format {
		return fmt.Errorf("record %s was written by a newer release", key)
	}
	return fmt.Errorf("record %s is corrupt", key)
}

func byName(a, b *Group) int { return cmp.Compare(a.Name, b.Name) }
