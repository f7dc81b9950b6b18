package scenario

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

var (
	oldestFirst = keys{"node_selector_strategy": "oldest_create_index"}
	ignoreDrain = keys{"node_filter_ignore_drain": "true"}
	longBatch   = cloudtest.Alloc{Type: "batch", RunFor: 12 * time.Minute}
)

func (s *setup) alive(node fakenomad.Node) bool {
	return slices.ContainsFunc(s.world.Machines(), func(m cloudtest.Machine) bool { return m.ID == node.MachineID })
}

func TestEachVictimGoesAsSoonAsItsOwnDrainIsDone(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 5})
		slow := s.nomad.Nodes()[0]
		s.nomad.Place(slow.ID, longBatch)
		policy := s.run(zonal(merged(oldestFirst, ignoreDrain, keys{"node_drain_deadline": "1h"})))
		s.demand.set(2)
		s.within(time.Minute, "the quick two are gone", func() bool { return s.machines() == 3 })
		assert.True(s, s.alive(slow))
		assert.EqualValues(s, 2, policy.Status().Count)

		s.demand.set(1)
		s.wait(time.Minute)
		last := policy.Scales()[len(policy.Scales())-1]
		var noOp *sdk.TargetScalingNoOpError
		require.ErrorAs(s, last.Err, &noOp)
		assert.ErrorContains(s, noOp, "still draining")
		s.settles(1, 13*time.Minute)
	})
}

func TestGrowthTakesBackOurDrainsAndNoOperators(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 5, Node: cloudtest.NodeConfig{Work: []cloudtest.Alloc{longBatch}}})
		operators := s.nomad.Nodes()[4]
		s.nomad.Drain(operators.ID, api.DrainSpec{}, keys{"message": "maintenance"})
		s.run(zonal(ignoreDrain))
		s.demand.set(2)
		s.within(time.Minute, "two more drain", func() bool { return len(s.nodes(cordoned)) == 3 })

		s.demand.set(4)
		s.within(2*interval, "ours are back", func() bool { return s.joined() == 4 })
		assert.Equal(s, operators.ID, s.nodes(draining)[0].ID)
		s.wait(20 * time.Minute)
		assert.Equal(s, 5, s.machines())
		assert.Zero(s, s.world.Count(cloudtest.Match{Service: fakegce.Service, WritesOnly: true}))
	})
}

func TestARestartFinishesADrainWithOrWithoutTheLedger(t *testing.T) {
	for name, loseLedger := range map[string]bool{"kept": false, "lost": true} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.addMIG(fakegce.MIGConfig{Size: 5})
				s.run(cooling(zonal(keys{"node_purge": "true"}), time.Hour))
				s.demand.set(2)
				s.within(time.Minute, "three drain", func() bool { return len(s.nodes(draining)) == 3 })
				s.Crash()
				if loseLedger {
					require.NoError(s, os.RemoveAll(s.Block()["state_dir"]))
				}
				s.wait(5 * time.Minute)
				s.Restart()
				s.settles(2, time.Minute)
				assert.Len(s, s.nomad.Nodes(), 2)
				assert.Equal(s, 3, s.calls("node.drain"))
				assert.Zero(s, s.calls("resize"))
			})
		})
	}
}

// The metadata is as the first release wrote it, and must go on being understood.
func TestADrainOfFormat1IsFinished(t *testing.T) {
	play(t, func(s *setup) {
		victim := s.addMIG(fakegce.MIGConfig{Size: 3}).Instances()[0]
		s.nomad.Drain(victim.NodeID, api.DrainSpec{Deadline: time.Hour}, keys{
			"drained_by": "nomad-autoscaler", "capacity_format": "1", "capacity_intent": "remove",
			"capacity_group": "batch", "capacity_pool": "acme/europe-west1-b/workers",
			"capacity_member": "zones/europe-west1-b/instances/" + victim.Name, "capacity_machine": victim.MachineID,
			"capacity_was_eligible": "true", "capacity_started": "2000-01-01T00:00:00Z",
		})
		s.demand.set(2)
		s.run(zonal(nil))
		s.settles(2, time.Minute)
		assert.Zero(s, s.calls("node.drain"))
	})
}

