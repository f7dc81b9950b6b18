package cloudtest

import (
	"slices"
	"time"
)

// Service names one of the fake APIs.
type Service string

// Call is one request that reached the World, whatever came of it.
type Call struct {
	Time    time.Time
	Service Service
	// Op is the operation. Each fake lists its own.
	Op string
	// Resource is the group, node or variable addressed, if there is one.
	Resource string
	Write    bool
}

// Match selects calls. An empty field matches anything.
type Match struct {
	Service    Service
	Op         string
	WritesOnly bool
}

func (m Match) matches(k callKind) bool {
	return (m.Service == "" || m.Service == k.service) && (m.Op == "" || m.Op == k.op) && (k.write || !m.WritesOnly)
}

// callKind leaves out the resource, so that the counters stay few.
type callKind struct {
	service Service
	op      string
	write   bool
}

func (c Call) kind() callKind { return callKind{c.Service, c.Op, c.Write} }

const callsKept = 4096

type callLog struct {
	counts map[callKind]int
	// recent is a ring that starts at oldest.
	recent []Call
	oldest int
}

func (l *callLog) add(c Call) {
	if l.counts == nil {
		l.counts = map[callKind]int{}
	}
	l.counts[c.kind()]++
	if len(l.recent) < callsKept {
		l.recent = append(l.recent, c)
		return
	}
	l.recent[l.oldest] = c
	l.oldest = (l.oldest + 1) % callsKept
}

// Count returns how many calls have matched since the last [World.ResetCalls].
func (w *World) Count(m Match) int {
	w.Lock()
	defer w.Unlock()
	total := 0
	for kind, n := range w.calls.counts {
		if m.matches(kind) {
			total += n
		}
	}
	return total
}

// Calls returns those of the last 4096 calls that match, oldest first.
func (w *World) Calls(m Match) []Call {
	w.Lock()
	defer w.Unlock()
	all := slices.Concat(w.calls.recent[w.calls.oldest:], w.calls.recent[:w.calls.oldest])
	return slices.DeleteFunc(all, func(c Call) bool { return !m.matches(c.kind()) })
}

// ResetCalls forgets the calls made so far.
func (w *World) ResetCalls() {
	w.Lock()
	defer w.Unlock()
	w.calls = callLog{}
}
