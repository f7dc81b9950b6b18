package scenario

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// In these stories the world itself fails the test if a machine ends with work on it.

func emptied(n fakenomad.Node) bool { return cordoned(n) && !n.Draining && n.Work == 0 }

// machinesUnder gives how many machines the group's condition of that kind concerns.
func (s *setup) machinesUnder(kind string) int {
	conditions := s.record(class).Conditions
	if i := slices.IndexFunc(conditions, func(c ledger.Condition) bool { return c.Kind == kind }); i >= 0 {
		return conditions[i].Count
	}
	return 0
}

// drainOldest scales a group of three in by one, and gives the node as its drain begins.
func (s *setup) drainOldest(node cloudtest.NodeConfig, extra keys) fakenomad.Node {
	s.addMIG(fakegce.MIGConfig{Size: 3, Node: node})
	s.run(cooling(zonal(merged(oldestFirst, extra)), 24*time.Hour))
	s.demand.set(2)
	s.within(time.Minute, "one drains", func() bool { return len(s.nodes(draining)) == 1 })
	return s.nodes(draining)[0]
}

// onceEmptied runs act inside the first matching cloud call that finds that
// many nodes drained and empty, and gives it those nodes.
func (s *setup) onceEmptied(count int, call cloudtest.Fault, act func([]fakenomad.Node)) {
	var once sync.Once
	call.Before = func(cloudtest.Call) {
		if nodes := s.nodes(func(n fakenomad.Node) bool { return emptied(n) && s.alive(n) }); len(nodes) == count {
			once.Do(func() { act(nodes) })
		}
	}
	s.world.Inject(call)
}

func TestANodePutBackToWorkWhileOtherPoolsDeleteIsKept(t *testing.T) {
	play(t, func(s *setup) {
		target := keys{"project": "acme", "zone": zoneB}
		for i := range 6 {
			s.addMIG(fakegce.MIGConfig{Name: fmt.Sprint("mig-", i), Size: 2})
			target[fmt.Sprint("pool_", i)] = fmt.Sprint("mig_name=mig-", i)
		}
		s.world.Inject(cloudtest.Fault{Service: fakegce.Service, Delay: 700 * time.Millisecond})
		s.onceEmptied(2, cloudtest.Fault{Op: "deleteInstances"}, func(nodes []fakenomad.Node) {
			s.nomad.SetEligible(slices.MaxFunc(nodes, func(a, b fakenomad.Node) int { return strings.Compare(a.Name, b.Name) }).ID, true)
		})
		s.run(cooling(virtual.Policy{Driver: "gce-mig", Target: target}, time.Hour))
		s.wait(time.Minute)
		s.demand.set(6)
		s.settles(7, 3*time.Minute)
	})
}

func TestANodePutBackToWorkLaterInAnASGsBatchIsKept(t *testing.T) {
	for name, zones := range map[string][]string{"one zone": fourZones[:1], "zones to keep even": fourZones[:3]} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				group, policy := s.asg(fakeaws.ASGConfig{Desired: 12, Zones: zones})
				terminate := cloudtest.Fault{Op: "TerminateInstanceInAutoScalingGroup", Delay: 200 * time.Millisecond, AfterEffect: true}
				s.world.Inject(terminate)
				// The call under way ends one of these, and which is not known.
				terminate.Delay = 0
				s.onceEmptied(4, terminate, func([]fakenomad.Node) {
					time.AfterFunc(100*time.Millisecond, func() {
						s.nomad.SetEligible(s.nodes(func(n fakenomad.Node) bool { return emptied(n) && s.alive(n) })[0].ID, true)
					})
				})
				s.run(cooling(policy, time.Hour))
				s.demand.set(3)
				s.settles(4, 5*time.Minute)
				assert.Equal(s, 4, group.Desired())
				assert.Equal(s, 1, s.machinesUnder("kept_at_last_look"))
				assert.Empty(s, s.Log.Lines("removal failed"))
				assert.Len(s, s.Log.Lines("terminating drained machine"), 8)
				s.wait(10 * time.Minute)
				assert.Zero(s, s.machinesUnder("kept_at_last_look"))
			})
		})
	}
}

func TestWhatIsLeftOfAnEvenSetIsNotDeletedUnevenly(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 9, Zones: threeZones})
		s.run(cooling(regional(nil), time.Hour))
		s.onceEmptied(6, cloudtest.Fault{Service: fakegce.Service}, func([]fakenomad.Node) {
			for _, m := range s.world.Machines() {
				if m.Zone == zoneB {
					s.nomad.SetEligible(m.NodeID, true)
				}
			}
		})
		s.demand.set(3)
		s.settles(7, 5*time.Minute)
		assert.Equal(s, []int{3, 2, 2}, s.perZone(threeZones...))
	})
}

