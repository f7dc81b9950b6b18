package provider

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Observation is a pool as the cloud reports it. Sizes are in the provider's
// capacity units.
type Observation struct {
	// Sized is set if the cloud keeps a size for the pool and works towards it.
	// Such a pool chooses among its offerings itself.
	Sized bool
	// Size covers every member that is not Leaving or Gone. Whatever of it the
	// members do not account for is requested but not yet named.
	Size int
	// Min and Max are the cloud's own bounds on Size. A nil Max is no bound.
	Min int
	Max *int
	// Budget is the most units that may be requested now, so that the cloud
	// does not throttle a large launch. The rest waits, and does not move to
	// another pool. Nil is no limit.
	Budget *int

	// Members must not be changed once returned.
	Members []Member
	// Tagged is set if members are found by a label that another cluster may use
	// too. They then count only if the target launched them or a node names them.
	Tagged bool
	// Offerings is what the pool can launch, and is never empty.
	Offerings []refusal.Offering
	// SpansZones is set if a pool with no size takes requests for several zones,
	// and says of each machine and each refusal which zone it is of.
	SpansZones bool
	// Revision changes when the pool's definition in the cloud does, which
	// ends holds that were waiting for an operator.
	Revision string
	// Memo is a short text that comes back in Query.Memo, after a restart too
	// unless the ledger is lost.
	Memo string

	// Refusals are the current reasons why unnamed requests are not filled.
	Refusals refusal.List
	// Rejected is set, once, when a write that the cloud accepted has failed.
	// In a pool with no size, that is a machine which died as it started.
	Rejected refusal.List

	// CanLower is set if Withdraw is safe, which is how unnamed requests are
	// taken back. Without it they stay parked.
	CanLower bool
	// LowerFirst is set if the cloud would replace a terminated machine unless
	// Withdraw has taken effect beforehand.
	LowerFirst bool
	// SelfTrims is set if machines beyond Size are the cloud's own surge, which
	// it removes itself. They are then neither counted nor trimmed.
	SelfTrims bool
	// Surge is how many units beyond Size the cloud has replaced ahead of their
	// end and leaves running. They are neither counted nor trimmed.
	Surge int
	// Split is set if the cloud keeps a part of Size in each market, and launches
	// machines to restore it.
	Split *Split
	// Rebalances lists the zones among which the cloud evens out the members by
	// deleting machines of its own choice.
	Rebalances []string
	// LaunchesAhead is set if the cloud evens out its zones and its Split by first
	// launching past Size, and ends a machine only if it is still past it later.
	LaunchesAhead bool
	// ReplacesInterrupted is set if the cloud launches a replacement by itself as
	// soon as it has decided to end a machine, and not only once that has ended.
	ReplacesInterrupted bool
	// ZonedRequests is set if every request is a member with a zone, and counts
	// towards that balance whether it is filled or not.
	ZonedRequests bool
	// Spreads is set, beside ZonedRequests, if each new request goes to the zone
	// with the fewest members, dry or not. Rebalances implies it.
	Spreads bool
	// Indivisible is set while the members can be removed only all together.
	Indivisible bool

	// Busy is set while the pool will take no write for a few seconds.
	Busy bool
	// NoGrowth and NoRemoval give the reason, if the pool must not grow or
	// must not shrink for a longer time.
	NoGrowth, NoRemoval string
	// Untidy asks for a call to Tidy. Tidied is set, once, if Size is what that
	// call made it, which would otherwise be taken for an operator's wish.
	Untidy, Tidied bool
	// Warnings name risky settings. Each is logged when it first appears.
	Warnings []string
}

// Split says how much of a pool's size is in one market: Base units, and Percent
// of the rest, rounded up. What is left is in the other market.
type Split struct {
	Market        refusal.Market
	Base, Percent int
}

// Of gives the part of a size that is in Market.
func (s Split) Of(size int) int {
	base := min(s.Base, size)
	return base + ((size-base)*s.Percent+99)/100
}

// State is how far a member has come.
type State int

// The states of a member.
const (
	// Requested has no machine that could have booted.
	Requested State = iota
	// Refused is a request whose latest attempt failed.
	Refused
	// Starting is a machine that may still fail to start.
	Starting
	// Running is a machine that the cloud has delivered.
	Running
	// Stopped takes up size but gives no capacity, and the cloud leaves it so.
	Stopped
	// Leaving is on its way out.
	Leaving
	// Gone no longer exists, though the cloud still lists it.
	Gone
)

// Member is a machine, or a named request for one.
type Member struct {
	// ID is what Terminate takes. It may pass from one machine to the next.
	ID string
	// MachineID is never reused, and is empty while there is no machine.
	MachineID string
	State     State
	// Weight is the member's capacity in units, at least 1.
	Weight   int
	Offering refusal.Offering
	// Refusals are the errors of the latest attempt. On a member that is
	// Requested or Starting they mark a retry that has yet to prove itself.
	Refusals refusal.List
	// Park marks a request that a refusal does not withdraw, such as one that
	// replaces a lost machine: the cloud remembers it even if we do not.
	Park bool
	// OldDefinition marks a parked request that fails for a reason which new ones
	// would not meet, since the cloud retries it as the pool used to be defined.
	// Its refusals hold nothing, and the pool itself may make it up.
	OldDefinition bool
	// Keep marks a member that must not be removed.
	Keep bool
	// Created is when the machine was launched. Without it a machine is as old as
	// its node, and is never counted on the strength of its tags.
	Created time.Time
	// Former marks a machine of a pool that the group no longer has. It is the
	// first to leave.
	Former bool
	// Outdated says, in a few fixed words, how a running machine differs from what
	// the pool would launch now. It is empty if it does not, or that is unknown.
	Outdated string
	// Interrupted marks a member whose machine the cloud has begun to take back.
	Interrupted bool
	// AwaitsDrain marks a Leaving machine that the cloud keeps running until a
	// Postponer lets it go.
	AwaitsDrain bool
}
