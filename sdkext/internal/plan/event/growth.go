package event

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// GoalChanged is any change that has no event of its own. The agent logs those that it asks for.
type GoalChanged struct {
	From, To int
	Reason   string
}

func (e GoalChanged) Line() Line {
	return line(Debug, "goal changed", "from", e.From, "to", e.To, "reason", e.Reason)
}

// GoalLowered gives up growth that never filled.
type GoalLowered struct {
	From, To int
	Reason   string
}

func (e GoalLowered) Line() Line {
	return line(Info, "lowering goal", "from", e.From, "to", e.To, "reason", e.Reason)
}

// SizeAdopted makes a goal of a size that someone else has set.
type SizeAdopted struct {
	Pool     string
	From, To int
}

func (e SizeAdopted) Line() Line {
	return line(Info, "adopting a size set by someone else", "pool", e.Pool, "from", e.From, "to", e.To)
}

// Requested is a launch that the cloud accepted.
type Requested struct {
	Pool string
	// Zone is nil if the pool chooses it.
	Zone        *string
	Units, Goal int
	Reason      string
	// Retry is set if the pool has an unresolved refusal, and Shifted if it was
	// asked because another is held.
	Retry, Shifted bool
}

func (e Requested) Line() Line {
	l := line(Info, "requested capacity", "pool", e.Pool, "units", e.Units, "goal", e.Goal, "reason", e.Reason)
	if e.Retry {
		l.Level = Debug
	}
	if e.Zone != nil {
		l.Fields = append(l.Fields, "zone", *e.Zone)
	}
	return l
}

// Refused is one burst of errors, and the hold that it led to.
type Refused struct {
	Hold       refusal.Hold
	Asked, Got int
}

func (e Refused) Line() Line {
	fields := append(holdFields(e.Hold),
		"error", e.Hold.Message, "asked", e.Asked, "got", e.Got, "next_try", e.Hold.Until.UTC().Format(time.RFC3339))
	if e.Hold.Failures > 1 {
		return line(Debug, "capacity refused again", fields...)
	}
	return line(levelOf(e.Hold.Class), "capacity refused", fields...)
}

// HoldCleared is the end of a refusal, and of its back-off.
type HoldCleared struct {
	Hold   refusal.Hold
	Reason string
}

func (e HoldCleared) Line() Line {
	return line(Info, "refusal cleared", append(holdFields(e.Hold), "reason", e.Reason, "failures", e.Hold.Failures)...)
}

// HoldShared is another group's hold that binds this one.
type HoldShared struct{ Hold refusal.Hold }

func (e HoldShared) Line() Line {
	return line(Info, "heeding another group's refusal", holdFields(e.Hold)...)
}

// HoldRestored is a hold that an earlier process began.
type HoldRestored struct{ Hold refusal.Hold }

func (e HoldRestored) Line() Line {
	return line(Info, "restored a hold", append(holdFields(e.Hold), "next_try", e.Hold.Until.UTC().Format(time.RFC3339))...)
}

func holdFields(h refusal.Hold) []any {
	return []any{"pool", h.Pool, "zone", h.Zone, "class", string(h.Class), "code", h.Code, "scope", h.Scope.String()}
}

// JoinOverdue ends the wait for new machines to join Nomad.
type JoinOverdue struct {
	// LaunchTimeout is zero if the wait ended sooner, because others had joined.
	LaunchTimeout time.Duration
}

func (e JoinOverdue) Line() Line {
	if e.LaunchTimeout == 0 {
		return line(Info, "no longer waiting for machines that take twice as long to join as the first")
	}
	return line(Warn, "new machines have not joined Nomad within launch_timeout", "launch_timeout", e.LaunchTimeout.String())
}

// ReturnPostponed keeps running capacity in a fallback pool for now.
type ReturnPostponed struct{}

func (ReturnPostponed) Line() Line {
	return line(Info, "not returning to a preferred pool while the group has more than was asked for")
}

// DryRunPlan is what a count would lead to.
type DryRunPlan struct {
	Count int
	Plan  string
}

func (e DryRunPlan) Line() Line { return line(Info, "dry-run plan", "count", e.Count, "plan", e.Plan) }
