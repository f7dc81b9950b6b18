package simulation

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
)

// Launches are judged by what the fakes hold and by what the agent was told to
// want. The plugins' own word on their goal is taken only where it makes a
// check stricter.

const (
	// noticeTime is how long the plugins may take to see a change in the cloud.
	noticeTime = time.Minute
	// slowestEffect is the longest Create or OperationDelay, with its jitter, and the wait for the next check.
	slowestEffect = 11 * time.Second
	// presentEvaluations is for how many a demand stays present: the three that
	// the plugins are allowed, and one on either side.
	presentEvaluations = 5
)

// groupAccount follows what a group has been given reason to launch.
type groupAccount struct {
	// demands has the most that was wanted in each of the last evaluations, the present one last.
	demands []int
	// standing is the most that may still be pursued without being asked for again.
	standing int
	// filled is the most that has run since the agent started. Its loss may be made up.
	filled int
	// writes are those that may yet show as launches.
	writes []*write
	// doomed is as of the last check.
	doomed machines
}

// write is a call to a cloud, with the goals of the time when it was sent.
type write struct {
	// present is what the agent wanted, and published what the target said it pursued.
	present, published int
	// doomed are the machines that the cloud was about to end, and that it may make up.
	doomed machines
	// answered is zero while it is under way.
	answered time.Time
}

// poolAccount follows what one pool has been asked for.
type poolAccount struct {
	// asked is the pool's size, or without one the machines that it ever launched.
	asked    int
	launched atomic.Int64
	// parked is the most that the pool has been short of under a refusal, until parkedUntil.
	parked      int
	parkedUntil time.Time
	// forgotten is the launches that only a lost ledger knew of, at forgottenAt.
	forgotten   int
	forgottenAt moment
	// started is when one of its machines last did, and reclaimed when the cloud last took one.
	started, reclaimed moment
	// reclaimedUnseen is the units that it has taken since calls were last sound.
	reclaimedUnseen atomic.Int64
	// unlisted lasts while the policy leaves the pool out.
	unlisted period

	// These are as of the last check. waiting are the working machines at its hook.
	rebalanced, hookTimeouts int
	working, waiting         machines
}

func (r *run) openAccounts() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, g := range r.groups {
		for _, p := range g.pools {
			p.asked = p.requestedSize()
		}
		g.demands, g.standing = []int{0}, r.machines().requested(g.pools...)
	}
	r.world.OnMachineStart(func(m cloudtest.Machine) {
		for _, p := range r.pools() {
			if p.owns(m) {
				p.launched.Add(1)
				p.started.mark()
			}
		}
	})
}

// present is the most that the group may pursue.
func (g *groupAccount) present() int { return max(slices.Max(g.demands), g.standing, g.filled) }

// noteDemand takes the strategy's count too, since a utilisation may ask for
// more than the demand while machines boot.
func (r *run) noteDemand(g *group) {
	wanted := r.wanted()
	for _, a := range r.agents {
		if running := a.policy(g); running != nil && !a.down.within(0) && !a.started.within(g.policy.Interval) {
			wanted = max(wanted, int(running.Action(0).Count))
		}
		wanted = max(wanted, r.wanted()+int(a.sees.Load()))
	}
	last := &g.demands[len(g.demands)-1]
	*last = max(*last, min(wanted, g.policy.Max))
}

// noteEvaluation lets old demand lapse, unless something explains the agent's silence.
func (r *run) noteEvaluation(g *group) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.noteDemand(g)
	silenceExplained := r.callFaults.within(noticeTime) || r.harm.resized.within(presentEvaluations*g.policy.Interval)
	for _, a := range r.agents {
		if running := a.policy(g); running != nil {
			scales := running.Scales()
			// Without a Scale, the goal is still the size that the pools were found with.
			silenceExplained = silenceExplained || len(scales) == 0 || scales[len(scales)-1].Err == nil
		}
	}
	if silenceExplained {
		g.demands, g.standing = []int{0}, g.present()
	} else if g.demands = append(g.demands, 0); len(g.demands) > presentEvaluations {
		g.demands, g.standing = g.demands[1:], 0
	}
	r.noteDemand(g)
}

// noteRestart forgets all demand but the present, as the new process must.
func (r *run) noteRestart() {
	all := r.machines()
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.agents) > 1 {
		return // The other may go on with what it had.
	}
	for _, g := range r.groups {
		g.demands, g.standing, g.filled = []int{0}, all.requested(g.pools...), 0
	}
}

// forgetGoals allows for a process that has nothing to go by but the pools'
// sizes, and misses launches that EC2 has yet to list.
func (r *run) forgetGoals() {
	all := r.machines()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.pools() {
		p.forgottenAt.mark()
		if p.kind != instant {
			continue
		}
		p.forgotten = all.units(func(m machine) bool { return m.pool == p && (m.NodeID == "" || time.Since(m.Started) < noticeTime) })
		for _, instance := range fakeaws.In(r.world).Instances() {
			if instance.State == "pending" && p.owns(cloudtest.Machine{Type: instance.Type}) {
				p.forgotten++
			}
		}
	}
}

// changeSize is for an operator, whose size replaces the goal.
func (r *run) changeSize(p *pool, change func()) {
	r.checkRules()
	r.mu.Lock()
	defer r.mu.Unlock()
	before, g := p.asked, p.group
	change()
	p.asked = p.requestedSize()
	raise := max(0, p.asked-before)
	g.standing = max(g.present()+raise, r.machines().requested(g.pools...))
	for _, w := range g.writes {
		w.present, w.published = w.present+raise, w.published+raise
	}
}

