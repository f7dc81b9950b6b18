package simulation

import (
	"net/http"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

const (
	hookName    = "drain"
	hookTimeout = 4 * time.Minute
	spotWarning = 2 * time.Minute
)

// addQueue keeps the run to one AWS plugin, since two would compete for the messages.
func (r *run) addQueue(block keys) {
	kinds := r.kinds
	if kinds == nil {
		kinds = []kind{instant, maintain, asg}
	}
	driver := pick(r, kinds...).driver()
	if driver == mig.driver() {
		return
	}
	r.kinds = slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return k.driver() != driver })
	r.queue, r.fullRole = fakeaws.In(r.world).AddQueue(awsRegion, "notices"), true
	r.queue.DeliverTwice(r.oneIn(3))
	block["interruption_queue"] = r.queue.URL()
}

// warn has the cloud announce that it takes back one machine, or many at once.
func (r *run) warn() {
	p, share := r.anyPool(), pick(r, 1, 2, 4)
	members := r.members(func(m machine) bool { return m.pool == p || share == 2 && m.pool.kind == p.kind })
	warned := members.where(func(m machine) bool { return (m.ID == members[0].ID || r.oneIn(share)) && !r.notices.warned(m) })
	if len(warned) == 0 {
		return
	}
	lasts := spotWarning
	if p.kind == mig {
		lasts = fakegce.PreemptionNotice
	}
	// The loss of a machine that was starting reads as a refusal.
	r.endAfter(lasts, r.refusing())
	r.announce(warning, warned)
	for _, m := range warned {
		if p.kind == mig {
			m.pool.mig.PreemptWithNotice(m.Name)
		} else {
			fakeaws.In(r.world).WarnOfInterruption(m.ID)
		}
	}
}

func (r *run) someOnAWS() machines {
	return r.some(r.members(func(m machine) bool { return m.pool.kind != mig }))
}

func (r *run) scheduleMaintenance() {
	for _, m := range r.someOnAWS() {
		r.announce(maintenance, machines{m})
		fakeaws.In(r.world).ScheduleMaintenance(m.ID)
	}
}

func (r *run) recommendRebalance() {
	for _, m := range r.someOnAWS().where(func(machine) bool { return !r.keepsFlagged }) {
		r.announce(atRisk, machines{m})
		fakeaws.In(r.world).RecommendRebalance(m.ID)
	}
}

// disturbQueue fills it with what is not for us, or makes it hard to read.
func (r *run) disturbQueue() {
	if r.queue == nil {
		return
	}
	event := func(detail string) string {
		return `{"version":"0","source":"aws.ec2","detail-type":"EC2 Spot Instance Interruption Warning","detail":` + detail + `}`
	}
	r.note("the queue gets junk, and warnings for other people's machines")
	junk := []string{
		"", "{", "null", "[1]", `{"Event":"autoscaling:TEST_NOTIFICATION"}`, event("7"), event(`{"instance-id":""}`),
		event(`{"instance-id":"i-0123456789abcdef0","instance-action":"terminate"}`),
		event(`{"instance-id":"` + r.untouchable[len(r.untouchable)-1].MachineID + `","instance-action":"terminate"}`),
	}
	r.queue.Send(slices.Repeat(junk, r.between(1, 5))...)
	if r.oneIn(2) {
		// Unlike other faults, it is no excuse for anything but a late drain.
		f := cloudtest.Fault{
			Service: fakeaws.ServiceSQS, Chance: pick(r, 0.5, 1), AfterEffect: r.oneIn(3),
			Status: pick(r, http.StatusInternalServerError, http.StatusForbidden),
		}
		r.note("calls to the queue fail: chance=%g after_effect=%t", f.Chance, f.AfterEffect)
		r.endLater(together(r.world.Inject(f), r.queueFaults.begin()))
	}
}

// awsScalesIn has AWS pick its own victims, which only a hook lets the plugin drain.
func (r *run) awsScalesIn() {
	p := r.anyPool()
	if !p.hooked {
		return
	}
	if r.oneIn(2) {
		r.shortBatch()
	}
	if r.oneIn(2) {
		r.resize(p, p.size()/2)
		return
	}
	r.note("an instance refresh of %s begins", p.name)
	p.asg.Refresh(r.seconds(5, 30))
	r.endLater(func() { p.asg.SetRefreshStatus("Cancelled") })
}
