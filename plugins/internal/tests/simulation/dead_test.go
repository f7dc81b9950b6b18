package simulation

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// outage is the time for which a running machine's node is down.
type outage struct {
	since time.Time
	// with are the machines that went down with it, if they were most of the among
	// that their zone or group had.
	with  machines
	among int
	// seen is set once that has lasted long enough, from seenSince, for an agent to have read it.
	seenSince time.Time
	seen      bool
}

// followOutages finds the nodes that are down, and those that went down together.
func (r *run) followOutages(all machines) {
	outages, news := r.watch.outages, false
	for _, m := range all {
		if m.pool == nil || m.node.Status != "down" {
			delete(outages, m.ID)
		} else if outages[m.ID] == nil {
			outages[m.ID], news = &outage{since: time.Now()}, true
		}
	}
	if len(outages) == 0 {
		return
	}
	lately := func(m machine) bool { return outages[m.ID] != nil && time.Since(outages[m.ID].since) < noticeTime }
	for _, m := range all.where(func(m machine) bool { return news && lately(m) }) {
		group := all.where(func(o machine) bool { return o.pool != nil && o.pool.group == m.pool.group && o.NodeID != "" })
		for _, place := range []machines{group, group.where(func(o machine) bool { return o.Zone == m.Zone })} {
			if down := place.where(lately); len(down) > 1 && 2*len(down) > len(place) {
				o := outages[m.ID]
				o.with, o.among, o.seenSince = down, len(place), time.Now()
			}
		}
	}
	for _, m := range all {
		if o := outages[m.ID]; o != nil && o.with != nil {
			if !r.stillMostlyDown(o, all) || r.callFaults.within(0) || m.pool.unlisted.within(0) {
				o.seenSince = time.Now()
			}
			o.seen = o.seen || time.Since(o.seenSince) > noticeTime/2
		}
	}
}

func (r *run) stillMostlyDown(o *outage, all machines) bool {
	down := all.where(func(m machine) bool {
		return m.node.Status == "down" && o.with.has(m) && !r.harm.wasEnded(m) && !r.endedByCloud(m)
	})
	return len(down) > 1 && 2*len(down) > o.among
}

// checkEnding fails a call that ends a machine whose node is down, unless it was
// drained first or node_down_timeout applies to it.
func (r *run) checkEnding(c call) {
	all := r.machines()
	r.followOutages(all)
	for _, m := range all {
		o := r.watch.outages[m.ID]
		if o == nil || !c.names(m) || r.notices.has(m, atHook) && m.node.Work == 0 {
			continue
		}
		objection := ""
		switch down := time.Since(o.since); {
		case !r.endsDead || down < r.downTimeout-time.Second:
			objection = "its node had been down for only " + down.String()
		case r.stillMostlyDown(o, all) || o.seen && !r.ledgerChanged.within(down):
			objection = "it went down with most of its zone or group"
		default:
			r.harm.expire(m)
		}
		if objection != "" && !m.ourDrain() && !r.harm.wasEnded(m) {
			r.broke("%s was ended for dead, though %s", m.name(), objection)
		}
	}
}

// deadClient must be ended by node_down_timeout, with no operator's help.
func (r *run) deadClient() {
	m := r.some(r.members(machine.takesWork))[0]
	r.note("%s hangs", m.name())
	r.nomad.StopClient(m.NodeID)
	switch ended := r.passUntil(r.downTimeout+10*time.Minute, func() bool { return !r.machines().has(m) }); {
	case ended:
	case r.cannotShedWeights():
		r.replace(m)
	default:
		r.broke("%s is still there, long after node_down_timeout", m.name())
	}
}

// outlastingDownTimeout leaves time for the nodes to be found down, and then ended.
func (r *run) outlastingDownTimeout() time.Duration { return r.downTimeout + r.seconds(60, 90) }

// widePartition cuts off most of a zone or of a group for longer than
// node_down_timeout. Some nodes come back well before the others.
func (r *run) widePartition() {
	p := r.anyPool()
	zone := pick(r, "", pick(r, p.zones...))
	cutOff := r.members(func(m machine) bool {
		return m.pool.group == p.group && m.takesWork() && (zone == "" || m.Zone == zone)
	})
	if len(cutOff) > 2 && r.oneIn(2) {
		cutOff = cutOff[1:]
	}
	if r.oneIn(3) {
		lostAfter := r.seconds(5, 30)
		r.placeEverywhere(func() cloudtest.Alloc { return cloudtest.Alloc{LostAfter: lostAfter} })
	}
	for _, m := range cutOff {
		r.note("%s is cut off", m.name())
		r.nomad.Partition(m.NodeID)
		r.endAfter(pick(r, r.seconds(60, 70), r.outlastingDownTimeout(), r.outlastingDownTimeout()), func() {
			r.note("%s is in touch again", m.name())
			r.harm.backAtWork(m, time.Now())
			r.nomad.Reconnect(m.NodeID)
		})
	}
}
