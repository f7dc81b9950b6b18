package replacement

import (
	"maps"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// immovableFor is how long a machine that cannot make way is left alone. Each try
// costs a launch and a drain.
const immovableFor = 24 * time.Hour

// Backlog is the machines that are due, and what stands in their way.
type Backlog struct {
	machines int
	// uneven has the pools whose balance left a step no predecessor to drain.
	uneven map[string]bool
	// immovable says when a step was launched in vain for each machine that cannot go in place.
	immovable map[*inventory.Member]time.Time
	// refusal is why the last step could not be launched.
	refusal string

	config    *Config
	inventory *inventory.Inventory
}

func (b *Backlog) follow(now time.Time) {
	maps.DeleteFunc(b.immovable, func(_ *inventory.Member, since time.Time) bool { return now.Sub(since) >= immovableFor })
	b.machines = 0
	for _, p := range b.inventory.Pools {
		b.config.markDue(now, p, &b.inventory.Named)
		for _, m := range p.Members {
			if b.config.replaces(m.Due) {
				b.machines++
			}
		}
		if b.uneven[p.ID] && !slices.ContainsFunc(p.Members, func(m *inventory.Member) bool { return m.Due != "" || m.Draining }) {
			delete(b.uneven, p.ID)
		}
	}
}

// Machines counts those that are due, as of the last call of Follow.
func (b *Backlog) Machines() int { return b.machines }

// heldBack notes that the machine could not make way for a replacement that came first.
func (b *Backlog) heldBack(now time.Time, m *inventory.Member) {
	if p := m.Pool; p.Recreates && m.Due != inventory.AboveMax && p.Tally().Count() <= p.Max {
		b.uneven[p.ID] = true
	} else {
		b.immovable[m] = now
	}
}

// Uneven reports whether launching first has proved to be of no use in the pool.
func (b *Backlog) Uneven(p *inventory.Pool) bool { return b.uneven[p.ID] }

// Refused notes why machines that are due cannot be replaced just now, if they cannot.
func (b *Backlog) Refused(why string) { b.refusal = why }

// Due gives those of the candidates that are to be replaced next, which are of
// one pool and have one cause and weight. skip rules out pools.
func (b *Backlog) Due(candidates []*inventory.Member, skip func(*inventory.Pool) bool) []*inventory.Member {
	candidates = slices.DeleteFunc(slices.Clone(candidates), func(m *inventory.Member) bool { return !b.immovable[m].IsZero() })
	for _, cause := range byUrgency {
		for _, p := range slices.Backward(b.inventory.Pools) {
			if due := Of(candidates, p, cause); len(due) > 0 && b.config.replaces(cause) && !skip(p) {
				return Weighing(due, due[0].Weight)
			}
		}
	}
	return nil
}

// Of gives the candidates of a pool that a step for the cause may replace.
func Of(candidates []*inventory.Member, p *inventory.Pool, cause inventory.Cause) []*inventory.Member {
	return slices.DeleteFunc(slices.Clone(candidates), func(m *inventory.Member) bool {
		return m.Pool != p || m.Unusable != "" || m.Due != cause && cause != inventory.Return
	})
}

// Weighing keeps the members of a weight, or all if it is zero. The units of one
// large machine would otherwise make way for many small ones, past the budget.
func Weighing(members []*inventory.Member, weight int) []*inventory.Member {
	return slices.DeleteFunc(members, func(m *inventory.Member) bool { return weight != 0 && m.Weight != weight })
}
