package cloudtest

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

// Reporter is told when a client does harm. *testing.T satisfies it.
type Reporter interface {
	Errorf(format string, args ...any)
}

// Config configures a World. In the zero Config everything happens at once.
type Config struct {
	Seed   uint64
	Delays Delays
}

// Delays says how long things take. Zero means no time at all.
type Delays struct {
	// Create is one attempt to create a machine, whether or not it succeeds.
	Create time.Duration
	// Retry is the cloud's own pause after a failed attempt. It alone has a
	// default, one minute, since retries without a pause would never end.
	Retry time.Duration
	// Join runs from a machine's start until its node registers with Nomad.
	Join time.Duration
	// Initialize is how long a new node shows as initializing.
	Initialize time.Duration
	// Drain is how long a drain takes to move service allocations.
	Drain time.Duration
	// AllocStop is how long an allocation runs on after it is told to stop,
	// by which time the drain may already show as complete.
	AllocStop time.Duration
	// Delete is how long a deleted machine stays listed and holds its quota.
	Delete time.Duration
	// NodeDown runs from a machine's death until Nomad marks its node down.
	NodeDown time.Duration
	// Jitter stretches each delay at random by up to this fraction of itself.
	Jitter float64
}

// World is a set of fake services around shared machines. It is safe for
// concurrent use, and hooks may call back into it.
type World struct {
	reporter Reporter
	delays   Delays

	mu sync.Mutex
	// now is the time of the event being run, and otherwise that of the last
	// lock. Code under the lock uses it, never time.Now, so that an event run
	// late has the effects it would have had on time.
	now       time.Time
	rand      *rand.Rand
	events    eventQueue
	scheduled uint64
	// changed is closed to wake blocked requests; nil while none waits.
	changed chan struct{}

	// callbacks are calls into the test's code, which wait for the unlock.
	callbacks  []func()
	callingOut bool

	faults []*activeFault
	calls  callLog

	machines        map[string]*LiveMachine
	machinesStarted uint64
	onStart, onStop []func(Machine)

	fakes []Fake
	// cluster is nil until a fake Nomad is attached.
	cluster Cluster
}

// New returns an empty World that reports harm to r.
func New(r Reporter, cfg Config) *World {
	if cfg.Delays.Retry <= 0 {
		cfg.Delays.Retry = time.Minute
	}
	return &World{
		reporter: r,
		delays:   cfg.Delays,
		now:      time.Now(),
		rand:     rand.New(rand.NewPCG(cfg.Seed, 0)),
		machines: map[string]*LiveMachine{},
	}
}

// Sync runs what has fallen due. Every other method does so too; Sync is for a
// test that waits for a hook while nothing else calls the World.
func (w *World) Sync() {
	w.Lock()
	defer w.Unlock()
}

// Lock takes the World's lock and catches up with the clock. It is for the
// methods that a [Fake] offers to tests.
func (w *World) Lock() {
	w.mu.Lock()
	w.runUntil(time.Now())
}

// Unlock runs the events that had no delay, releases the lock, and then makes
// the pending callbacks. Only one goroutine makes them at a time, which keeps
// a machine's start hook ahead of its stop hook.
func (w *World) Unlock() {
	w.runUntil(w.now)
	if w.callingOut {
		w.mu.Unlock()
		return
	}
	for len(w.callbacks) > 0 {
		batch := w.callbacks
		w.callbacks, w.callingOut = nil, true
		w.mu.Unlock()
		for _, call := range batch {
			call()
		}
		w.mu.Lock()
	}
	w.callingOut = false
	w.mu.Unlock()
}

func (w *World) runUntil(t time.Time) {
	for len(w.events) > 0 && !w.events[0].at.After(t) {
		e := heap.Pop(&w.events).(event)
		w.now = e.at
		e.run()
		w.Wake()
	}
	w.now = t
}

// After runs fn under the lock once d, stretched by the jitter, has passed.
// Events cannot be cancelled: fn checks whether it is still wanted.
func (w *World) After(d time.Duration, fn func()) {
	if d > 0 && w.delays.Jitter > 0 {
		d += time.Duration(w.rand.Float64() * w.delays.Jitter * float64(d))
	}
	w.At(w.now.Add(max(d, 0)), fn)
}

// At runs fn under the lock at exactly t, which must not be in the past.
func (w *World) At(t time.Time, fn func()) {
	w.scheduled++
	heap.Push(&w.events, event{at: t, order: w.scheduled, run: fn})
	w.Wake()
}

// Wake makes blocked requests look again.
func (w *World) Wake() {
	if w.changed != nil {
		close(w.changed)
		w.changed = nil
	}
}

// Failf reports harm done by a client, or a test's misuse of the World.
func (w *World) Failf(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	w.callbacks = append(w.callbacks, func() { w.reporter.Errorf("cloudtest: %s", message) })
}

// Now is the time of the event or call being run. It needs the lock.
func (w *World) Now() time.Time { return w.now }

// Rand is the seeded source of all chance. It needs the lock.
func (w *World) Rand() *rand.Rand { return w.rand }

// Delays says how long things take.
func (w *World) Delays() Delays { return w.delays }

// UUID draws an ID from [World.Rand]. It needs the lock.
func (w *World) UUID() string {
	a, b := w.rand.Uint64(), w.rand.Uint64()
	return fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", a>>32, a>>16&0xffff, a&0xffff, b>>48, b&(1<<48-1))
}

type event struct {
	at    time.Time
	order uint64
	run   func()
}

// eventQueue is a heap by time and then by order of scheduling.
type eventQueue []event

func (q eventQueue) Len() int      { return len(q) }
func (q eventQueue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *eventQueue) Push(e any)   { *q = append(*q, e.(event)) }

func (q eventQueue) Less(i, j int) bool {
	if q[i].at.Equal(q[j].at) {
		return q[i].order < q[j].order
	}
	return q[i].at.Before(q[j].at)
}

func (q *eventQueue) Pop() any {
	last := len(*q) - 1
	e := (*q)[last]
	(*q)[last] = event{}
	*q = (*q)[:last]
	return e
}
