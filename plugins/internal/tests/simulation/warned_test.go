package simulation

import (
	"slices"
	"sync"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

type noticeKind string

const (
	warning     noticeKind = "a warning"
	maintenance noticeKind = "a maintenance event"
	atRisk      noticeKind = "a rebalance recommendation"
	// atHook is no message: the machine waits at its group's lifecycle hook.
	atHook noticeKind = "a wait at the hook"

	// promptly is how soon a warned node is drained if nothing is in the way.
	promptly = 5 * time.Second
)

// notices has when the cloud announced what, by machine ID. Any goroutine may use it.
type notices struct{ given sync.Map }

type noticeKey struct {
	machineID string
	kind      noticeKind
}

func (n *notices) of(m machine, kind noticeKind) (at time.Time, ok bool) {
	stored, ok := n.given.Load(noticeKey{m.ID, kind})
	at, _ = stored.(time.Time)
	return at, ok
}

func (n *notices) has(m machine, kind noticeKind) bool {
	_, ok := n.of(m, kind)
	return ok
}

func (n *notices) warned(m machine) bool { return n.has(m, warning) }

func (r *run) announce(kind noticeKind, to machines) {
	for _, m := range to {
		if _, known := r.notices.given.LoadOrStore(noticeKey{m.ID, kind}, time.Now()); !known {
			r.note("%s for %s of %s", kind, m.name(), m.pool.name)
		}
	}
}

// followReclaims tells the harm of the end of each warned machine.
func (r *run) followReclaims() {
	r.world.OnMachineStop(func(stopped cloudtest.Machine) {
		for _, p := range r.pools() {
			if m := (machine{Machine: stopped, pool: p}); p.owns(stopped) && (r.notices.warned(m) || p.replacesAtRisk && r.notices.has(m, atRisk)) {
				r.harm.noteReclaim(m)
			}
		}
	})
}

// endedByCloud reports whether the cloud has said that it will end the machine, or replaces it unasked.
func (r *run) endedByCloud(m machine) bool {
	return r.notices.warned(m) || r.notices.has(m, atHook) || m.pool.replacesAtRisk && r.notices.has(m, atRisk)
}

// mayHaveLost reports whether a message of that time can have gone with a process
// that had taken it off the queue and had no group for it yet, or with the ledger.
func (r *run) mayHaveLost(m machine, at time.Time) bool {
	age := time.Since(at)
	return r.queueReaderDied.within(age) || r.agentDied.within(age) && (r.ledgerChanged.within(age) || m.pool.unlisted.within(age))
}

// checkWarned fails if a node that is known to be doomed goes on taking work.
func (r *run) checkWarned(all machines) {
	for _, m := range all {
		if m.pool == nil || r.dryRun || r.isUntouchable(m.ID) {
			continue
		}
		at, ok := r.notices.of(m, atHook)
		limit := noticeTime
		if warnedAt, warned := r.notices.of(m, warning); warned && !ok && r.queue != nil && !r.mayHaveLost(m, warnedAt) {
			at, ok = warnedAt, true
			if time.Since(m.Started) > time.Since(at)+noticeTime && !r.obstructed(m, time.Since(at)+noticeTime) {
				limit = promptly
			}
		}
		if !ok {
			continue
		}
		if since, known := r.watch.undrained[m.ID]; !known || !m.takesWork() || r.obstructed(m, 0) {
			r.watch.undrained[m.ID] = time.Now()
		} else if time.Since(since) > limit {
			r.broke("%s still takes work %s after the cloud said that it would end it", m.name(), time.Since(at))
		}
	}
}

// obstructed reports whether anything has lately stood between a notice and its node's drain.
func (r *run) obstructed(m machine, d time.Duration) bool {
	return r.callFaults.within(d) || r.queueFaults.within(d) || m.pool.unlisted.within(d) || r.harm.returnedWithin(m, d) ||
		r.policyEdited.within(d+slowestEffect) || slices.ContainsFunc(r.agents, func(a *agent) bool { return a.started.within(d) })
}

// checkHook notes the machines that wait at the hook, and fails if one that has
// work is left to its timeout.
func (r *run) checkHook(p *pool, all machines) {
	for _, instance := range p.asg.Instances() {
		if instance.State == "Terminating:Wait" {
			r.announce(atHook, all.where(func(m machine) bool { return m.ID == instance.ID && m.pool == p }))
		}
	}
	before, waiting := p.hookTimeouts, p.waiting
	p.hookTimeouts = p.asg.HookTimeouts()
	p.waiting = all.where(func(m machine) bool {
		return m.pool == p && m.node.Work > 0 && r.notices.has(m, atHook) && !r.isUntouchable(m.ID) &&
			m.node.Status != "down" && !r.harm.returnedWithin(m, noticeTime/2)
	})
	if p.hookTimeouts == before || r.dryRun || r.callFaults.within(hookTimeout/2) || p.unlisted.within(hookTimeout/2) {
		return
	}
	for _, m := range waiting {
		if !all.has(m) {
			r.broke("%s was left to the hook's timeout, with work on it", m.name())
		}
	}
}
