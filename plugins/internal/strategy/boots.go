package strategy

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"
)

// basis gives the count that the mode is to start from. While machines boot that
// is not the agent's, since the metric has yet to feel them.
func (e *evaluation) basis(count, joined int, booting bool) int {
	before := e.starts.follow(e, count, booting)
	switch {
	case !booting:
		return count
	case e.Mode == thresholdMode:
		// A threshold does not say how far it is passed, so each node that joined
		// would add to a step that has yet to take effect.
		return min(before, joined)
	default:
		return joined
	}
}

// roundingError is far less than any load, and more than a division's error.
const roundingError = 1e-9

// runFrom runs the mode from the basis. target-value rounds up, and one of the
// many counts that a wave passes through would turn 7 × 8/7 into 9.
func (e *evaluation) runFrom(basis int, booting bool) (*sdk.ScalingAction, error) {
	if !booting || e.Mode != targetValue {
		return e.runMode(basis)
	}
	input := *e.input
	input.Metrics = slices.Clone(input.Metrics)
	for i := range input.Metrics {
		input.Metrics[i].Value *= 1 - roundingError
	}
	return modes[e.Mode].run(e.log, &input, basis)
}

// keepWhileBooting makes an action that asks for no more than is on its way ask for nothing.
func (e *evaluation) keepWhileBooting(action *sdk.ScalingAction, demand int) {
	// "Up" still outvotes another check's "down".
	action.Direction = max(action.Direction, sdk.ScaleDirectionNone)
	action.Reason = fmt.Sprintf("keeping %d while new machines have yet to join Nomad; the metric asks for %d", e.count, demand)
}

// starts remembers, for each check, the count from before machines began to
// boot. The zero value is ready for use, from any goroutine.
type starts struct {
	mu      sync.Mutex
	byCheck map[[2]string]start
}

type start struct {
	count int
	at    time.Time
}

// follow gives zero for a check that has seen nothing but boots, which can only
// put a raise off until they are over.
func (s *starts) follow(e *evaluation, count int, booting bool) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	check := [2]string{e.Group, e.checkID()}
	if booting {
		return s.byCheck[check].count
	}
	if s.byCheck == nil {
		s.byCheck = map[[2]string]start{}
	}
	if _, known := s.byCheck[check]; !known {
		maps.DeleteFunc(s.byCheck, func(_ [2]string, old start) bool { return e.now.Sub(old.at) > retention })
	}
	s.byCheck[check] = start{count, e.now}
	return count
}
