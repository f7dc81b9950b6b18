package event

// Kind sorts the events of a history. Scripts rely on the values.
type Kind string

// The kinds.
const (
	KindGoal        Kind = "goal"
	KindLaunch      Kind = "launch"
	KindRefusal     Kind = "refusal"
	KindDrain       Kind = "drain"
	KindTermination Kind = "termination"
	KindGuardrail   Kind = "guardrail"
	KindCommand     Kind = "command"
	// KindRecovery is the end of a refusal, a condition or a failure.
	KindRecovery Kind = "recovery"
	KindOther    Kind = "other"
)

// KindOf gives the kind of an event.
func KindOf(e Event) Kind {
	switch e.(type) {
	case GoalChanged, GoalLowered, SizeAdopted:
		return KindGoal
	case Requested, Replacing, RequestWithdrawn, SizeLowered:
		return KindLaunch
	case Refused, HoldShared, HoldRestored, CallFailed:
		return KindRefusal
	case DrainStarted, DrainResumed, DrainTakenBack:
		return KindDrain
	case Terminated, NeverJoinedTerminated, DeadTerminated, NamedTerminated, LetGo:
		return KindTermination
	case Condition, NodeKept, MachineLeftPool, LastLookFailed:
		return KindGuardrail
	case Commanded, PauseOver:
		return KindCommand
	case HoldCleared, ConditionEnded, PoolReadable, NomadReadable:
		return KindRecovery
	default:
		return KindOther
	}
}
