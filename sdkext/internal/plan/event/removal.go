package event

// RankFailed means that the node selector gave no victims.
type RankFailed struct{ Err error }

func (e RankFailed) Line() Line {
	return line(Error, "cannot choose nodes to drain", "error", e.Err.Error())
}

// DrainStarted is the first step of a removal.
type DrainStarted struct{ Pool, NodeID, Machine, Reason string }

func (e DrainStarted) Line() Line {
	return line(Info, "draining node", "pool", e.Pool, "node_id", e.NodeID, "machine", e.Machine, "reason", e.Reason)
}

// DrainResumed takes over a drain that an earlier process began.
type DrainResumed struct{ NodeID, Machine string }

func (e DrainResumed) Line() Line {
	return line(Info, "resuming a drain", "node_id", e.NodeID, "machine", e.Machine)
}

// DrainTakenBack returns a node to work because the group is short.
type DrainTakenBack struct{ NodeID, Machine string }

func (e DrainTakenBack) Line() Line {
	return line(Info, "taking back a draining node", "node_id", e.NodeID, "machine", e.Machine)
}

// NodeKept gives up a removal.
type NodeKept struct{ NodeID, Machine, Reason string }

func (e NodeKept) Line() Line {
	return line(Warn, "keeping a node that was to be removed", "node_id", e.NodeID, "machine", e.Machine, "reason", e.Reason)
}

// MachineLeftPool gives up a removal whose node lives on without its machine.
type MachineLeftPool struct{ NodeID, Machine string }

func (e MachineLeftPool) Line() Line {
	return line(Warn, "keeping a node whose machine has left the pool or was replaced", "node_id", e.NodeID, "machine", e.Machine)
}

// NodeCallFailed is the first of a run of failed calls of one kind, whichever nodes they are about.
type NodeCallFailed struct {
	NodeID string
	Err    error
}

func (e NodeCallFailed) Line() Line {
	return line(Warn, "call to Nomad failed and will be retried", "node_id", e.NodeID, "error", e.Err.Error())
}

// Terminated is a drained machine that the cloud has agreed to end.
type Terminated struct{ Pool, NodeID, Machine, Reason string }

func (e Terminated) Line() Line {
	return line(Info, "terminating drained machine", "pool", e.Pool, "machine", e.Machine, "node_id", e.NodeID, "reason", e.Reason)
}

// NeverJoinedTerminated names machines that were ended for having no node.
type NeverJoinedTerminated struct {
	Pool     string
	Machines []string
	Reason   string
}

func (e NeverJoinedTerminated) Line() Line {
	return line(Warn, "terminating machines that never joined Nomad", "pool", e.Pool, "machines", e.Machines, "reason", e.Reason)
}

// RequestWithdrawn takes back a request that has a name.
type RequestWithdrawn struct{ Pool, Request string }

func (e RequestWithdrawn) Line() Line {
	return line(Debug, "withdrew request", "pool", e.Pool, "request", e.Request)
}

// SizeLowered takes back requests that have none.
type SizeLowered struct {
	Pool string
	Size int
}

func (e SizeLowered) Line() Line { return line(Debug, "lowered size", "pool", e.Pool, "size", e.Size) }

// LastLookFailed puts off a termination.
type LastLookFailed struct{ Err error }

func (e LastLookFailed) Line() Line {
	return line(Warn, "not terminating machines while Nomad cannot confirm that they are empty", "error", e.Err.Error())
}
