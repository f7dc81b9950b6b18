package goal

// Returns paces the move of running capacity back to preferred pools. Between
// two steps the agent gets a ready evaluation, so that demand is never held up
// for longer than one step.
type Returns struct {
	due, underway bool
}

// Evaluated notes that the agent was told that the group is ready.
func (r *Returns) Evaluated(atRest bool) {
	r.due = atRest
	r.underway = r.underway && !atRest
}

// Due reports whether the next step may begin.
func (r *Returns) Due() bool { return r.due }

// Begin notes the launch that starts a step.
func (r *Returns) Begin() { r.due, r.underway = false, true }

// Underway reports whether a surplus is that of a step.
func (r *Returns) Underway() bool { return r.underway }
