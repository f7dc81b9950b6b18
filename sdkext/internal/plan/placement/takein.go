package placement

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// recentArrival is far longer than a cloud waits between launching a machine and
// ending the one that it replaces.
const recentArrival = 5 * time.Minute

// crossing is how long after a termination has evened a pool out a launch may yet
// show that the cloud began for the same purpose.
const crossing = 30 * time.Second

// TakeIn gives the raise of a pool's size that covers the machines which the cloud
// has launched to even the pool out, or nil. Left beyond the size, they would have
// the cloud end as many others, undrained. Within it they are a surplus over the
// goal, which the usual scale-in drains from the fullest zone.
func TakeIn(now time.Time, p *inventory.Pool) *inventory.Launch {
	if !p.Seen.LaunchesAhead || p.Seen.NoGrowth != "" || !p.Writable(now) {
		return nil
	}
	size := p.Tally().Machines
	excess := size - p.Size.Units
	if p.Seen.Max != nil {
		size = min(size, *p.Seen.Max)
	}
	if size <= p.Size.Units {
		return nil
	}
	// Any other excess is rounding, an operator's wish, or a replacement whose
	// predecessor the cloud would end all the same.
	before, ok := withoutNewest(now, p, excess)
	if !ok || !inventory.Uneven(p, before) && now.Sub(p.Writes.EvenedAt) > crossing {
		return nil
	}
	return &inventory.Launch{
		Pool: p, Request: provider.Request{Units: size - p.Size.Units, Size: size},
		Reason: "keeping what the cloud launched to even out the pool, so that it ends no other machine",
	}
}

// withoutNewest gives the members but for the newest, of up to the given units.
// ok is set if those have only just arrived, and make up the units but for rounding.
func withoutNewest(now time.Time, p *inventory.Pool, units int) (others []*inventory.Member, ok bool) {
	others = slices.DeleteFunc(slices.Clone(p.Members), func(m *inventory.Member) bool { return m.Standing() == inventory.Gone })
	slices.SortStableFunc(others, func(a, b *inventory.Member) int {
		if a.Joined == b.Joined {
			return b.AskedAt.Compare(a.AskedAt)
		}
		if a.Joined {
			return 1
		}
		return -1
	})
	heaviest := 0
	for ; len(others) > 0; others = others[1:] {
		m := others[0]
		if m.Weight > units || m.Joined && now.Sub(m.AskedAt) > recentArrival {
			break
		}
		units, heaviest = units-m.Weight, max(heaviest, m.Weight)
	}
	return others, units < heaviest
}
