// Package need works out how many nodes each group needs. It does no I/O and
// reads no clock.
//
// A [Surveyor] does the part whose cost grows with the cluster, once for each
// reading of Nomad: it fits waiting work into free room. A [Planner] does the
// rest at each query: it charges what is left to groups, and packs it.
package need

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/cluster"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/fit"
)

// Survey is a reading with waiting work fitted into its free room. It never changes.
type Survey struct {
	cluster.Reading
	// uses is in the order of Nodes.
	uses []use
	plan *fit.Plan
	// waiting is Waiting by task group.
	waiting map[cluster.TaskGroup]cluster.Waiting
	// left is the waiting work that found no free room.
	left    []fit.Waiting
	misfits map[cluster.TaskGroup]misfit
}

// use is what a node is good for.
type use struct {
	// running leaves out what the survey has placed.
	running fit.Resources
	// emptySince is zero unless the node is schedulable and runs only system jobs.
	emptySince time.Time
	// readySince is when the node was first seen schedulable.
	readySince time.Time
	// awaited is set if waiting work would go to the node.
	awaited bool
}

// spare reports whether the node is empty, and no waiting work would go to it.
func (u *use) spare() bool { return !u.emptySince.IsZero() && !u.awaited }

// Surveyor follows the readings of one cluster. The zero value is ready for
// use, by one goroutine.
type Surveyor struct {
	last    *Survey
	byNode  map[string]use
	misfits misfits
}

// Survey takes the next reading. Work that Nomad does not place where it seems
// to fit is remembered for misfitTTL.
func (s *Surveyor) Survey(now time.Time, r cluster.Reading, misfitTTL time.Duration) *Survey {
	if s.last != nil && s.last.Snapshot == r.Snapshot && !s.misfits.due(r.AsOf, misfitTTL) {
		confirmed := *s.last
		confirmed.Reading = r
		return &confirmed
	}

	survey := &Survey{Reading: r, uses: make([]use, len(r.Nodes)), waiting: make(map[cluster.TaskGroup]cluster.Waiting, len(r.Waiting))}
	for _, w := range r.Waiting {
		survey.waiting[cluster.TaskGroupOf(w.Work)] = w
	}
	var rooms []*fit.Room
	survey.plan, rooms = planOf(r.Nodes)
	s.noteUses(now, survey, rooms)
	survey.misfits = s.misfits.review(now, r, rooms, misfitTTL)
	s.misfits.suspect(now, r, survey.place(rooms))
	for i, room := range rooms {
		survey.uses[i].awaited = room.Placed() > 0
	}
	s.last = survey
	return survey
}

func planOf(nodes []cluster.Node) (*fit.Plan, []*fit.Room) {
	plan, rooms := new(fit.Plan), make([]*fit.Room, len(nodes))
	for i := range nodes {
		rooms[i] = plan.Node(nodes[i].Node, nodes[i].Allocs)
	}
	return plan, rooms
}

func (s *Surveyor) noteUses(now time.Time, survey *Survey, rooms []*fit.Room) {
	before := s.byNode
	s.byNode = make(map[string]use, len(before))
	orNow := func(t time.Time) time.Time {
		if t.IsZero() {
			return now
		}
		return t
	}
	for i := range survey.Nodes {
		n, u := &survey.Nodes[i], &survey.uses[i]
		if u.running = rooms[i].Used(); !n.Schedulable() {
			continue
		}
		if u.readySince = orNow(before[n.ID].readySince); !n.Busy {
			u.emptySince = orNow(before[n.ID].emptySince)
		}
		s.byNode[n.ID] = *u
	}
}

// place fills busy nodes first, as Nomad does by default. It gives the queued
// work for which it found room, and so for which Nomad should have.
func (s *Survey) place(rooms []*fit.Room) (surprising []cluster.Waiting) {
	free := func(joinedAfter uint64) []*fit.Room {
		var busy, empty []*fit.Room
		for i := range s.Nodes {
			switch n := &s.Nodes[i]; {
			case !n.Schedulable() || n.Joined <= joinedAfter:
			case n.Busy:
				busy = append(busy, rooms[i])
			default:
				empty = append(empty, rooms[i])
			}
		}
		return append(busy, empty...)
	}

	var trusted []fit.Waiting
	for _, w := range s.Waiting {
		if _, wrong := s.misfits[cluster.TaskGroupOf(w.Work)]; !wrong {
			trusted = append(trusted, w.Waiting)
		}
	}
	s.left = s.plan.Place(trusted, free(0))
	for _, w := range s.Waiting {
		if m, wrong := s.misfits[cluster.TaskGroupOf(w.Work)]; wrong {
			s.left = append(s.left, s.plan.Place([]fit.Waiting{w.Waiting}, free(m.newestNode))...)
		}
	}

	left := countsOf(s.left)
	return slices.DeleteFunc(slices.Clone(s.Waiting), func(w cluster.Waiting) bool { return !w.Queued || left[w.Work] == w.Count })
}

// counts are allocations by their work.
type counts map[*fit.Work]int

func countsOf(waiting []fit.Waiting) counts {
	c := make(counts, len(waiting))
	for _, w := range waiting {
		c[w.Work] += w.Count
	}
	return c
}

// in lists the counts in the order of a list that has all of their work.
func (c counts) in(order []fit.Waiting) (waiting []fit.Waiting) {
	for _, w := range order {
		if c[w.Work] > 0 {
			waiting = append(waiting, fit.Waiting{Work: w.Work, Count: c[w.Work]})
		}
	}
	return waiting
}
