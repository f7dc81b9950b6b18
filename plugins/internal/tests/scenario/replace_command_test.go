package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

// inEachKindOfPool plays a story on six machines that a cooldown keeps the policy from resizing.
func inEachKindOfPool(t *testing.T, node cloudtest.NodeConfig, story func(*setup)) {
	node.Class = class
	for name, add := range map[string]func(*setup) virtual.Policy{
		"a zonal MIG": func(s *setup) virtual.Policy { s.addMIG(fakegce.MIGConfig{Node: node}); return zonal(nil) },
		"a regional MIG": func(s *setup) virtual.Policy {
			s.addMIG(fakegce.MIGConfig{Node: node, Zones: threeZones})
			return regional(nil)
		},
		"an ASG": func(s *setup) virtual.Policy {
			_, p := s.asg(fakeaws.ASGConfig{Node: node, Zones: fourZones[:3]})
			return p
		},
		"instant fleets": func(s *setup) virtual.Policy {
			p := s.instant(keys{"launch_template_version": "$Latest"})
			s.aws.PublishVersion(awsRegion, "client", node)
			return p
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.run(cooling(add(s), time.Second))
				s.demand.set(6)
				s.settles(6, 2*time.Minute)
				story(s)
			})
		})
	}
}

func TestReplaceEndsTheNamedMachinesAndNoOthers(t *testing.T) {
	inEachKindOfPool(t, batch, func(s *setup) {
		nodes := s.nomad.Nodes()
		assert.Contains(s, s.command("replace", class, nodes[1].ID[:8]+", "+nodes[2].MachineID, nodes[4].Name), "3 machines will be replaced")
		s.wait(20 * time.Second)
		s.Restart()
		s.throughout(15*time.Minute, "the demand is covered, with one machine ahead at most", func() bool {
			return s.joined() >= 5 && s.joined() <= 7
		})
		s.settles(6, time.Second)
		for i, n := range nodes {
			assert.Equal(s, i != 1 && i != 2 && i != 4, s.alive(n), "node %d", i)
		}
		assert.Equal(s, "steady", s.state().State)
	})
}

func TestReplaceNeedsNoLaunchFirstForAMachineThatHasLeftTheCount(t *testing.T) {
	for answer, spoil := range map[string]func(s *setup, nodeID string){
		"will be drained and ended": func(s *setup, id string) { s.nomad.SetEligible(id, false) },
		"ended without a drain":     func(s *setup, id string) { s.nomad.SetStatus(id, "down") },
	} {
		t.Run(answer, func(t *testing.T) {
			inEachKindOfPool(t, withoutWork, func(s *setup) {
				spoilt := s.nomad.Nodes()[0]
				spoil(s, spoilt.ID)
				s.runs(6, 7, 5*time.Minute)
				assert.Contains(s, s.command("replace", class, spoilt.Name), answer)
				s.within(time.Minute, "it has gone", func() bool { return !s.alive(spoilt) })
				s.settles(6, 5*time.Minute)
			})
		})
	}
}

func TestReplaceEndsAMachineThatNeverJoined(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 1, Node: broken})
		s.run(zonal(nil))
		useless := s.world.Machines()[0]
		mig.SetNode(batch)
		s.wait(15 * time.Minute)
		assert.Contains(s, s.command("replace", class, useless.Name), "without a drain")
		s.settles(1, 3*time.Minute)
	})
}

// Nobody chose to lose its work, which may well run on.
func TestANamedMachineThatIsCutOffBeforeItsTurnIsKept(t *testing.T) {
	for name, story := range map[string]func(s *setup, nodeID string){
		"it was well when it was named": func(s *setup, id string) {
			s.command("replace", class, id)
			s.nomad.Partition(id)
		},
		"it was down, and came back first": func(s *setup, id string) {
			s.nomad.Partition(id)
			s.wait(2 * time.Minute)
			s.command("pause", class)
			s.command("replace", class, id)
			s.nomad.Reconnect(id)
			s.wait(time.Minute)
			s.nomad.Partition(id)
			s.wait(2 * time.Minute)
			s.command("resume", class)
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.addMIG(fakegce.MIGConfig{Size: 3})
				s.run(zonal(nil))
				named := s.nomad.Nodes()[0]
				story(s, named.ID)
				s.throughout(time.Hour, "it runs on", func() bool { return s.alive(named) })
				assert.Equal(s, 1, s.standing("replace_waits").Count)
				s.nomad.Reconnect(named.ID)
				s.within(5*time.Minute, "it is drained and ended", func() bool { return !s.alive(named) })
			})
		})
	}
}

func TestCancellingItsDrainTakesAReplaceBack(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 3})
		s.run(zonal(nil))
		named := s.nomad.Nodes()[0]
		s.command("replace", class, named.ID)
		s.within(2*time.Minute, "it drains", func() bool { return len(s.nodes(draining)) == 1 })
		require.Equal(s, named.ID, s.nodes(draining)[0].ID)
		s.wait(3 * time.Second)
		s.nomad.CancelDrain(named.ID)
		s.nomad.SetEligible(named.ID, true)
		s.wait(time.Minute)
		launched := s.launches()
		s.wait(2 * time.Hour)
		assert.Zero(s, *launched)
	})
}
