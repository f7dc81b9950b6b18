package replacement

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// fingerprintTime is how long a new node may take to find its drivers.
const fingerprintTime = time.Minute

// Stop is why no further step begins. Its JSON is a stored format.
type Stop struct {
	Why string    `json:"why"`
	At  time.Time `json:"at"`
	// Pool and Revision are set if the stop lasts until that pool's definition
	// changes. Otherwise it lasts for goal_ttl.
	Pool     string `json:"pool,omitempty"`
	Revision string `json:"revision,omitempty"`
}

// Follow marks the machines that are due, and moves the step on. Whatever the
// group has beyond its goal, up to the step's units, is taken for the step's
// replacements. So a rise in demand or a lost machine uses them first.
func (r *Replacements) Follow(now time.Time, goal int) {
	for _, p := range r.inventory.Pools {
		r.Config.markDue(now, p)
		if r.uneven[p.ID] && !slices.ContainsFunc(p.Members, func(m *inventory.Member) bool { return m.Due != "" || m.Draining }) {
			delete(r.uneven, p.ID)
		}
	}
	r.followStop(now)
	switch s := r.Step; {
	case s == nil:
	case s.Phase == launching:
		r.followLaunch(now, goal)
	case s.Phase == draining:
		r.followDrains(now, goal)
	case len(s.Services) == 0:
		r.end()
	}
}

func (r *Replacements) followStop(now time.Time) {
	if r.Stop == nil {
		return
	}
	p := r.inventory.PoolByID(r.Stop.Pool)
	if r.Stop.Pool == "" && now.Sub(r.Stop.At) >= r.Config.GoalTTL ||
		r.Stop.Pool != "" && (p == nil || !r.Config.Outdated || p.Observed() && p.Revision() != r.Stop.Revision) {
		r.Stop = nil
	}
}

func (r *Replacements) followLaunch(now time.Time, goal int) {
	v := r.inventory
	t := v.WholeTally()
	v.Ahead = max(0, min(t.Pursued()-goal, r.Step.Units))
	switch {
	case r.neverJoined(now):
	case v.Ahead == 0 && !v.Writing():
		r.end()
	case v.Ahead == 0 || t.Joined < goal+v.Ahead:
		r.joinedAt = time.Time{}
	case r.joinedAt.IsZero():
		r.joinedAt = now
	}
}

// followDrains does not wait for a predecessor that only batch work keeps.
func (r *Replacements) followDrains(now time.Time, goal int) {
	s, v := r.Step, r.inventory
	for m := range v.Members {
		switch {
		case !slices.Contains(s.Leaving, m.MachineID) || m.Standing() >= inventory.Stopped:
		case !m.Draining && s.Cause == inventory.Return:
			r.end() // It waits for the policy to deal with the surplus.
			return
		case !m.Draining:
			r.stop(now, fmt.Sprintf("the drain of %s was given up", m.ID))
			return
		case s.InPlace || m.Node == nil || m.Node.Mark == nil || !m.Node.Mark.Waiting:
			s.Since = now
			return
		}
	}
	if s.InPlace {
		if t := v.Tally(); r.neverJoined(now) || t.Joined < min(goal, t.Pursued()+t.Parked) || t.Pursued() < goal && now.Sub(s.Since) < r.Config.LaunchTimeout {
			return
		}
		if r.joinedAt = cmp.Or(r.joinedAt, now); len(r.lacking()) > 0 {
			r.Unfit(now)
			return
		}
	}
	s.Phase, s.Since = settling, now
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
	if now.Sub(s.Since) > 2*r.Config.LaunchTimeout {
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

func (r *Replacements) stop(now time.Time, why string) {
	r.Stop = &Stop{Why: why, At: now}
	r.end()
}

// reject ends a step whose replacements are no good. Their image would only cost
// more machines, so the rollout waits for another, unless that has come already.
func (r *Replacements) reject(now time.Time, why string, replacements []*inventory.Member) {
	s, p := r.Step, r.inventory.PoolByID(r.Step.Into)
	switch current := func(m *inventory.Member) bool { return m.Outdated == "" && !m.Departing() }; {
	case p == nil || s.Cause != inventory.Outdated:
		r.stop(now, why)
	case p.Revision() != s.Revision && !slices.ContainsFunc(replacements, current):
		r.end()
	default:
		r.stop(now, why)
		r.Stop.Pool, r.Stop.Revision = p.ID, p.Revision()
	}
}

// Ready gives the units of the replacements that are fit to take over, once all are.
func (r *Replacements) Ready() int {
	if r.Step == nil || r.Step.Phase != launching || r.joinedAt.IsZero() || len(r.lacking()) > 0 {
		return 0
	}
	return r.inventory.Ahead
}

// Unfit stops the rollout if replacements have had their time to find their
// predecessors' drivers, and gives those that have not.
func (r *Replacements) Unfit(now time.Time) []*inventory.Member {
	if r.Step == nil || r.joinedAt.IsZero() || now.Sub(r.joinedAt) < fingerprintTime {
		return nil
	}
	lacking := r.lacking()
	if len(lacking) > 0 {
		r.reject(now, fmt.Sprintf("%s lacks a healthy %q driver", lacking[0].ID, r.missingDriver(lacking[0])), lacking)
	}
	return lacking
}

// Newest gives the step's replacements. They are known by their nodes' age, so
// that a successor process needs no record of them.
func (r *Replacements) Newest() (newest []*inventory.Member) {
	if r.Step == nil || r.Step.Phase == settling {
		return nil
	}
	var joined []*inventory.Member
	for m := range r.inventory.Members {
		if m.Standing() == inventory.Running && m.Node != nil && (r.Step.InPlace || m.Pool.ID == r.Step.Into) {
			joined = append(joined, m)
		}
	}
	slices.SortStableFunc(joined, func(a, b *inventory.Member) int { return cmp.Compare(b.Node.Created, a.Node.Created) })
	units := r.Step.Units
	if r.Step.Phase == launching {
		units = r.inventory.Ahead - (r.inventory.WholeTally().Pursued() - r.inventory.WholeTally().Joined)
	}
	for ; units > 0 && len(joined) > 0; joined = joined[1:] {
		newest, units = append(newest, joined[0]), units-joined[0].Weight
	}
	return newest
}

func (r *Replacements) lacking() []*inventory.Member {
	return slices.DeleteFunc(r.Newest(), func(m *inventory.Member) bool { return r.missingDriver(m) == "" })
}

func (r *Replacements) missingDriver(m *inventory.Member) string {
	for _, driver := range r.Step.Drivers {
		if !slices.Contains(m.Node.Drivers, driver) {
			return driver
		}
	}
	return ""
}
