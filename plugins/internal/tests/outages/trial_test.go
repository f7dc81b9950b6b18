//go:build bench

package outages

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

const (
	region = "us-east-1"
	class  = "batch"
	vCPUs  = 2

	// interval is how often any contender but the floor learns the demand.
	interval = 10 * time.Second
	// Every trial ends with a return to the baseline, late enough for the
	// longest back-off to have ended.
	demandFalls, trialLength = 42 * time.Minute, 45 * time.Minute
)

var (
	zones  = []string{region + "a", region + "b", region + "c"}
	types  = []string{"m5.large", "m6i.large"}
	batch  = cloudtest.NodeConfig{Class: class}
	delays = cloudtest.Delays{Create: 20 * time.Second, Join: 70 * time.Second, Drain: 20 * time.Second, AllocStop: 5 * time.Second}
)

// contender scales the cluster from when it starts until the trial's context ends.
type contender struct {
	name  string
	start func(*trial)
}

// trial is one contender in one scenario.
type trial struct {
	*testing.T
	seed    uint64
	dice    *rand.Rand
	markets []fakeaws.Market
	world   *cloudtest.World
	aws     *fakeaws.AWS
	demand  atomic.Int64
	events  map[time.Duration][]func()
}

// score is in node-minutes and calls to EC2.
type score struct {
	unmet, surplus, writes, reads float64
}

func (s *score) add(other score, weight float64) {
	s.unmet += weight * other.unmet
	s.surplus += weight * other.surplus
	s.writes += weight * other.writes
	s.reads += weight * other.reads
}

// sample is the cluster in one second.
type sample struct{ demand, joined int }

func play(t *testing.T, s scenario, c contender, seed uint64) (result score, samples []sample) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTrial(t, s.markets, seed)
		s.script(tr)
		tr.demandAt(demandFalls, baseline)
		c.start(tr)
		// Events come just ahead of a whole second, and so of the floor's next look.
		time.Sleep(time.Second - time.Millisecond)
		for now := time.Second; now <= trialLength; now += time.Second {
			for _, event := range tr.events[now] {
				event()
			}
			demand, joined := tr.wanted(), fakenomad.In(tr.world).Schedulable(class)
			samples = append(samples, sample{demand, joined})
			result.add(score{unmet: float64(max(0, demand-joined)), surplus: float64(max(0, len(tr.aws.Instances())-demand))}, time.Second.Minutes())
			time.Sleep(time.Second)
		}
		result.writes = float64(tr.world.Count(cloudtest.Match{Service: fakeaws.ServiceEC2, WritesOnly: true}))
		result.reads = float64(tr.world.Count(cloudtest.Match{Service: fakeaws.ServiceEC2})) - result.writes
	})
	return result, samples
}

func newTrial(t *testing.T, markets []fakeaws.Market, seed uint64) *trial {
	world := cloudtest.New(t, cloudtest.Config{Seed: seed, Delays: delays})
	tr := &trial{
		T: t, seed: seed, dice: rand.New(rand.NewPCG(seed, 1)), markets: markets,
		world: world, aws: fakeaws.In(world), events: map[time.Duration][]func(){},
	}
	tr.demand.Store(baseline)
	tr.aws.AddLaunchTemplate(fakeaws.LaunchTemplate{Region: region, Name: class, Node: batch})
	for _, zone := range zones {
		tr.aws.AddSubnet(subnet(zone), zone)
		tr.aws.AddInstances(baseline/len(zones), fakeaws.EC2Instance{
			Type: types[0], Subnet: subnet(zone), Market: markets[0],
			Tags: map[string]string{"nomad-autoscaler-capacity:group": class, "nomad-autoscaler-capacity:pool": string(markets[0])},
		}, batch)
	}
	return tr
}

func subnet(zone string) string { return "subnet-" + zone }

func (t *trial) wanted() int { return int(t.demand.Load()) }

func (t *trial) between(least, most time.Duration) time.Duration {
	return (least + time.Duration(t.dice.Int64N(int64(most-least)))).Truncate(time.Second)
}

func (t *trial) at(when time.Duration, event func()) { t.events[when] = append(t.events[when], event) }

func (t *trial) demandAt(when time.Duration, demand int) {
	t.at(when, func() { t.demand.Store(int64(demand)) })
}

func (t *trial) dry(within fakeaws.EC2Offering) {
	t.aws.SetStock(within, 0)
	for _, instance := range t.aws.Instances() {
		if instance.Zone == within.Zone && instance.Market == within.Market {
			t.aws.Interrupt(instance.ID)
		}
	}
}
