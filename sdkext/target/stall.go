package target

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"
)

// stallWatch ends a read or a write once no reply has come for a while. A
// deadline for the whole could not tell a cloud that hangs from one that is
// slow, where a read of five calls takes five times as long.
type stallWatch struct {
	ctx   context.Context
	limit time.Duration
	stop  func()
	// outer is the watch of the step that this is a part of, or nil.
	outer *stallWatch

	mu    sync.Mutex
	timer *time.Timer
	// slowest is the longest that a reply has taken.
	slowest time.Duration
}

type stallWatchKey struct{}

// stallError is a timeout, for whoever sorts errors.
type stallError time.Duration

func (e stallError) Error() string { return fmt.Sprintf("no answer within %s", time.Duration(e)) }
func (stallError) Unwrap() error   { return context.DeadlineExceeded }

// watchForStall allows limit between replies, and total in all.
func watchForStall(ctx context.Context, limit, total time.Duration) *stallWatch {
	total = max(limit, total)
	ctx, stopTotal := context.WithTimeoutCause(ctx, total, stallError(total))
	ctx, cancel := context.WithCancelCause(ctx)
	w := &stallWatch{limit: limit, timer: time.AfterFunc(limit, func() { cancel(stallError(limit)) })}
	w.outer, _ = ctx.Value(stallWatchKey{}).(*stallWatch)
	w.ctx = context.WithValue(ctx, stallWatchKey{}, w)
	w.stop = func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.timer.Stop()
		cancel(nil)
		stopTotal()
	}
	return w
}

func (w *stallWatch) replied(took time.Duration) {
	if w.outer != nil {
		w.outer.replied(took)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.slowest = max(w.slowest, took); w.ctx.Err() == nil {
		w.timer.Reset(w.limit)
	}
}

func (w *stallWatch) slowestReply() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.slowest
}

// stalled gives the error of a watch that has run out, or nil.
func (w *stallWatch) stalled() error {
	if stall, ok := context.Cause(w.ctx).(stallError); ok { //nolint:errorlint // It is our own cause, unwrapped.
		return stall
	}
	return nil
}

// explain replaces the "context canceled" of a call that the watch has ended.
func (w *stallWatch) explain(err error) error {
	if stall := w.stalled(); err != nil && stall != nil {
		return stall
	}
	return err
}

// replyNoter tells each request's watch of its reply.
type replyNoter struct{ next http.RoundTripper }

func (t replyNoter) RoundTrip(r *http.Request) (*http.Response, error) {
	began := time.Now()
	response, err := t.next.RoundTrip(r)
	if w, ok := r.Context().Value(stallWatchKey{}).(*stallWatch); ok && err == nil {
		w.replied(time.Since(began))
	}
	return response, err
}
