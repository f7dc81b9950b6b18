package scenario

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

func TestWaitingWorkIsServedFromZeroInOneRoundAndBackToZero(t *testing.T) {
	for name, config := range map[string]fakegce.MIGConfig{"zonal": {}, "regional": {Zones: threeZones}} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				bought := s.serve("batch", nodeSize+" idle_delay=1m", config).bought()
				s.places(oneRound,
					fakenomad.Job{ID: "short", Count: 12, RunFor: time.Minute},
					fakenomad.Job{ID: "report/dispatch-1", Namespace: "team", Count: 4, RunFor: 4 * time.Minute},
					fakenomad.Job{ID: "nightly/periodic-1", Count: 4, RunFor: time.Minute},
					fakenomad.Job{ID: "web", Type: "service", Count: 4})
				s.wait(3 * time.Minute)
				assert.Less(s, s.machines(), 6, "the nodes of the short jobs have gone")
				assert.Zero(s, s.nomad.JobStatus("web").Evicted)
				s.nomad.StopJob("web")
				s.within(4*time.Minute, "the group is empty", s.hasMachines(0))
				assert.Equal(s, 6, bought())
				assert.Equal(s, fakenomad.JobStatus{Complete: 4}, s.nomad.JobStatus("report/dispatch-1"))
			})
		})
	}
}

func TestWaitingWorkTakesMachinesOnTheirWayFirst(t *testing.T) {
	play(t, func(s *setup) {
		bought := s.serve("batch", nodeSize, sized(0)).bought()
		s.nomad.Submit(fakenomad.Job{ID: "first", Count: 5})
		s.wait(2 * interval)
		s.places(oneRound, fakenomad.Job{ID: "second", Count: 3})
		s.wait(time.Minute)
		assert.Equal(s, 2, bought())
	})
}

func TestSystemJobsTakeRoomFromNewNodesAndBuyNone(t *testing.T) {
	play(t, func(s *setup) {
		g := s.serve("batch", nodeSize+" idle_delay=30s", sized(0))
		s.nomad.Submit(fakenomad.Job{ID: "logs", Type: "system"})
		s.nomad.Submit(fakenomad.Job{ID: "too-large", Type: "system", CPU: 9000})
		s.throughout(time.Minute, "nothing is bought", s.hasMachines(0))
		s.places(oneRound, fakenomad.Job{ID: "work", Count: 12, RunFor: time.Minute})
		assert.Equal(s, 4, g.size())
		s.within(3*time.Minute, "nodes with only system jobs go", s.hasMachines(0))
	})
}

func TestAMachineThatNeverJoinsGivesNoRoomPastTheLaunchTimeout(t *testing.T) {
	play(t, func(s *setup) {
		broken := fakegce.MIGConfig{Node: cloudtest.NodeConfig{NeverJoin: true}}
		g := s.serve("batch", nodeSize, broken, func(p *virtual.Policy) { p.Target["launch_timeout"] = "2m" })
		s.nomad.Submit(fakenomad.Job{ID: "work", Count: 4})
		s.wait(30 * time.Second)
		g.SetNode(cloudtest.NodeConfig{Class: "batch", Idle: true})
		s.throughout(90*time.Second, "the machine is waited for", s.hasMachines(1))
		s.within(2*time.Minute, "another takes the work", s.placed("work"))
	})
}

func TestTheWorkOfADeadMachineIsBoughtForOnce(t *testing.T) {
	play(t, func(s *setup) {
		s.serve("batch", "", sized(2))
		s.places(time.Second, fakenomad.Job{ID: "web", Type: "service", Count: 8})
		s.wait(2 * interval)
		s.nomad.StopClient(s.nomad.Nodes()[0].ID)
		s.wait(delays.NodeDown)
		s.within(oneRound, "the lost work runs again", s.placed("web"))
		s.throughout(3*time.Minute, "one machine was enough", s.hasMachines(3))
	})
}

func TestServicesOnADrainingNodeAreBoughtForAllAtOnce(t *testing.T) {
	play(t, func(s *setup) {
		large := s.nomad.AddNode("large", cloudtest.NodeConfig{CPU: 12_000, MemoryMB: 12_288, Idle: true}, nil)
		g := s.serve("batch", nodeSize, sized(0))
		s.places(time.Second, fakenomad.Job{ID: "web", Type: "service", Count: 12})
		s.wait(interval)
		s.nomad.Drain(large, api.DrainSpec{}, nil)
		s.wait(delays.Drain + interval)
		require.Equal(s, 1, s.nomad.JobStatus("web").Queued, "Nomad asks for one at a time")
		assert.Equal(s, 3, g.size())
		s.throughout(6*time.Minute, "they stay while the services move", s.hasMachines(3))
		assert.Equal(s, 12, s.nomad.JobStatus("web").Running)
	})
}

