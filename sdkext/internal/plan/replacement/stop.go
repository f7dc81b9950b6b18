package replacement

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// revisionSettles is how long a new process may see another revision only because
// it has yet to read a pool's template.
const revisionSettles = 2 * time.Minute

// Stop is why no further step begins. Its JSON is a stored format.
type Stop struct {
	Why string    `json:"why"`
	At  time.Time `json:"at"`
	// Pool and Revision are set if a change of that pool's definition ends the stop.
	Pool     string `json:"pool,omitempty"`
	Revision string `json:"revision,omitempty"`
	// Machines are replacements that failed for a cause that the definition may
	// not show, and Drivers what they should have. The stop then also ends once
	// none of them is still at fault, and goal_ttl has passed.
	Machines []string `json:"machines,omitempty"`
	Drivers  []string `json:"drivers,omitempty"`
}

// awaitsTemplate reports whether only a new definition ends the stop.
func (s *Stop) awaitsTemplate() bool { return s.Pool != "" && len(s.Machines) == 0 }

func (s *Stop) over(now time.Time, v *inventory.Inventory, c Config, restoredAt time.Time) bool {
	switch p := v.PoolByID(s.Pool); {
	case p != nil && !p.Observed():
		return false
	case s.Pool != "" && (p == nil || p.Revision() != s.Revision && now.Sub(restoredAt) >= revisionSettles):
		return true
	case s.awaitsTemplate():
		return !c.Outdated
	default:
		return now.Sub(s.At) >= c.GoalTTL && (p == nil || !slices.ContainsFunc(p.Members, s.atFault))
	}
}

func (s *Stop) atFault(m *inventory.Member) bool {
	return slices.Contains(s.Machines, m.MachineID) && !m.Departing() && (m.Node == nil || flaw(m.Node, s.Drivers) != "")
}

// watch notes the step's replacements as they join.
func (r *Replacements) watch(now time.Time) {
	for _, m := range r.Newest() {
		if r.recent[m].IsZero() {
			r.recent[m] = now
		}
	}
}

// FollowUsability stops the rollout if a replacement has died or never joined. It
// comes before the goal hears of that, which would otherwise take the loss for
// one of its own machines, and give up an old one too.
func (r *Replacements) FollowUsability(now time.Time) {
	if r.Step != nil && r.Step.Phase == launching {
		r.neverJoined(now)
	}
	if len(r.recent) == 0 {
		return
	}
	recent := map[*inventory.Member]time.Time{}
	var dead *inventory.Member
	anyDue := r.Step != nil
	for m := range r.inventory.Members {
		anyDue = anyDue || r.Config.replaces(m.Due)
		switch joinedAt, watched := r.recent[m]; {
		case watched && m.Unusable == inventory.NodeDown:
			dead = m
		case watched && now.Sub(joinedAt) < r.Config.LaunchTimeout:
			recent[m] = joinedAt
		}
	}
	if r.recent = recent; dead != nil && anyDue && r.Stop == nil {
		r.stop(now, "the node of the new machine "+dead.ID+" is down")
		r.Stop.Pool, r.Stop.Revision, r.Stop.Machines = dead.Pool.ID, dead.Pool.Revision(), []string{dead.MachineID}
	}
}

// neverJoined stops the rollout if a replacement has run and not joined.
func (r *Replacements) neverJoined(now time.Time) bool {
	s := r.Step
	for m := range r.inventory.Members {
		if m.Unusable == inventory.NeverJoined && !m.Since.Before(s.Since) {
			r.reject(now, m.ID+" did not join Nomad", []*inventory.Member{m})
			return true
		}
	}
	// One that is refused, or cannot be told from the others, is no fault of the image.
	if r.waited(now) > 2*r.Config.LaunchTimeout {
		r.stop(now, "the replacements were not at work in time")
		return true
	}
	return false
}

// Note takes in the end of a machine that never joined, which node_join_timeout
// may bring about before launch_timeout.
func (r *Replacements) Note(now time.Time, report inventory.Report) {
	for _, failure := range report.Failures {
		if s := r.Step; s != nil && s.Phase != settling && report.Pool.ID == s.Into && failure.Causes[0].Code == inventory.CodeNeverJoined {
			// One that was there before the step says nothing of the present image.
			unjoined := slices.DeleteFunc(slices.Clone(report.Pool.Members), func(m *inventory.Member) bool {
				return !m.Ran || m.Joined || m.Since.Before(s.Since) || m.Standing() != inventory.Gone && m.Unusable == ""
			})
			if len(unjoined) > 0 {
				r.reject(now, failure.Causes[0].Message, unjoined)
			}
		}
	}
}

// Retry forgets why machines were not being replaced, and reports whether there was a reason.
func Retry(r *Replacements) bool {
	stopped := r.Stop != nil || len(r.Backlog.immovable) > 0
	r.Stop = nil
	clear(r.Backlog.immovable)
	clear(r.recent)
	return stopped
}

func (r *Replacements) stop(now time.Time, why string) {
	r.Stop = &Stop{Why: why, At: now}
	r.end()
}

// reject ends a step whose replacements are no good. Their image would only cost
// more machines, so the rollout waits for another, unless that has come already.
func (r *Replacements) reject(now time.Time, why string, replacements []*inventory.Member) {
	s, p := r.Step, r.inventory.PoolByID(r.Step.Into)
	switch current := func(m *inventory.Member) bool { return m.Outdated == "" && !m.Departing() }; {
	case p == nil:
		r.stop(now, why)
	case p.Revision() != s.Revision && !slices.ContainsFunc(replacements, current):
		r.end()
	default:
		r.stop(now, why)
		r.Stop.Pool, r.Stop.Revision = p.ID, p.Revision()
		if s.Cause != inventory.Outdated {
			r.Stop.Drivers = s.Drivers
			for _, m := range replacements {
				r.Stop.Machines = append(r.Stop.Machines, m.MachineID)
			}
		}
	}
}
