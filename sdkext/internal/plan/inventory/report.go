package inventory

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Report is what a reading, or the answer to a write, means for the other parts
// of the planner.
type Report struct {
	Pool *Pool
	// Resized is set if someone else has changed the pool's size, and Redefined
	// if its configuration has changed.
	Resized, Redefined bool
	// Freed has the offering of each machine that has left.
	Freed []refusal.Offering
	// Failures call for holds.
	Failures []Failure
	// DiedAtLaunch is set if machines were delivered and ended as they started.
	DiedAtLaunch bool
	// GaveUp is set when a launch that never got an answer stops counting.
	GaveUp bool
	// RemovalRefused is why the cloud would not remove what the last write named.
	RemovalRefused *refusal.Refusal
}

// Failure is a request that was refused in whole or in part.
type Failure struct {
	Causes refusal.List
	// Offerings are those that were asked for, or nil for all of the pool's.
	Offerings  []refusal.Offering
	AskedAt    time.Time
	Asked, Got int
	// Unasked is set if a reading showed it, with no request behind it.
	Unasked bool
}

// CodeNeverJoined is the code of a failure whose machines ran but had no node.
const CodeNeverJoined = "NodeJoinTimeout"

// CodeInterrupted is that of one whose machines the cloud is taking back.
const CodeInterrupted = "Interrupted"
