package placement

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// Ahead gives a launch beyond the goal for some of the predecessors, which are of
// one pool, or nil. It goes to no worse a pool than theirs unless they must leave
// it, and for a return to a better one.
func Ahead(now time.Time, s Situation, cause inventory.Cause, predecessors []*inventory.Member) *inventory.Launch {
	from, units := predecessors[0].Pool, 0
	for _, m := range predecessors {
		units += m.Weight
	}
	limit := from.Priority + 1
	switch {
	case cause == inventory.Return:
		limit = from.Priority
	case from.Tally().Count() > from.Max || from.Paused || predecessors[0].Former:
		limit = inventory.Unlimited
	}
	s.Leaving = map[*inventory.Pool]int{from: units}
	keepsMin := len(AboveMin(predecessors)) == len(predecessors)

	// A step too small to replace a whole machine would itself be the surplus.
	whole := predecessors[0].Weight
	shares := slices.DeleteFunc(Spread(s, units, limit), func(share *Share) bool {
		return share.Pool.RoomUnderCap(s.Goal) < whole || share.Pool != from && !keepsMin
	})
	for _, share := range shares {
		if share.Units = max(whole, share.Units-share.Units%whole); share.Site.Suspect {
			share.Units = whole
		}
	}
	launch := firstLaunch(now, shares, 0)
	if launch != nil {
		launch.Reason, launch.Shifted = "a replacement: "+string(cause), false
	}
	return launch
}

// AboveMin leaves out the members that their pool's min needs.
func AboveMin(members []*inventory.Member) (above []*inventory.Member) {
	loads := map[*inventory.Pool]int{}
	for _, m := range members {
		if _, known := loads[m.Pool]; !known {
			loads[m.Pool] = m.Pool.Tally().Count()
		}
		if loads[m.Pool] -= m.Weight; loads[m.Pool] >= m.Pool.Min {
			above = append(above, m)
		}
	}
	return above
}

// Full reports whether only a maximum keeps the pool from launching ahead, so
// that it would make up a machine that went first.
func Full(s Situation, p *inventory.Pool, weight int) bool {
	a := s.Access(p)
	return p.Room() < weight && p.Tally().Count() <= p.Max && !p.Paused && p.Seen.NoGrowth == "" && a.ClosedBy == nil && !a.Refused
}

// Recreate gives the write that has the cloud replace the members in place, or nil.
func Recreate(p *inventory.Pool, members []*inventory.Member) *inventory.Reduction {
	if len(members) == 0 || !p.Recreates {
		return nil
	}
	return &inventory.Reduction{Pool: p, Members: members, Recreate: true, Size: p.Size.Units}
}
