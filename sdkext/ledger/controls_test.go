package ledger

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var controlsSuite = map[string]func(*setup){
	"operators do not undo each other":        operatorsDoNotUndoEachOther,
	"nothing stands in the way of a pause":    nothingStandsInTheWayOfAPause,
	"a pause outlasts a prune":                pauseOutlastsAPrune,
	"a clock set back does not prolong it":    clockSetBackDoesNotProlongAPause,
	"a newer release's controls are not lost": newerControlsAreNotOverwritten,
	"a long history loses its oldest entries": longHistoryLosesItsOldestEntries,
}

func (s *setup) controls() *Controls {
	c, err := s.open().ReadControls(s.Context(), "batch")
	require.NoError(s, err)
	require.NotNil(s, c)
	return c
}

func (s *setup) send(command Command) error {
	_, err := s.open().Send(s.Context(), &Group{Name: "batch"}, command)
	return err
}

func operatorsDoNotUndoEachOther(s *setup) {
	var operators sync.WaitGroup
	for i := range 5 {
		operators.Go(func() { assert.NoError(s, s.send(Command{Verb: VerbPause, Pool: fmt.Sprint(i)})) })
	}
	operators.Wait()
	require.NoError(s, s.send(Command{Verb: VerbResume, Pool: "3"}))
	assert.Len(s, s.controls().Pauses, 4)
	assert.Len(s, s.controls().Commands, 6)

	s.cutOff()
	assert.Error(s, s.send(Command{Verb: VerbResume}))
}

func nothingStandsInTheWayOfAPause(s *setup) {
	for range maxCommands {
		require.NoError(s, s.send(Command{Verb: VerbRetry}))
	}
	assert.ErrorContains(s, s.send(Command{Verb: VerbRetry}), "waiting")
	require.NoError(s, s.send(Command{Verb: VerbPause}))

	time.Sleep(CommandLifetime + time.Second)
	for range 5 {
		require.NoError(s, s.send(Command{Verb: VerbReplace, Nodes: slices.Repeat([]string{strings.Repeat("n", 200)}, 100)}))
	}
	require.NoError(s, s.send(Command{Verb: VerbPause, Pool: "spot"}))
	assert.Len(s, s.controls().Pauses, 2)
}

func pauseOutlastsAPrune(s *setup) {
	l := s.open()
	l.PutGroup(s.Context(), Group{Name: "batch"})
	l.PutHistory(s.Context(), History{Group: "batch"})
	require.NoError(s, s.send(Command{Verb: VerbPause}))
	time.Sleep(48 * time.Hour)
	s.open().Prune(s.Context())
	assert.Len(s, s.controls().Pauses, 1)
	histories, _, err := s.open().InspectHistories(s.Context())
	require.NoError(s, err)
	assert.Empty(s, histories)
}

func clockSetBackDoesNotProlongAPause(s *setup) {
	tomorrow := time.Now().Add(24 * time.Hour)
	data, err := json.Marshal(Controls{Header: Header{Format: format, Written: tomorrow}, Pauses: []Pause{{Since: tomorrow, Until: tomorrow.Add(time.Hour)}}})
	require.NoError(s, err)
	s.plant(controlsKey("batch"), data)
	assert.True(s, s.controls().Pauses[0].Over(time.Now().Add(time.Hour)))
}

func newerControlsAreNotOverwritten(s *setup) {
	s.plant(controlsKey("batch"), []byte(`{"format": 2}`))
	assert.ErrorContains(s, s.send(Command{Verb: VerbRetry}), "newer release")
}

func longHistoryLosesItsOldestEntries(s *setup) {
	random, h := rand.New(rand.NewPCG(1, 1)), History{Group: "batch"}
	for i := range 3 * maxEntries {
		noise := fmt.Sprintf("%x", []uint64{random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64()})
		h.Add(Entry{At: time.Now(), Message: fmt.Sprint(i), Fields: map[string]string{"error": noise}})
	}
	assert.Len(s, h.Entries, maxEntries)
	require.True(s, s.open().PutHistory(s.Context(), h))
	stored, err := s.open().ReadHistory(s.Context(), "batch")
	require.NoError(s, err)
	assert.Greater(s, len(stored.Entries), maxEntries/2)
	assert.Less(s, len(stored.Entries), maxEntries)
	assert.Equal(s, "2999", stored.Entries[len(stored.Entries)-1].Message)
}

func TestRepeatsFoldButNotAcrossATurnOfTheStory(t *testing.T) {
	var h History
	at := time.Unix(0, 0)
	for word := range strings.FieldsSeq("launch refusal launch refusal command command launch goal launch later launch") {
		if word == "later" {
			at = at.Add(time.Hour)
			continue
		}
		h.Add(Entry{At: at, Kind: word, Message: word, Fields: map[string]string{"error": fmt.Sprint(len(h.Entries))}})
	}
	var story []string
	for _, e := range h.Entries {
		story = append(story, fmt.Sprint(e.Count, " ", e.Kind))
	}
	assert.Equal(t, "2 launch, 2 refusal, 2 command, 1 launch, 1 goal, 1 launch, 1 launch", strings.Join(story, ", "))
}

// Never edit the fixtures: every later release must open them.
func TestFormat1ControlsAndHistoriesOpenWhole(t *testing.T) {
	const controls, history = "testdata/controls-format-1.json", "testdata/history-format-1.json"
	s := &setup{T: t}
	fileBackend(s)
	s.plant("durable/controls/batch-4bb24efc96", readFile(s, controls))
	s.plant("history/batch-4bb24efc96", readFile(s, history))
	h, err := s.open().ReadHistory(s.Context(), "batch")
	require.NoError(s, err)
	for path, opened := range map[string]any{controls: s.controls(), history: h} {
		rewritten, err := json.Marshal(opened)
		require.NoError(s, err)
		assert.JSONEq(s, string(readFile(s, path)), string(rewritten), "a field was lost or renamed")
	}
}