// noteWrite holds a launch, which shows some time after it was sent, to the goal of then.
func (r *run) noteWrite(g *group) *write {
	r.noteDemand(g)
	w := &write{present: g.present(), published: g.present()}
	if goal, ok := r.publishedGoal(g); ok && !r.harm.resized.within(noticeTime) {
		w.published = min(goal, w.present)
	}
	w.doomed = g.doomed
	g.writes = append(g.writes, w)
	return w
}

// checkLaunches fails a launch that goes past the goal, past present demand or past a pool's cap.
func (r *run) checkLaunches(g *group, all machines) {
	now := time.Now()
	r.noteDemand(g)
	g.filled = max(g.filled, all.units(func(m machine) bool { return m.pool != nil && m.pool.group == g }))
	g.writes = slices.DeleteFunc(g.writes, func(w *write) bool { return !w.answered.IsZero() && now.Sub(w.answered) > slowestEffect })

	g.doomed = nil
	for _, m := range all {
		if m.pool != nil && m.pool.group == g && m.pool.kind == mig && r.notices.warned(m) {
			g.doomed = append(g.doomed, m)
		}
	}

	var grown, listed []*pool
	allowance := 0
	for _, p := range g.pools {
		asked := p.requestedSize()
		if p.kind == instant {
			asked = int(p.launched.Load())
		}
		// A size raised to what has already landed launches nothing. An Auto Scaling
		// group still lists a machine that it has only just lost.
		landed := all.capacity(p)
		if p.kind == asg && p.reclaimed.within(slowestReaction) {
			landed, allowance = landed+1, allowance+1
		}
		// AWS makes them up too, which cannot be known of a pool that cannot be read.
		if !r.callFaults.within(slowestEffect) {
			p.reclaimedUnseen.Store(0)
		} else if p.kind == asg || p.kind == maintain {
			allowance += int(p.reclaimedUnseen.Load())
		}
		if asked > p.asked && (p.kind == instant || asked > landed) {
			grown = append(grown, p)
		}
		p.asked = asked
		allowance += r.parked(p, all) + p.margin() + r.endingAnyway(p, all)
		if !p.unlisted.within(noticeTime) {
			listed = append(listed, p)
		}
	}
	if len(grown) == 0 {
		return
	}

	var present, goal, emptied int
	for _, w := range g.writes {
		present, goal = max(present, w.present), max(goal, w.published)
		// A VM that is preempted while a resize takes effect leaves its slot behind.
		emptied = max(emptied, w.doomed.units(func(m machine) bool { return !all.has(m) }))
	}
	allowance += emptied
	allowance += r.replacedByAWS(g)
	allowance += r.launchedAhead(g)
	// Until the holder's next renewal, a lease that went with the ledger has two holders.
	if len(r.agents) > 1 && r.ledgerChanged.within(noticeTime) {
		allowance += present
	}
	requested := all.requested(listed...) - all.units(func(m machine) bool { return slices.Contains(listed, m.pool) && r.leftOut(m) })
	switch {
	case requested > present+allowance:
		r.broke("%s launched past present demand: %d running or requested, for a demand of %d and an allowance of %d", g.name, requested, present, allowance)
	case requested > goal+allowance:
		r.broke("%s launched past its goal: %d running or requested, for a goal of %d and an allowance of %d", g.name, requested, goal, allowance)
	}
	for _, p := range grown {
		if limit := max(2*goal, goal+5) + p.margin() + r.replacedByAWS(g); all.requested(p) > limit {
			r.broke("%s launched past its cap: %d running or requested, for a goal of %d", p.name, all.requested(p), goal)
		}
	}
}

// margin is what the pool may exceed any limit by, through weights or a lost ledger.
func (p *pool) margin() (units int) {
	if p.weighted {
		units += heavy - 1
	}
	if p.forgottenAt.within(noticeTime) {
		units += p.forgotten
	}
	return units
}

// endingAnyway is what an Auto Scaling group is about to shed after an operator's resize.
func (r *run) endingAnyway(p *pool, all machines) int {
	if p.kind != asg || !r.harm.resized.within(noticeTime) {
		return 0
	}
	return max(0, all.capacity(p)-p.requestedSize())
}

// leftOut reports whether the machine may be replaced: it drains, is cordoned
// or down, is overdue to join, or is about to be ended by its cloud.
func (r *run) leftOut(m machine) bool {
	if r.endedByCloud(m) {
		return true
	}
	if m.NodeID == "" {
		return time.Since(m.Started) > joinTimeout-slowestEffect || m.pool.kind == instant && m.pool.forgottenAt.within(time.Since(m.Started))
	}
	return !m.node.Eligible || m.node.Status == "down" || m.node.Status == "disconnected" || r.harm.returnedWithin(m, noticeTime)
}

// replacedByAWS gives what AWS may be launching by itself, having taken less
// than an instance's weight off its group.
func (r *run) replacedByAWS(g *group) (units int) {
	if r.decrementByOne && slices.ContainsFunc(g.pools, func(p *pool) bool { return p.weighted }) {
		for _, call := range r.world.Calls(cloudtest.Match{Op: "TerminateInstanceInAutoScalingGroup"}) {
			if time.Since(call.Time) < noticeTime {
				units += heavy
			}
		}
	}
	return units
}

// parked gives how much of the pool may be refused requests, or machines that
// came of them and that the plugins have yet to see. It goes by the last check,
// so that a request is never its own excuse.
func (r *run) parked(p *pool, all machines) int {
	if time.Now().After(p.parkedUntil) {
		p.parked = 0
	}
	before := p.parked
	if r.refusals.within(0) || p.parked > 0 {
		if short := p.requestedSize() - all.capacity(p); short > 0 {
			p.parked, p.parkedUntil = max(p.parked, short), time.Now().Add(noticeTime)
		}
	}
	return before
}
