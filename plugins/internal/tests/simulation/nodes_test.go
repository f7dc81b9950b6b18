package simulation

import (
	"sync"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

func (r *run) breakImage() {
	r.endLater(r.changeImage(r.anyPool(), cloudtest.NodeConfig{NeverJoin: true}))
}

func (r *run) changeImage(p *pool, node cloudtest.NodeConfig) (end func()) {
	if p.setNode == nil {
		return func() {}
	}
	r.note("new machines of %s: never_join=%t join_after=%s", p.name, node.NeverJoin, node.JoinAfter)
	p.setNode(node)
	return func() {
		r.note("new machines of %s join as usual", p.name)
		p.setNode(p.node)
		// A rollout that this has stopped waits for another template.
		if p.kind != instant && p.group.lastDue.within(noticeTime) && !p.deleted.Load() {
			r.publish(p, p.node)
		}
	}
}

// joinLate has machines join at about the time when they are given up on.
func (r *run) joinLate() {
	late, ends := healthy, []func(){}
	late.JoinAfter = joinTimeout + r.seconds(0, 30)
	for _, p := range r.pools() {
		ends = append(ends, r.changeImage(p, late))
	}
	r.harm.expectJoins(late.JoinAfter)
	r.raiseDemand()
	r.endLater(together(ends...))
	r.pass(joinTimeout)
	r.endLater(r.inject(cloudtest.Fault{Service: r.service(), Delay: r.seconds(1, 3)}))
}

// placeEverywhere adds an allocation to each node that takes work.
func (r *run) placeEverywhere(alloc func() cloudtest.Alloc) {
	for _, m := range r.members(machine.takesWork) {
		r.nomad.Place(m.NodeID, alloc())
	}
}

// slowTasks makes the victims of one scale-in empty at different times.
func (r *run) slowTasks() {
	r.placeEverywhere(func() cloudtest.Alloc { return cloudtest.Alloc{KillTimeout: r.seconds(1, 40)} })
}

func (r *run) shortBatch() {
	r.placeEverywhere(func() cloudtest.Alloc { return cloudtest.Alloc{Type: "batch", RunFor: r.seconds(10, 120)} })
}

// longBatch outlasts the deadline that the stock targets give a drain.
func (r *run) longBatch() {
	r.placeEverywhere(func() cloudtest.Alloc { return cloudtest.Alloc{Type: "batch", RunFor: r.seconds(17*60, 18*60)} })
	r.want(r.machines().working() - 1)
	r.pass(time.Minute)
}

// duringDrains acts once on each of the next few nodes that the plugins drain.
// It acts as a call arrives, which is when the plugins may be least aware of it.
func (r *run) duringDrains(act func(machine)) {
	var mu sync.Mutex
	left, skip, done := r.between(1, 3), r.between(0, 3), map[string]bool{}
	remove := r.network.onCall(func(call) {
		mu.Lock()
		defer mu.Unlock()
		if left == 0 {
			return
		}
		for _, m := range r.members(func(m machine) bool { return m.ourDrain() && !done[m.ID] }) {
			if skip--; skip < 0 && left > 0 {
				left, done[m.ID] = left-1, true
				act(m)
			}
		}
	})
	r.endAfter(r.seconds(60, 90), remove)
}

// purgeJobs makes nodes look empty while their tasks are still stopping.
func (r *run) purgeJobs() {
	r.placeEverywhere(func() cloudtest.Alloc { return cloudtest.Alloc{KillTimeout: r.seconds(20, 50)} })
	r.duringDrains(func(m machine) {
		r.note("the jobs on %s are purged", m.name())
		r.nomad.PurgeJobs(m.NodeID)
	})
}

// partition cuts nodes off from the servers, which take their work for lost.
func (r *run) partition() {
	var mu sync.Mutex
	var cutOff machines
	lostAfter := r.maybe(r.seconds(10, 120))
	r.placeEverywhere(func() cloudtest.Alloc { return cloudtest.Alloc{KillTimeout: r.seconds(10, 40), LostAfter: lostAfter} })
	cut := func(m machine) {
		r.note("%s is cut off", m.name())
		r.nomad.Partition(m.NodeID)
		mu.Lock()
		defer mu.Unlock()
		cutOff = append(cutOff, m)
	}
	for _, m := range r.members(func(m machine) bool { return m.takesWork() && r.oneIn(6) }) {
		cut(m)
	}
	r.duringDrains(cut)
	lasts := r.seconds(91, 120)
	if r.endsDead {
		lasts = r.outlastingDownTimeout()
	}
	r.endAfter(lasts, func() {
		r.note("the partition is over")
		mu.Lock()
		defer mu.Unlock()
		for _, m := range cutOff {
			r.harm.backAtWork(m, time.Now())
			r.nomad.Reconnect(m.NodeID)
		}
	})
}

// reregister has a client lose its data directory, and take work as a new node.
func (r *run) reregister(m machine) {
	r.note("%s registers as a new node", m.name())
	r.harm.backAtWork(m, time.Now())
	r.nomad.Reregister(m.NodeID)
}

func (r *run) reregisterDuringDrains() { r.duringDrains(r.reregister) }

func (r *run) reregisterDuringAWrite() { r.atTheLastMoment(true, r.reregister) }

// stopClients leaves machines running whose nodes are down for good.
func (r *run) stopClients() {
	hung := r.some(r.members(machine.takesWork))
	for _, m := range hung {
		r.note("%s hangs", m.name())
		r.nomad.StopClient(m.NodeID)
	}
	r.endLast(func() {
		for _, m := range r.members(hung.has) {
			r.replace(m)
		}
	})
}

// some picks so few that the cap on a pool's size leaves room to make them up.
func (r *run) some(all machines) machines {
	r.random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all[:min(len(all), r.between(1, 2))]
}

func (all machines) has(m machine) bool {
	return len(all.where(func(other machine) bool { return other.ID == m.ID })) > 0
}