func TestAMachineThatJoinsAsItsTimeRunsOutIsKept(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 1}).SetNode(broken)
		s.run(zonal(keys{"node_join_timeout": "3m"}))
		s.demand.set(2)
		s.within(time.Minute, "it has started", func() bool { return s.machines() == 2 })
		late := s.world.Machines()[1]
		var join sync.Once
		s.world.Inject(cloudtest.Fault{Op: "listManagedInstances", Before: func(cloudtest.Call) {
			if time.Since(late.Started) >= 3*time.Minute {
				join.Do(func() { s.nomad.AddNode(late.Name, batch, late.Attributes) })
			}
		}})
		s.wait(10 * time.Minute)
		assert.Zero(s, s.calls("deleteInstances"))
		assert.Equal(s, 1, s.machinesUnder("kept_at_last_look"))
	})
}

func TestNothingIsEndedWhileTheLastLookFails(t *testing.T) {
	play(t, func(s *setup) {
		_, policy := s.asg(fakeaws.ASGConfig{Desired: 5})
		s.world.Inject(cloudtest.Fault{Op: "TerminateInstanceInAutoScalingGroup", Times: 1, Before: func(cloudtest.Call) {
			time.AfterFunc(5*time.Minute, s.world.Inject(cloudtest.Fault{Service: fakenomad.Service, Status: 500}))
		}})
		s.run(cooling(policy, time.Hour))
		s.demand.set(2)
		s.wait(5 * time.Minute)
		assert.Equal(s, 4, s.machines())
		s.settles(2, 2*time.Minute)
	})
}

func TestAClientThatComesBackUnderANewIDInMidDrainKeepsItsMachine(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 3})
		s.run(cooling(zonal(keys{"node_selector_strategy": "newest_create_index"}), 10*time.Minute))
		s.demand.set(2)
		s.within(time.Minute, "one drains", func() bool { return len(s.nodes(draining)) == 1 })
		victim := s.nodes(draining)[0]
		s.nomad.Reregister(victim.ID)
		s.settles(3, time.Second)
		assert.Equal(s, 1, s.machinesUnder("kept_at_last_look"))

		s.settles(2, 10*time.Minute)
		assert.False(s, s.alive(victim), "its dead first node does not shield it from the next scale-in")
	})
}

func TestASecondClientOfAnotherClassKeepsItsMachine(t *testing.T) {
	play(t, func(s *setup) {
		s.onceEmptied(1, cloudtest.Fault{Service: fakegce.Service}, func(nodes []fakenomad.Node) {
			s.nomad.AddClient(nodes[0].ID, "second", cloudtest.NodeConfig{Class: "other"})
		})
		s.drainOldest(batch, keys{"node_join_timeout": "off"})
		s.settles(3, 2*time.Minute)
	})
}

func TestAVictimThatFallsSilentIsKeptUntilItsWorkIsSeenToEnd(t *testing.T) {
	for name, work := range map[string]cloudtest.Alloc{
		"lost":    {KillTimeout: time.Minute},
		"unknown": {KillTimeout: time.Minute, LostAfter: 24 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				victim := s.drainOldest(cloudtest.NodeConfig{Work: []cloudtest.Alloc{work}}, nil)
				s.nomad.Partition(victim.ID)
				s.wait(20 * time.Minute)
				s.Restart()
				s.wait(20 * time.Minute)
				require.True(s, s.alive(victim))
				assert.Equal(s, 1, s.machinesUnder("kept_at_last_look"))

				s.nomad.Reconnect(victim.ID)
				s.settles(2, 3*time.Minute)
			})
		})
	}
}

func TestAPurgedJobGetsItsTimeToStop(t *testing.T) {
	for _, version := range []fakenomad.Version{fakenomad.Version16, fakenomad.Version111} {
		t.Run(string(version)+" in mid-drain", func(t *testing.T) {
			play(t, func(s *setup) {
				s.nomad.SetVersion(version)
				victim := s.drainOldest(cloudtest.NodeConfig{Work: []cloudtest.Alloc{{KillTimeout: 5 * time.Minute}}}, nil)
				s.nomad.PurgeJobs(victim.ID)
				s.settles(2, 8*time.Minute)
			})
		})
		t.Run(string(version)+" just before the scale-in", func(t *testing.T) {
			play(t, func(s *setup) {
				s.nomad.SetVersion(version)
				s.addMIG(fakegce.MIGConfig{Size: 3, Node: cloudtest.NodeConfig{Work: []cloudtest.Alloc{{KillTimeout: time.Minute}}}})
				s.run(zonal(nil))
				s.nomad.PurgeJobs(s.nomad.Nodes()[0].ID)
				s.demand.set(2)
				s.settles(2, 2*time.Minute)
			})
		})
	}
}

