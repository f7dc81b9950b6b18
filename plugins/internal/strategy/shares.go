package strategy

import "fmt"

// member is one group of a chain. All members' checks see the same members and
// the same metric, so each works out the same shares and acts on its own.
type member struct {
	Link
	// count is what exists or is credibly on its way, less any surplus that the
	// target is about to trim. have adds retries in flight.
	count, have int
	// unfilled is the part of have that can be cancelled without a drain.
	unfilled int
	joined   int
	room     int
	settled  bool
	// booting is set while its target waits for new machines to join.
	booting bool
	// draining is what a raise would put back to work.
	draining int

	// absent is set if no target is acting for the member.
	absent bool
	// passedBy is why growth should go to later members, if it should.
	passedBy string
	// held is set if the reason is that it has no pool to ask.
	held bool
	// suspect is set if its last launch failed, however long ago, or most of its nodes are down.
	suspect bool
	// unusable is how many of its machines can take no work.
	unusable int

	want int
}

func (m *member) open() bool { return !m.absent && m.passedBy == "" }

// assume takes the member to have that many nodes at work, and nothing in flight.
func (m *member) assume(count int) {
	m.count, m.have, m.joined, m.unfilled = count, count, count, 0
	m.booting, m.draining = false, 0
}

func (m *member) raise(by int) int {
	by = max(0, min(by, min(m.Max, m.have+m.room)-m.want))
	m.want += by
	return by
}

// overshootSlack is the least that a target lets a pool run beyond its goal.
const overshootSlack = 5

// capped reports whether the target's cap on overshoot, which counts unusable
// machines too, would keep the member from delivering so much growth.
func (m *member) capped(growth int) bool {
	return growth > 0 && m.unusable > max(overshootSlack, min(m.Max, m.want+growth))
}

type chain []*member

func (c chain) sum(of func(*member) int) int {
	total := 0
	for _, m := range c {
		total += of(m)
	}
	return total
}

// divide gives out only the difference between demand and what the members have,
// so that a member's recovery moves no running machine.
func (c chain) divide(demand int) {
	left := demand
	for _, m := range c {
		m.want = m.have
		left -= m.have
		if raised := m.raise(m.Min - m.have); m.open() {
			left -= raised
		}
	}
	if left < 0 {
		c.shrink(-left, demand)
		return
	}
	// Taking a drain back is quicker and surer than a launch, in whichever member.
	for _, m := range c {
		back := max(0, min(left, m.draining, m.Max-m.want))
		m.want, m.room, left = m.want+back, m.room+back, left-back
	}
	for _, m := range c {
		if m.open() && m.capped(left) {
			m.passedBy = fmt.Sprintf("%d of its machines can take no work", m.unusable)
		}
		if m.open() {
			left -= m.raise(left)
		}
	}
	// What nobody can take stays with those passed by, whose targets go on trying.
	for _, m := range c {
		if !m.absent && m.passedBy != "" {
			left -= m.raise(left)
		}
	}
}

// shrink takes from the last member first. A joined node goes only if the
// demand is covered by others that have joined.
func (c chain) shrink(excess, demand int) {
	drainable := max(0, c.sum(func(m *member) int { return min(m.joined, m.have) })-demand)
	for i := len(c) - 1; i >= 0; i-- {
		m := c[i]
		if m.absent {
			continue
		}
		share := max(0, min(excess, m.have-m.Min))
		excess -= share
		cancelled := min(share, m.unfilled)
		drained := min(share-cancelled, drainable)
		drainable -= drained
		m.want -= cancelled + drained
	}
}

// returnShare is the part of the later members' capacity that moves in one step.
const returnShare = 10

// startReturn raises the first member that can take over from later ones. The
// surplus is shrunk away like any other, once it has joined.
func (c chain) startReturn() (mover *member, units int) {
	for _, m := range c {
		if !m.absent && (!m.settled || m.want != m.have) {
			return nil, 0
		}
	}
	for i, m := range c {
		movable := c[i+1:].sum(func(later *member) int {
			if later.absent {
				return 0
			}
			return max(0, later.have-later.Min)
		})
		step := min(movable, max(1, movable/returnShare))
		if m.suspect {
			step = min(step, 1)
		}
		// One machine that joins is how a member with dead nodes shows that it works again.
		if !m.absent && !m.held {
			if units = m.raise(step); units > 0 {
				return m, units
			}
		}
	}
	return nil, 0
}
