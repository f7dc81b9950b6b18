package ledger

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const interval = 10 * time.Second

// storeSuite is what every store must do.
var storeSuite = map[string]func(*setup){
	"round trip":                       roundTrip,
	"writes on change and heartbeat":   writesOnChangeAndHeartbeat,
	"a successor takes over":           successorTakesOver,
	"readers never see half a record":  readersNeverSeeHalfARecord,
	"a large record sheds detail":      largeRecordShedsDetail,
	"a record that cannot fit":         recordThatCannotFit,
	"odd names":                        oddNames,
	"goes stale and is then deleted":   goesStaleAndIsThenDeleted,
	"a deleted record is put back":     deletedRecordIsPutBack,
	"unreachable gives one warning":    unreachableGivesOneWarning,
	"corrupt gives one warning":        corruptGivesOneWarning,
	"newer format gives one warning":   newerFormatGivesOneWarning,
	"unknown fields are not a warning": unknownFieldsAreNotAWarning,
}

func TestFileStore(t *testing.T) {
	runSuite(t, storeSuite, fileBackend)
	runSuite(t, faultSuite, fileBackend)
	runSuite(t, leaseSuite, fileBackend)
	runSuite(t, controlsSuite, fileBackend)
}

func TestVariablesOnFakeNomad(t *testing.T) {
	runSuite(t, storeSuite, fakeNomadBackend)
	runSuite(t, faultSuite, fakeNomadBackend)
	runSuite(t, leaseSuite, fakeNomadBackend)
	runSuite(t, controlsSuite, fakeNomadBackend)
	runSuite(t, variablesSuite, fakeNomadBackend)
}

func roundTrip(s *setup) {
	writer, reader := s.open(), s.open()
	assert.Nil(s, reader.Group(s.Context(), "batch"))
	assert.Empty(s, s.groupNames(reader))
	assert.Empty(s, reader.Demands(s.Context(), "batch"))

	group, demand := fixture[Group](s.T, frozenGroup), fixture[Demand](s.T, frozenDemand)
	writer.PutGroup(s.Context(), group)
	writer.PutDemand(s.Context(), demand, interval)
	writer.PutDemand(s.Context(), Demand{Group: "batch-2", Check: "cpu"}, interval)

	read, demands := s.group("batch"), reader.Demands(s.Context(), "batch")
	require.Len(s, demands, 1)
	for _, header := range []Header{read.Header, demands[0].Header} {
		assert.True(s, header.Written.Equal(time.Now()))
		assert.True(s, header.Fresh(time.Now()))
	}
	group.Header, demand.Header = read.Header, demands[0].Header
	assert.Equal(s, &group, read)
	assert.Equal(s, &demand, demands[0])
	assert.Equal(s, []string{"batch"}, s.groupNames(reader))

	demand.Wanted++
	writer.PutDemand(s.Context(), demand, interval)
	assert.Equal(s, demand.Wanted, reader.Demands(s.Context(), "batch")[0].Wanted, "a reader must not keep an old copy")
	assert.Empty(s, s.log.lines())
}

func writesOnChangeAndHeartbeat(s *setup) {
	l := s.open()
	counted := &countingStore{store: l.store}
	l.store = counted
	group := Group{Name: "batch", Interval: time.Second, Goal: 1}
	for range 3 * l.store.heartbeat() / time.Second {
		l.PutGroup(s.Context(), group)
		time.Sleep(time.Second)
	}
	assert.Equal(s, 3, counted.puts)
	assert.True(s, s.group("batch").Fresh(time.Now()))

	for _, group.Goal = range []int{2, 2, 3, 3, 2} {
		l.PutGroup(s.Context(), group)
		assert.Equal(s, group.Goal, s.group("batch").Goal)
	}
	assert.Equal(s, 6, counted.puts)
}

func successorTakesOver(s *setup) {
	s.open().PutGroup(s.Context(), Group{Name: "batch", Goal: 1})
	s.open().PutGroup(s.Context(), Group{Name: "batch", Goal: 2})
	assert.Equal(s, 2, s.group("batch").Goal)
	assert.Empty(s, s.log.lines())
}

