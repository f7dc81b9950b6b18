package replacement

import (
	"cmp"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// Budget is how many machines may be replaced at once: a number, or else a
// percentage of the group.
type Budget struct{ Machines, Percent int }

func (b Budget) of(machines int) int { return max(1, b.Machines, machines*b.Percent/100) }

// Config is what a policy says about replacing machines.
type Config struct {
	Outdated, ReturnToPreferred bool
	// MaxAge is zero for none.
	MaxAge time.Duration
	Budget Budget

	LaunchTimeout, GoalTTL time.Duration
}

// byUrgency orders the causes that a machine has by itself.
var byUrgency = []inventory.Cause{inventory.Commanded, inventory.Maintenance, inventory.AboveMax, inventory.Outdated, inventory.MaxAge}

// replaces reports whether the policy acts on the cause. Otherwise it only
// makes a machine a scale-in's first choice.
func (c Config) replaces(cause inventory.Cause) bool {
	return cause != "" && (c.Outdated || cause != inventory.Outdated && cause != inventory.AboveMax)
}

// markDue sets each member's Due, to the most urgent cause that is acted on if any is.
func (c Config) markDue(now time.Time, p *inventory.Pool, named *inventory.Named) {
	excess := p.Tally().Count() - p.Max
	var others []*inventory.Member
	for _, m := range p.Members {
		if m.Due = ""; m.Standing() != inventory.Running {
			continue
		}
		if m.Due = c.causeOf(now, m); named.Has(m) {
			m.Due = inventory.Commanded
		}
		if m.Due != "" {
			excess -= m.Weight
		} else if excess > 0 {
			others = append(others, m)
		}
	}
	// Those that cannot be drained come last, or they would use up the excess for good.
	slices.SortStableFunc(others, func(a, b *inventory.Member) int { return cmp.Compare(order(a), order(b)) })
	if len(others) > 0 && len(p.Seen.Rebalances) > 0 {
		fullestZonesFirst(others)
	}
	for _, m := range others {
		if excess >= m.Weight {
			m.Due, excess = inventory.AboveMax, excess-m.Weight
		}
	}
}

// fullestZonesFirst gives the only order in which an even pool lets machines go.
func fullestZonesFirst(members []*inventory.Member) {
	loads, loadAt := map[string]int{}, map[*inventory.Member]int{}
	for _, m := range slices.Backward(members) {
		loads[m.Offering.Zone] += m.Weight
		loadAt[m] = loads[m.Offering.Zone]
	}
	slices.SortStableFunc(members, func(a, b *inventory.Member) int { return cmp.Compare(loadAt[b], loadAt[a]) })
}

func order(m *inventory.Member) uint64 {
	if m.Node == nil || !m.Node.Selectable || m.Keep {
		return 1<<64 - 1
	}
	return m.Node.Created
}

func (c Config) causeOf(now time.Time, m *inventory.Member) inventory.Cause {
	born := m.Created
	if born.IsZero() && m.Node != nil {
		born = m.Node.Registered
	}
	outdated, tooOld := m.Outdated != "" || m.Former, c.MaxAge > 0 && !born.IsZero() && now.Sub(born) >= c.MaxAge
	switch {
	case m.Notice == provider.Maintenance:
		return inventory.Maintenance
	case outdated && (c.Outdated || !tooOld):
		return inventory.Outdated
	case tooOld:
		return inventory.MaxAge
	default:
		return ""
	}
}
