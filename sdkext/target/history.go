package target

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// historyEvery bounds how often a busy group rewrites its history.
const historyEvery = 5 * time.Second

// history is a group's part of the ledger's history.
type history struct {
	ledger.History
	// loaded is set once the entries of earlier processes are in it. Until then a
	// write would wipe them out.
	loaded bool
	// unsaved is set by a new entry, and dueAt is when it may be stored.
	unsaved bool
	dueAt   time.Time
}

func (h *history) add(e event.Event) {
	line := e.Line()
	entry := ledger.Entry{At: time.Now(), Kind: string(event.KindOf(e)), Message: line.Message, Fields: map[string]string{}}
	for pair := range slices.Chunk(line.Fields, 2) {
		key, value := fmt.Sprint(pair[0]), pair[1]
		if machines, ok := value.([]string); ok {
			entry.Machines = slices.Clone(machines)
		} else if text := fmt.Sprint(value); key == "machine" {
			entry.Machines = []string{text}
		} else if text != "" {
			entry.Fields[key] = text
		}
	}
	h.Add(entry)
	if h.unsaved = true; event.KindOf(e) == event.KindCommand {
		h.dueAt = time.Time{} // Its sender is about to look.
	}
}

// saveHistory comes after a pass, so that the agent never waits for it.
func (l *loop) saveHistory(ctx context.Context) {
	h := &l.history
	if l.key.dryRun || !h.unsaved || time.Now().Before(h.dueAt) {
		return
	}
	if _, ok := l.mayPublish(ctx); !ok {
		return
	}
	h.Group, h.dueAt = l.key.name, time.Now().Add(historyEvery)
	if !h.loaded {
		earlier, err := l.backend.ledger.ReadHistory(ctx, l.key.name)
		if err != nil {
			return // The ledger logs its own faults.
		}
		if h.loaded = true; earlier != nil {
			h.Entries = append(earlier.Entries, h.Entries...)
		}
	}
	h.unsaved = !l.backend.ledger.PutHistory(ctx, h.History)
}