func TestAJobThatIsPurgedBeforeNomadNoticesAPartitionStillRuns(t *testing.T) {
	slow := delays
	slow.NodeDown = 30 * time.Second
	playWith(t, cloudtest.Config{Delays: slow}, nil, func(s *setup) {
		victim := s.drainOldest(cloudtest.NodeConfig{Work: []cloudtest.Alloc{{KillTimeout: time.Second}}}, nil)
		s.nomad.Partition(victim.ID)
		s.nomad.PurgeJobs(victim.ID)
		s.wait(10 * time.Minute)
		assert.True(s, s.alive(victim))
	})
}

func TestAClientThatDrainsItselfDoesNotDerailItsRemoval(t *testing.T) {
	polite := cloudtest.NodeConfig{DrainOnShutdown: time.Hour}
	t.Run("as its machine ends", func(t *testing.T) {
		slow := delays
		slow.Delete = time.Minute
		playWith(t, cloudtest.Config{Delays: slow}, nil, func(s *setup) {
			s.drainOldest(polite, keys{"node_purge": "true", "node_join_timeout": "off"})
			s.settles(2, time.Minute)
			assert.Len(s, s.nomad.Nodes(), 2)
			assert.Empty(s, s.Log.Lines("keeping a node"))
		})
	})
	t.Run("as it restarts in mid-drain", func(t *testing.T) {
		play(t, func(s *setup) {
			s.nomad.RestartClient(s.drainOldest(polite, nil).ID)
			s.settles(2, 2*time.Minute)
			assert.Empty(s, s.Log.Lines("keeping a node"))
		})
	})
}

// Before 1.11 Nomad will not show a workload identity its own policies.
func TestWorkThatAWorkloadIdentityCannotSeeIsLeftToNomadsOwnDrain(t *testing.T) {
	play(t, func(s *setup) {
		s.nomad.SetVersion(fakenomad.Version16)
		s.world.Inject(cloudtest.Fault{Op: "acl", Status: 500})
		hidden := cloudtest.Alloc{Hidden: true, KillTimeout: 30 * time.Second}
		hiddenBatch := cloudtest.Alloc{Hidden: true, Type: "batch", RunFor: 40 * time.Minute}
		s.addMIG(fakegce.MIGConfig{Size: 3, Node: cloudtest.NodeConfig{Work: []cloudtest.Alloc{hidden}}})
		s.nomad.Place(s.nomad.Nodes()[0].ID, hiddenBatch)
		s.run(zonal(oldestFirst))
		s.demand.set(1)
		s.within(2*time.Minute, "the one with a service is gone", func() bool { return s.machines() == 2 })
		s.settles(1, time.Hour)
		assert.Empty(s, s.nomad.StoppedBatch())
	})
}

func TestADrainWithNoDeadlineThatNomadOverlooksStillEnds(t *testing.T) {
	play(t, func(s *setup) {
		s.nomad.SetVersion(fakenomad.Version16)
		s.nomad.PurgeJobs(s.drainOldest(batch, keys{"node_drain_deadline": "0s"}).ID)
		s.settles(2, 2*time.Minute)
	})
}

func TestNomadsDenialOfALastLookIsNotTakenForTheClouds(t *testing.T) {
	play(t, func(s *setup) {
		_, policy := s.asg(fakeaws.ASGConfig{Desired: 5})
		s.world.Inject(cloudtest.Fault{Op: "TerminateInstanceInAutoScalingGroup", Times: 1, Before: func(cloudtest.Call) {
			s.world.Inject(cloudtest.Fault{Service: fakenomad.Service, Status: 403, Message: "Permission denied", Times: 1})
		}})
		s.run(cooling(policy, time.Hour))
		s.demand.set(2)
		s.settles(2, 3*time.Minute)
		assert.Empty(s, s.Log.Lines("class=permission"))
	})
}

func TestWorkThatIsPlacedAndPurgedAsTheDrainBeginsGetsItsTimeToStop(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 2, Node: cloudtest.NodeConfig{Idle: true}})
		victim := s.nomad.Nodes()[0]
		s.world.Inject(cloudtest.Fault{Op: "node.drain", Times: 1, Before: func(cloudtest.Call) {
			s.nomad.Place(victim.ID, cloudtest.Alloc{KillTimeout: 40 * time.Second})
			s.nomad.PurgeJobs(victim.ID)
		}})
		s.run(zonal(oldestFirst))
		s.demand.set(1)
		s.settles(1, 3*time.Minute)
	})
}
