// Package replacement knows which machines are due to be replaced, and takes
// them through one step at a time: launch, check, drain, and let the services settle.
package replacement

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// phase is how far a step has come.
//
//	launching  its replacements are on their way, or being checked
//	draining   its predecessors are leaving
//	settling   the services that they ran are starting elsewhere
//
// A step in place begins with draining, and is checked before it settles.
type phase string

const (
	launching phase = "launching"
	draining  phase = "draining"
	settling  phase = "settling"
)

// Step replaces some machines of one pool. Its JSON is a stored format.
type Step struct {
	Cause inventory.Cause `json:"cause"`
	// Pool is the ID of the predecessors' pool, and Into that of the replacements'.
	Pool    string    `json:"pool"`
	Into    string    `json:"into"`
	Units   int       `json:"units"`
	InPlace bool      `json:"in_place,omitempty"`
	Phase   phase     `json:"phase"`
	Since   time.Time `json:"since"`
	// Revision is that of the replacements' pool when the step began.
	Revision string `json:"revision,omitempty"`
	// Weight is that of each predecessor, or for a return of the first. Rounding is
	// what the group had beyond its goal already, for the sake of whole machines.
	Weight   int `json:"weight,omitempty"`
	Rounding int `json:"rounding,omitempty"`
	// Drivers are those that any of the predecessors has.
	Drivers []string `json:"drivers,omitempty"`
	// Leaving has the IDs of their machines, and Services the jobs that those ran.
	Leaving  []string  `json:"leaving,omitempty"`
	Services []Service `json:"services,omitempty"`
}

// Service names a job. Its JSON is a stored format.
type Service struct {
	Namespace string `json:"namespace"`
	Job       string `json:"job"`
	// Running is how many allocations it ran before the drain.
	Running int `json:"running,omitempty"`
}

// Stored is what replacements keep across a restart. Its JSON is a stored format.
type Stored struct {
	Step *Step `json:"step,omitempty"`
	Stop *Stop `json:"stop,omitempty"`
}

// Replacements are those of one group.
type Replacements struct {
	Config Config
	Stored
	Backlog Backlog

	// rested is set if the agent has had a ready evaluation since the last step.
	rested bool
	// joinedAt is when the step's replacements had all joined.
	joinedAt time.Time
	// recent has when each of the latest replacements joined.
	recent     map[*inventory.Member]time.Time
	restoredAt time.Time
	// pausedAt is when the group was last seen paused.
	pausedAt time.Time
	goal     int
	// checkedAt is when the services were last asked about.
	checkedAt time.Time

	inventory *inventory.Inventory
	events    *event.Recorder
}

// New returns no replacements.
func New(v *inventory.Inventory, events *event.Recorder) *Replacements {
	r := &Replacements{recent: map[*inventory.Member]time.Time{}, inventory: v, events: events}
	r.Backlog = Backlog{config: &r.Config, inventory: v, uneven: map[string]bool{}, immovable: map[*inventory.Member]time.Time{}}
	return r
}

// Restore takes over from an earlier process.
func (r *Replacements) Restore(now time.Time, stored Stored) {
	r.Stored, r.restoredAt = stored, now
	if s := r.Step; s != nil {
		// A damaged record must not hide much of the group from the agent.
		s.Since, s.Units = inventory.Past(now, s.Since), max(0, s.Units)
		if s.Phase == launching {
			r.inventory.Ahead = s.Units
		}
	}
	if r.Stop != nil {
		r.Stop.At = inventory.Past(now, r.Stop.At)
	}
}

// Launched is the step of an earlier release, which recorded only how much it
// had launched for a return.
func Launched(now time.Time, units int) Stored {
	return Stored{Step: &Step{Cause: inventory.Return, Units: units, Phase: launching, Since: now}}
}

// Evaluated notes that the agent was told that the group is ready. It gets one
// such evaluation between two steps, so that demand is never held up for longer than one.
func (r *Replacements) Evaluated(atRest bool) { r.rested = atRest && r.Step == nil }

// Allowance is how many machines a new step may replace. Those of earlier steps
// that still wait for batch work use up the budget.
func (r *Replacements) Allowance(leaving int) int {
	if r.Step != nil || r.Stop != nil || !r.rested {
		return 0
	}
	return Unspent(r, leaving)
}

// Unspent is what the machines that are leaving have left of the budget.
func Unspent(r *Replacements, leaving int) int {
	machines := 0
	for m := range r.inventory.Members {
		if m.Standing() == inventory.Running {
			machines++
		}
	}
	return max(0, r.Config.Budget.of(machines)-leaving)
}

// Begin starts a step. into is the pool that is asked for the units, or nil if
// the predecessors go first.
func (r *Replacements) Begin(now time.Time, cause inventory.Cause, predecessors []*inventory.Member, into *inventory.Pool, units int) {
	from := predecessors[0].Pool
	s := &Step{Cause: cause, Pool: from.ID, Into: from.ID, Units: units, InPlace: into == nil, Phase: launching, Since: now}
	s.Rounding = max(0, r.inventory.Tally().Joined-r.goal)
	s.Weight = predecessors[0].Weight
	if s.Revision = from.Revision(); into != nil {
		s.Into, s.Revision, r.inventory.Ahead = into.ID, into.Revision(), units
	}
	for _, m := range predecessors {
		s.Drivers = append(s.Drivers, m.Node.Drivers...)
	}
	slices.Sort(s.Drivers)
	s.Drivers = slices.Compact(s.Drivers)
	r.Step, r.rested, r.Backlog.refusal, r.joinedAt = s, false, "", time.Time{}
	r.events.Add(event.Replacing{Pool: from.Name, Reason: string(cause), Units: units, InPlace: s.InPlace})
}

// Draining notes that the step's predecessors are being drained.
func (r *Replacements) Draining(now time.Time, predecessors []*inventory.Member, services []Service) {
	s := r.Step
	s.Phase, s.Since, s.Services, s.Units, r.inventory.Ahead = draining, now, services, 0, 0
	for _, m := range predecessors {
		s.Leaving, s.Units = append(s.Leaving, m.MachineID), s.Units+m.Weight
	}
}

// Abandon ends a step that has no predecessor to drain. Its replacements become
// a surplus. held are those that their pool's balance or minimum keeps.
func (r *Replacements) Abandon(now time.Time, held []*inventory.Member) {
	for _, m := range held {
		if r.Step.Cause != inventory.Return && m.Weight <= r.inventory.Ahead {
			r.Backlog.heldBack(now, m)
		}
	}
	r.end()
}

func (r *Replacements) end() { r.Step, r.inventory.Ahead, r.joinedAt = nil, 0, time.Time{} }

// servicesPoll is the pace at which Nomad is asked about displaced services.
const servicesPoll = 5 * time.Second

// AwaitedServices gives the jobs to ask Nomad about, if that is due.
func (r *Replacements) AwaitedServices(now time.Time) []Service {
	if r.Step == nil || r.Step.Phase != settling || now.Sub(r.checkedAt).Abs() < servicesPoll {
		return nil
	}
	return r.Step.Services
}

// ServicesChecked takes those that still have allocations to place or to start.
func (r *Replacements) ServicesChecked(now time.Time, unsettled []Service) {
	if r.checkedAt, r.Step.Services = now, unsettled; len(unsettled) == 0 {
		r.end()
	}
}
