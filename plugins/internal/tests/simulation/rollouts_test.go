package simulation

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// chooseReplacing sets the keys that replace machines, in a share of all runs.
func (r *run) chooseReplacing() {
	r.replacesOutdated = r.replacesOutdated || r.oneIn(4)
	r.endsDead = r.endsDead || r.oneIn(4)
	r.hooks = r.hooks || r.oneIn(4)
	r.fullRole = r.fullRole || r.hooks || r.replacesOutdated
	if r.budget == "" {
		r.budget = pick(r, "", "2", "3", "50%", "100%")
	}
	if r.mostDemand >= 100 {
		r.budget = "50%"
	}
	if r.endsDead {
		r.downTimeout = pick(r, 3*time.Minute, 3*time.Minute, 4*time.Minute)
	}
}

func (r *run) setReplacingKeys(target keys) {
	target["replace_outdated"], target["replace_budget"] = strconv.FormatBool(r.replacesOutdated), r.budget
	if r.endsDead {
		target["node_down_timeout"] = r.downTimeout.String()
	}
}

func (r *run) publish(p *pool, node cloudtest.NodeConfig) {
	r.checkRules()
	r.note("%s has a new image: never_join=%t broken_driver=%t", p.name, node.NeverJoin, node.BrokenDriver)
	r.mu.Lock()
	defer r.mu.Unlock()
	p.badImage, p.lostToImage = node.NeverJoin || node.BrokenDriver, 0
	p.hadBrokenDriver = p.hadBrokenDriver || node.BrokenDriver
	p.stepUnderway = p.group.lastDue.within(2 * noticeTime)
	p.published.mark()
	if p.publish(node); p.kind == mig {
		p.oldSlots = map[string]bool{}
		for _, slot := range p.mig.Instances() {
			p.oldSlots[slot.Name] = true
		}
	}
}

func (r *run) newImage() {
	p := r.anyPool()
	r.publish(p, p.node)
}

func (r *run) badImage() {
	p := r.anyPool()
	node := p.node
	if node.BrokenDriver = !r.oneIn(3); !node.BrokenDriver {
		node.NeverJoin = true
	}
	r.publish(p, node)
	repair := func() {
		if !p.deleted.Load() {
			r.publish(p, p.node)
		}
	}
	if !r.schedule.inFocus {
		r.endLater(repair)
		return
	}
	// With nothing else going on, each launch is the rollout's.
	before := p.launched.Load()
	r.pass(r.seconds(200, 260))
	if launched, most := int(p.launched.Load()-before), r.budgetOf(r.mostDemand); launched > most && !p.rebalances && !p.weighted {
		r.broke("a bad image cost more than a budget: %d machines were launched from it, for a budget of %d", launched, most)
	}
	r.endLater(repair)
}

// maxAge makes every machine due soon after it has joined, for a while.
func (r *run) maxAge() {
	g := r.anyPool().group
	if g.aging.within(0) {
		return
	}
	over := g.aging.begin()
	r.edit(g, func(target keys) { target["launch_timeout"], target["node_max_age"] = maxAge.String(), maxAge.String() })
	end := func() {
		r.edit(g, func(target keys) { delete(target, "node_max_age") })
		over()
	}
	if r.schedule.inFocus {
		r.pass(maxAge)
	}
	r.endLater(end)
}

// capPool gives a pool a max for a while.
func (r *run) capPool(p *pool, most int) (end func()) {
	if p.unlisted.within(0) || p.capped.within(0) {
		return func() {}
	}
	over, key := p.capped.begin(), fmt.Sprint(" max=", most)
	r.edit(p.group, func(target keys) { target[p.key] += key })
	return func() {
		r.edit(p.group, func(target keys) { target[p.key] = strings.TrimSuffix(target[p.key], key) })
		over()
	}
}

// maxZero takes a pool out of service. As the focus it lasts until the pool is empty.
func (r *run) maxZero() {
	p := r.anyPool()
	end := r.capPool(p, 0)
	if r.schedule.inFocus {
		left := func() machines { return r.members(func(m machine) bool { return m.pool == p }) }
		if !r.passUntil(settleTime, func() bool { return len(left()) == 0 || r.cannotGo(p, r.machines()) }) {
			r.broke("%s still has %d machines, %s after its max became 0", p.name, len(left()), settleTime)
		}
	}
	r.endLater(end)
}

// imageAtMax leaves a rollout no room to launch first.
func (r *run) imageAtMax() {
	p := r.anyPool()
	r.endAfter(r.seconds(60, 150), r.capPool(p, r.machines().capacity(p)))
	r.publish(p, p.node)
}

// retireZone takes one of three zones out of a recipe or an Auto Scaling group, for good.
func (r *run) retireZone() {
	p := r.anyPool()
	if len(p.zones) < 3 || p.kind != instant && p.kind != asg || p.retired != "" || p.unlisted.within(0) {
		return
	}
	zone := p.zones[2]
	r.note("%s no longer has %s", p.name, zone)
	r.mu.Lock()
	p.retired = zone
	r.mu.Unlock()
	if p.kind == asg {
		p.asg.RemoveZone(zone)
		return
	}
	subnet := ",subnet-" + p.name + zone
	p.keys = strings.Replace(p.keys, subnet, "", 1)
	r.edit(p.group, func(target keys) { target[p.key] = strings.Replace(target[p.key], subnet, "", 1) })
}
