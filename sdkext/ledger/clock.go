package ledger

import (
	"sync"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// clockTolerance keeps the slewing of a clock from counting as a step.
const clockTolerance = time.Second

// sightings remembers when this process first read each record's present
// version. That is measured on a clock which never steps, and no record was
// written later than it was read.
type sightings struct {
	mu    sync.Mutex
	first map[string]sighting
}

type sighting struct{ written, at time.Time }

// correct moves a record from the future back to when it was first read.
// Otherwise a clock set back by a day would keep it, and its holds, for a day.
func (s *sightings) correct(now time.Time, key string, r record) {
	h := r.header()
	// Round drops the monotonic reading, which leaves that moment as today's wall clock has it.
	firstRead := now.Round(0).Add(-s.age(now, key, h.Written))
	if ahead := h.Written.Sub(firstRead); ahead > clockTolerance {
		r.moveTimes(-ahead)
		h.Ahead = ahead
	}
}

// age is how long the version has been known.
func (s *sightings) age(now time.Time, key string, written time.Time) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.first == nil {
		s.first = map[string]sighting{}
	}
	if first, ok := s.first[key]; !ok || !first.written.Equal(written) {
		s.first[key] = sighting{written, now}
	}
	return now.Sub(s.first[key].at)
}

func (s *sightings) forget(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.first, key)
}

func move(by time.Duration, times ...*time.Time) {
	for _, t := range times {
		if !t.IsZero() {
			*t = t.Add(by)
		}
	}
}

func (h *Header) moveTimes(by time.Duration) { move(by, &h.Written, &h.Expires) }

func (g *Group) moveTimes(by time.Duration) {
	g.Header.moveTimes(by)
	moveHold := func(h *refusal.Hold) { move(by, &h.Since, &h.At, &h.Until) }
	for i := range g.Holds {
		moveHold(&g.Holds[i])
	}
	if g.Blocked != nil {
		moveHold(g.Blocked)
	}
	movePauses(by, g.Pauses)
	move(by, &g.LoadedAt)
	for i := range g.Freed {
		move(by, &g.Freed[i].At)
	}
	for i := range g.Conditions {
		move(by, &g.Conditions[i].Since)
	}
}

func (d *Demand) moveTimes(by time.Duration) {
	d.Header.moveTimes(by)
	if d.Move != nil {
		move(by, &d.Move.At)
	}
}
