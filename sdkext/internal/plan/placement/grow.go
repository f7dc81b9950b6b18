package placement

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// returnSteps is the number of steps in which fallback capacity moves back.
const returnSteps = 10

// Grow gives the next launch towards the goal, or nil.
func Grow(now time.Time, s Situation) *inventory.Launch {
	for _, p := range s.Pools {
		if p.Writes.MayRepeat(s.Confirmed, s.Ahead) && p.Answering(now) {
			return p.Writes.Repeat()
		}
	}
	shortfall := s.Confirmed - s.Tally().Pursued()
	if shortfall <= 0 {
		return nil
	}
	return firstLaunch(now, Spread(s, shortfall, inventory.Unlimited), shortfall)
}

// Probe gives the launch that carries out a probe, or nil if its pool must wait.
func Probe(now time.Time, probe *inventory.Probe) *inventory.Launch {
	site := &inventory.Site{Offerings: []refusal.Offering{probe.Offering}}
	l := firstLaunch(now, []*Share{{Pool: probe.Pool, Site: site, Units: 1, Retry: true}}, 0)
	if l != nil {
		l.Reason = "testing how far a hold reaches"
	}
	return l
}

// Return gives a launch in a preferred pool ahead of the goal, or nil. Once its
// machines have joined they are a surplus, which the usual scale-in takes from
// the fallback pools. movable is every possible victim, in order.
func Return(now time.Time, s Situation, movable []*inventory.Member) *inventory.Launch {
	movable = aboveMin(movable)
	if len(movable) == 0 {
		return nil
	}
	worst, units := movable[0].Pool.Priority, 0
	for _, m := range movable {
		if m.Pool.Priority == worst {
			units += m.Weight
		}
	}

	// A step too small to replace a whole machine would itself be the surplus.
	whole := movable[0].Weight
	shares := slices.DeleteFunc(Spread(s, max(1, units/returnSteps), worst), func(share *Share) bool { return share.Pool.RoomUnderCap(s.Goal) < whole })
	for _, share := range shares {
		if share.Units = max(whole, share.Units-share.Units%whole); share.Site.Suspect {
			share.Units = whole
		}
	}
	launch := firstLaunch(now, shares, 0)
	if launch != nil {
		launch.Reason, launch.Shifted = "returning to a preferred pool", false
	}
	return launch
}

// aboveMin leaves out the members that their pool's min needs.
func aboveMin(members []*inventory.Member) (above []*inventory.Member) {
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

func firstLaunch(now time.Time, shares []*Share, shortfall int) *inventory.Launch {
	for _, share := range shares {
		p := share.Pool
		if p.Seen.Budget != nil {
			share.Units = min(share.Units, *p.Seen.Budget)
		}
		if !p.Writable(now) || share.Units <= 0 {
			continue
		}
		// An unanswered request may have launched machines that no list shows yet.
		if w := p.Writes.Last; w != nil && w.Request != nil && !p.Seen.Sized && w.Request.Units <= shortfall {
			return p.Writes.Repeat()
		}
		return share.launch()
	}
	return nil
}

func (s *Share) launch() *inventory.Launch {
	l := &inventory.Launch{Pool: s.Pool, Request: provider.Request{Units: s.Units}, Retry: s.Retry, Shifted: s.Shifted}
	if s.Pool.Seen.Sized {
		l.Request.Size = s.Pool.Tally().Size + s.Units
	} else {
		l.Request.Offerings = s.Site.Offerings
	}
	switch {
	case l.Retry:
		l.Reason = "trying again after a refusal"
	case l.Shifted:
		l.Reason = "another pool is held"
	default:
		l.Reason = "below the goal"
	}
	return l
}
