package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

// Found is a live group, and perhaps one of its pools.
type Found struct {
	Source
	Group *ledger.Group
	// Pool is empty for the whole group.
	Pool string
}

// Find looks for GROUP or GROUP/POOL. A group's own name may have slashes, and goes first.
func Find(ctx context.Context, sources []Source, name string) (Found, error) {
	live, dryRuns := map[string]Found{}, []string{}
	var names []string
	var faults []error
	for _, s := range sources {
		groups, unread := s.Groups(ctx)
		for _, err := range unread {
			faults = append(faults, fmt.Errorf("the ledger at %s cannot be read: %w", s.Location(), err))
		}
		for _, g := range groups {
			if other, known := live[g.Name]; g.DryRun {
				dryRuns = append(dryRuns, g.Name)
			} else if !known || g.Written.After(other.Group.Written) {
				live[g.Name], names = Found{Source: s, Group: g}, append(names, g.Name)
			}
		}
	}

	if found, ok := live[name]; ok {
		return found, nil
	}
	if i := strings.LastIndex(name, "/"); i >= 0 && live[name[:i]].Group != nil {
		return live[name[:i]].withPool(name[i+1:])
	}
	switch {
	case len(faults) > 0:
		return Found{}, errors.Join(faults...)
	case slices.Contains(dryRuns, name):
		return Found{}, fmt.Errorf("%q is a dry run, which changes nothing, takes no commands and has no history", name)
	case len(names) == 0:
		return Found{}, fmt.Errorf("the ledger at %s has no groups. %s", sources[0].Location(), sources[0].WhyEmpty())
	default:
		return Found{}, fmt.Errorf("unknown group %.140q; the nearest is %q", name, settings.Nearest(name, names))
	}
}

// withPool accepts a pool that has left the policy while it is still paused, so that it can be resumed.
func (f Found) withPool(name string) (Found, error) {
	var pools []string
	for _, p := range f.Group.Pools {
		pools = append(pools, p.Name)
	}
	paused := slices.ContainsFunc(f.Group.Pauses, func(p ledger.Pause) bool { return p.Pool == name })
	if name == "" || !paused && !slices.Contains(pools, name) {
		return Found{}, fmt.Errorf("group %q has no pool %.80q; the nearest is %q", f.Group.Name, name, settings.Nearest(name, pools))
	}
	f.Pool = name
	return f, nil
}
