package simulation

import (
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// watch is what the checks remember of the agents.
type watch struct {
	// writer is the agent that last changed a pool or a node, and wroteAt is when.
	writer  *agent
	wroteAt time.Time
	// minuteBegan and mostMachines go with the agents' counts of calls.
	minuteBegan  time.Time
	mostMachines int

	// These are by machine ID. undrained is since when a doomed one could have been
	// drained, and replaced has those that are being drained for a cause.
	undrained map[string]time.Time
	replaced  map[string]bool
	outages   map[string]*outage
}

func newWatch() watch {
	return watch{undrained: map[string]time.Time{}, replaced: map[string]bool{}, outages: map[string]*outage{}}
}

// checkRules runs every second, and after every write.
func (r *run) checkRules() {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := r.machines()
	r.checkWork(all)
	r.checkWarned(all)
	r.followOutages(all)
	r.checkCallRate(all)
	for _, g := range r.groups {
		r.checkReplacements(g, all)
		r.checkLaunches(g, all)
	}
}

// checkWrite runs as a write is sent, and what it returns runs after the reply.
func (r *run) checkWrite(a *agent, c call) (answered func()) {
	if r.dryRun {
		r.broke("a dry run made a write: %.100s", c.text)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.ends {
		r.checkEnding(c)
		r.harm.noteEnding(c)
	}
	r.checkWriter(a)
	if !c.cloud {
		return func() {}
	}
	var writes []*write
	for _, g := range r.groups {
		writes = append(writes, r.noteWrite(g))
	}
	sent := time.Now()
	return func() {
		if c.ends {
			r.harm.noteCrossing(time.Since(sent))
		}
		r.checkRules()
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, w := range writes {
			w.answered = time.Now()
		}
	}
}

// checkWriter lets the writer change only after the last one died or lost the
// ledger, or has been silent for a lease's term since an edit of its policy.
func (r *run) checkWriter(a *agent) {
	last, since := r.watch.writer, time.Since(r.watch.wroteAt)+noticeTime
	r.watch.writer, r.watch.wroteAt = a, time.Now()
	handedOver := since > noticeTime+ledger.LeaseTerm && r.policyEdited.within(since)
	if last != nil && last != a && !handedOver && !last.down.within(since) && !r.ledgerChanged.within(since) && (r.stateDir != "" || !r.nomadFaults.within(since)) {
		r.broke("two agents write to one group: agent %d, and agent %d %s before", a.number, last.number, since-noticeTime)
	}
}

// checkCallRate allows a poll every 2 seconds, with a few calls for each pool
// and two for each machine.
func (r *run) checkCallRate(all machines) {
	w := &r.watch
	if w.mostMachines = max(w.mostMachines, len(all)); time.Since(w.minuteBegan) < time.Minute {
		return
	}
	w.minuteBegan = time.Now()
	for _, a := range r.agents {
		if calls := int(a.calls.Swap(0)); calls > 30*(4+6*len(r.pools())+2*w.mostMachines) {
			r.broke("agent %d made %d calls in a minute, for %d machines", a.number, calls, w.mostMachines)
		}
	}
}

// checkLog allows a few lines a minute for each machine, and fewer warnings.
func (r *run) checkLog() {
	r.mu.Lock()
	defer r.mu.Unlock()
	lines, warnings := map[string]int{}, map[string]int{}
	for _, line := range r.log.Lines() {
		minute := line[:len("15:04")]
		switch level := strings.Fields(line)[1]; level {
		case "[warn]", "[error]":
			warnings[minute]++
			fallthrough
		case "[info]":
			lines[minute]++
		}
		if size := r.watch.mostMachines; lines[minute] > 60+4*size || warnings[minute] > 30+size {
			r.broke("%d log lines, %d of them warnings, in the minute of %s", lines[minute], warnings[minute], minute)
		}
		if strings.Contains(line, "internal error:") {
			r.broke("%s", line)
		}
	}
	if !r.decrementByOne && len(r.log.Lines(byOneWarning)) > 0 {
		r.broke("AWS was blamed wrongly")
	}
}
