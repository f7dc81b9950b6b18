package event

// Commanded is an operator's command, and what became of it.
type Commanded struct {
	Verb, By, Answer string
	Refused          bool
	// Arguments are pairs of a name and a value.
	Arguments []any
}

func (e Commanded) Line() Line {
	fields := append(append([]any{"command", e.Verb, "by", e.By}, e.Arguments...), "answer", e.Answer)
	if e.Refused {
		return line(Warn, "refused a command", fields...)
	}
	return line(Info, "took up a command", fields...)
}

// PauseOver is the end of a pause that was given a length.
type PauseOver struct {
	// Pool is empty for the whole group.
	Pool string
}

func (e PauseOver) Line() Line {
	if e.Pool == "" {
		return line(Info, "the group's pause has run out")
	}
	return line(Info, "a pool's pause has run out", "pool", e.Pool)
}

// Started is a process's taking charge of a group.
type Started struct{}

func (Started) Line() Line { return line(Debug, "the target took charge of the group") }

// NamedTerminated is a machine with no live node that an operator had named.
type NamedTerminated struct{ Pool, Machine string }

func (e NamedTerminated) Line() Line {
	return line(Warn, "terminating a machine that has no live node", "pool", e.Pool, "machine", e.Machine, "reason", "the replace command")
}
