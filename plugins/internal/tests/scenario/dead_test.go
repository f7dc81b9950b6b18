package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

var endingDeadNodes = keys{"node_down_timeout": "10m"}

func TestAMachineWhoseNodeStaysDownIsEndedAndReplaced(t *testing.T) {
	for name, zones := range map[string][]string{"zonal": nil, "regional": threeZones} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.addMIG(fakegce.MIGConfig{Size: 6, Zones: zones})
				policy := zonal(endingDeadNodes)
				if zones != nil {
					policy = regional(endingDeadNodes)
				}
				s.run(policy)
				dead := s.nomad.Nodes()[1]
				s.nomad.StopClient(dead.ID)
				s.throughout(10*time.Minute, "it is kept", func() bool { return s.alive(dead) })
				s.within(time.Minute, "it is ended", func() bool { return !s.alive(dead) })
				s.wait(3 * time.Minute)
				s.settles(6, time.Second)
			})
		})
	}
}

func TestANodeThatWasBackBetweenTwoReadingsGetsTheWholeTimeoutAgain(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 4})
		s.run(zonal(endingDeadNodes))
		flapping := s.nomad.Nodes()[0]
		s.nomad.StopClient(flapping.ID)
		s.wait(8 * time.Minute)
		s.nomad.SetStatus(flapping.ID, "initializing")
		s.nomad.SetStatus(flapping.ID, "down")
		s.throughout(10*time.Minute, "it is kept", func() bool { return s.alive(flapping) })
		s.within(time.Minute, "it is ended", func() bool { return !s.alive(flapping) })
	})
}

func TestADisconnectedNodeIsNotDead(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 4})
		cutOff := s.nomad.Nodes()[0]
		s.nomad.Place(cutOff.ID, cloudtest.Alloc{LostAfter: 2 * time.Hour})
		s.run(zonal(endingDeadNodes))
		s.nomad.Partition(cutOff.ID)
		s.wait(time.Hour)
		assert.True(s, s.alive(cutOff))
	})
}

func TestANodeThatComesBackAtTheLastMomentKeepsItsMachine(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 4})
		s.run(zonal(endingDeadNodes))
		cutOff := s.nomad.Nodes()[0]
		s.nomad.Partition(cutOff.ID)
		s.wait(10 * time.Minute)
		s.world.Inject(cloudtest.Fault{Op: "listManagedInstances", Times: 1, Before: func(cloudtest.Call) { s.nomad.Reconnect(cutOff.ID) }})
		s.wait(5 * time.Minute)
		assert.Empty(s, s.Log.Lines("whose node stayed down"))
	})
}

func TestNodesThatWentDownTogetherAreKeptUntilTheyReturn(t *testing.T) {
	for name, meanwhile := range map[string]func(*setup){
		"nothing else":  func(*setup) {},
		"a restart":     func(s *setup) { s.Restart() },
		"a lost ledger": func(s *setup) { s.Crash(); s.blockLedger(); s.Restart() },
		"most return, and a restart": func(s *setup) {
			for _, n := range s.nodes(func(n fakenomad.Node) bool { return n.Status == "down" })[1:] {
				s.nomad.Reconnect(n.ID)
			}
			s.demand.set(11)
			s.wait(time.Minute)
			s.Restart()
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				// Three are a third of the group, and all of a zone.
				policy := s.onePerZone(3, 3, 3)
				policy.Target = merged(policy.Target, endingDeadNodes)
				s.run(policy)
				for _, m := range s.world.Machines() {
					if m.Zone == zoneB {
						s.nomad.Partition(m.NodeID)
					}
				}
				s.wait(5 * time.Minute)
				assert.Equal(s, 3, s.standing("looks_partitioned").Count)
				meanwhile(s)
				s.wait(30 * time.Minute)
				assert.Zero(s, s.calls("deleteInstances"))
			})
		})
	}
}

func TestOneDownNodeAmongDisconnectedOnesIsKept(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 4})
		nodes := s.nomad.Nodes()
		for _, n := range nodes[1:] {
			s.nomad.Place(n.ID, cloudtest.Alloc{LostAfter: 2 * time.Hour})
		}
		s.run(zonal(endingDeadNodes))
		for _, n := range nodes {
			s.nomad.Partition(n.ID)
		}
		s.wait(time.Hour)
		assert.True(s, s.alive(nodes[0]))
	})
}

func TestAShortTimeoutWaitsForTheRestOfAPartition(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 3})
		nodes := s.nomad.Nodes()
		s.run(zonal(keys{"node_down_timeout": "1m"}))
		s.nomad.Partition(nodes[0].ID)
		s.wait(2 * time.Minute)
		s.nomad.Partition(nodes[1].ID)
		s.wait(10 * time.Minute)
		assert.True(s, s.alive(nodes[0]))
	})
}
