package ledger

import (
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The fixtures are records as the first release wrote them, with every field
// filled. Never edit them: agents of different releases share a ledger.
const (
	frozenGroup  = "testdata/group-format-1.json"
	frozenDemand = "testdata/demand-format-1.json"
	// These have the fields that have been added since.
	addedToGroup  = "testdata/group-format-1-added.json"
	addedToDemand = "testdata/demand-format-1-added.json"
)

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func fixture[T any](t *testing.T, path string) (record T) {
	t.Helper()
	require.NoError(t, json.Unmarshal(readFile(t, path), &record))
	return record
}

func TestFormat1RecordsOpenWhole(t *testing.T) {
	// Where a record lies is part of the format.
	const groupAt, demandAt = "groups/batch-4bb24efc96", "demand/batch-4bb24efc96/cpu-68ab84f7c6"
	s := &setup{T: t}
	fileBackend(s)
	s.plant(groupAt, readFile(s, frozenGroup))
	s.plant(demandAt, readFile(s, frozenDemand))
	l := s.open()
	group, demands := l.Group(s.Context(), "batch"), l.Demands(s.Context(), "batch")
	require.NotNil(s, group)
	require.Len(s, demands, 1)

	for path, opened := range map[string]any{frozenGroup: group, frozenDemand: demands[0]} {
		rewritten, err := json.Marshal(opened)
		require.NoError(s, err)
		assert.JSONEq(s, string(readFile(s, path)), string(rewritten), "a field was lost or renamed")
	}
	assert.Equal(s, Counts{Count: 14, Running: 13, Joined: 12, Trying: 3, Parked: 2, Draining: 1}, group.Counts)
	assert.Equal(s, 6, group.Shortfall())
	assert.Equal(s, 10*time.Second, group.Interval)
}

func TestEveryFieldHasAFixture(t *testing.T) {
	added := emptyFields(reflect.ValueOf(fixture[Group](t, addedToGroup)), "group")
	for _, field := range emptyFields(reflect.ValueOf(fixture[Group](t, frozenGroup)), "group") {
		for _, empty := range added {
			assert.False(t, strings.HasPrefix(field+".", empty+"."), "add %s to %s", field, addedToGroup)
		}
	}
	demand := fixture[Demand](t, frozenDemand)
	require.NoError(t, json.Unmarshal(readFile(t, addedToDemand), &demand))
	assert.Empty(t, emptyFields(reflect.ValueOf(demand), "demand"))
}

// emptyFields names the stored fields, at any depth, that hold their zero value.
func emptyFields(v reflect.Value, path string) (empty []string) {
	switch {
	case v.IsZero():
		return []string{path}
	case v.Kind() == reflect.Pointer:
		return emptyFields(v.Elem(), path)
	case v.Kind() == reflect.Slice:
		return emptyFields(v.Index(0), path)
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && field.Tag.Get("json") != "-" {
				empty = append(empty, emptyFields(value, path+"."+field.Name)...)
			}
		}
	}
	return empty
}

// FuzzDecode checks that any bytes are either refused with one warning, or
// make a record of our format that is stable once written.
func FuzzDecode(f *testing.F) {
	f.Add(readFile(f, frozenGroup))
	f.Add(readFile(f, frozenDemand))
	for _, seed := range []string{``, `null`, `[]`, `{"format":1}`, `{"format":2,"goal":{}}`, `{"format":1,"pools":[null],"holds":[{}],"checkpoint":null}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, blank := range []func() record{func() record { return new(Group) }, func() record { return new(Demand) }} {
			log := new(warnings)
			l := &Ledger{store: new(fileStore), health: &health{log: hclog.New(log.options())}}
			r := blank()
			if !l.decode("key", append([]byte{}, data...), r) {
				l.decode("key", data, blank())
				require.Len(t, log.lines(), 1)
				continue
			}
			require.Equal(t, format, r.header().Format)
			written, err := encode(r)
			if err != nil {
				continue // It is too large, or has a time that JSON cannot carry.
			}
			require.LessOrEqual(t, len(written), maxRecordSize)
			again := blank()
			require.True(t, l.decode("key", written, again))
			rewritten, err := encode(again)
			require.NoError(t, err)
			require.Equal(t, string(written), string(rewritten))
			require.Empty(t, log.lines())
		}
	})
}
