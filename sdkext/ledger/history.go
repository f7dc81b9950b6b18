package ledger

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"
)

const (
	// maxEntries bounds a history, as does the size of a record.
	maxEntries = 1000
	// namedInEntry is how many machines one entry names.
	namedInEntry = 50
	// A repeat folds into one of the last foldAmong entries, if that is no older
	// than foldWithin. In an outage a few kinds of entry take turns.
	foldAmong  = 20
	foldWithin = 15 * time.Minute
)

// History is what one group has done, oldest first.
type History struct {
	Header
	Group   string  `json:"group"`
	Entries []Entry `json:"entries,omitempty"`
	// Packed is how Entries are stored once they are many. The ledger unpacks it.
	Packed []byte `json:"entries_gzip,omitempty"`
}

// Entry is one event, or a run of like ones.
type Entry struct {
	// At is the time of the first, and Last that of the latest.
	At    time.Time `json:"at"`
	Last  time.Time `json:"last"`
	Count int       `json:"count"`
	// Kind is one of a few fixed words, such as "launch".
	Kind    string `json:"kind"`
	Message string `json:"message"`
	// Fields are those of the latest.
	Fields   map[string]string `json:"fields,omitempty"`
	Machines []string          `json:"machines,omitempty"`
}

// varying are the fields in which repeats may differ.
var varying = []string{"error", "next_try", "node_id", "request", "size", "asked", "got"}

func (e *Entry) repeats(earlier *Entry) bool {
	if e.Message != earlier.Message || e.At.Sub(earlier.Last).Abs() > foldWithin {
		return false
	}
	for key, value := range e.Fields {
		if value != earlier.Fields[key] && !slices.Contains(varying, key) {
			return false
		}
	}
	return true
}

// turns reports whether the entry changes the story, so that whatever came after
// it must stand after it.
func (e *Entry) turns() bool { return e.Kind == "goal" || e.Kind == "command" || e.Kind == "recovery" }

// Add appends an event, or counts it in an entry that it repeats.
func (h *History) Add(e Entry) {
	e.Last, e.Count = e.At, 1
	for i := len(h.Entries) - 1; i >= max(0, len(h.Entries)-foldAmong); i-- {
		earlier := &h.Entries[i]
		if e.repeats(earlier) && (!e.turns() || i == len(h.Entries)-1) {
			earlier.fold(e)
			return
		}
		if earlier.turns() {
			break
		}
	}
	h.Entries = append(h.Entries, e)
	h.Entries = h.Entries[max(0, len(h.Entries)-maxEntries):]
}

func (e *Entry) fold(repeat Entry) {
	e.Last, e.Count, e.Fields = repeat.At, e.Count+1, repeat.Fields
	for _, machine := range repeat.Machines {
		if len(e.Machines) < namedInEntry && !slices.Contains(e.Machines, machine) {
			e.Machines = append(e.Machines, machine)
		}
	}
	if len(e.Machines) > 1 {
		delete(e.Fields, "node_id") // It would pass for that of all.
	}
}

// shed packs the entries, and then gives up the oldest.
func (h *History) shed() bool {
	if h.Packed != nil {
		if h.unpack() != nil || len(h.Entries) == 0 {
			return false
		}
		h.Entries = h.Entries[(len(h.Entries)+3)/4:]
	}
	data, err := json.Marshal(h.Entries)
	h.Entries, h.Packed = nil, pack(data)
	return err == nil
}

func (h *History) unpack() error {
	if h.Packed == nil {
		return nil
	}
	data, err := unpack(h.Packed)
	if h.Packed = nil; err != nil {
		return err
	}
	return json.Unmarshal(data, &h.Entries)
}

// PutHistory stores a history, and reports whether it did.
func (l *Ledger) PutHistory(ctx context.Context, h History) bool {
	return l.put(ctx, historyKey(h.Group), &h, 0)
}

// ReadHistory gives a group's record as ReadGroup does.
func (l *Ledger) ReadHistory(ctx context.Context, group string) (*History, error) {
	key := historyKey(group)
	h, err := read[History](ctx, l, key)
	if h != nil {
		l.health.judge("ignoring the entries of a ledger record", key, h.unpack())
	}
	return h, err
}

// InspectHistories is Inspect for the histories of all groups.
func (l *Ledger) InspectHistories(ctx context.Context) (histories []*History, unusable []error, err error) {
	listed, err := l.store.list(ctx, historyFolder)
	for _, key := range slices.Sorted(maps.Keys(listed)) {
		switch h := new(History); {
		case listed[key] == nil: // It was removed after it was listed.
		case l.decode(key, listed[key], h) && h.unpack() == nil:
			histories = append(histories, h)
		default:
			unusable = append(unusable, whyUnusable(key, h.Header))
		}
	}
	return histories, unusable, err
}
