package scenario

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// kindsOfPool each add an empty pool. asked rises whenever the target asks it for more.
var kindsOfPool = map[string]func(*setup, cloudtest.NodeConfig) (p virtual.Policy, asked func() int){
	"a zonal MIG": func(s *setup, node cloudtest.NodeConfig) (virtual.Policy, func() int) {
		return zonal(nil), s.addMIG(fakegce.MIGConfig{Node: node}).TargetSize
	},
	"a regional MIG": func(s *setup, node cloudtest.NodeConfig) (virtual.Policy, func() int) {
		return regional(nil), s.addMIG(fakegce.MIGConfig{Node: node, Zones: threeZones}).TargetSize
	},
	"an ASG": func(s *setup, node cloudtest.NodeConfig) (virtual.Policy, func() int) {
		group, p := s.asg(fakeaws.ASGConfig{Node: node, Zones: fourZones[:3]})
		// Taking in what AWS has launched by itself asks for nothing.
		return p, func() int { return max(0, group.Desired()-group.Capacity()) }
	},
	"instant fleets": func(s *setup, node cloudtest.NodeConfig) (virtual.Policy, func() int) {
		p := s.instant(keys{"launch_template_version": "$Latest"})
		s.aws.PublishVersion(awsRegion, "client", node)
		return p, func() int { return s.calls("CreateFleet") }
	},
}

// inEachKindOfPool plays a story on six machines.
func inEachKindOfPool(t *testing.T, node cloudtest.NodeConfig, story func(*setup)) {
	node.Class = class
	for name, add := range kindsOfPool {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				policy, _ := add(s, node)
				s.run(cooling(policy, time.Second))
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
		"it was down, and came back between two readings": func(s *setup, id string) {
			s.nomad.Partition(id)
			s.wait(2 * time.Minute)
			s.command("pause", class)
			s.command("replace", class, id)
			s.nomad.SetStatus(id, "ready")
			s.nomad.SetStatus(id, "down")
			s.command("resume", class)
		},
		"the command waited for a target": func(s *setup, id string) {
			s.Crash()
			s.send(ledger.Command{Verb: ledger.VerbReplace, Nodes: []string{id}})
			s.nomad.Partition(id)
			s.wait(5 * time.Minute)
			s.Restart()
		},
		"the group's record is lost, and the command with it is new again": func(s *setup, id string) {
			s.command("replace", class, id)
			s.nomad.Partition(id)
			s.wait(5 * time.Minute)
			s.Crash()
			require.NoError(s, os.RemoveAll(filepath.Join(s.Block()["state_dir"], "groups")))
			s.Restart()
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

func TestReplaceEndsADeadMachineWhenItIsNamedAgain(t *testing.T) {
	for _, joinTimeout := range []string{"1h", "off"} {
		t.Run(joinTimeout, func(t *testing.T) {
			play(t, func(s *setup) {
				s.addMIG(fakegce.MIGConfig{Size: 3, Node: withoutWork})
				s.run(zonal(keys{"node_join_timeout": joinTimeout}))
				named := s.nomad.Nodes()[0]
				s.command("replace", class, named.MachineID)
				s.nomad.StopClient(named.ID)
				s.wait(5 * time.Minute)
				require.True(s, s.alive(named))
				assert.Contains(s, s.command("replace", class, named.MachineID), "without a drain")
				s.within(time.Minute, "it has gone", func() bool { return !s.alive(named) })
			})
		})
	}
}

func TestReplaceRefusesAMachineWhoseNodeThePolicyDoesNotCover(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 1, Node: cloudtest.NodeConfig{Class: "other"}})
		s.run(zonal(nil))
		code, output := s.try("replace", class, s.nomad.Nodes()[0].Name)
		assert.Equal(s, 1, code)
		assert.Contains(s, output, "is not in the policy's node_class")
	})
}
