// Package inventory knows what exists and what counts as what: a group's pools,
// their machines and requests, the Nomad nodes on them, and our own writes that
// no reading shows yet. It decides nothing.
package inventory

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
)

// Unlimited is more capacity than any group may have.
const Unlimited = 1_000_000

// Inventory is everything that a group has, as of the last readings.
type Inventory struct {
	// Pools is ordered by priority, then name.
	Pools  []*Pool
	Nomad  Nomad
	Claims Claims
	// LastBoot is the latest of our machines to join Nomad.
	LastBoot   Boot
	Usability  Usability
	LeftBehind LeftBehind
	Notices    Notices
	Dead       Dead
	Named      Named
	// Paused is set while an operator has stopped the whole group.
	Paused bool
	// Ahead is set, by the group's replacements, to the units that were launched to
	// replace others. The group's Tally leaves them out, and a pool's does not.
	Ahead int

	former        formerLaunches
	launchTimeout time.Duration
	events        *event.Recorder
	jitter        func() float64
}

// New returns an inventory with no pools. jitter gives numbers in [0, 1).
func New(events *event.Recorder, jitter func() float64) *Inventory {
	v := &Inventory{former: formerLaunches{}, events: events, jitter: jitter}
	v.Claims = newClaims(v)
	return v
}

// Configure keeps all that is known of the pools that stay, and gives those that do not.
func (v *Inventory) Configure(pools []PoolConfig, launchTimeout time.Duration) (dropped []*Pool) {
	dropped, v.Pools, v.launchTimeout = v.Pools, nil, launchTimeout
	for _, config := range pools {
		p := newPool(v)
		if i := slices.IndexFunc(dropped, func(p *Pool) bool { return p.ID == config.ID }); i >= 0 {
			p = dropped[i]
			dropped = slices.Delete(dropped, i, i+1)
		}
		p.PoolConfig = config
		v.Pools = append(v.Pools, p)
	}
	slices.SortFunc(v.Pools, func(a, b *Pool) int {
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(a.Name, b.Name))
	})
	for _, p := range dropped {
		maps.Copy(v.former, p.unlisted.times())
		if w := p.Writes.Last; w.InDoubt() && !p.Seen.Sized {
			v.former.addDoubtful(w, w.At)
		}
	}
	return dropped
}

// Pool gives the pool with the name, or nil.
func (v *Inventory) Pool(name string) *Pool {
	return v.find(func(p *Pool) bool { return p.Name == name })
}

// PoolByID gives the pool with the ID, or nil.
func (v *Inventory) PoolByID(id string) *Pool {
	return v.find(func(p *Pool) bool { return p.ID == id })
}

func (v *Inventory) find(match func(*Pool) bool) *Pool {
	if i := slices.IndexFunc(v.Pools, match); i >= 0 {
		return v.Pools[i]
	}
	return nil
}

// Members yields the members of every pool.
func (v *Inventory) Members(yield func(*Member) bool) {
	for _, p := range v.Pools {
		for _, m := range p.Members {
			if !yield(m) {
				return
			}
		}
	}
}

// Unreadable says why nothing can be decided just now, or is empty.
func (v *Inventory) Unreadable() string {
	switch {
	case !v.Nomad.Readable:
		return "Nomad cannot be read"
	case !slices.ContainsFunc(v.Pools, (*Pool).Readable):
		return "the cloud cannot be read"
	default:
		return ""
	}
}

// Writing reports whether any pool has a write that no reading shows yet.
func (v *Inventory) Writing() bool {
	return slices.ContainsFunc(v.Pools, func(p *Pool) bool { return p.Writes.Last.Open() })
}

// Overdue reports whether launch_timeout has passed.
func (v *Inventory) Overdue(now, since time.Time) bool { return now.Sub(since) >= v.launchTimeout }

// Latest gives the later of two times.
func Latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
