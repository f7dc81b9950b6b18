package inventory

import (
	"maps"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// StaleWindow is how long a read may still show the state before a write.
const StaleWindow = 15 * time.Second

// Size follows the size that the cloud keeps for a pool, and tells our own
// changes from other people's.
type Size struct {
	// Known is set once Units has been read, by this process or an earlier one.
	Known bool
	Units int
	// Peak is the part of Units that has held a machine.
	Peak int
	// Outdated is set if the last reply showed a size that the pool has left.
	Outdated bool

	// former has the time at which each recent size was left.
	former map[int]time.Time
}

// follow reports whether the size is new to us and not of our making.
func (s *Size) follow(now time.Time, seen provider.Observation, last *Write) (resized bool) {
	maps.DeleteFunc(s.former, func(_ int, left time.Time) bool { return now.Sub(left) > StaleWindow })
	_, former := s.former[seen.Size]

	s.Outdated = false
	switch {
	case !s.Known:
		resized = true
	case !seen.Sized || seen.Size == s.Units:
		return false
	case last.explains(seen.Size):
		if s.former == nil {
			s.former = map[int]time.Time{}
		}
		s.former[s.Units] = now
	case seen.Tidied:
	case former:
		s.Outdated = true
		return false
	default:
		resized = true
	}
	s.Known, s.Units = true, seen.Size
	return resized
}
