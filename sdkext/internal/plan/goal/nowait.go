package goal

// NoWait knows whether the policy may be evaluated while machines boot and our
// own drains run. That takes a strategy which allows for what is on its way:
// any other would multiply a larger count by an unchanged load.
type NoWait struct {
	// Heard is set if such a strategy had a fresh record when last looked for.
	Heard bool

	// overruled is set while the last Scale came from any other.
	overruled bool
	// booting is set if the last evaluation ran beside machines that had yet to join.
	booting bool
}

// Applies reports whether the group stays ready.
func (n *NoWait) Applies() bool { return n.Heard && !n.overruled }

// Evaluated notes that the agent is being told that the group is ready.
func (n *NoWait) Evaluated(booting bool) { n.booting = booting }

// Admits reports whether a demand can be trusted. The policy may have other
// checks, and the strategy may have missed the group's record.
func (n *NoWait) Admits(d Demand) bool {
	misled := n.booting && !d.KnowsOfBoots
	n.overruled = misled || !d.Strategy
	return !misled
}
