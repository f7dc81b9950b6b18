package inventory

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// PollInterval is the pace of reads while something is in flight.
const PollInterval = 2 * time.Second

// maxFaults is how many faults in a row mean that the other side is down.
const maxFaults = 5

// callBackoff is short, since a failed call holds nothing else back.
var callBackoff = refusal.Backoff{Initial: time.Second, Max: 16 * time.Second}

// Retry spaces out calls that keep failing. The zero value follows a success.
type Retry struct {
	// Faults counts the latest failures of one class, and Cause is the last.
	Faults    int
	Cause     refusal.Refusal
	NotBefore time.Time
}

// Fail notes a failed call.
func (r *Retry) Fail(now time.Time, cause refusal.Refusal, jitter float64) {
	if cause.Class != r.Cause.Class {
		r.Faults = 0
	}
	r.Faults++
	r.Cause = cause
	r.NotBefore = now.Add(max(cause.RetryAfter, callBackoff.Delay(r.Faults, jitter)))
}

// Due reports whether the next call may be made.
func (r *Retry) Due(now time.Time) bool { return !now.Before(r.NotBefore) }

// Exhausted reports whether the failures are too many to be a blip.
func (r *Retry) Exhausted() bool { return r.Faults >= maxFaults }