func TestACordonAfterATakenBackDrainIsTheOperators(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 3})
		s.world.Inject(cloudtest.Fault{Op: "deleteInstances", Status: 403, Code: "forbidden"})
		s.run(cooling(zonal(oldestFirst), 24*time.Hour))
		s.demand.set(2)
		s.wait(5 * time.Minute)
		require.Equal(s, 3, s.joined(), "a termination refused for good puts the node back to work")
		assert.Len(s, s.Log.Lines("[error] removal failed", "class=permission"), 1)

		s.demand.set(3)
		s.wait(2 * time.Hour)
		s.nomad.SetEligible(s.nomad.Nodes()[0].ID, false)
		s.Restart()
		s.throughout(30*time.Minute, "the cordon stands", func() bool { return len(s.nodes(cordoned)) == 1 })
		assert.Equal(s, 1, s.calls("deleteInstances"))
	})
}

func TestAnOperatorMayCancelOurDrain(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 3})
		s.run(cooling(zonal(nil), time.Hour))
		s.demand.set(2)
		s.within(time.Minute, "one drains", func() bool { return len(s.nodes(draining)) == 1 })
		s.nomad.SetEligible(s.nodes(draining)[0].ID, true)
		s.settles(3, time.Second)
	})
}

func TestOddNodesAreNamedAndSkipped(t *testing.T) {
	play(t, func(s *setup) {
		s.nomad.AddNode("bare-metal", batch, nil)
		s.gce.AddMIG(fakegce.MIGConfig{Project: "acme", Name: "neighbour", Zone: zoneB, Size: 2, Node: batch})
		mig := s.addMIG(fakegce.MIGConfig{Size: 4})
		s.run(zonal(oldestFirst))
		s.demand.set(1)
		s.wait(5 * time.Minute)
		assert.Equal(s, 1, mig.Running())
		assert.Equal(s, 4, s.joined())
		assert.Len(s, s.Log.Lines("[warn] skipping a node", "node=bare-metal"), 1)
	})
}

func TestTheAgentsOwnNodeIsNeverDrained(t *testing.T) {
	playAlone(t, cloudtest.Config{Delays: delays}, nil, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 3})
		own := s.nomad.Nodes()[0]
		s.Setenv("NOMAD_ALLOC_ID", s.nomad.Place(own.ID, cloudtest.Alloc{}))
		lift := s.world.Inject(cloudtest.Fault{Op: "allocation.info", Status: 403})
		s.run(zonal(oldestFirst))
		s.demand.set(0)
		s.throughout(5*time.Minute, "any node might be the agent's", func() bool { return s.joined() == 3 })
		assert.Len(s, s.Log.Lines("[error]", "own node"), 1)
		lift()
		s.settles(1, 2*time.Minute)
		assert.True(s, s.alive(own))
	})
}

func TestAVictimThatIsAlreadyGoneIsASuccess(t *testing.T) {
	play(t, func(s *setup) {
		s.gce.SetBehavior(fakegce.Behavior{SkippedDeletesLowerSize: true})
		mig := s.addMIG(fakegce.MIGConfig{Size: 4})
		s.world.Inject(cloudtest.Fault{Op: "deleteInstances", Times: 1, Before: func(cloudtest.Call) { mig.Delete(mig.Instances()[0].Name) }})
		s.run(zonal(oldestFirst))
		s.demand.set(2)
		s.settles(2, 2*time.Minute)
		assert.Empty(s, s.Log.Lines("keeping a node"))
		assert.Equal(s, 2, s.calls("node.drain"))
	})
}

func TestAVictimThatIsRecreatedInMidDrainIsNotDeletedWithItsNewWork(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 3})
		s.nomad.Place(s.nomad.Nodes()[0].ID, longBatch)
		s.run(cooling(zonal(oldestFirst), time.Hour))
		s.demand.set(2)
		s.within(time.Minute, "one drains", func() bool { return len(s.nodes(draining)) == 1 })
		s.Crash()
		mig.Preempt(mig.Instances()[0].Name)
		s.wait(5 * time.Minute)
		s.Restart()
		s.settles(2, 3*time.Minute)
	})
}

