package provider

import "context"

// Recreator is a Pool that can replace a machine in place, for when its maximum
// or the balance of its zones forbids launching first.
type Recreator interface {
	// Recreate is Terminate, except that the pool keeps its size, and launches new
	// machines as it is now defined.
	Recreate(context.Context, Removal) error
}

// Postponer is a Pool in which a machine can wait to be drained before the cloud
// ends it. Both methods are given only members that have AwaitsDrain.
type Postponer interface {
	// Postpone keeps the members waiting. It is called every few seconds, beside
	// the pool's other methods, and makes only the calls that are due.
	Postpone(ctx context.Context, memberIDs []string) error
	// LetGo ends their wait. It must use Confirm as Terminate does, and a member
	// that no longer waits is no error.
	LetGo(context.Context, Removal) error
}

// Notifier is a Cloud that announces what it will do to machines.
type Notifier interface {
	// Notices waits a while for messages, takes them off their queue and gives what
	// they say. It is called again and again, by one goroutine, unless it returns
	// errors.ErrUnsupported.
	Notices(context.Context) ([]Notice, error)
}

// Notice only names a machine, which need not be ours. It may come twice.
type Notice struct {
	MachineID string
	Kind      NoticeKind
}

// NoticeKind is what is about to happen to a machine.
type NoticeKind string

// The kinds.
const (
	// Interruption ends the machine within minutes.
	Interruption NoticeKind = "interruption"
	// Maintenance ends or restarts it within days.
	Maintenance NoticeKind = "maintenance"
	// AtRisk is a hint that an Interruption has become likelier.
	AtRisk NoticeKind = "at_risk"
	// Changed says only that the machine's pool is worth reading again.
	Changed NoticeKind = "changed"
)
