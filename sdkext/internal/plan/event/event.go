// Package event says what happened in a group, as typed values. The log, the
// metrics and the history are all fed from them.
package event

import (
	"maps"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/once"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Event is one thing that happened.
type Event interface {
	Line() Line
}

// Level is the weight of a Line.
type Level int

// The levels. A Silent event is counted but not logged.
const (
	Silent Level = iota
	Debug
	Info
	Warn
	Error
)

// Line is an event as the operator reads it. Message is a constant: text from
// a provider or a policy goes in Fields, which the logger quotes.
type Line struct {
	Level   Level
	Message string
	Fields  []any
}

func line(level Level, message string, fields ...any) Line { return Line{level, message, fields} }

func levelOf(class refusal.Class) Level {
	if class.NeedsOperator() {
		return Error
	}
	return Warn
}

// Recorder collects the events of one group. The zero value is ready for use.
type Recorder struct {
	events   []Event
	standing once.Conditions
	// began is when each condition did, by kind and pool, and beganEarlier the
	// same for an earlier process.
	began, beganEarlier map[string]time.Time
	restoredUntil       time.Time
}

// Add records an event.
func (r *Recorder) Add(e Event) { r.events = append(r.events, e) }

// Take gives what has happened since the last call.
func (r *Recorder) Take() []Event {
	events := r.events
	r.events = nil
	return events
}

// Standing takes all that now holds on a subject, by cause, and records what is new.
func (r *Recorder) Standing(subject string, byCause map[string]Event) {
	begun, _ := r.standing.Set(subject, slices.Collect(maps.Keys(byCause))...)
	for _, cause := range begun {
		r.Add(byCause[cause])
	}
}

// Once records the event unless its cause already holds on the subject.
func (r *Recorder) Once(subject, cause string, e Event) {
	if r.standing.Begins(subject, cause) {
		r.Add(e)
	}
}

// Ended notes that nothing holds on the subject, and reports whether that is news.
func (r *Recorder) Ended(subject string) bool { return r.standing.Ends(subject) }

// Failed records a failed call. Messages carry request IDs, so the class and
// code decide whether it is a repeat.
func (r *Recorder) Failed(call Call, pool string, cause refusal.Refusal) {
	isNew := r.standing.Begins(string(call)+" "+pool, string(cause.Class)+cause.Code)
	r.Add(CallFailed{Call: call, Pool: pool, Cause: cause, Repeat: !isNew})
}

// Worked notes a call that succeeded, and reports whether the last one had failed.
func (r *Recorder) Worked(call Call, pool string) bool { return r.Ended(string(call) + " " + pool) }