func TestANodeIsPurgedOnlyOnceItsSlowMachineIsGone(t *testing.T) {
	slow := delays
	slow.Delete = 10 * time.Minute
	playWith(t, cloudtest.Config{Delays: slow}, nil, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 3})
		s.run(zonal(keys{"node_purge": "true"}))
		s.demand.set(2)
		s.wait(9 * time.Minute)
		assert.Zero(s, s.calls("node.purge"))
		assert.Equal(s, 1, s.calls("node.drain"), "a slow termination is no reason to take another")
		s.within(3*time.Minute, "it is purged", func() bool { return len(s.nomad.Nodes()) == 2 })
	})
}

func TestAnErrorOnDeleteIsNamed(t *testing.T) {
	withEachQuirk(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 2})
		mig.FailDeletions(&fakegce.InstanceError{Code: "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE", Message: "The disk is in use."})
		s.run(zonal(nil))
		s.demand.set(1)
		s.wait(10 * time.Minute)
		assert.Len(s, s.Log.Lines("[warn]", "is not being deleted", "The disk is in use"), 1)
	})
}

func TestAnEmptyNodeIsCheckedAgainUnderItsDrain(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 4, Node: cloudtest.NodeConfig{Work: []cloudtest.Alloc{{Type: "system"}}}})
		nodes := s.nomad.Nodes()
		job := cloudtest.Alloc{Type: "batch"}
		s.nomad.Place(nodes[0].ID, job)
		s.world.Inject(cloudtest.Fault{Op: "node.drain", Resource: nodes[1].ID, Times: 1, Before: func(cloudtest.Call) { s.nomad.Place(nodes[1].ID, job) }})
		s.run(zonal(keys{"node_selector_strategy": "empty_ignore_system", "node_drain_deadline": "-1s"}))
		s.demand.set(0)
		s.settles(2, 2*time.Minute)
		for _, busy := range nodes[:2] {
			node, _ := s.nomad.Node(busy.ID)
			assert.Equal(s, 1, node.Work)
		}
	})
}

func TestNomadErrorsInMidDrainStrandNothing(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 4})
		s.world.Inject(cloudtest.Fault{Op: "node.drain", Times: 1, AfterEffect: true, Drop: true})
		s.run(cooling(zonal(nil), time.Hour))
		s.demand.set(2)
		s.within(time.Minute, "two drain", func() bool { return len(s.nodes(draining)) == 2 })
		lift := s.world.Inject(cloudtest.Fault{Service: fakenomad.Service, Status: 500})
		s.throughout(5*time.Minute, "nothing goes unseen", func() bool { return s.machines() == 4 })
		lift()
		s.settles(2, time.Minute)
	})
}

var broken = cloudtest.NodeConfig{Class: class, NeverJoin: true}

func TestMachinesThatNeverJoinHoldThePolicyUpOnlyForALaunchTimeout(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 2})
		mig.SetNode(broken)
		policy := s.run(zonal(keys{"node_join_timeout": "off"}))
		s.demand.set(3)
		s.wait(9 * time.Minute)
		s.demand.set(noData)
		assert.False(s, policy.Status().Ready)
		assert.Len(s, s.Log.Lines("not ready", "yet to join"), 1)
		s.wait(2 * time.Minute)
		s.throughout(time.Hour, "ready, and the machine left alone", func() bool { return policy.Status().Ready && mig.Running() == 3 })

		mig.SetNode(batch)
		s.demand.set(5)
		s.wait(90 * time.Second)
		assert.True(s, policy.Status().Ready, "later growth does not wait for the broken one")
	})
}

