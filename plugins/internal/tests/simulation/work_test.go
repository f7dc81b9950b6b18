package simulation

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// harm hears from the fakes of each machine that a client ends with work on it.
// It lets pass only what no client could avoid: neither Nomad nor a cloud can
// make a write depend on what was read a moment before.
type harm struct {
	run *run
	// resized is when an operator last set a pool's size.
	resized moment
	// crossed is when a termination last crossed with a change to an Auto Scaling group.
	crossed moment

	// mu is never held during a call into the world, which calls Errorf.
	mu sync.Mutex
	// returned is when each machine, by name, took work that a reading may have missed.
	returned map[string]time.Time
	// reclaimed is when the cloud took each machine, by name, of its own accord.
	reclaimed map[string]time.Time
	endings   []sentCall
	// expired has the IDs of the machines that node_down_timeout rightly ends.
	expired []string
}

type sentCall struct {
	call
	// readAt is the earliest that the reading of Nomad before it can have begun.
	readAt time.Time
	sentAt time.Time
}

const (
	// lastLookTakes is the time of a few calls to a Nomad that is well.
	lastLookTakes = 10 * maxLatency
	// slowestReaction is the longest that an Auto Scaling group takes to notice anything.
	slowestReaction = 5 * time.Second
)

func newHarm(r *run) *harm {
	return &harm{run: r, returned: map[string]time.Time{}, reclaimed: map[string]time.Time{}}
}

// Errorf is for the world.
func (h *harm) Errorf(format string, args ...any) {
	if message := fmt.Sprintf(format, args...); h.unavoidable(message) {
		h.run.note("unavoidable: %s", message)
	} else {
		h.run.broke("%s", message)
	}
}

func (h *harm) unavoidable(message string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if slices.ContainsFunc(h.expired, func(id string) bool { return strings.Contains(message, "("+id+",") }) {
		return true
	}
	for name, at := range h.returned {
		if !strings.Contains(message, name) {
			continue
		}
		for _, c := range slices.Backward(h.endings) {
			if strings.Contains(c.body, name) {
				return c.readAt.Before(at)
			}
		}
	}
	if strings.Contains(message, "a repeated TerminateInstanceInAutoScalingGroup") {
		return h.endedAsReclaimed()
	}
	// A size that is set from a reading older than the operator's can lower it.
	bySize := strings.Contains(message, "resize") || strings.Contains(message, "rebalanc") || strings.Contains(message, "Rebalance") ||
		strings.Contains(message, "termination policy") || strings.Contains(message, "On-Demand ratio")
	return bySize && (h.resized.within(noticeTime) || strings.Contains(message, "unbalanced by Terminate") && h.crossed.within(2*noticeTime))
}

// noteCrossing follows a termination that took so long. No read before it can have
// shown a machine that started meanwhile, or the loss of one that AWS had yet to notice.
func (h *harm) noteCrossing(took time.Duration) {
	for _, p := range h.run.pools() {
		if p.kind == asg && (p.started.within(took+lastLookTakes) || p.reclaimed.within(took+slowestReaction)) {
			h.crossed.mark()
		}
	}
}

// endedAsReclaimed reports whether a termination has lately crossed with the
// loss of its machine, which an Auto Scaling group takes seconds to show.
func (h *harm) endedAsReclaimed() bool {
	for name, at := range h.reclaimed {
		if time.Since(at) < noticeTime+hookTimeout && slices.ContainsFunc(h.endings, func(c sentCall) bool {
			return strings.Contains(c.body, name) && c.sentAt.Sub(at).Abs() < slowestEffect
		}) {
			return true
		}
	}
	return false
}

// reclaim ends a machine through no fault of the plugins.
func (h *harm) reclaim(m machine) {
	h.noteReclaim(m)
	m.pool.preempt(m.Machine)
}

func (h *harm) noteReclaim(m machine) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.reclaimed[m.name()] = time.Now()
	m.pool.reclaimed.mark()
	m.pool.reclaimedUnseen.Add(int64(weight(m.Machine)))
}

// expire lets the machine be ended with whatever work it has, as the policy asks.
func (h *harm) expire(m machine) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.expired = append(h.expired, m.ID)
}

// wasEnded reports whether a call has been sent to end the machine.
func (h *harm) wasEnded(m machine) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(h.endings, func(c sentCall) bool { return c.sentAt.After(m.Started) && c.names(m) })
}

func (h *harm) noteEnding(c call) {
	takes := lastLookTakes
	if h.run.nomadFaults.within(noticeTime) {
		takes = 15 * time.Second
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.endings = append(h.endings, sentCall{c, time.Now().Add(-takes), time.Now()})
}

func (h *harm) backAtWork(m machine, at time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.returned[m.name()] = at
}

func (h *harm) expectJoins(after time.Duration) {
	h.run.world.OnMachineStart(func(m cloudtest.Machine) { h.backAtWork(machine{Machine: m}, m.Started.Add(after)) })
}

// watch fails the run if any of the instances is ended.
func (h *harm) watch(ids []string) {
	h.run.world.OnMachineStop(func(m cloudtest.Machine) {
		if slices.Contains(ids, m.ID) {
			h.run.broke("instance %s was ended, and is of no pool or of another cluster", m.ID)
		}
	})
}

// checkWork looks for the losses that the fakes do not blame on a client by themselves.
func (r *run) checkWork(all machines) {
	for _, n := range r.untouchable {
		// A cloud or an operator may end the agent's machine, and then its node is of no concern.
		if now, ok := r.nomad.Node(n.ID); ok && (now.LastDrain != nil || !now.Eligible) && !drainedItself(now) {
			r.broke("node %s was touched, and is the agent's own or of no pool", n.ID)
		}
	}
	for _, stopped := range r.nomad.StoppedBatch() {
		for _, g := range r.groups {
			if stopped.Meta["capacity_group"] == g.name && g.policy.Target["node_drain_deadline"] == "" {
				r.broke("batch work on node %s was stopped by a deadline of %s that nobody set", stopped.NodeID, stopped.Deadline)
			}
		}
	}
	for _, p := range r.pools() {
		if p.hooked {
			r.checkHook(p, all)
		} else if p.kind == asg {
			r.checkRebalancing(p, all)
		}
	}
}

// checkRebalancing fails if AWS ends a working machine to even out its zones,
// unless the plugin was kept from seeing that in time.
func (r *run) checkRebalancing(p *pool, all machines) {
	before, working := p.rebalanced, p.working
	p.rebalanced, p.working = p.asg.Rebalanced(), all.where(func(m machine) bool { return m.pool == p && m.node.Work > 0 })
	if p.rebalanced == before || r.dryRun || r.callFaults.within(2*noticeTime) || p.unlisted.within(2*noticeTime) || r.harm.resized.within(2*noticeTime) {
		return
	}
	for _, instance := range p.asg.Instances() {
		if r.isUntouchable(instance.ID) && instance.Zone == p.retired {
			continue // Nothing keeps a machine in a zone that its group has lost.
		}
		if m := (machine{Machine: cloudtest.Machine{ID: instance.ID}}); strings.HasPrefix(instance.State, "Terminating") && working.has(m) && !r.endedByCloud(machine{Machine: m.Machine, pool: p}) {
			r.broke("AWS ended %s, which had work, to even out the zones or markets of %s", instance.ID, p.name)
		}
	}
}

// returnedWithin reports whether the machine has lately come back to work.
func (h *harm) returnedWithin(m machine, d time.Duration) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return time.Since(h.returned[m.name()]) < d
}
