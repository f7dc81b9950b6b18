package simulation

import (
	"bytes"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"net/http"
	"regexp"
	"sync"
	"time"
)

// wire carries the plugins' calls to the world. It gives each a latency that
// depends only on the seed, the time and the call, so that calls made at the
// same moment arrive in a repeatable order.
type wire struct {
	run *run

	mu    sync.Mutex
	calls int
	// history is a hash of every call and its time.
	history uint64
	// crash is pending until its countdown of calls reaches zero.
	crash *crash
	// restarting counts the crashes whose restart is still to come.
	restarting sync.WaitGroup
}

type crash struct {
	countdown int
	// afterEffect lets the fatal call reach the world, and loses its reply.
	afterEffect bool
	downtime    time.Duration
	loseLedger  bool
}

const maxLatency = 80 * time.Millisecond

// tokens are the only part of a call that the seed does not decide.
var tokens = regexp.MustCompile(`(ClientToken|requestId)=[\w-]+`)

func (w *wire) RoundTrip(request *http.Request) (*http.Response, error) {
	// Google's client holds a mutex while it fetches a token, and virtual time
	// stands still while another goroutine waits for that.
	if request.URL.Path == "/token" {
		return w.run.world.RoundTrip(request)
	}
	call, err := describe(request)
	if err != nil {
		return nil, err
	}
	hash := fnv.New64a()
	fmt.Fprint(hash, w.run.seed, time.Now().UnixNano(), call)
	time.Sleep(time.Duration(hash.Sum64() % uint64(maxLatency)))
	if err := request.Context().Err(); err != nil {
		return nil, err
	}

	fatal := w.count(hash.Sum64())
	if fatal != nil && !fatal.afterEffect {
		return nil, w.die(fatal, "before "+call)
	}
	response, err := w.run.world.RoundTrip(request)
	if *trace {
		status := fmt.Sprint(err)
		if err == nil {
			status = response.Status
		}
		w.run.note("%.260s: %s", call, status)
	}
	w.run.checkRules()
	if fatal != nil {
		return nil, w.die(fatal, "after "+call)
	}
	return response, err
}

func describe(request *http.Request) (string, error) {
	call := request.Method + " " + request.URL.RequestURI()
	// AWS names the action in the body.
	if request.URL.Path == "/" {
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return "", err
		}
		request.Body, call = io.NopCloser(bytes.NewReader(body)), string(body)
	}
	if bytes.Contains([]byte(call), []byte("Token=")) || request.URL.Query().Has("requestId") {
		call = tokens.ReplaceAllString(call, "")
	}
	return call, nil
}

// count gives the crash that falls on this call, if any.
func (w *wire) count(hash uint64) *crash {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls, w.history = w.calls+1, w.history+hash
	if w.crash == nil {
		return nil
	}
	if w.crash.countdown--; w.crash.countdown != 0 {
		return nil
	}
	w.restarting.Add(1)
	return w.crash
}

// plan sets the next crash, unless one is still under way.
func (w *wire) plan(c *crash) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.crash == nil {
		w.crash = c
	}
}

func (w *wire) die(c *crash, when string) error {
	w.run.note("the agent dies %.120s", when)
	go func() {
		defer w.restarting.Done()
		w.run.agent.Crash()
		time.Sleep(c.downtime)
		if c.loseLedger {
			w.run.loseLedger()
		} else if w.run.ledgerInDoubt() {
			w.run.forgetGoals()
		}
		w.run.note("the agent starts")
		w.run.agent.Restart()
		w.mu.Lock()
		defer w.mu.Unlock()
		w.crash = nil
	}()
	// The caller must not learn of the error while it can still act on it.
	time.Sleep(time.Nanosecond)
	return errors.New("the process is dead")
}

// unplug calls off a crash that has not begun, and waits out one that has.
func (w *wire) unplug() {
	w.mu.Lock()
	w.crash = nil
	w.mu.Unlock()
	w.restarting.Wait()
}