// The groups of one plugin share a Ledger, and each reads the others' records.
func readersNeverSeeHalfARecord(s *setup) {
	const rounds = 15
	l, names := s.open(), []string{"a", "b", "c"}
	var loops sync.WaitGroup
	for _, name := range names {
		loops.Go(func() {
			for goal := 1; goal <= rounds; goal++ {
				l.PutGroup(s.Context(), Group{Name: name, Goal: goal, NotReady: strings.Repeat("x", goal<<10)})
				groups, err := l.Groups(s.Context())
				assert.NoError(s, err)
				for _, g := range groups {
					assert.Equal(s, g.Goal<<10, len(g.NotReady))
				}
			}
		})
	}
	loops.Wait()
	for _, name := range names {
		assert.Equal(s, rounds, s.group(name).Goal)
	}
	assert.Empty(s, s.log.lines())
}

func largeRecordShedsDetail(s *setup) {
	l, whole := s.open(), fixture[Group](s.T, frozenGroup)
	put := func(change func(*Group)) *Group {
		g := whole
		change(&g)
		l.PutGroup(s.Context(), g)
		read := s.group("batch")
		assert.Equal(s, whole.Counts, read.Counts)
		assert.Equal(s, whole.Pools, read.Pools)
		assert.Equal(s, whole.Blocked, read.Blocked)
		return read
	}
	// Quotes are escaped once in the record, and again on the way to Nomad.
	padding := func(size int) json.RawMessage { return json.RawMessage(strconv.Quote(strings.Repeat(`"`, size/2))) }

	read := put(func(g *Group) { g.Checkpoint = padding(maxRecordSize - 2<<10) })
	assert.NotEmpty(s, read.Freed, "it just fits")
	assert.Greater(s, len(read.Checkpoint), maxRecordSize-2<<10)

	read = put(func(g *Group) { g.Freed = slices.Repeat(g.Freed, 1000) })
	assert.Empty(s, read.Freed)
	assert.Equal(s, whole.Holds, read.Holds)

	read = put(func(g *Group) { g.Holds = slices.Repeat(g.Holds, 3000) })
	assert.InDelta(s, 100, len(read.Holds), 50)
	assert.Equal(s, whole.Checkpoint, read.Checkpoint)

	read = put(func(g *Group) { g.Checkpoint = padding(4 * maxRecordSize) })
	assert.Equal(s, padding(4*maxRecordSize), read.Checkpoint)
	assert.Equal(s, whole.Holds, read.Holds)
	assert.Empty(s, s.log.lines())

	noise := make([]byte, maxRecordSize)
	for range 2 {
		_, _ = rand.Read(noise)
		read = put(func(g *Group) { g.Checkpoint, _ = json.Marshal(noise) })
	}
	assert.True(s, read.CheckpointDropped)
	assert.Equal(s, whole.Holds, read.Holds)
	s.requireOneWarning("a restart would lose the group's goal")
}

func recordThatCannotFit(s *setup) {
	l := s.open()
	for goal := range 3 {
		l.PutGroup(s.Context(), Group{Name: "huge", Goal: goal, NotReady: strings.Repeat("x", maxRecordSize)})
		l.PutGroup(s.Context(), Group{Name: "small", Goal: goal})
	}
	assert.Equal(s, []string{"small"}, s.groupNames(l))
	s.requireOneWarning("over the limit")
}

func oddNames(s *setup) {
	long := strings.Repeat("n", 127)
	names := []string{
		"", ".", "..", "../up", "/root", "a/b", "a_b", "a b", `a\b`, "A_B", "a.json", "nul", "-", "~", "*", "a?b#c%2F", "line\nbreak",
		"größe", "批处理", "acme/europe-west1-b/batch", long + "1", long + "2",
	}
	l := s.open()
	for i, name := range names {
		l.PutGroup(s.Context(), Group{Name: name, Goal: i})
		l.PutDemand(s.Context(), Demand{Group: name, Check: name, Wanted: i}, interval)
	}
	reader := s.open()
	assert.ElementsMatch(s, names, s.groupNames(reader))
	for i, name := range names {
		assert.Equal(s, i, s.group(name).Goal, name)
		if demands := reader.Demands(s.Context(), name); assert.Len(s, demands, 1, name) {
			assert.Equal(s, i, demands[0].Wanted, name)
		}
	}
	assert.Empty(s, s.log.lines())
}

