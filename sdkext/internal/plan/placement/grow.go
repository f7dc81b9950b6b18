package placement

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Grow gives the next launch towards the goal, or nil.
func Grow(now time.Time, s Situation) *inventory.Launch {
	for _, p := range s.Pools {
		if p.Writes.MayRepeat(s.Confirmed) && p.Answering(now) {
			return p.Writes.Repeat()
		}
	}
	shortfall := s.Confirmed - s.Tally().Pursued()
	if shortfall <= 0 {
		return nil
	}
	l := firstLaunch(now, Spread(s, shortfall, inventory.Unlimited), shortfall)
	if l != nil && !l.Repeat {
		if a := s.Access(l.Pool); a.SpansZones {
			l.Request.Offerings = a.Offerings()
		}
	}
	return l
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
