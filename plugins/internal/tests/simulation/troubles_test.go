package simulation

import (
	"cmp"
	"maps"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

// trouble starts something, and gives what ends it, or nil.
type trouble func(*run) (end func())

// troubles is weighted by repetition.
var troubles = []trouble{
	(*run).moveDemand, (*run).moveDemand, (*run).moveDemand, (*run).moveDemand, (*run).moveDemand,
	(*run).stockOut, (*run).stockOut, (*run).stockOut, (*run).quota, (*run).quota,
	(*run).throttle, (*run).failCalls, (*run).loseReplies, (*run).loseReplies, (*run).slowDown, (*run).restockDuringAWrite,
	(*run).preempt, (*run).preempt, (*run).breakImage, (*run).nomadOutage, (*run).wipeLedger,
	(*run).crash, (*run).crash, (*run).crash, (*run).reload,
}

// misbehave lets troubles come and go, and ends with all of them over.
func (r *run) misbehave() {
	type ending struct {
		at  time.Time
		end func()
	}
	count, longest := r.between(3, 7), 60
	if r.long {
		count, longest = 25, 600
	}
	var endings []ending
	endUntil := func(limit time.Time) {
		slices.SortStableFunc(endings, func(a, b ending) int { return a.at.Compare(b.at) })
		for ; len(endings) > 0 && endings[0].at.Before(limit); endings = endings[1:] {
			r.pass(time.Until(endings[0].at))
			endings[0].end()
		}
	}
	for i := range count {
		next := time.Now().Add(r.seconds(0, longest/4))
		endUntil(next)
		r.pass(time.Until(next))
		start := pick(r, troubles...)
		if i == 1 {
			start = (*run).moveDemand // A group at rest is hard to trouble.
		}
		if end := start(r); end != nil {
			endings = append(endings, ending{time.Now().Add(r.seconds(10, longest)), end})
		}
	}
	endUntil(time.Now().Add(24 * time.Hour))
	r.wire.unplug()
	r.note("the troubles are over")
}

func (r *run) moveDemand() func() {
	r.want(r.between(1, maxDemand))
	return nil
}

func (r *run) stockOut() func() {
	p := pick(r, r.pools()...)
	return r.limitStock(p, pick(r, p.zones, []string{pick(r, p.zones...)}), pick(r, 0, 0, 1, 2))
}

func (r *run) limitStock(p *pool, zones []string, left int) func() {
	r.note("%s has %d left in %v", p.name, left, zones)
	over := r.refusing()
	for _, zone := range zones {
		p.setStock(zone, left)
	}
	return func() {
		r.note("%s has stock in %v", p.name, zones)
		for _, zone := range zones {
			p.setStock(zone, -1)
		}
		over()
	}
}

func (r *run) quota() func() {
	p, machines := pick(r, r.pools()...), r.between(0, maxDemand/2)
	r.note("the quota of %s is %d", p.name, machines)
	over := r.refusing()
	p.setQuota(machines)
	return func() {
		r.note("the quota of %s is lifted", p.name)
		p.setQuota(-1)
		over()
	}
}

// restockDuringAWrite stages the race in which a launch lands between a read and a write.
func (r *run) restockDuringAWrite() func() {
	p := pick(r, r.pools()...)
	end := r.limitStock(p, p.zones, 0)
	lift := r.inject(cloudtest.Fault{Service: r.service(), WritesOnly: true, Skip: r.between(1, 4), Times: 1, Delay: r.seconds(0, 3),
		Before: func(cloudtest.Call) {
			for _, zone := range p.zones {
				p.setStock(zone, -1)
			}
			if p.launchLate != nil {
				p.launchLate()
			}
		}})
	return func() { lift(); end() }
}

func (r *run) service() cloudtest.Service {
	return map[string]cloudtest.Service{
		"gce-mig": fakegce.Service, "aws-asg": fakeaws.ServiceAutoScaling, "aws-ec2-fleet": fakeaws.ServiceEC2,
	}[pick(r, r.groups...).policy.Driver]
}

func (r *run) inject(f cloudtest.Fault) func() {
	r.note("fault: %s writes=%t chance=%g times=%d after_effect=%t delay=%s hang=%t drop=%t status=%d",
		f.Service, f.WritesOnly, f.Chance, f.Times, f.AfterEffect, f.Delay, f.Hang, f.Drop, f.Status)
	lift := r.world.Inject(f)
	if f.Service == fakenomad.Service {
		r.troublingNomad(1)
	}
	return func() {
		if f.Service == fakenomad.Service {
			r.troublingNomad(-1)
		}
		r.note("the fault of %s is lifted", f.Service)
		lift()
	}
}

func (r *run) throttle() func() {
	return r.inject(cloudtest.Fault{Service: r.service(), WritesOnly: r.oneIn(2), Chance: pick(r, 0.3, 1), Status: http.StatusTooManyRequests})
}

func (r *run) failCalls() func() {
	return r.inject(cloudtest.Fault{Service: r.service(), WritesOnly: r.oneIn(2), Chance: pick(r, 0.3, 1), Status: http.StatusInternalServerError})
}

func (r *run) loseReplies() func() {
	return r.inject(cloudtest.Fault{
		Service: pick(r, r.service(), r.service(), fakenomad.Service), WritesOnly: true, Times: r.between(1, 3),
		AfterEffect: true, Drop: r.oneIn(2), Hang: r.oneIn(6), Status: http.StatusInternalServerError,
	})
}

func (r *run) slowDown() func() {
	return r.inject(cloudtest.Fault{Service: pick(r, r.service(), fakenomad.Service), Chance: 0.5, AfterEffect: r.oneIn(2), Delay: r.seconds(0, 3)})
}

func (r *run) nomadOutage() func() {
	return r.inject(cloudtest.Fault{
		Service: fakenomad.Service, WritesOnly: r.oneIn(4), Chance: pick(r, 0.3, 1), Hang: r.oneIn(4), Status: http.StatusInternalServerError,
	})
}

func (r *run) preempt() func() {
	p, share := pick(r, r.pools()...), pick(r, 1, 2, 4)
	// The loss of a machine that was starting reads as a refusal.
	defer r.refusing()()
	for _, m := range r.world.Machines() {
		if p.owns(m) && r.oneIn(share) && !r.isUntouchable(m) {
			r.note("%s of %s is preempted", cmp.Or(m.Name, m.ID), p.name)
			p.preempt(m)
		}
	}
	return nil
}

func (r *run) breakImage() func() {
	p := pick(r, r.pools()...)
	if p.setNode == nil {
		return nil
	}
	r.note("new machines of %s never join", p.name)
	p.setNode(cloudtest.NodeConfig{NeverJoin: true})
	return func() {
		r.note("new machines of %s join", p.name)
		p.setNode(batch)
	}
}

func (r *run) wipeLedger() func() {
	r.loseLedger()
	return nil
}

func (r *run) loseLedger() {
	r.note("the ledger is lost")
	r.forgetGoals()
	if r.stateDir != "" {
		assert.NoError(r, os.RemoveAll(r.stateDir))
	}
	for _, path := range slices.Sorted(maps.Keys(fakenomad.In(r.world).Variables())) {
		fakenomad.In(r.world).SetVariable(path, map[string]string{"record": "{"})
	}
}

func (r *run) crash() func() {
	r.wire.plan(&crash{countdown: r.between(1, 25), afterEffect: r.oneIn(2), downtime: r.seconds(1, pick(r, 3, 60)), loseLedger: r.oneIn(4)})
	return nil
}

func (r *run) reload() func() {
	r.note("the agent reloads")
	r.agent.Reload()
	return nil
}
