package ledger

import (
	"encoding/json"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// format is the version of the records. Fields may be added under the same
// number; it changes only when an older reader would be misled.
const format = 1

// Header is filled in by the ledger when a record is written.
type Header struct {
	Format  int       `json:"format"`
	Written time.Time `json:"written"`
	// Expires is when a living writer would have written again.
	Expires time.Time `json:"expires"`
	// Ahead is set on reading a record that was written in the future, as after
	// the clock was set back. Its times have been moved back by this much, but
	// for those within a checkpoint.
	Ahead time.Duration `json:"-"`
}

// Fresh reports whether the record's writer can be taken to be at work.
func (h Header) Fresh(now time.Time) bool { return now.Before(h.Expires) }

func (h *Header) header() *Header { return h }

// Counts are in the provider's capacity units.
type Counts struct {
	// Count is what exists or is credibly on its way, as told to the agent.
	Count   int `json:"count"`
	Running int `json:"running"`
	Joined  int `json:"joined"`
	// Trying is requested again after a refusal, and not yet delivered.
	Trying int `json:"trying"`
	// Parked was refused and could not be withdrawn.
	Parked   int `json:"parked"`
	Draining int `json:"draining"`
}

// Group is what a target publishes about one policy's group.
type Group struct {
	Header
	Name   string `json:"name"`
	Driver string `json:"driver"`
	// DryRun marks the record of a dry run, which is kept apart from that of a
	// live group of the same name. Only Inspect and ReadDryRun give it.
	DryRun bool `json:"dry_run,omitempty"`
	// Plan is what a dry run would have done about the agent's last count.
	Plan string `json:"plan,omitempty"`
	// Disabled is set once the agent has stopped evaluating the policy. Such a
	// record is never fresh. Finished is then set if nothing is left half done.
	Disabled bool `json:"disabled,omitempty"`
	Finished bool `json:"finished,omitempty"`
	// LoadedAt is when the target first saw the policy's target block as it is now.
	LoadedAt time.Time `json:"loaded_at,omitzero"`
	// LeaseHolder names the agent that wrote the record, if it held the lease.
	LeaseHolder string `json:"lease_holder,omitempty"`
	// Interval is the policy's evaluation interval.
	Interval time.Duration `json:"interval_ns"`
	// NotReady is why the agent is told not to evaluate the policy, if it is.
	NotReady string `json:"not_ready,omitempty"`
	// Booting is set while new machines count that a metric cannot feel yet, for
	// as long as the target waits for them.
	Booting bool `json:"booting,omitempty"`

	Goal int `json:"goal"`
	Counts
	// Room is how much more the pools could be asked for once their holds end.
	Room          int `json:"room"`
	QuotaPriority int `json:"quota_priority"`

	Pools []Pool `json:"pools"`
	// Holds include those that have ended and not been disproved by a launch.
	Holds []refusal.Hold `json:"holds,omitempty"`
	// Blocked is set if every pool has an unresolved refusal, to the hold that
	// ends, or ended, first. While it is active there is no pool to ask. It may
	// be another group's.
	Blocked *refusal.Hold `json:"blocked,omitempty"`
	Freed   []Freed       `json:"freed,omitempty"`
	// Conditions are what an operator should know of, besides the holds.
	Conditions  []Condition `json:"conditions,omitempty"`
	Replacement Replacement `json:"replacement,omitzero"`

	// Pauses are those that the target obeys, and Answers its word on the
	// commands that the group's Controls still have.
	Pauses  []Pause  `json:"pauses,omitempty"`
	Answers []Answer `json:"answers,omitempty"`

	// Checkpoint is for the target's successor alone.
	Checkpoint json.RawMessage `json:"checkpoint,omitempty"`
	// PackedCheckpoint is how a large Checkpoint is stored. ReadGroup unpacks it.
	PackedCheckpoint []byte `json:"checkpoint_gzip,omitempty"`
	// CheckpointDropped is set if even that did not fit.
	CheckpointDropped bool `json:"checkpoint_dropped,omitempty"`
}

// Finishing reports whether the target of a disabled policy is still at work on its removals.
func (g *Group) Finishing(now time.Time) bool {
	const longestSilence = time.Minute
	return g.Disabled && !g.Finished && now.Sub(g.Written) < longestSilence
}

// Shortfall is the part of the goal that is neither there nor credibly on its way.
func (g *Group) Shortfall() int { return max(0, g.Goal-g.Count) }

// Replacement is how far a group has come with replacing machines. Its figures
// are machines, whatever their weight.
type Replacement struct {
	// Outdated differ from what their pool would launch now, or are beyond its max.
	// They are counted whether or not the policy replaces them.
	Outdated int `json:"outdated,omitempty"`
	// Due are still to be replaced, for any reason that the policy has.
	Due int `json:"due,omitempty"`
	// Underway are being replaced within the budget, and Interrupted on a notice.
	Underway    int `json:"underway,omitempty"`
	Interrupted int `json:"interrupted,omitempty"`
	// Waiting is what the present step waits for, such as "the replacements to join".
	Waiting string `json:"waiting,omitempty"`
}

// Pool is one of a group's pools.
type Pool struct {
	Name     string `json:"name"`
	ID       string `json:"id"`
	Priority int    `json:"priority"`
	Counts
	// Unreadable is why the last read failed, if it did.
	Unreadable string `json:"unreadable,omitempty"`
	// Min and Max are the pool line's. CloudMax is the cloud's own bound. Nil is none.
	Min      int  `json:"min,omitempty"`
	Max      *int `json:"max,omitempty"`
	CloudMax *int `json:"cloud_max,omitempty"`
	// Market is that of all its offerings, "mixed", or empty if unknown.
	Market string `json:"market,omitempty"`
	// Region is where its quotas are.
	Region   string     `json:"region,omitempty"`
	Machines []Machines `json:"machines,omitempty"`
}

// Machines counts those of one zone, type and market that run, whatever their weight.
type Machines struct {
	Zone   string `json:"zone,omitempty"`
	Type   string `json:"type,omitempty"`
	Market string `json:"market,omitempty"`
	Count  int    `json:"count"`
}

// Freed says that a machine has left, and with it its share of any quota.
type Freed struct {
	At       time.Time        `json:"at"`
	Offering refusal.Offering `json:"offering"`
}

// Demand is the count that one check of the capacity-aware strategy wants.
type Demand struct {
	Header
	Group string `json:"group"`
	// Check tells the checks of one policy apart.
	Check  string `json:"check"`
	Wanted int    `json:"wanted"`
	// NoWait is set by a strategy that heeds Booting, which the first release's
	// does not. The target then need not keep the policy from being evaluated.
	NoWait bool `json:"no_wait,omitempty"`
	// Move is set while the group grows to take over from a later member of its chain.
	Move *Move `json:"move,omitempty"`
}

// Move is one step of a chain's return to a preferred member.
type Move struct {
	// Total is the chain's capacity before the step, and so its real demand.
	Total int       `json:"total"`
	Units int       `json:"units"`
	At    time.Time `json:"at"`
}

// Keys of a scaling action's Meta, by which the strategy speaks to the target.
const (
	// MetaGroup marks an action of the strategy, with its capacity_group.
	MetaGroup = "capacity_aware.group"
	// MetaHeldBack is the count that it would ask for if a pool could be asked.
	MetaHeldBack = "capacity_aware.held_back"
	// MetaBooting marks a count that allows for the group's Booting.
	MetaBooting = "capacity_aware.booting"
	// MetaOnlyEmpty marks a count of nomad-demand's nodes_needed, and repeats it.
	// A scale-in to that count takes only empty nodes. A lower one is the agent's
	// cap to max.
	MetaOnlyEmpty = "capacity_aware.only_empty"
	// MetaChain lists the chain's members, separated by commas.
	MetaChain = "capacity_aware.chain"
	// MetaChainTotal is what the members should have together.
	MetaChainTotal = "capacity_aware.chain_total"
)
