//go:build bench

package outages

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

const (
	class = "batch"

	// interval is how often any contender but the floor learns the demand.
	interval = 10 * time.Second
	// Every trial ends with a return to the baseline, late enough for the
	// longest back-off to have ended.
	demandFalls, trialLength = 42 * time.Minute, 45 * time.Minute
)

var delays = cloudtest.Delays{Create: 20 * time.Second, Join: 70 * time.Second, Drain: 20 * time.Second, AllocStop: 5 * time.Second}

// trial is one contender in one scenario.
type trial struct {
	*testing.T
	scenario
	seed   uint64
	dice   *rand.Rand
	world  *cloudtest.World
	cloud  cloud
	demand atomic.Int64
	jobs   []string
	events map[time.Duration][]func()
	// onWarning is set by a model that acts on spot warnings.
	onWarning func(machineIDs []string)
	score     score
}

// score is what came of a trial. Its JSON is that of the results file.
type score struct {
	// Unmet is in node-minutes, or for a queue in the minutes that jobs waited.
	Unmet float64
	// Surplus is in node-minutes. For a queue it is all of them.
	Surplus float64
	// Writes and Reads are calls to the cloud.
	Writes, Reads float64
	// Undrained counts the warned machines that still held work at their end.
	Undrained float64
}

// sample is the cluster in one second.
type sample struct{ demand, joined int }

func play(t *testing.T, s scenario, c contender, seed uint64) (result score, samples []sample) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTrial(t, s, c, seed)
		s.script(tr)
		c.start(tr)
		// Events come just ahead of a whole second, and so of the floor's next look.
		time.Sleep(time.Second - time.Millisecond)
		for now := time.Second; now <= trialLength; now += time.Second {
			for _, event := range tr.events[now] {
				event()
			}
			if now == demandFalls && !s.queue {
				tr.demand.Store(baseline)
			}
			samples = append(samples, tr.scoreSecond())
			time.Sleep(time.Second)
		}
		result = tr.score
		for _, service := range tr.cloud.services() {
			writes := tr.world.Count(cloudtest.Match{Service: service, WritesOnly: true})
			result.Writes += float64(writes)
			result.Reads += float64(tr.world.Count(cloudtest.Match{Service: service}) - writes)
		}
	})
	return result, samples
}

func (t *trial) scoreSecond() sample {
	nomad := fakenomad.In(t.world)
	s := sample{t.wanted(), nomad.Schedulable(class)}
	unmet := max(0, s.demand-s.joined)
	for _, job := range t.jobs {
		unmet += nomad.JobStatus(job).Queued
	}
	t.score.Unmet += float64(unmet) * time.Second.Minutes()
	t.score.Surplus += float64(max(0, t.cloud.machines()-s.demand)) * time.Second.Minutes()
	return s
}

func newTrial(t *testing.T, s scenario, c contender, seed uint64) *trial {
	tr := &trial{T: t, scenario: s, seed: seed, dice: rand.New(rand.NewPCG(seed, 1)), events: map[time.Duration][]func(){}}
	var reporter cloudtest.Reporter = t
	if c.kind == stock {
		reporter = excusingHarm{t}
	}
	tr.world = cloudtest.New(reporter, cloudtest.Config{Seed: seed, Delays: delays})
	size, node := baseline, cloudtest.NodeConfig{Class: class, Idle: s.queue}
	if s.interruptionQueue && c.platform == instanceGroups {
		node.DrainOnShutdown = delays.Drain
	}
	if s.queue {
		size = queueMin
	} else {
		tr.demand.Store(baseline)
	}
	tr.cloud = newCloud(c.platform, tr.world, s.markets, size, node)
	return tr
}

// excusingHarm lets a trial go on when a machine is killed with its work, which
// fails it for any contender of ours.
type excusingHarm struct{ *testing.T }

func (r excusingHarm) Errorf(format string, args ...any) {
	if message := fmt.Sprintf(format, args...); !strings.Contains(message, "killed undrained") {
		r.Error(message)
	}
}

func (t *trial) wanted() int { return int(t.demand.Load()) }

func (t *trial) between(least, most time.Duration) time.Duration {
	return (least + time.Duration(t.dice.Int64N(int64(most-least)))).Truncate(time.Second)
}

func (t *trial) at(when time.Duration, event func()) { t.events[when] = append(t.events[when], event) }

func (t *trial) demandAt(when time.Duration, demand int) {
	t.at(when, func() { t.demand.Store(int64(demand)) })
}

func (t *trial) stockAt(when time.Duration, within fakeaws.EC2Offering, machines int) {
	t.at(when, func() { t.cloud.setStock(within, machines) })
}
