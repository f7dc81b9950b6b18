package need

import (
	"maps"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/cluster"
)

// askAgainAfter is how many times its time to buy passes before a group that did
// not buy is tried again. Its cooldown may have ended, or its max been raised.
const askAgainAfter = 3

// charges is the waiting work that one group has been given, by task group.
type charges map[cluster.TaskGroup]*charge

// charge is kept for as long as any of the task group waits.
type charge struct {
	// count is how many allocations the group is to buy for.
	count int
	began time.Time
	// since is when it was last seen to keep up, and told is set once one of its
	// own queries has had the charge since then.
	since time.Time
	told  bool
	// overdue is when it was passed over for this work, if it has been.
	overdue time.Time
}

func (c *charge) restart(now time.Time) { c.since, c.told = now, false }

// set gives the group so many allocations to buy for.
func (cs *charges) set(now time.Time, id cluster.TaskGroup, count int) {
	c := (*cs)[id]
	if c == nil {
		if count == 0 {
			return
		}
		if *cs == nil {
			*cs = charges{}
		}
		c = &charge{began: now}
		(*cs)[id] = c
	}
	if c.count == 0 {
		c.restart(now)
	}
	c.count = count
}

// bought notes that the group has all that its last query was told.
func (cs charges) bought(now time.Time) {
	for _, c := range cs {
		if c.told {
			c.restart(now)
		}
	}
}

// needNothing notes that the group has only to wait for a node that is there or on its way.
func (cs charges) needNothing(now time.Time) {
	for _, c := range cs {
		c.restart(now)
	}
}

// answered starts the clock at the group's own first query.
func (cs charges) answered(now time.Time) {
	for _, c := range cs {
		if !c.told {
			c.since, c.told = now, true
		}
	}
}

// review passes the group over for what it has not bought in time, and forgets
// work that no longer waits.
func (cs charges) review(now time.Time, timeToBuy time.Duration, waiting map[cluster.TaskGroup]cluster.Waiting) {
	maps.DeleteFunc(cs, func(id cluster.TaskGroup, _ *charge) bool { return waiting[id].Work == nil })
	for _, c := range cs {
		switch {
		case c.count > 0 && now.Sub(c.since) > timeToBuy:
			c.count, c.overdue = 0, now
		case now.Sub(c.overdue) > askAgainAfter*timeToBuy:
			c.overdue = time.Time{}
		}
	}
}

func (cs charges) count(id cluster.TaskGroup) int {
	if c := cs[id]; c != nil {
		return c.count
	}
	return 0
}

func (cs charges) overdue(id cluster.TaskGroup) bool {
	return cs[id] != nil && !cs[id].overdue.IsZero()
}

// forgive is for work that needs no more nodes. More of it is new work.
func (cs charges) forgive(id cluster.TaskGroup) {
	if c := cs[id]; c != nil {
		c.overdue = time.Time{}
	}
}