func TestAnEmptyNodeStaysForTheIdleDelayAndRunningWorkIsNeverRepacked(t *testing.T) {
	play(t, func(s *setup) {
		s.serve("batch", "", sized(4))
		for _, n := range s.nomad.Nodes()[:3] {
			s.nomad.Place(n.ID, cloudtest.Alloc{CPU: 100})
		}
		s.throughout(5*time.Minute, "every node stays", func() bool { return s.joined() == 4 })
		s.settles(3, 90*time.Second)
	})
}

func TestIdleNodesThatWaitingWorkDoesNotFitDoNotCancelNewOnes(t *testing.T) {
	play(t, func(s *setup) {
		g := s.serve("batch", "idle_delay=1m", sized(1))
		s.wait(2 * interval)
		g.SetNode(cloudtest.NodeConfig{Class: "batch", Idle: true, CPU: 8000})
		g.Edit(func(p *virtual.Policy) { p.Min = 1 })
		s.wait(time.Minute)
		g.Update(fakegce.InstanceTemplate{MachineType: "n2d-standard-8"}, 0)
		s.places(oneRound, fakenomad.Job{ID: "large", CPU: 6000})
	})
}

func TestHeadroom(t *testing.T) {
	for headroom, want := range map[string][2]int{"2": {2, 7}, "30%": {0, 7}} {
		t.Run(headroom, func(t *testing.T) {
			play(t, func(s *setup) {
				bought := s.serve("batch", nodeSize+" idle_delay=30s headroom="+headroom, sized(0)).bought()
				s.settles(want[0], oneRound)
				s.places(oneRound, fakenomad.Job{ID: "web", Type: "service", Count: 20})
				s.settles(want[1], time.Second)
				s.nomad.StopJob("web")
				s.settles(want[0], 2*time.Minute)
				assert.Equal(s, want[1], bought())
			})
		})
	}
}

func TestNodesNeededIsInCapacityUnits(t *testing.T) {
	play(t, func(s *setup) {
		s.aws.AddASG(fakeaws.ASGConfig{
			Name: "workers", Zones: fourZones[:1], Desired: 4, Types: []fakeaws.ASGType{{Name: "m5.2xlarge", Weight: 4}},
			Node: cloudtest.NodeConfig{Class: class, Idle: true},
		})
		check := aware(nil, nil)
		check.Query = "group=batch idle_delay=30s"
		policy := s.run(checked(virtual.Policy{Driver: "aws-asg", Target: keys{"aws_asg_name": "workers"}}, check))
		s.places(oneRound, fakenomad.Job{ID: "work", Count: 12, RunFor: 2 * time.Minute})
		assert.EqualValues(s, 12, policy.Answer(0).Value)
		assert.Equal(s, 3, s.machines())
		s.within(5*time.Minute, "the group is empty", s.hasMachines(0))
	})
}

func TestAQueryWithoutAGroupCountsReadyNodes(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Node: withoutWork})
		check := virtual.Check{Strategy: "pass-through", Query: "node_class=batch idle_delay=30s"}
		s.run(checked(zonal(keys{"node_selector_strategy": "empty"}), check))
		peak := s.peak()
		s.places(2*oneRound, fakenomad.Job{ID: "work", Count: 12, RunFor: 3 * time.Minute})
		s.within(6*time.Minute, "the group is empty", s.hasMachines(0))
		s.throughout(time.Minute, "it stays empty", s.hasMachines(0))
		assert.Equal(s, 3, peak())
	})
}

func TestThePercentagesAnswerForAnEmptyPoolAndDuringADrain(t *testing.T) {
	play(t, func(s *setup) {
		watch := func(metric string) virtual.Check {
			return virtual.Check{Strategy: "target-value", Config: keys{"target": "70"}, Query: "node_class=static metric=" + metric}
		}
		s.addMIG(fakegce.MIGConfig{Node: cloudtest.NodeConfig{NeverJoin: true}})
		policy := s.run(checked(zonal(keys{"dry-run": "true"}), watch("allocated_cpu_percent"), watch("allocated_memory_percent")))
		answers := func() []virtual.Answer {
			s.wait(2 * interval)
			return []virtual.Answer{policy.Answer(0), policy.Answer(1)}
		}
		assert.Equal(s, []virtual.Answer{{Value: 0}, {Value: 0}}, answers())
		s.nomad.Submit(fakenomad.Job{ID: "work", Count: 2})
		assert.Equal(s, []virtual.Answer{{Value: 100}, {Value: 100}}, answers(), "work waits for an empty pool")
		busy := s.nomad.AddNode("busy", cloudtest.NodeConfig{Class: "static", Idle: true}, nil)
		s.nomad.AddNode("empty", cloudtest.NodeConfig{Class: "static", Idle: true}, nil)
		assert.Equal(s, []virtual.Answer{{Value: 25}, {Value: 12.5}}, answers())
		s.nomad.Drain(busy, api.DrainSpec{}, nil)
		assert.Equal(s, []virtual.Answer{{Value: 50}, {Value: 25}}, answers())
	})
}
