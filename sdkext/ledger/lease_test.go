package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"sync"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// leaseSuite is what leases must do in every store.
var leaseSuite = map[string]func(*setup){
	"one of many rivals gets a lease":          oneOfManyRivalsGetsALease,
	"a group gets all of its pools or none":    groupGetsAllOfItsPoolsOrNone,
	"a lease passes at its holder's death":     leasePassesAtItsHoldersDeath,
	"a silent holder's lease lapses":           silentHoldersLeaseLapses,
	"a wrong clock moves no lease":             wrongClockMovesNoLease,
	"an idle holder gives way, between writes": idleHolderGivesWayBetweenWrites,
	"an outage moves no lease":                 outageMovesNoLease,
	"a corrupt table moves no lease":           corruptTableMovesNoLease,
	"with no ledger a group may write":         withNoLedgerAGroupMayWrite,
	"a dropped lease is cleared away":          droppedLeaseIsClearedAway,
}

const forever = 1000 * time.Hour

// process is the leases of one plugin.
type process struct {
	*Leases
	s    *setup
	kill func()
}

func (s *setup) start(name string) process {
	leases := NewLeases("driver")
	leases.name = name
	leases.Use(s.open())
	ctx, cancel := context.WithCancel(s.Context())
	var running sync.WaitGroup
	running.Go(func() { leases.Run(ctx) })
	p := process{leases, s, func() { cancel(); running.Wait() }}
	s.Cleanup(p.kill)
	return p
}

func (p process) claim(keep time.Duration) Lease {
	p.Claim("batch", []string{"pool"}, keep, func() {})
	return p.lease()
}

func (p process) lease() Lease { return p.Lease(p.s.Context(), "batch") }

