package scenario

import (
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

var controlSeeds = flag.Uint64("control-seeds", 5, "how many seeds of random commands to play in each kind of pool")

// The fakes fail the test if a machine with work is ended.
func TestRandomCommandsHarmNoWorkAndLeaveTheGroupAtItsDemand(t *testing.T) {
	for name, add := range kindsOfPool {
		for seed := range *controlSeeds {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				playWith(t, cloudtest.Config{Seed: seed, Delays: delays}, nil, func(s *setup) {
					policy, asked := add(s, batch)
					o := &randomOperator{setup: s, random: rand.New(rand.NewPCG(seed, uint64(crc32.ChecksumIEEE([]byte(name))))), asked: asked}
					s.demand.set(4)
					s.run(cooling(policy, time.Second))
					s.wait(time.Minute)
					for range 25 {
						o.act()
						o.watch(time.Duration(1+o.random.IntN(1<<(2+o.random.IntN(7)))) * time.Second)
					}
					o.mend()
					o.command("resume", class)
					s.wait(time.Minute)
					o.command("retry", class)
					// AWS evens out its zones in steps, so one look is not enough.
					restless := time.Now()
					s.within(30*time.Minute, "the group rests at its demand", func() bool {
						if n := int(s.demand.get()); s.joined() != n || s.machines() != n {
							restless = time.Now()
						}
						return time.Since(restless) > 3*time.Minute
					})
					require.Zero(s, s.record(class).Replacement)
				})
			})
		}
	}
}

type randomOperator struct {
	*setup
	random *rand.Rand
	asked  func() int
	// pausedAt is zero unless the last word was a pause.
	pausedAt time.Time
	cutOff   []string
}

func (o *randomOperator) act() {
	// Naming a node that is cut off would be choosing to lose its work.
	well := o.nodes(func(n fakenomad.Node) bool { return n.Status == "ready" && !slices.Contains(o.cutOff, n.ID) })
	var node string
	if len(well) > 0 {
		node = well[o.random.IntN(len(well))].ID
	}
	did := func(what ...any) { o.Logf("%s %v", time.Now().Format(time.TimeOnly), what) }
	switch choice := o.random.IntN(14); {
	case choice < 2:
		did("pause")
		if o.send(ledger.Command{Verb: ledger.VerbPause}); o.pausedAt.IsZero() {
			o.pausedAt = time.Now()
		}
	case choice < 4:
		did("resume")
		o.send(ledger.Command{Verb: ledger.VerbResume})
		o.pausedAt = time.Time{}
	case choice < 5:
		did("retry")
		o.send(ledger.Command{Verb: ledger.VerbRetry})
	case choice < 7 && node != "":
		did("replace", node)
		o.send(ledger.Command{Verb: ledger.VerbReplace, Nodes: []string{node}})
	case choice < 10:
		o.demand.set(float64(1 + o.random.IntN(7)))
		did("demand", o.demand.get())
	case choice < 11:
		did("restart")
		o.Restart()
	case choice < 12:
		zone := o.random.IntN(3)
		did("no stock in zone", zone)
		o.stock(zone, 0)
	case choice < 13 && node != "":
		did("partition", node)
		o.nomad.Partition(node)
		o.cutOff = append(o.cutOff, node)
	default:
		did("mend")
		o.mend()
	}
}

func (o *randomOperator) stock(zone, left int) {
	o.gce.SetStock(threeZones[zone], machineType, false, left)
	o.aws.SetStock(fakeaws.EC2Offering{Zone: fourZones[zone]}, left)
}

func (o *randomOperator) mend() {
	for zone := range threeZones {
		o.stock(zone, -1)
	}
	for _, node := range o.cutOff {
		o.nomad.Reconnect(node)
	}
	o.cutOff = nil
}

// watch lets time pass, and sees that a group which has had time to pause does nothing.
func (o *randomOperator) watch(span time.Duration) {
	for end := time.Now().Add(span); time.Now().Before(end); {
		paused := !o.pausedAt.IsZero() && time.Since(o.pausedAt) > interval
		asked, machines, inService := o.asked(), o.world.Machines(), o.nodes(func(n fakenomad.Node) bool { return n.Eligible })
		if o.wait(min(time.Until(end), 5*time.Second)); !paused {
			continue
		}
		require.LessOrEqual(o, o.asked(), asked, "a paused group launched")
		for _, m := range machines {
			require.True(o, o.alive(fakenomad.Node{MachineID: m.ID}), "a paused group ended %s", m.ID)
		}
		for _, before := range inService {
			n, _ := o.nomad.Node(before.ID)
			require.True(o, n.Eligible, "a paused group drained %s", n.Name)
		}
	}
}