func TestMachinesThatNeverJoinAreReplacedABoundedNumberOfTimes(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 1})
		mig.SetNode(broken)
		started := 0
		s.world.OnMachineStart(func(cloudtest.Machine) { started++ })
		s.run(zonal(keys{"node_join_timeout": "3m", "goal_ttl": "1h"}))
		s.demand.set(6)
		s.wait(time.Hour)
		assert.Equal(s, 4*5, started, "the first five, and three rounds of replacements")
		assert.Equal(s, 1, s.machines())
		assert.Len(s, s.Log.Lines("[warn] capacity refused", "code=NodeJoinTimeout"), 1)
		s.wait(time.Hour)
		assert.Equal(s, 4*5+1, started, "then a single probe for each goal_ttl")

		mig.SetNode(batch)
		s.settles(6, time.Hour)
	})
}

func TestAPoolWhoseMachinesNeverJoinIsPassedBy(t *testing.T) {
	play(t, func(s *setup) {
		preferred, fallback := s.twoTiers()
		preferred.SetNode(broken)
		s.run(tiered(keys{"node_join_timeout": "3m"}))
		s.demand.set(4)
		s.settles(4, 6*time.Minute)
		assert.Equal(s, 4, fallback.Running())
	})
}

func TestNoMachineIsReapedWithoutProofThatItHasNoNode(t *testing.T) {
	for name, doubt := range map[string]func(*setup, *fakegce.MIG){
		"Nomad is unreadable": func(s *setup, mig *fakegce.MIG) {
			mig.SetNode(broken)
			time.AfterFunc(time.Minute, func() { s.world.Inject(cloudtest.Fault{Service: fakenomad.Service, Drop: true}) })
		},
		"a node names no machine": func(_ *setup, mig *fakegce.MIG) {
			mig.SetNode(cloudtest.NodeConfig{Class: class, NoCloudAttributes: true})
		},
		"it joined another class": func(_ *setup, mig *fakegce.MIG) { mig.SetNode(cloudtest.NodeConfig{Class: "other"}) },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				doubt(s, s.addMIG(fakegce.MIGConfig{Size: 1}))
				s.run(zonal(keys{"node_join_timeout": "3m"}))
				s.demand.set(3)
				s.wait(30 * time.Minute)
				assert.Equal(s, 3, s.machines())
				assert.Zero(s, s.calls("deleteInstances"))
			})
		})
	}
}

func TestMachinesThatWereThereFirstAreNotReapedOnTheWordOfANomadThatKnowsNoneOfThem(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 3, Node: cloudtest.NodeConfig{NeverJoin: true}})
		s.run(zonal(keys{"node_join_timeout": "5m"}))
		s.wait(time.Hour)
		assert.Zero(s, s.calls("deleteInstances"))
	})
}

func TestNoWorkingNodeMakesWayForAMachineThatNeverJoined(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 3}).SetNode(cloudtest.NodeConfig{NeverJoin: true})
		policy := s.run(zonal(keys{"wait_for_join": "false"}))
		s.demand.set(6)
		s.wait(2 * time.Minute)
		s.demand.set(2)
		s.wait(5 * time.Minute)
		assert.Equal(s, 2, s.joined())
		scales := policy.Scales()
		assert.ErrorContains(s, scales[len(scales)-1].Err, "have not joined Nomad")
	})
}

func TestAScaleInReadsEachNodeOnlyIfItsSelectorMust(t *testing.T) {
	const nodes = 300
	for selector, most := range map[string]int{"least_busy": nodes + 100, "newest_create_index": 100, "oldest_create_index": 100} {
		t.Run(selector, func(t *testing.T) {
			playWith(t, cloudtest.Config{Delays: cloudtest.Delays{Drain: 5 * time.Second}}, nil, func(s *setup) {
				s.addMIG(fakegce.MIGConfig{Size: nodes})
				s.run(zonal(keys{"node_selector_strategy": selector}))
				s.world.ResetCalls()
				s.demand.set(nodes - 10)
				s.wait(3 * interval)
				assert.Equal(s, nodes-10, s.machines())
				assert.LessOrEqual(s, s.world.Count(cloudtest.Match{Service: fakenomad.Service}), most)
			})
		})
	}
}