func goesStaleAndIsThenDeleted(s *setup) {
	l := s.open()
	publish := func(group, check string) {
		l.PutGroup(s.Context(), Group{Name: group, Interval: interval})
		l.PutDemand(s.Context(), Demand{Group: group, Check: check}, interval)
	}
	publish("removed", "cpu")
	publish("living", "removed")

	time.Sleep(l.store.heartbeat() + 3*interval - time.Second)
	assert.True(s, s.group("removed").Fresh(time.Now()))
	time.Sleep(time.Second)
	assert.False(s, s.group("removed").Fresh(time.Now()))
	assert.False(s, l.Demands(s.Context(), "removed")[0].Fresh(time.Now()))

	time.Sleep(24 * time.Hour)
	publish("living", "cpu")
	s.open().Prune(s.Context())
	assert.Equal(s, []string{"living", "removed"}, s.groupNames(l))

	time.Sleep(time.Second)
	s.open().Prune(s.Context())
	assert.Equal(s, []string{"living"}, s.groupNames(l))
	assert.Empty(s, l.Demands(s.Context(), "removed"))
	if demands := l.Demands(s.Context(), "living"); assert.Len(s, demands, 1) {
		assert.Equal(s, "cpu", demands[0].Check)
	}
	assert.Empty(s, s.log.lines())
}

// A policy that was disabled for a day is enabled again.
func deletedRecordIsPutBack(s *setup) {
	l := s.open()
	l.PutGroup(s.Context(), Group{Name: "batch"})
	time.Sleep(25 * time.Hour)
	s.open().Prune(s.Context())
	require.Empty(s, s.groupNames(s.open()))

	l.PutGroup(s.Context(), Group{Name: "batch"})
	assert.True(s, s.group("batch").Fresh(time.Now()))
	assert.Empty(s, s.log.lines())
}

func unreachableGivesOneWarning(s *setup) {
	l := s.open()
	l.PutGroup(s.Context(), Group{Name: "batch", Goal: 1})
	mend := s.cutOff()
	for range 5 {
		l.PutGroup(s.Context(), Group{Name: "batch", Goal: 2})
		l.PutDemand(s.Context(), Demand{Group: "batch"}, interval)
		assert.Nil(s, l.Group(s.Context(), "batch"))
		assert.Empty(s, l.Demands(s.Context(), "batch"))
		_, err := l.Groups(s.Context())
		assert.Error(s, err)
		l.Prune(s.Context())
		time.Sleep(time.Second)
	}
	s.requireOneWarning("cannot use the ledger")

	mend()
	time.Sleep(wellAfter)
	l.PutGroup(s.Context(), Group{Name: "batch", Goal: 2})
	assert.Equal(s, 2, l.Group(s.Context(), "batch").Goal, "what could not be written is still due")
	s.cutOff()
	l.Group(s.Context(), "batch")
	assert.Len(s, s.log.lines(), 2, "a new outage is news")
}

func corruptGivesOneWarning(s *setup) {
	whole := string(readFile(s, frozenGroup))
	for i, data := range []string{" ", "null", "[]", "{}", "\x00\x01", whole[:len(whole)/2], `{"format":1,"goal":"many"}`} {
		s.unusable(fmt.Sprint("corrupt-", i), data, "is corrupt")
	}
}

func newerFormatGivesOneWarning(s *setup) {
	s.unusable("alike", `{"format":2,"name":"alike","goal":7}`, "newer release")
	s.unusable("unlike", `{"format":2,"goal":{"units":7}}`, "newer release")
	for _, line := range s.log.lines() {
		assert.Contains(s, line, "it has format 2")
	}
}

// unusable checks that a record is passed over with one warning, is not
// deleted, and does not get in the way of its writer or of other records.
func (s *setup) unusable(name, data, diagnosis string) {
	l, warned := s.open(), len(s.log.lines())
	l.PutGroup(s.Context(), Group{Name: "sound"})
	s.plant(groupKey(name), []byte(data))
	for range 3 {
		assert.Nil(s, l.Group(s.Context(), name))
		assert.Contains(s, s.groupNames(l), "sound")
		assert.NotContains(s, s.groupNames(l), name)
		l.Prune(s.Context())
	}
	_, unusable, err := l.Inspect(s.Context())
	require.NoError(s, err)
	require.Len(s, unusable, 1, data)
	assert.ErrorContains(s, unusable[0], diagnosis)

	l.PutGroup(s.Context(), Group{Name: name, Goal: 3})
	assert.Equal(s, 3, s.group(name).Goal)
	assert.Len(s, s.log.lines(), warned+1, data)
}

func unknownFieldsAreNotAWarning(s *setup) {
	s.plant(groupKey("batch"), []byte(`{"format":1,"name":"batch","goal":7,"added_later":{"a":[1]}}`))
	assert.Equal(s, 7, s.group("batch").Goal)
	assert.Empty(s, s.log.lines())
}
