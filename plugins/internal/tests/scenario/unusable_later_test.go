package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

// These stories are about what happens later to a group with machines that it
// does not count. A policy with no data stands for one that is content.

func (s *setup) drainsNothing(span time.Duration) {
	s.Helper()
	s.throughout(span, "no node is drained", func() bool { return len(s.nodes(draining)) == 0 })
}

func TestCordoningOneNodeAfterAnotherLaunchesNothing(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 4})
		s.demand.set(noData)
		s.run(zonal(nil))
		peak := s.peak()
		for _, m := range s.world.Machines() {
			s.nomad.SetEligible(m.NodeID, false)
			s.wait(time.Minute)
			s.nomad.SetEligible(m.NodeID, true)
		}
		s.settles(4, time.Minute)
		assert.Equal(s, 4, peak())
	})
}

func TestTheSurgeOfARolloutBesideACordonedMachineIsNoSurplus(t *testing.T) {
	play(t, func(s *setup) {
		group := s.addMIG(fakegce.MIGConfig{Size: 6})
		policy := s.run(zonal(nil))
		s.nomad.SetEligible(s.world.Machines()[5].NodeID, false)
		s.runs(6, 7, 3*time.Minute)
		s.demand.set(noData)

		group.Update(fakegce.InstanceTemplate{MachineType: "e2-standard-4"}, 1)
		// The cordoned machine's turn comes after those of five others.
		s.throughout(5*delays.Create, "the surge is not counted", func() bool { return policy.Status().Count == 6 })
	})
}

func TestADeadMachineThatTheCloudRecreatesIsNoSurplus(t *testing.T) {
	for name, meanwhile := range map[string]func(*setup, *fakegce.MIG){
		"hours later":     func(s *setup, _ *fakegce.MIG) { s.wait(40 * time.Minute) },
		"after a restart": func(s *setup, _ *fakegce.MIG) { s.Restart() },
		"after a resize":  func(_ *setup, group *fakegce.MIG) { group.Resize(5) },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				group := s.addMIG(fakegce.MIGConfig{Size: 4})
				s.demand.set(noData)
				policy := zonal(nil)
				policy.Interval = 30 * time.Second
				s.run(policy)
				dead := s.world.Machines()[0]
				s.nomad.Partition(dead.NodeID)
				s.wait(3 * time.Minute)
				meanwhile(s, group)
				s.wait(2 * time.Minute)

				size := group.TargetSize()
				group.Preempt(dead.Name)
				s.drainsNothing(5 * time.Minute)
				assert.Equal(s, size, s.joined())
			})
		})
	}
}

func TestEndingAMachineThatThePolicyDidWithoutLaunchesNothing(t *testing.T) {
	play(t, func(s *setup) {
		group := s.addMIG(fakegce.MIGConfig{Size: 2})
		policy := zonal(nil)
		policy.Interval = 30 * time.Second
		s.run(policy)
		group.SetNode(cloudtest.NodeConfig{NeverJoin: true})
		s.demand.set(4)
		s.wait(time.Minute)
		group.SetNode(batch)
		s.demand.set(noData)

		s.wait(65 * time.Minute)
		s.settles(2, time.Minute)
	})
}

func TestMachinesThatNeverJoinedAreRememberedOverARestart(t *testing.T) {
	for name, c := range map[string]struct {
		restartAfter time.Duration
		unidentified bool
		machines     int
	}{
		"while they might still join":                  {2 * time.Minute, false, 4},
		"once they were made up":                       {15 * time.Minute, false, 4},
		"beside a node that may be on any one of them": {15 * time.Minute, true, 6},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				group := s.addMIG(fakegce.MIGConfig{Size: 2})
				policy := zonal(nil)
				policy.Interval = 30 * time.Second
				running := s.run(policy)
				group.SetNode(cloudtest.NodeConfig{NeverJoin: true})
				s.demand.set(4)
				s.wait(time.Minute)
				group.SetNode(batch)
				s.wait(c.restartAfter)

				s.Crash()
				if c.unidentified {
					s.nomad.AddNode("unknown", cloudtest.NodeConfig{Class: "other"}, nil)
				}
				s.Restart()
				s.wait(time.Minute)
				assert.EqualValues(s, 4, running.Status().Count)
				s.wait(61 * time.Minute)
				assert.Equal(s, []int{4, c.machines}, []int{s.joined(), s.machines()})
			})
		})
	}
}

func TestTheDefaultJoinTimeoutEndsOurOwnInstanceAfterARestart(t *testing.T) {
	play(t, func(s *setup) {
		policy := s.instant(keys{"launch_template_name": "broken"})
		policy.Interval = time.Minute
		s.aws.AddLaunchTemplate(fakeaws.LaunchTemplate{Region: awsRegion, Name: "broken", Node: elsewhere})
		s.taggedInstances(1, batch)
		s.demand.set(2)
		s.run(policy)
		s.wait(5 * time.Minute)
		assert.Equal(s, 2, s.machines())
		s.demand.set(noData)

		s.Restart()
		s.wait(62 * time.Minute)
		s.settles(1, time.Minute)
	})
}

func TestDeadNodesLeaveTheCountOfAPoolThatIsUnreadSinceARestart(t *testing.T) {
	play(t, func(s *setup) {
		_, fallback := s.twoTiers()
		policy := s.run(tiered(nil))
		s.demand.set(3)
		s.settles(3, 2*time.Minute)
		machines := s.world.Machines()
		lift := s.world.Inject(cloudtest.Fault{Service: fakegce.Service, Resource: "preferred", Status: 503})
		s.Restart()
		s.runs(3, 3, time.Minute)

		for _, m := range machines[:2] {
			s.nomad.Partition(m.NodeID)
		}
		s.runs(3, 5, 4*time.Minute)
		assert.Equal(s, 2, fallback.Running())

		lift()
		s.runs(3, 5, time.Minute)
		assert.EqualValues(s, 3, policy.Status().Count)
		for _, m := range machines[:2] {
			s.nomad.Reconnect(m.NodeID)
		}
		s.settles(3, 3*time.Minute)
	})
}

func TestAChainPassesByAMemberWhoseCordonedMachinesFillItsCap(t *testing.T) {
	play(t, func(s *setup) {
		c := s.chain(s.demand.get, nil)
		s.demand.set(8)
		c.reaches(8, 0, 2*time.Minute)
		for _, n := range s.nodes(func(fakenomad.Node) bool { return true }) {
			s.nomad.SetEligible(n.ID, false)
		}
		s.demand.set(4)
		s.within(5*time.Minute, "the demand is covered", func() bool { return s.joined() == 4 })
		s.throughout(3*time.Minute, "it stays covered", func() bool { return s.joined() == 4 })
	})
}
