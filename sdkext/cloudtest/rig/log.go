package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// Entry is one line of the agent's output. A line that is not JSON, such as a
// panic, has only Time and Message.
type Entry struct {
	// Time is when the line was read.
	Time time.Time
	// Level is in lower case, such as "warn".
	Level   string
	Module  string
	Message string
	Fields  map[string]string

	text string
}

// String gives "[level] module: message: key=value ...", with sorted keys and
// nothing quoted. It is the text that a Log's methods search.
func (e Entry) String() string { return e.text }

func (e Entry) contains(parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(e.text, part) })
}

// Log is the agent's output from some point on. Its methods select the entries
// whose text contains every one of parts, as in Count("[warn]", "class=quota").
type Log struct {
	store *logStore
	from  int
}

type logStore struct {
	mu      sync.Mutex
	entries []Entry
	// grown is closed and replaced at each new entry.
	grown chan struct{}
}

func newLog() *Log { return &Log{store: &logStore{grown: make(chan struct{})}} }

// FromNow returns a Log of only the entries that are yet to come.
func (l *Log) FromNow() *Log {
	entries, _ := l.read()
	return &Log{store: l.store, from: l.from + len(entries)}
}

// Entries returns the matching entries, oldest first.
func (l *Log) Entries(parts ...string) []Entry {
	entries, _ := l.read()
	return slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return !e.contains(parts) })
}

// Count returns the number of matching entries.
func (l *Log) Count(parts ...string) int { return len(l.Entries(parts...)) }

// Wait returns the first matching entry, waiting for it if need be.
func (l *Log) Wait(timeout time.Duration, parts ...string) (Entry, error) {
	return l.WaitN(timeout, 1, parts...)
}

// WaitN returns the nth matching entry, waiting for it if need be.
func (l *Log) WaitN(timeout time.Duration, n int, parts ...string) (Entry, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return l.wait(ctx, n, parts)
}

// String returns every entry, one to a line.
func (l *Log) String() string {
	var out strings.Builder
	for _, e := range l.Entries() {
		fmt.Fprintln(&out, e.Time.Format("15:04:05.000"), e)
	}
	return out.String()
}

func (l *Log) wait(ctx context.Context, n int, parts []string) (Entry, error) {
	for read, found := 0, 0; ; {
		entries, grown := l.read()
		for ; read < len(entries); read++ {
			if !entries[read].contains(parts) {
				continue
			}
			if found++; found >= n {
				return entries[read], nil
			}
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return Entry{}, fmt.Errorf("saw %d of %d log entries with %q: %w", found, n, parts, context.Cause(ctx))
		}
	}
}

// read needs no copy, since entries are only ever appended.
func (l *Log) read() (entries []Entry, grown <-chan struct{}) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	return l.store.entries[l.from:], l.store.grown
}

func (l *Log) add(e Entry) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	l.store.entries = append(l.store.entries, e)
	close(l.store.grown)
	l.store.grown = make(chan struct{})
}

// lineWriter turns one process's output into entries.
type lineWriter struct {
	log     *Log
	partial []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	w.partial = append(w.partial, p...)
	for {
		line, rest, complete := bytes.Cut(w.partial, []byte("\n"))
		if !complete {
			return len(p), nil
		}
		w.log.add(parseEntry(line))
		w.partial = rest
	}
}

func parseEntry(line []byte) Entry {
	e := Entry{Time: time.Now(), Message: string(line), text: string(line)}
	var raw map[string]json.RawMessage
	if json.Unmarshal(line, &raw) != nil {
		return e
	}
	e.Fields = map[string]string{}
	for key, value := range raw {
		text := string(value)
		// Anything but a string stays as JSON.
		_ = json.Unmarshal(value, &text)
		e.Fields[key] = text
	}
	e.Level, e.Module, e.Message = e.Fields["@level"], e.Fields["@module"], e.Fields["@message"]
	maps.DeleteFunc(e.Fields, func(key, _ string) bool { return strings.HasPrefix(key, "@") || key == "timestamp" })

	var text strings.Builder
	fmt.Fprintf(&text, "[%s] %s: %s:", e.Level, e.Module, e.Message)
	for _, key := range slices.Sorted(maps.Keys(e.Fields)) {
		fmt.Fprintf(&text, " %s=%s", key, e.Fields[key])
	}
	e.text = strings.TrimSuffix(text.String(), ":")
	return e
}
