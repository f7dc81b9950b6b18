package ledger

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// faultSuite is how every store bears outages, rivals and wrong clocks.
var faultSuite = map[string]func(*setup){
	"missing is told from failed":         missingIsToldFromFailed,
	"a swap needs the present version":    swapNeedsThePresentVersion,
	"a store that flaps is one fault":     storeThatFlapsIsOneFault,
	"groups share one listing":            groupsShareOneListing,
	"a record from the future goes stale": recordFromTheFutureGoesStale,
	"a far expiry is cut short":           farExpiryIsCutShort,
	"a dry run is kept apart":             dryRunIsKeptApart,
}

func missingIsToldFromFailed(s *setup) {
	l := s.open()
	g, err := l.ReadGroup(s.Context(), "batch")
	assert.Nil(s, g)
	assert.NoError(s, err)
	s.cutOff()
	_, err = l.ReadGroup(s.Context(), "batch")
	assert.Error(s, err)
}

func swapNeedsThePresentVersion(s *setup) {
	first, second, key := s.open().store, s.open().store, leasesKey("driver")
	for _, content := range []string{"created", "replaced"} {
		read, err := first.get(s.Context(), key)
		require.NoError(s, err)
		require.NoError(s, second.swap(s.Context(), key, read, []byte(content)))
		assert.ErrorIs(s, first.swap(s.Context(), key, read, []byte("late")), errConflict)
		read, err = first.get(s.Context(), key)
		require.NoError(s, err)
		assert.Equal(s, content, string(read.data))
	}
}

func storeThatFlapsIsOneFault(s *setup) {
	l := s.open()
	for goal := range 10 {
		mend := s.cutOff()
		s.putGoal(l, goal)
		mend()
		s.putGoal(l, goal)
		time.Sleep(interval)
	}
	s.requireOneWarning("cannot use the ledger")
}

func groupsShareOneListing(s *setup) {
	const groups = 10
	l := s.open()
	counted := &countingStore{store: l.store}
	l.store = counted
	recent := func() []*Group {
		records, err := l.RecentGroups(s.Context())
		require.NoError(s, err)
		return records
	}
	for i := range groups {
		l.PutGroup(s.Context(), Group{Name: fmt.Sprint(i)})
		assert.Len(s, recent(), i+1, "what this process wrote shows at once")
	}
	assert.Equal(s, 1, counted.lists)

	s.putGoal(s.open(), 1)
	time.Sleep(listingAge)
	assert.Len(s, recent(), groups+1)
}

func (s *setup) plantGroup(g Group) {
	g.Name, g.Format, g.Interval = "batch", format, interval
	data, err := json.Marshal(g)
	require.NoError(s, err)
	s.plant(groupKey(g.Name), data)
}

// The clock was set back by a day, and the record's writer has gone.
func recordFromTheFutureGoesStale(s *setup) {
	l, began, then := s.open(), time.Now(), time.Now().Add(24*time.Hour)
	hold := refusal.Hold{Since: then, At: then, Until: then.Add(15 * time.Second)}
	s.plantGroup(Group{Header: Header{Written: then, Expires: then.Add(3 * interval)}, Holds: []refusal.Hold{hold}, Blocked: &hold})
	for range 5 {
		g, now := l.Group(s.Context(), "batch"), time.Now()
		assert.Equal(s, now.Sub(began) < 3*interval, g.Fresh(now))
		assert.Equal(s, now.Sub(began) < 15*time.Second, g.Holds[0].Active(now))
		assert.Equal(s, g.Holds[0], *g.Blocked)
		assert.Equal(s, 24*time.Hour, g.Ahead)
		time.Sleep(interval)
	}
}

func farExpiryIsCutShort(s *setup) {
	s.plantGroup(Group{Header: Header{Written: time.Now(), Expires: time.Now().AddDate(1, 0, 0)}})
	time.Sleep(time.Minute)
	assert.False(s, s.group("batch").Fresh(time.Now()))
}

func dryRunIsKeptApart(s *setup) {
	l := s.open()
	s.putGoal(l, 1)
	l.PutGroup(s.Context(), Group{Name: "batch", DryRun: true, Goal: 2})
	assert.Equal(s, 1, s.group("batch").Goal)
	assert.Equal(s, []string{"batch"}, s.groupNames(l))
	dryRun, err := l.ReadDryRun(s.Context(), "batch")
	require.NoError(s, err)
	assert.Equal(s, 2, dryRun.Goal)

	inspected := func() []*Group {
		groups, _, err := l.Inspect(s.Context())
		require.NoError(s, err)
		return groups
	}
	assert.Len(s, inspected(), 2)
	time.Sleep(retention + time.Hour)
	s.putGoal(l, 1)
	l.Prune(s.Context())
	require.Len(s, inspected(), 1)
	assert.False(s, inspected()[0].DryRun)
}
