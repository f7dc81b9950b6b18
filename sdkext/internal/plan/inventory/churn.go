package inventory

import (
	"maps"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
)

// maxTrims is how often surplus may come back before it is left alone.
const maxTrims = 3

// Churn caps the trimming of machines that the cloud adds to a pool beyond its
// size. If they keep coming back, someone wants them there, and each round
// costs a launch and a drain.
type Churn struct {
	// Pause is how long trimming stops, and how long a trim is remembered.
	Pause time.Duration

	pool *Pool
	// unasked are such machines since the last trim, and gap is how uneven the
	// zones were before the first of them.
	unasked []*Member
	gap     int

	trims    int
	lastTrim time.Time
	// until is set while trimming has stopped, and the unasked are not counted.
	until time.Time
}

func (c *Churn) tolerates(m *Member) bool { return !c.until.IsZero() && slices.Contains(c.unasked, m) }

// Capped reports whether trimming has stopped.
func (c *Churn) Capped() bool { return !c.until.IsZero() }

// Returning reports whether the cloud has added machines that are yet to be trimmed.
func (c *Churn) Returning() bool { return len(c.unasked) > 0 }

// arrived takes in new members that no request of ours explains.
func (c *Churn) arrived(now time.Time, members []*Member) {
	if len(members) == 0 || !c.beyondSize() {
		return
	}
	if len(c.unasked) == 0 {
		c.gap = zoneGap(c.pool, members)
	}
	c.unasked = append(c.unasked, members...)
	if c.trims >= maxTrims && c.until.IsZero() {
		c.until = now.Add(c.Pause)
	}
}

// beyondSize makes no allowance for a Surge, which a cloud whose figures lag may
// show for a moment just as a machine arrives.
func (c *Churn) beyondSize() bool {
	p, present := c.pool, 0
	for _, units := range p.ZoneSlots() {
		present += units
	}
	return p.Seen.Sized && present > p.Writes.Last.sizeAfter(p.Size.Units)
}

// trimmed notes that machines of the pool have been terminated. A trim that
// leaves the zones more even is progress, and comes to an end by itself. So do
// those while a machine in a retired zone is being drained.
func (c *Churn) trimmed(now time.Time) {
	if len(c.unasked) == 0 || !c.until.IsZero() {
		return
	}
	emptying := slices.ContainsFunc(c.pool.Members, func(m *Member) bool { return m.Draining && c.pool.Retired(m.Offering.Zone) })
	if c.pool.Seen.Surge == 0 && !emptying && zoneGap(c.pool, nil) >= c.gap {
		c.trims, c.lastTrim = c.trims+1, now
	}
	c.unasked = nil
}

// Follow forgets what no longer holds. beyondGoal is what the group has beyond
// its goal, or if negative what it lacks.
func (c *Churn) Follow(now time.Time, beyondGoal int) {
	if !c.until.IsZero() && !now.Before(c.until) || c.until.IsZero() && now.Sub(c.lastTrim) > c.Pause {
		c.trims, c.until = 0, time.Time{}
	}
	if len(c.unasked) == 0 {
		return
	}
	c.unasked = slices.DeleteFunc(c.unasked, func(m *Member) bool { return c.pool.Member(m.ID) != m || m.Departing() })
	if c.until.IsZero() && beyondGoal <= 0 && c.pool.Tally().Draining == 0 && !c.beyondSize() {
		c.unasked = nil // It was a replacement, and needed no trim.
	}
	// A group that is short has a use for them.
	for ; !c.until.IsZero() && beyondGoal < 0 && len(c.unasked) > 0; c.unasked = c.unasked[1:] {
		beyondGoal += c.unasked[0].Weight
	}
}

// Conditions says so while trimming has stopped.
func (c *Churn) Conditions() []event.Condition {
	if c.until.IsZero() {
		return nil
	}
	condition := event.Condition{
		Kind: "churn_capped", Pool: c.pool.Name,
		Message: "the cloud put back surplus machines after three trims; they are neither counted nor trimmed until " + c.until.UTC().Format(time.RFC3339),
	}
	for _, m := range c.unasked {
		condition.Machines = append(condition.Machines, m.ID)
	}
	return []event.Condition{condition}
}

// zoneGap is the difference between the fullest and the emptiest zone of a pool
// that rebalances, were it without the given members.
func zoneGap(p *Pool, without []*Member) int {
	if len(p.Seen.Rebalances) == 0 {
		return 0
	}
	slots := p.ZoneSlots()
	for _, m := range without {
		slots[m.Offering.Zone] -= m.Weight
	}
	loads := slices.Collect(maps.Values(slots))
	return slices.Max(loads) - slices.Min(loads)
}
