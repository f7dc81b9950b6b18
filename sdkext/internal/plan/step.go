package plan

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/goal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/replacement"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// Host is the world outside the planner.
type Host interface {
	Now() time.Time
	// Mode may change in the middle of a pass.
	Mode() Mode
	// NewToken gives a UUID.
	NewToken() string
	// Do carries out the step, and fills in its result.
	Do(Step)
}

// Mode is how much a group may do.
type Mode int

// The modes.
const (
	// Active pursues the goal.
	Active Mode = iota
	// Finishing only completes the removals that it began, because the agent
	// has stopped evaluating the policy.
	Finishing
	// DryRun writes nothing, and logs what a demand would lead to.
	DryRun
	// Stopped writes nothing.
	Stopped
)

// Trigger is why a pass runs. The zero value is a poll between two evaluations.
type Trigger struct {
	// Status is set if the agent is asking for the group's status.
	Status bool
	// Demand is set if it has called Scale.
	Demand *goal.Demand
	// Interval is the longest time between evaluations of the group's policies.
	Interval time.Duration
}

// Step is a piece of I/O. In each, the fields after the blank line are its result.
//
//sumtype:decl
type Step interface{ isStep() }

// ReadNomad lists the nodes.
type ReadNomad struct {
	// EveryNode asks for those of other pools and dead ones too, which is what
	// proves that a machine has none.
	EveryNode bool

	Reading inventory.NomadReading
}

// ReadPools observes pools, all at the same time.
type ReadPools struct{ Pools []*PoolRead }

// PoolRead is one of them.
type PoolRead struct {
	Name  string
	Query provider.Query

	Reading inventory.PoolReading
}

// ReadStrategy looks in the ledger for the highest fresh count that a check of
// the group wants. At stays zero if there is none.
type ReadStrategy struct {
	At     time.Time
	Wanted int
	// NoWait is set if a check allows for machines that have yet to join.
	NoWait bool
}

// ReadNeighbours gives the fresh records of all other groups.
type ReadNeighbours struct{ Neighbours []inventory.Neighbour }

// ReadNotices gives what the cloud has lately announced, of anyone's machines.
type ReadNotices struct{ Notices []inventory.Notice }

// ReadServices gives the service jobs that run on the nodes, and those of the
// Awaited that have allocations still to be placed or started.
type ReadServices struct {
	NodeIDs []string
	Awaited []replacement.Service

	Services []replacement.Service
	Err      error
}

// ReadControls gives what operators have told the group.
type ReadControls struct {
	Paused bool
	// PausedPools are names.
	PausedPools []string
	// Commands are those that have yet to be answered.
	Commands []*Command
}

// ReadChecks looks in the ledger for a sign that the policy's checks have data.
// Only our own strategy and APM leave one.
type ReadChecks struct {
	// Working is also set if the ledger cannot say.
	Working bool
}

// CheckRemoval asks a pool, before any drain, whether it would let any of the members go.
type CheckRemoval struct {
	Pool    string
	Members []provider.Member

	Err error
}

// Publish makes the group's state known, to the log, the metrics and the ledger.
type Publish struct {
	Events  []event.Event
	Summary Summary
	// Checkpoint is nil until the group has been read. It is valid only during the step.
	Checkpoint *Checkpoint
}

// AnswerStatus replies to the agent's Status.
type AnswerStatus struct {
	Ready bool
	Count int
}

// AnswerScale replies to the agent's Scale.
type AnswerScale struct {
	// Obstacle is why nothing began that calls for a cooldown, or empty.
	Obstacle string
}

// Launch asks a pool for capacity.
type Launch struct {
	Pool    string
	Request provider.Request

	Launched []provider.Member
	Err      error
}

// Remove takes capacity out of a pool.
type Remove struct {
	Pool    string
	Removal provider.Removal
	How     How
	// LastLook is set unless How is Lower. The host reads Nomad for it straight
	// before the call, and whenever the provider asks.
	LastLook *removal.LastLook

	// Unsent is set if the first look failed or kept a member, or the pool has changed.
	Unsent bool
	Err    error
}

// How is the provider's method that a Remove calls.
type How int

// The ways.
const (
	Terminate How = iota
	// Lower withdraws by size.
	Lower
	Recreate
	LetGo
)

// Tidy lets a pool undo what its writes left behind.
type Tidy struct {
	Pool string

	Err error
}

// Rank asks the policy's node selector to order the candidates of a scale-in.
type Rank struct {
	NodeIDs []string
	// Oldest puts the oldest first instead, and accepts nodes with work.
	Oldest bool

	// Ranked has the nodes that the selector accepts, best victim first, and
	// Idle those that have no work but system jobs.
	Ranked, Idle []string
	Err          error
}

// NodeTasks are actions on different nodes, to be done at the same time.
type NodeTasks struct{ Tasks []*removal.Task }

func (*ReadNomad) isStep()      {}
func (*ReadPools) isStep()      {}
func (*ReadStrategy) isStep()   {}
func (*ReadNeighbours) isStep() {}
func (*ReadNotices) isStep()    {}
func (*ReadServices) isStep()   {}
func (*ReadControls) isStep()   {}
func (*ReadChecks) isStep()     {}
func (*CheckRemoval) isStep()   {}
func (*Publish) isStep()        {}
func (*AnswerStatus) isStep()   {}
func (*AnswerScale) isStep()    {}
func (*Launch) isStep()         {}
func (*Remove) isStep()         {}
func (*Tidy) isStep()           {}
func (*Rank) isStep()           {}
func (*NodeTasks) isStep()      {}
