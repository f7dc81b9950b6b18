//go:build bench

package outages

import (
	"fmt"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

const (
	baseline = 30
	// Every outage lasts between these two, evenly spread.
	shortestOutage, longestOutage = 2 * time.Minute, 20 * time.Minute
	// The bounds of the policy that serves the batch queue.
	queueMin, queueMax = 3, 60
)

// scenario writes its events into a trial before anything runs, so that every
// contender meets the same ones.
type scenario struct {
	name string
	// markets are in order of preference.
	markets []fakeaws.Market
	script  func(*trial)
	// fleetsOnly is set if nothing but an instant fleet meets the trouble.
	fleetsOnly bool
	// risesAgain is set if demand rises more than once, so that a cooldown matters.
	risesAgain bool
	// interruptionQueue sets up the clouds' notices: a queue on AWS, and drain_on_shutdown on GCE.
	interruptionQueue bool
	// queue is set if the demand is jobs in Nomad, and no contender is told it.
	queue bool
}

var (
	onDemand         = []fakeaws.Market{fakeaws.OnDemand}
	spot             = []fakeaws.Market{fakeaws.Spot}
	spotThenOnDemand = []fakeaws.Market{fakeaws.Spot, fakeaws.OnDemand}

	everythingOut = scenario{name: "Everything out, then back", markets: spotThenOnDemand, script: everythingOutThenBack}
	spotWarnings  = scenario{name: "Spot warnings", markets: spot, script: warnings, interruptionQueue: true}
	batchQueue    = scenario{name: "Batch queue", markets: onDemand, script: bursts, queue: true}

	// fiveOutages are added up, and stay as they are so that releases compare.
	fiveOutages = []scenario{
		{name: "Quota", markets: onDemand, script: quota},
		{name: "One dry zone", markets: onDemand, script: oneDryZone, risesAgain: true},
		{name: "Rolling spot droughts", markets: spot, script: rollingDroughts},
		{name: "Throttled burst", markets: onDemand, script: throttledBurst, fleetsOnly: true},
		everythingOut,
	}
	furtherOutages = []scenario{
		{name: "Spot gone", markets: spotThenOnDemand, script: spotGone, interruptionQueue: true},
		spotWarnings,
		{name: "Demand falls", markets: onDemand, script: demandFallsInOutage},
	}
	scenarios = slices.Concat(fiveOutages, furtherOutages, []scenario{batchQueue})
)

func quota(t *trial) {
	t.cloud.setQuota(baseline + 10)
	start := t.between(time.Minute, 2*time.Minute)
	t.demandAt(start, 2*baseline)
	t.at(start+t.between(shortestOutage, longestOutage), func() { t.cloud.setQuota(-1) })
}

func oneDryZone(t *trial) {
	t.cloud.setStock(fakeaws.EC2Offering{Zone: zones[t.dice.IntN(len(zones))]}, 0)
	var when time.Duration
	for step := range 3 {
		when += t.between(time.Minute, 10*time.Minute)
		t.demandAt(when, baseline+15*(step+1))
	}
}

func spotIn(zone string) fakeaws.EC2Offering {
	return fakeaws.EC2Offering{Zone: zone, Market: fakeaws.Spot}
}

// drought begins by taking back all the zone's spot machines.
func drought(t *trial, zone string, from, until time.Duration) {
	t.stockAt(from, spotIn(zone), 0)
	t.at(from, func() { t.cloud.reclaim(zone) })
	t.stockAt(until, spotIn(zone), -1)
}

// rollingDroughts dries each zone again and again, on a schedule of its own.
func rollingDroughts(t *trial) {
	for _, zone := range zones {
		for when := t.between(time.Minute, 10*time.Minute); when < demandFalls; when += t.between(2*time.Minute, 10*time.Minute) {
			from := when
			when += t.between(shortestOutage, longestOutage)
			drought(t, zone, from, when)
		}
	}
}

// throttledBurst has other callers use most of the account's launch rate.
func throttledBurst(t *trial) {
	fakeaws.In(t.world).SetBucket(fakeaws.BucketLaunches, 20, 0.25)
	t.demandAt(t.between(time.Minute, 2*time.Minute), baseline+60)
}

func everythingOutThenBack(t *trial) {
	start := t.between(time.Minute, 2*time.Minute)
	t.stockAt(start, fakeaws.EC2Offering{}, 0)
	t.demandAt(start, 2*baseline)
	t.stockAt(start+t.between(shortestOutage, longestOutage), fakeaws.EC2Offering{}, -1)
}

func spotGone(t *trial) {
	start := t.between(time.Minute, 5*time.Minute)
	for _, zone := range zones {
		drought(t, zone, start, start+30*time.Minute)
	}
	t.demandAt(start+t.between(5*time.Minute, 25*time.Minute), baseline+15)
}

// warnings has one zone at a time warn all its machines, and run dry.
func warnings(t *trial) {
	const dryFor = 4 * time.Minute
	for when := t.between(time.Minute, 5*time.Minute); when < demandFalls-dryFor; when += t.between(5*time.Minute, 10*time.Minute) {
		zone := zones[t.dice.IntN(len(zones))]
		t.stockAt(when, spotIn(zone), 0)
		t.stockAt(when+dryFor, spotIn(zone), -1)
		t.at(when, func() {
			ids, notice := t.cloud.warn(zone)
			if len(ids) > 0 && t.onWarning != nil {
				t.onWarning(ids)
			}
			t.at(when+notice-time.Second, func() {
				for _, node := range fakenomad.In(t.world).Nodes() {
					if node.Work > 0 && slices.Contains(ids, node.MachineID) {
						t.score.Undrained++
					}
				}
			})
		})
	}
}

func demandFallsInOutage(t *trial) {
	start := t.between(time.Minute, 2*time.Minute)
	falls := start + t.between(2*time.Minute, 10*time.Minute)
	t.stockAt(start, fakeaws.EC2Offering{}, 0)
	t.demandAt(start, 2*baseline)
	t.demandAt(falls, baseline+10)
	t.stockAt(falls+t.between(2*time.Minute, 10*time.Minute), fakeaws.EC2Offering{}, -1)
}

// bursts submits jobs of which a node takes four. The last come early enough to be placed.
func bursts(t *trial) {
	for when := t.between(time.Minute, 2*time.Minute); when < 35*time.Minute; when += t.between(2*time.Minute, 10*time.Minute) {
		job := fakenomad.Job{ID: fmt.Sprint("burst-", when), Class: class, Count: 8 + t.dice.IntN(53), RunFor: t.between(3*time.Minute, 10*time.Minute)}
		t.at(when, func() {
			fakenomad.In(t.world).Submit(job)
			t.jobs = append(t.jobs, job.ID)
		})
	}
}
