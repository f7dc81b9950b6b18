package simulation

import (
	"bytes"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// network carries the agents' calls to the world. It gives each a latency that
// depends only on the seed, the time and the call, so that calls made at the
// same moment arrive in a repeatable order.
type network struct {
	run *run
	// shapes has, by MIG, its true distribution and the one that it reports.
	shapes map[string][2]string

	mu    sync.Mutex
	calls int
	// history is a hash of every call and its time.
	history uint64
	// crash is pending until its countdown of calls reaches zero.
	crash *crash
	// restarting counts the crashes whose restart is still to come.
	restarting sync.WaitGroup
	// hooks are keyed by the number of their adding.
	hooks      map[int]func(call)
	hooksAdded int
}

// call is a request, as far as the simulation looks into it.
type call struct {
	// text tells calls apart, and has nothing that the seed does not decide.
	text         string
	body         string
	cloud, queue bool
	// writes is set if it can change a pool or a node, and ends if it ends machines by name.
	writes, ends bool
}

// names reports whether the call mentions the machine.
func (c call) names(m machine) bool { return strings.Contains(c.body, m.name()) }

type crash struct {
	countdown int
	// afterEffect lets the fatal call reach the world, and loses its reply.
	afterEffect bool
	downtime    time.Duration
	// whileDown runs just before the restart.
	whileDown func()
}

const maxLatency = 80 * time.Millisecond

// tokens are the only part of a call that the seed does not decide.
var tokens = regexp.MustCompile(`(ClientToken|requestId)=[\w-]+`)

func (n *network) carry(a *agent, request *http.Request) (*http.Response, error) {
	r := n.run
	// Google's client holds a mutex while it fetches a token, and virtual time
	// stands still while another goroutine waits for that.
	if request.URL.Path == "/token" {
		return r.world.RoundTrip(request)
	}
	c, err := describe(request)
	if err != nil {
		return nil, err
	}
	if c.writes {
		defer r.checkWrite(a, c)()
	}
	if c.queue && r.dryRun {
		r.broke("a dry run read the queue")
	}
	hash := fnv.New64a()
	fmt.Fprint(hash, r.seed, a.number, time.Now().UnixNano(), c.text)
	time.Sleep(time.Duration(hash.Sum64() % uint64(maxLatency)))
	if err := request.Context().Err(); err != nil {
		return nil, err
	}

	fatal, hooks := n.count(hash.Sum64())
	if fatal != nil && !fatal.afterEffect {
		return nil, n.die(a, fatal, "before "+c.text)
	}
	a.calls.Add(1)
	for _, hook := range hooks {
		hook(c)
	}
	if c.queue && strings.Contains(c.text, "DeleteMessage") {
		r.messageDeleted.mark()
	}
	response, err := r.world.RoundTrip(request)
	if *trace {
		status := fmt.Sprint(err)
		if err == nil {
			status = response.Status
		}
		r.note("agent %d: %.260s: %s", a.number, c.text, status)
	}
	if fatal != nil {
		return nil, n.die(a, fatal, "after "+c.text)
	}
	if shapes, ok := n.shapes[path.Base(request.URL.Path)]; ok && err == nil {
		err = replaceInBody(response, `"targetShape":"`+shapes[0], `"targetShape":"`+shapes[1])
	}
	return response, err
}

func describe(request *http.Request) (call, error) {
	at := request.URL.Path
	c := call{text: request.Method + " " + request.URL.RequestURI(), cloud: !strings.HasPrefix(at, "/v1/")}
	if request.Body != nil && c.cloud {
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return c, err
		}
		request.Body, c.body = io.NopCloser(bytes.NewReader(body)), string(body)
	}
	switch {
	case request.Header.Get("X-Amz-Target") != "": // SQS changes no pool.
		c.text, c.queue = request.Header.Get("X-Amz-Target")+" "+c.body, true
	case at == "/": // AWS names the action in the body.
		c.text = c.body
		c.writes = !strings.HasPrefix(c.body, "Action=Describe") && !strings.HasPrefix(c.body, "Action=Get") && !strings.Contains(c.body, "DryRun=true")
		c.ends = c.writes && (strings.HasPrefix(c.body, "Action=Terminate") || strings.HasPrefix(c.body, "Action=CompleteLifecycleAction"))
	case c.cloud:
		c.ends = strings.HasSuffix(at, "/deleteInstances") || strings.HasSuffix(at, "/recreateInstances")
		c.writes = c.ends || strings.HasSuffix(at, "/resize")
	default:
		c.writes = request.Method != http.MethodGet && strings.HasPrefix(at, "/v1/node/")
	}
	if strings.Contains(c.text, "Token=") || strings.Contains(c.text, "requestId=") {
		c.text = tokens.ReplaceAllString(c.text, "")
	}
	return c, nil
}

// misreport makes a regional MIG say that it has another shape. It is for the set-up.
func (n *network) misreport(name, has, says string) {
	n.run.note("%s has the shape %s and says %s", name, has, says)
	if n.shapes == nil {
		n.shapes = map[string][2]string{}
	}
	n.shapes[name] = [2]string{has, says}
}

func replaceInBody(response *http.Response, from, to string) error {
	body, err := io.ReadAll(response.Body)
	body = bytes.ReplaceAll(body, []byte(from), []byte(to))
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return err
}

// onCall runs the hook as each call arrives, on the caller's goroutine.
func (n *network) onCall(hook func(call)) (remove func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.hooks == nil {
		n.hooks = map[int]func(call){}
	}
	n.hooksAdded++
	number := n.hooksAdded
	n.hooks[number] = hook
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.hooks, number)
	}
}

// count gives the crash that falls on this call, if any, and the hooks to run.
func (n *network) count(hash uint64) (fatal *crash, hooks []func(call)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.calls, n.history = n.calls+1, n.history+hash
	for _, number := range slices.Sorted(maps.Keys(n.hooks)) {
		hooks = append(hooks, n.hooks[number])
	}
	if n.crash != nil {
		if n.crash.countdown--; n.crash.countdown == 0 {
			n.restarting.Add(1)
			fatal = n.crash
		}
	}
	return fatal, hooks
}

// planCrash sets the next crash, unless one is still under way.
func (n *network) planCrash(c *crash) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.crash == nil {
		n.crash = c
	}
}

func (n *network) die(a *agent, c *crash, when string) error {
	n.run.note("agent %d dies %.120s", a.number, when)
	go func() {
		defer n.restarting.Done()
		n.run.restart(a, c)
		n.mu.Lock()
		defer n.mu.Unlock()
		n.crash = nil
	}()
	// The caller must not learn of the error while it can still act on it.
	time.Sleep(time.Nanosecond)
	return errors.New("the process is dead")
}

// cancelCrash calls off a crash that has not begun, and waits out one that has.
func (n *network) cancelCrash() {
	n.mu.Lock()
	n.crash = nil
	n.mu.Unlock()
	n.restarting.Wait()
}
