package event

// Noticed is the cloud's word on one of the group's machines.
type Noticed struct{ Pool, Machine, Kind string }

func (e Noticed) Line() Line {
	return line(Info, "notice from the cloud", "pool", e.Pool, "machine", e.Machine, "kind", e.Kind)
}

// Replacing begins one step of a rollout.
type Replacing struct {
	Pool, Reason string
	Units        int
	InPlace      bool
}

func (e Replacing) Line() Line {
	return line(Info, "replacing machines", "pool", e.Pool, "units", e.Units, "reason", e.Reason, "in_place", e.InPlace)
}

// WouldReplace is a dry run's word on the machines that are due.
type WouldReplace struct{ Machines int }

func (e WouldReplace) Line() Line {
	return line(Info, "dry-run: machines would be replaced", "count", e.Machines)
}

// Replaced is a machine that has been ended for a cause of its own.
type Replaced struct{ Pool, Reason string }

func (Replaced) Line() Line { return Line{} }

// DeadTerminated is a machine that was ended because its node stayed down.
type DeadTerminated struct{ Pool, Machine string }

func (e DeadTerminated) Line() Line {
	return line(Warn, "terminating a machine whose node stayed down", "pool", e.Pool, "machine", e.Machine)
}

// LetGo is an empty machine that the cloud may now end.
type LetGo struct{ Pool, Machine string }

func (e LetGo) Line() Line {
	return line(Info, "letting the cloud end an empty machine", "pool", e.Pool, "machine", e.Machine)
}

// ServicesUnknown means that Nomad would not say which services run.
type ServicesUnknown struct{ Err error }

func (e ServicesUnknown) Line() Line {
	return line(Warn, "not replacing machines while Nomad cannot show their services", "error", e.Err.Error())
}
