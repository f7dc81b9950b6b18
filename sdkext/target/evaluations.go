package target

import (
	"maps"
	"sync"
	"time"
)

const (
	// missedEvaluations is how many Status calls may fail to come before the
	// policy is taken to be removed, disabled or running on another agent. The
	// agent tells a plugin of none of these.
	missedEvaluations = 3
	// shortestActiveSpan covers the pause of a policy that is being reloaded.
	shortestActiveSpan = 5 * time.Second
)

// activeSpan is how long one call shows that its policy is being evaluated.
func activeSpan(interval time.Duration) time.Duration {
	return max(shortestActiveSpan, missedEvaluations*interval)
}

// evaluations follows the agent's calls for a group. Several policies may share
// it, each at its own pace, as when one scales up and another down.
type evaluations struct {
	mu sync.Mutex
	// until is, by interval, when the policies with it will have fallen silent.
	until map[time.Duration]time.Time
}

func (e *evaluations) note(interval time.Duration) {
	now := time.Now()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.until == nil {
		e.until = map[time.Duration]time.Time{}
	}
	maps.DeleteFunc(e.until, func(_ time.Duration, until time.Time) bool { return !now.Before(until) })
	e.until[interval] = now.Add(activeSpan(interval))
}

// interval gives that of the slowest policy.
func (e *evaluations) interval() (longest time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for interval := range e.until {
		longest = max(longest, interval)
	}
	return longest
}

func (e *evaluations) activeUntil() (last time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, until := range e.until {
		if until.After(last) {
			last = until
		}
	}
	return last
}

func (e *evaluations) active() bool { return time.Now().Before(e.activeUntil()) }
