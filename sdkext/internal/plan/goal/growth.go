package goal

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// Growth tracks capacity that the policy's metrics cannot see yet. Evaluating
// beside it would multiply a larger count by an unchanged load. Its JSON is a
// stored format.
type Growth struct {
	// Reached is the count up to which nodes have joined. Refilling it is
	// replacement, not growth.
	Reached int `json:"reached"`
	// Since is when the present stretch of growth began, if there is one.
	Since time.Time `json:"since,omitzero"`

	// peak is the highest count of the stretch, and raisedAt when it was reached.
	peak     int
	raisedAt time.Time
	// boot is how long the first machine to join in the stretch took.
	boot time.Duration
}

// Underway reports whether new machines have yet to join.
func (w *Growth) Underway() bool { return !w.Since.IsZero() }

// Waits reports whether the group should still not be evaluated. Once one
// machine has joined, the others get as long again.
func (w *Growth) Waits(now time.Time, v *inventory.Inventory) bool {
	return w.Underway() && !v.Overdue(now, w.Since) && (w.boot == 0 || now.Sub(w.raisedAt) < 2*w.boot)
}

// Renew starts the stretch anew for a further wave, whose machines would otherwise
// be given up on when those of the first are.
func (w *Growth) Renew(now time.Time) {
	if w.Underway() {
		w.Since = now
	}
}

// Start takes the filled part of the goal as reached, unless an earlier process
// was still waiting for it.
func (w *Growth) Start(g *Goal) {
	if !w.Underway() {
		w.Reached = max(w.Reached, g.Filled)
	}
}

// Follow starts and ends a stretch of growth. blocked is set if no pool can be asked.
func (w *Growth) Follow(now time.Time, v *inventory.Inventory, goal int, blocked bool) {
	t := v.Tally()
	w.Reached = min(w.Reached, goal)
	// The agent has now been told of a smaller group, and will see a recovery as growth.
	if t.Count() < w.Reached && (t.Parked > 0 || blocked) {
		w.Reached = t.Count()
	}
	w.Reached = max(w.Reached, t.Running-t.Expected)

	switch {
	case t.Count() <= w.Reached:
		*w = Growth{Reached: w.Reached}
		return
	case !w.Underway():
		w.Since = now
	case w.boot == 0 && v.LastBoot.At.After(w.Since):
		w.boot = v.LastBoot.Took
	}
	// Replacing a lost machine raises nothing, so spot churn cannot prolong the wait.
	if t.Count() > w.peak {
		w.peak, w.raisedAt = t.Count(), now
	}
}