func (s *setup) after(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (s *setup) holdsThroughout(span time.Duration, holder, other process) {
	s.Helper()
	for began := time.Now(); time.Since(began) < span; s.after(time.Second) {
		require.True(s, holder.lease().MayWrite(), "after %s", time.Since(began))
		require.False(s, other.lease().MayWrite(), "after %s", time.Since(began))
	}
}

// plantHolder stands for an agent on another host, with a clock of its own.
func (s *setup) plantHolder(renewed time.Time) {
	data, err := json.Marshal(leaseTable{Header{Format: format}, []agent{{ID: "far", Name: "far", Renewed: renewed, Holds: leaseKeys("batch", nil)}}})
	require.NoError(s, err)
	s.plant(leasesKey("driver"), data)
}

func oneOfManyRivalsGetsALease(s *setup) {
	var rivals []process
	for i := range 5 {
		rivals = append(rivals, s.start(fmt.Sprint(i)))
	}
	for _, p := range rivals {
		p.Claim("batch", []string{"pool"}, forever, func() {})
	}
	states, holders := map[LeaseState]int{}, map[string]int{}
	for _, p := range rivals {
		states[p.lease().State]++
		holders[p.lease().Holder]++
	}
	assert.Equal(s, map[LeaseState]int{Held: 1, HeldElsewhere: 4}, states)
	assert.Len(s, holders, 1)
	assert.Empty(s, s.log.lines())
}

func groupGetsAllOfItsPoolsOrNone(s *setup) {
	a, b := s.start("a"), s.start("b")
	state := func(p process, group string, pools ...string) LeaseState {
		p.Claim(group, pools, forever, func() {})
		return p.Lease(s.Context(), group).State
	}
	assert.Equal(s, Held, state(a, "one", "x"))
	assert.Equal(s, HeldElsewhere, state(b, "two", "x", "y"))
	assert.Equal(s, Held, state(a, "one", "x", "y"))
	assert.Equal(s, HeldElsewhere, state(b, "one", "z"), "a record has one writer")
	assert.Equal(s, Held, state(b, "three", "z"))
}

func leasePassesAtItsHoldersDeath(s *setup) {
	a, b := s.start("a"), s.start("b")
	a.claim(forever)
	assert.Equal(s, Lease{State: HeldElsewhere, Holder: "a"}, b.claim(forever))
	s.holdsThroughout(2*LeaseTerm, a, b)
	assert.Equal(s, []string{"b"}, a.lease().Waiting)

	a.kill()
	s.after(contestedPoll)
	assert.Equal(s, Lease{State: Held, Holder: "b"}, b.lease())
	b.kill()
	assert.Equal(s, Held, s.start("b again").claim(forever).State)

	locks, err := filepath.Glob(filepath.Join(s.block["state_dir"], "locks", "*", "*"))
	require.NoError(s, err)
	assert.Len(s, locks, 1)
}

func silentHoldersLeaseLapses(s *setup) {
	for _, ahead := range []time.Duration{0, 24 * time.Hour} {
		s.plantHolder(time.Now().Add(ahead))
		b := s.start("b")
		b.claim(forever)
		s.after(LeaseTerm - time.Second)
		assert.Equal(s, Lease{State: HeldElsewhere, Holder: "far"}, b.lease())
		s.after(contestedPoll)
		assert.Equal(s, Held, b.lease().State)
		b.kill()
	}
}

func wrongClockMovesNoLease(s *setup) {
	b := s.start("b")
	for range 8 {
		s.plantHolder(time.Now().Add(-24 * time.Hour))
		assert.Equal(s, HeldElsewhere, b.claim(forever).State)
		s.after(renewEvery)
	}
	s.after(renewEvery)
	assert.Equal(s, Held, b.lease().State, "a lease that is old by the clock too is not watched for a whole term")
}

func idleHolderGivesWayBetweenWrites(s *setup) {
	a := s.start("a")
	a.claim(LeaseTerm)
	s.after(2 * LeaseTerm)
	b := s.start("b")
	assert.True(s, a.Write(s.Context(), "batch", func() {
		b.claim(forever)
		s.holdsThroughout(2*LeaseTerm, a, b)
	}))
	s.after(2 * contestedPoll)
	s.holdsThroughout(time.Second, b, a)
	assert.False(s, a.Write(s.Context(), "batch", func() { s.Error("two writers") }))
	assert.Equal(s, Lease{State: HeldElsewhere, Holder: "b"}, a.claim(forever))
}

func outageMovesNoLease(s *setup) {
	a, b := s.start("a"), s.start("b")
	a.claim(forever)
	b.claim(forever)
	mend := s.cutOff()
	s.holdsThroughout(3*LeaseTerm, a, b)
	assert.Equal(s, Unreachable, a.lease().State)
	mend()
	s.holdsThroughout(2*LeaseTerm, a, b)
	assert.Len(s, s.log.lines(), 2, "one warning from each")
}

func corruptTableMovesNoLease(s *setup) {
	a, b := s.start("a"), s.start("b")
	a.claim(forever)
	b.claim(forever)
	s.after(time.Second / 2)
	s.plant(leasesKey("driver"), []byte("{"))
	s.holdsThroughout(2*LeaseTerm, a, b)
}

func withNoLedgerAGroupMayWrite(s *setup) {
	s.cutOff()
	a := s.start("a")
	// A file in the directory's place will not mend itself, but a network may.
	assert.Equal(s, s.nomad == nil, a.claim(forever).MayWrite())
	s.after(StartupGrace + contestedPoll)
	assert.Equal(s, Lease{State: Unreachable}, a.lease())
}

func droppedLeaseIsClearedAway(s *setup) {
	a := s.start("a")
	a.claim(LeaseTerm)
	a.Drop("batch")
	s.after(LeaseTerm - time.Second)
	b := s.start("b")
	assert.Equal(s, HeldElsewhere, b.claim(time.Second).State)
	b.Drop("batch")
	s.after(2 * renewEvery)

	read, err := s.open().store.get(s.Context(), leasesKey("driver"))
	require.NoError(s, err)
	var table leaseTable
	require.NoError(s, parse(read.data, &table))
	assert.Empty(s, table.Agents)
}
