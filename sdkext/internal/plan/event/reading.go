package event

import "github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"

// Call is a kind of call to a pool.
type Call string

// The calls.
const (
	Read   Call = "read"
	Launch Call = "launch"
	Remove Call = "remove"
	Tidy   Call = "tidy"
	// CheckRemoval comes before any drain.
	CheckRemoval Call = "check"
	// Withdraw takes back requests, and no machine.
	Withdraw Call = "withdraw"
)

var failureMessages = map[Call]string{
	Read:   "cannot read pool",
	Launch: "request failed and will be retried",
	Remove: "removal failed",
	Tidy:   "cannot undo a temporary change",

	CheckRemoval: "draining no node, since the cloud would deny its removal",
	Withdraw:     "cannot withdraw a request, which stays parked",
}

// CallFailed is a failure that holds nothing.
type CallFailed struct {
	Call  Call
	Pool  string
	Cause refusal.Refusal
	// Repeat is set if the last such call failed in the same way.
	Repeat bool
}

func (e CallFailed) Line() Line {
	if e.Repeat {
		return Line{}
	}
	level := levelOf(e.Cause.Class)
	if e.Call == Withdraw {
		level = Warn // Scaling works without it.
	}
	return line(level, failureMessages[e.Call],
		"pool", e.Pool, "class", string(e.Cause.Class), "code", e.Cause.Code, "error", e.Cause.Message)
}

// PoolReadable follows failed reads of a pool.
type PoolReadable struct{ Pool string }

func (e PoolReadable) Line() Line { return line(Info, "pool is readable again", "pool", e.Pool) }

// PoolWarning is a risky setting that the provider has found.
type PoolWarning struct{ Pool, Text string }

func (e PoolWarning) Line() Line {
	return line(Warn, "pool needs attention", "pool", e.Pool, "warning", e.Text)
}

// NomadUnreadable is the first of a run of failed reads.
type NomadUnreadable struct{ Err error }

func (e NomadUnreadable) Line() Line { return line(Warn, "cannot read Nomad", "error", e.Err.Error()) }

// NomadReadable follows NomadUnreadable.
type NomadReadable struct{}

func (NomadReadable) Line() Line { return line(Info, "Nomad is readable again") }

// NodeUnidentified is a node of the policy that does not say which machine it is on.
type NodeUnidentified struct{ NodeID, Name string }

func (e NodeUnidentified) Line() Line {
	return line(Warn, "skipping a node that does not name a machine of this cloud", "node_id", e.NodeID, "node", e.Name)
}

// NodesUnidentified stands for more of them than are worth a line each.
type NodesUnidentified struct{ Count int }

func (e NodesUnidentified) Line() Line {
	return line(Warn, "skipping many nodes that do not name a machine of this cloud", "count", e.Count)
}
