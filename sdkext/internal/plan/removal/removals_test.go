package removal_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory/inventorytest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// scaleIn is a group of two machines, of which p1 has been chosen to leave.
type scaleIn struct {
	*inventorytest.Group
	removals *removal.Removals
	// work is what an inspection of p1 finds, and nomadErr what every task answers.
	work     removal.Work
	nomadErr error
	kept     int
}

func begin(terms inventory.DrainTerms) *scaleIn {
	s := &scaleIn{Group: inventorytest.New(inventorytest.Pool{Members: "joined joined"})}
	s.restart(terms)
	s.removals.Begin(s.Now, []*inventory.Member{s.Member("p1")}, removal.ScaleIn, false)
	return s
}

func (s *scaleIn) restart(terms inventory.DrainTerms) {
	s.removals = removal.New(s.Inventory, s.Events, inventorytest.NoJitter)
	s.removals.Config = removal.Config{Drain: terms, GoalTTL: time.Hour, BackoffMax: time.Minute}
	s.removals.Follow(s.Now)
}

// run does the tasks as a Nomad would whose drains complete at once.
func (s *scaleIn) run(span time.Duration) {
	for end := s.Now.Add(span); s.Now.Before(end); {
		tasks := s.removals.Tasks(s.Now)
		for _, task := range tasks {
			n := s.Node(task.NodeID)
			switch task.Work, task.Err = s.work, s.nomadErr; {
			case task.Err != nil:
			case task.Action == removal.Drain:
				n.Mark, n.Eligible, n.Version = &task.Mark, false, n.Version+1
			case task.Action == removal.Release:
				n.Mark, n.Eligible, n.Version = nil, true, n.Version+1
			}
		}
		_, kept := s.removals.Done(s.Now, tasks)
		s.Read(inventory.PollInterval)
		s.kept += kept + s.removals.Follow(s.Now)
	}
}

func (s *scaleIn) ending() string {
	members, _ := s.removals.Ending(s.Now, s.Pools[0], true)
	return inventorytest.IDs(members)
}

func TestAMachineEndsOnlyOnceNothingMayRunOnIt(t *testing.T) {
	for name, c := range map[string]struct {
		work   removal.Allocation
		terms  inventory.DrainTerms
		ending string
	}{
		"ended work":          {removal.Allocation{Phase: removal.Ended}, inventory.DrainTerms{}, "p1"},
		"a stopping service":  {removal.Allocation{Phase: removal.Stopping}, inventory.DrainTerms{}, ""},
		"batch work":          {removal.Allocation{Kind: removal.Batch}, inventory.DrainTerms{}, ""},
		"a lost task":         {removal.Allocation{Phase: removal.Lost, StopsWithin: time.Hour}, inventory.DrainTerms{}, ""},
		"a system job":        {removal.Allocation{Kind: removal.System}, inventory.DrainTerms{}, ""},
		"one that is ignored": {removal.Allocation{Kind: removal.System}, inventory.DrainTerms{IgnoreSystemJobs: true}, "p1"},
	} {
		s := begin(c.terms)
		s.work.Allocations = []removal.Allocation{c.work}
		s.run(90 * time.Second)
		assert.Equal(t, c.ending, s.ending(), name)
		assert.Equal(t, 1, s.Tally().Count(), name)
	}
}

func TestWhenARemovalIsGivenUp(t *testing.T) {
	for name, story := range map[string]func(*scaleIn){
		"Nomad takes no drain": func(s *scaleIn) { s.nomadErr = errors.New("no leader") },
		"an operator undoes it": func(s *scaleIn) {
			s.run(10 * time.Second)
			s.Node("p1").Eligible = true
		},
		"the cloud refuses": func(s *scaleIn) {
			s.run(10 * time.Second)
			r := &inventory.Reduction{Pool: s.Pools[0], Members: []*inventory.Member{s.Member("p1")}, Size: 1}
			r.Pool.Writes.BeginReduction(s.Now, r)
			s.removals.Note(s.Now, r.Pool.Writes.EndReduction(s.Now, r, refusal.List{{Class: refusal.Permission}}))
		},
		"nothing terminates it": func(*scaleIn) {},
	} {
		s := begin(inventory.DrainTerms{})
		story(s)
		s.run(5 * time.Minute)
		assert.Equal(t, 1, s.kept, name)
		assert.True(t, s.Node("p1").Eligible, name)
		assert.False(t, s.removals.Any(), name)
	}
}

func TestADrainIsTakenBack(t *testing.T) {
	s := begin(inventory.DrainTerms{})
	s.run(10 * time.Second)
	assert.Equal(t, "p1", inventorytest.IDs(s.removals.Reversible()))
	s.removals.TakeBack(s.Member("p1"))
	assert.Equal(t, 2, s.Tally().Count())
	s.run(10 * time.Second)
	assert.True(t, s.Node("p1").Eligible)
	assert.Empty(t, s.ending())
}

func TestAnotherProcessFinishesADrain(t *testing.T) {
	s := begin(inventory.DrainTerms{})
	s.run(10 * time.Second)
	s.restart(inventory.DrainTerms{})
	assert.Empty(t, s.ending(), "it must see for itself")
	s.run(90 * time.Second)
	assert.Equal(t, "p1", s.ending())
}

func TestAReleaseThatACrashCutShortIsFinishedThoughTheNodeIsDown(t *testing.T) {
	s := begin(inventory.DrainTerms{})
	s.run(2 * inventory.PollInterval)
	n := s.Node("p1")
	n.Mark.Keep, n.Ready, n.Down = true, false, true
	s.Read(time.Second)
	s.restart(inventory.DrainTerms{})
	s.run(inventory.PollInterval)
	assert.True(t, n.Eligible)
}

func TestANodeThatTheCloudTookAndGaveBackIsPutToWork(t *testing.T) {
	for name, restart := range map[string]bool{"by the same process": false, "by the next": true} {
		s := &scaleIn{Group: inventorytest.New(inventorytest.Pool{Members: "joined joined"})}
		s.restart(inventory.DrainTerms{})
		n := s.Node("p1")
		n.Eligible, n.Mark = false, &inventory.Mark{
			PoolID: "p", MemberID: "p1", MachineID: s.Member("p1").MachineID, WasEligible: true,
			At: s.Now.Add(-time.Hour), Terms: &inventory.DrainTerms{Replaced: inventory.EndedByCloud},
		}
		s.Read(0)
		if restart {
			s.restart(inventory.DrainTerms{})
		}
		s.run(time.Minute)
		assert.True(t, s.Node("p1").Eligible, name)
	}
}

func TestADrainThatAnotherAgentLeftBehindIsTakenOverInTheEnd(t *testing.T) {
	s := &scaleIn{Group: inventorytest.New(inventorytest.Pool{Members: "joined joined"})}
	s.restart(inventory.DrainTerms{})
	n := s.Node("p1")
	n.Eligible, n.Mark = false, &inventory.Mark{PoolID: "p", MemberID: "p1", MachineID: s.Member("p1").MachineID, WasEligible: true, At: s.Now}
	var other removal.OtherAgent
	for _, followed := range []bool{false, false, true} {
		s.Read(30 * time.Minute)
		other.Follow(s.Now, s.removals)
		assert.Equal(t, followed, s.removals.Any())
	}
	s.run(time.Minute)
	assert.Equal(t, "p1", s.ending())
}
