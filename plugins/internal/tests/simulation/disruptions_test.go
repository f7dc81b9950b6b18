package simulation

import (
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// disruption is one thing that a cloud, Nomad, an agent or an operator does.
//
// Each seed is built around one of them, its focus, and draws others at random.
// Dangerous coincidences would be rare by chance alone, so the focus gets the
// set-up and the change of demand with which it can do harm.
type disruption struct {
	name string
	// play may be nil if the set-up is the whole of it.
	play func(*run)
	// weight is how often it is drawn. With 0 it is only ever a focus.
	weight int
	// needs is the set-up of the runs that it is the focus of, in which then follows it.
	needs layout
	then  func(*run)
}

var (
	// sized are the kinds of pool that can have machines from the start.
	sized = []kind{mig, maintain, asg}
	onAWS = []kind{instant, maintain, asg}

	running   = layout{running: true}
	onlyGroup = layout{running: true, oneGroup: true}
	twoPools  = layout{leastPools: 2}
	// evenASG loses machines in sets, by one call for each.
	evenASG    = layout{kinds: []kind{asg}, running: true, rebalancing: true, unweighted: true, onePool: true, undisturbed: true}
	grow       = (*run).raiseDemand
	shrink     = (*run).lowerDemand
	growAndEnd = (*run).raiseThenLowerDemand
)

var disruptions = []disruption{
	{"demand", (*run).moveDemand, 8, layout{}, nil},
	{"dry-run", nil, 0, layout{dryRun: true, running: true}, growAndEnd},
	{"own-node", nil, 0, layout{kinds: sized, ownNode: true, running: true, oneGroup: true}, (*run).wantOne},

	{"stock-out", (*run).stockOut, 5, layout{}, grow},
	{"quota", (*run).quota, 3, layout{}, grow},
	{"misleading-error", (*run).misleadingError, 2, twoPools, grow},
	{"misleading-error-in-part", (*run).misleadingError, 0, layout{kinds: []kind{instant}, rebalancing: true}, grow},
	{"misleading-quota", (*run).misleadingQuota, 0, layout{kinds: []kind{mig, asg}, leastPools: 2, oneGroup: true, oneMarket: true}, grow},
	{"dry-zones", (*run).dryZones, 0, layout{kinds: []kind{mig}, few: true, rebalancing: true, onePool: true}, nil},
	{"restock-during-write", (*run).restockDuringAWrite, 2, layout{}, grow},
	{"launch-as-size-falls", (*run).launchAsSizeFalls, 0, layout{kinds: []kind{asg}, few: true, fullRole: true, quickASG: true, unweighted: true, onePool: true}, nil},
	{"uneven-asg", (*run).unevenASG, 0, layout{kinds: []kind{asg}, few: true, rebalancing: true, unweighted: true, onePool: true}, nil},
	{"returning-surplus", (*run).returningSurplus, 0, layout{kinds: []kind{maintain}, running: true, keepsFlagged: true, unweighted: true, onePool: true, undisturbed: true}, nil},
	{"false-shape", nil, 0, layout{kinds: []kind{mig}, falseShape: true}, growAndEnd},
	{"slow-listing", nil, 0, layout{kinds: []kind{instant}, slowListing: true}, grow},
	{"other-cluster", (*run).otherCluster, 0, layout{kinds: []kind{instant}}, nil},
	{"zone-outage", (*run).zoneOutage, 0, layout{kinds: []kind{instant, maintain, asg}, rebalancing: true, oneGroup: true}, grow},
	{"preemption", (*run).preempt, 3, running, nil},

	{"spot-warning", (*run).warn, 2, layout{kinds: onAWS, hasQueue: true, running: true}, nil},
	{"preemption-notice", (*run).warn, 0, layout{kinds: []kind{mig}, running: true}, shrink},
	{"disturbed-queue", (*run).disturbQueue, 1, layout{kinds: onAWS, hasQueue: true}, (*run).growAndWarn},
	{"maintenance", (*run).scheduleMaintenance, 1, layout{kinds: onAWS, hasQueue: true, running: true}, nil},
	{"rebalance-hint", (*run).recommendRebalance, 1, layout{kinds: onAWS, hasQueue: true, running: true}, shrink},
	{"aws-scales-in", (*run).awsScalesIn, 1, layout{kinds: []kind{asg}, hooks: true, running: true}, nil},

	{"new-image", (*run).newImage, 2, layout{replacesOutdated: true, running: true}, nil},
	{"bad-image", (*run).badImage, 1, layout{kinds: sized, replacesOutdated: true, budget: "2", running: true, onePool: true, undisturbed: true}, nil},
	{"image-at-max", (*run).imageAtMax, 1, layout{kinds: sized, replacesOutdated: true, running: true, onePool: true}, nil},
	{"max-age", (*run).maxAge, 1, running, nil},
	{"max-zero", (*run).maxZero, 1, layout{replacesOutdated: true, running: true, leastPools: 2, oneGroup: true, undisturbed: true}, nil},
	{"retired-zone", (*run).retireZone, 1, layout{kinds: []kind{instant, asg}, replacesOutdated: true, running: true, rebalancing: true}, nil},

	{"throttling", (*run).throttle, 2, layout{}, grow},
	{"failed-calls", (*run).failCalls, 2, running, shrink},
	{"lost-replies", (*run).loseReplies, 3, layout{kinds: []kind{instant}}, grow},
	{"slow-calls", (*run).slowSomeCalls, 2, running, shrink},
	{"slow-cloud", (*run).slowCloud, 1, layout{}, grow},
	{"nomad-outage", (*run).nomadOutage, 2, running, shrink},

	{"broken-image", (*run).breakImage, 1, layout{}, grow},
	{"late-join", (*run).joinLate, 0, layout{kinds: []kind{mig, instant, asg}}, nil},
	{"slow-tasks", (*run).slowTasks, 1, layout{kinds: []kind{mig}, running: true, rebalancing: true, onePool: true}, (*run).wantOne},
	{"batch", (*run).shortBatch, 1, running, shrink},
	{"long-batch", (*run).longBatch, 0, layout{kinds: sized, running: true, noDrainDeadline: true, oneGroup: true}, nil},
	{"purged-jobs", (*run).purgeJobs, 1, layout{kinds: sized, running: true, newNomad: true, undisturbed: true}, (*run).shrinkUndisturbed},
	{"partition", (*run).partition, 1, running, shrink},
	{"new-node-id", (*run).reregisterDuringDrains, 1, running, shrink},
	{"new-node-id-during-write", (*run).reregisterDuringAWrite, 0, evenASG, (*run).wantOne},
	{"dead-clients", (*run).stopClients, 1, running, nil},
	{"dead-client-timeout", (*run).deadClient, 0, layout{kinds: sized, endsDead: true, running: true, onePool: true, undisturbed: true}, nil},
	{"wide-partition", (*run).widePartition, 1, layout{kinds: sized, endsDead: true, running: true}, nil},

	{"cancelled-drain", (*run).cancelDrains, 1, running, shrink},
	{"uncordon-during-read", (*run).uncordonDuringARead, 1, layout{kinds: []kind{mig}, running: true, onePool: true}, shrink},
	{"uncordon-during-write", (*run).uncordonDuringAWrite, 1, evenASG, (*run).wantOne},
	{"cordon", (*run).cordon, 1, running, nil},
	{"resize", (*run).resizePool, 1, running, nil},
	{"deleted-pool", (*run).deletePool, 0, layout{kinds: sized, leastPools: 2, running: true}, nil},
	{"policy-edit", (*run).editPolicy, 2, layout{leastPools: 2, running: true}, shrink},
	{"lower-max", (*run).lowerMax, 0, layout{kinds: []kind{mig, asg}, few: true, fullRole: true, onePool: true, undisturbed: true}, nil},
	{"dry-run-copy", (*run).dryRunCopy, 0, layout{onePool: true}, grow},

	{"crash", (*run).crash, 5, running, shrink},
	{"reload", (*run).reload, 1, running, shrink},
	{"fall-while-down", (*run).demandFallsWhileDown, 0, layout{kinds: sized, few: true, fullRole: true, onePool: true, undisturbed: true}, nil},
	{"second-agent", (*run).secondAgent, 0, onlyGroup, growAndEnd},
	{"lost-ledger", (*run).loseLedger, 1, layout{}, grow},
	{"altered-ledger", (*run).alterLedger, 2, layout{}, grow},
	{"clock-step", (*run).stepClock, 0, layout{onePool: true}, nil},
}

func focusOf(seed uint64) disruption { return disruptions[seed%uint64(len(disruptions))] }

// schedule is for the main goroutine alone.
type schedule struct {
	// inFocus is set while the focus plays.
	inFocus bool
	endings []ending
	// lasting ends the disruptions that the plugins must work around.
	lasting []func()
}

type ending struct {
	at  time.Time
	end func()
}

// disrupt lets disruptions come and go, and ends with all of them over.
func (r *run) disrupt() {
	var drawable []disruption
	for _, d := range disruptions {
		drawable = append(drawable, slices.Repeat([]disruption{d}, d.weight)...)
	}
	count, focusAt := r.between(3, 5), pick(r, 0, 0, 1, 2)
	if r.long {
		count = 25
	}
	if r.undisturbed {
		focusAt = 0
	}
	for i := 0; i < count && !r.Failed(); i++ {
		// Leaving one out then changes the others as little as it can.
		r.random = rand.New(rand.NewPCG(r.seed, uint64(2+i)))
		r.pass(r.seconds(0, r.longest()/4))
		d := pick(r, drawable...)
		if r.schedule.inFocus = i == focusAt; r.schedule.inFocus {
			d = focusOf(r.seed)
		}
		if slices.Contains(strings.Split(*without, ","), d.name) {
			continue
		}
		r.note("%s", d.name)
		if d.play != nil {
			d.play(r)
		}
		if d.then != nil && r.schedule.inFocus {
			d.then(r)
			r.pass(r.groups[0].policy.Interval)
		}
	}
	for len(r.schedule.endings) > 0 {
		r.pass(time.Second)
	}
	r.network.cancelCrash()
	if len(r.schedule.lasting) > 0 {
		r.note("only the lasting disruption is left")
		r.awaitDemand()
	}
	for _, end := range r.schedule.lasting {
		end()
	}
	r.note("the disruptions are over")
}

// longest is how many seconds a disruption may take.
func (r *run) longest() int {
	if r.long {
		return 600
	}
	return 60
}

// endLater ends a disruption after a while. The focus gets long enough to be met.
func (r *run) endLater(end func()) {
	least := 10
	if r.schedule.inFocus {
		least = 45
	}
	r.endAfter(r.seconds(least, r.longest()), end)
}

func (r *run) endAfter(d time.Duration, end func()) {
	r.schedule.endings = append(r.schedule.endings, ending{time.Now().Add(d), end})
	slices.SortStableFunc(r.schedule.endings, func(a, b ending) int { return a.at.Compare(b.at) })
}

// endLast is for a disruption that leaves a way to meet the demand. As the
// focus it lasts until the plugins have found that way.
func (r *run) endLast(end func()) {
	if r.schedule.inFocus {
		r.schedule.lasting = append(r.schedule.lasting, end)
	} else {
		r.endLater(end)
	}
}

// pass lets time go by, and checks the rules every second.
func (r *run) pass(d time.Duration) {
	for s := &r.schedule; d > 0; d -= time.Second {
		time.Sleep(min(d, time.Second))
		r.checkRules()
		for len(s.endings) > 0 && s.endings[0].at.Before(time.Now()) {
			end := s.endings[0].end
			s.endings = s.endings[1:]
			end()
		}
	}
}

// passUntil gives up after the limit, since other disruptions may be in the way.
func (r *run) passUntil(limit time.Duration, done func() bool) bool {
	for ; limit > 0 && !r.Failed(); limit -= time.Second {
		if done() {
			return true
		}
		r.pass(time.Second)
	}
	return false
}

func (r *run) moveDemand() { r.want(r.between(1, r.mostDemand)) }

func (r *run) wantOne() { r.want(1) }

func (r *run) shrinkUndisturbed() {
	r.wantOne()
	r.pass(time.Minute)
}

func (r *run) raiseDemand() { r.want(max(r.wanted()+2, r.between(r.mostDemand*3/4, r.mostDemand))) }

// lowerDemand first gets machines to remove, if there are none.
func (r *run) lowerDemand() {
	if r.machines().working() < 3 && !r.dryRun {
		r.raiseDemand()
		r.passUntil(time.Minute, r.demandIsMet)
	}
	r.want(r.between(1, max(1, r.machines().working()/2)))
}

func (r *run) growAndWarn() {
	r.raiseDemand()
	r.pass(r.seconds(5, 40))
	r.warn()
}

func (r *run) raiseThenLowerDemand() {
	r.raiseDemand()
	r.pass(r.seconds(20, 60))
	r.lowerDemand()
}
