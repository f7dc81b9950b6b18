package scenario

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

func TestAPauseOutlastsARestart(t *testing.T) {
	inEachLedger(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 3})
		s.run(zonal(nil))
		s.send(ledger.Command{Verb: ledger.VerbPause})
		s.wait(interval)
		for _, demand := range []float64{8, 1} {
			s.demand.set(demand)
			s.Restart()
			s.wait(10 * time.Minute)
		}
		assert.Zero(s, s.computeWrites()+s.calls("node.drain"))

		s.demand.set(5)
		s.send(ledger.Command{Verb: ledger.VerbResume})
		s.settles(5, 70*time.Second)
	})
}

func TestAPauseOutlastsItsLedger(t *testing.T) {
	for name, lose := range map[string]func(*setup){
		"unreachable": func(s *setup) { s.blockLedger() },
		"wiped":       func(s *setup) { require.NoError(s, os.RemoveAll(s.Block()["state_dir"])) },
		"without the controls, and then a retry and a restart": func(s *setup) {
			require.NoError(s, os.RemoveAll(filepath.Join(s.Block()["state_dir"], "durable", "controls")))
			s.command("retry", class)
			s.Restart()
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.addMIG(fakegce.MIGConfig{Size: 3})
				s.run(zonal(nil))
				s.command("pause", class)
				lose(s)
				s.demand.set(8)
				s.wait(10 * time.Minute)
				assert.Zero(s, s.computeWrites())
			})
		})
	}
}

func TestAPauseShowsWhoWhyAndUntilWhenAndEndsByItself(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 3})
		s.run(zonal(nil))
		assert.Contains(s, s.command("pause", class, "-for", "20m", "-reason", "Nomad upgrade"), "Taken up: the group launches, drains and terminates nothing.")
		s.demand.set(5)
		assert.Regexp(s, `paused by \S+@\S+ \d+s ago, until 2000-01-01T00:20:00Z \(19m\d+s from now\): Nomad upgrade`, s.command("status"))
		assert.Equal(s, "paused", s.state().State)
		s.throughout(19*time.Minute, "nothing is launched", s.hasMachines(3))
		s.settles(5, 2*time.Minute)
		assert.Len(s, s.Log.Lines("pause has run out"), 1)
	})
}

func TestDemandThatWentDuringAPauseIsNotLaunched(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 2})
		s.quota(2)
		s.run(cooling(zonal(nil), time.Hour))
		s.demand.set(20)
		s.wait(time.Minute)
		s.command("pause", class)
		s.quota(-1)
		s.demand.set(2)
		s.wait(5 * time.Minute)
		s.command("resume", class)
		s.throughout(10*time.Minute, "nothing is launched", s.hasMachines(2))
	})
}

func TestAPausedGroupKeepsWhatItWasDraining(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 4})
		s.run(cooling(zonal(nil), 2*time.Hour))
		s.demand.set(2)
		s.within(time.Minute, "two nodes drain", func() bool { return len(s.nodes(draining)) == 2 })
		s.command("pause", class)
		s.throughout(time.Hour, "no machine is ended", s.hasMachines(4))
		s.command("resume", class)
		s.settles(2, time.Minute)
		assert.Equal(s, 2, s.calls("node.drain"))
	})
}

func TestARolloutWaitsOutAPause(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 2})
		s.run(zonal(nil))
		old := s.nomad.Nodes()[0]
		s.command("replace", class, old.Name)
		s.within(time.Minute, "its replacement boots", s.hasMachines(3))
		s.command("pause", class)
		s.throughout(time.Hour, "nothing is drained", func() bool { return s.calls("node.drain") == 0 })
		s.command("resume", class)
		s.settles(2, 2*time.Minute)
		assert.False(s, s.alive(old))
		assert.Empty(s, s.Log.Lines("[warn]"))
	})
}

func TestAReplacementThatFailsDuringAPauseCostsNoOldMachine(t *testing.T) {
	for name, pause := range map[string]func(*setup, *fakegce.MIG, func()){
		"it never joins, and the pause is long": func(s *setup, mig *fakegce.MIG, begin func()) {
			mig.SetNode(broken)
			begin()
			s.wait(15 * time.Minute)
		},
		"it never joins, and the pause is short": func(s *setup, mig *fakegce.MIG, begin func()) {
			mig.SetNode(broken)
			begin()
			s.wait(time.Minute)
		},
		"it joins and dies": func(s *setup, _ *fakegce.MIG, begin func()) {
			begin()
			s.wait(2 * time.Minute)
			s.nomad.StopClient(s.world.Machines()[2].NodeID)
			s.wait(5 * time.Minute)
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				mig := s.addMIG(fakegce.MIGConfig{Size: 2})
				s.run(zonal(nil))
				s.demand.set(noData)
				pause(s, mig, func() {
					s.command("replace", class, s.nomad.Nodes()[0].Name)
					s.within(time.Minute, "its replacement boots", s.hasMachines(3))
					s.command("pause", class)
				})
				s.command("resume", class)
				s.throughout(15*time.Minute, "the old machines work on", func() bool { return s.joined() == 2 })
				assert.NotZero(s, s.standing("rollout_stopped"))
			})
		})
	}
}

func TestAPausedGroupTriesAgainToDrainAWarnedMachine(t *testing.T) {
	withQueue(t, func(s *setup, _ *fakeaws.Queue) {
		policy := s.instant(spotInTwoZones)
		policy.Interval = 5 * time.Minute
		s.demand.set(2)
		s.run(policy)
		s.settles(2, 6*time.Minute)
		s.command("pause", class)
		s.world.Inject(cloudtest.Fault{Op: "node.drain", Status: 500, Times: 1})
		warned := s.world.Machines()[0]
		s.aws.WarnOfInterruption(warned.ID)
		s.within(30*time.Second, "it is drained", func() bool { return !s.takesWork(warned) })
	})
}

func TestAPausedGroupDrainsOnANoticeAndKeepsItsHooksAlive(t *testing.T) {
	withQueue(t, func(s *setup, _ *fakeaws.Queue) {
		group := s.hooked()
		s.command("pause", class)
		group.SetDesired(3)
		s.within(interval+time.Second, "AWS's victim is drained", func() bool { return s.joined() == 3 })
		s.throughout(20*time.Minute, "it is kept waiting", s.hasMachines(4))
		s.demand.set(3)
		s.command("resume", class)
		s.settles(3, time.Minute)
		assert.Zero(s, group.HookTimeouts())
	})
}

func TestAPausedGroupDrainsAWarnedMachineAndLaunchesNothingForIt(t *testing.T) {
	withQueue(t, func(s *setup, _ *fakeaws.Queue) {
		s.spotGroup(nil)
		s.command("pause", class)
		launched, warned := s.launches(), s.world.Machines()[0]
		s.aws.WarnOfInterruption(warned.ID)
		s.wait(time.Second)
		assert.False(s, s.takesWork(warned))
		s.wait(10 * time.Minute)
		assert.Zero(s, *launched+s.calls("TerminateInstances"))
	})
}

func TestAPausedPoolTakesNoGrowthAndItsMachinesAreReplacedElsewhere(t *testing.T) {
	play(t, func(s *setup) {
		preferred, fallback := s.twoTiers()
		s.run(tiered(nil))
		s.demand.set(2)
		s.settles(2, 2*time.Minute)
		assert.Contains(s, s.command("pause", class+"/spot"), "the pool takes no growth")
		s.demand.set(4)
		s.settles(4, 2*time.Minute)
		assert.Equal(s, []int{2, 2}, []int{preferred.Running(), fallback.Running()})

		s.command("replace", class, s.nomad.Nodes()[0].Name, s.nomad.Nodes()[1].Name)
		s.throughout(10*time.Minute, "the demand is covered", func() bool { return s.joined() >= 4 })
		assert.Equal(s, []int{0, 4}, []int{preferred.Running(), fallback.Running()})
		assert.NotEqual(s, "steady", s.state().State)
	})
}

func TestAChainPassesOverAPausedMember(t *testing.T) {
	play(t, func(s *setup) {
		c := s.chain(s.demand.get, nil)
		s.demand.set(3)
		c.reaches(3, 0, 2*time.Minute)
		s.command("pause", "ec2")
		s.demand.set(5)
		c.reaches(3, 2, 2*time.Minute)
		s.demand.set(1)
		s.wait(5 * time.Minute)
		assert.Equal(s, []int{3, 0}, []int{c.spot(), c.mig.Running()})
	})
}

func TestWaitingWorkPassesOverAPausedGroup(t *testing.T) {
	for _, paused := range []string{"spot", "spot/default"} {
		t.Run(paused, func(t *testing.T) {
			play(t, func(s *setup) {
				spot, onDemand := s.spotAndOnDemand()
				s.wait(time.Minute)
				s.command("pause", paused)
				s.places(oneRound, fakenomad.Job{ID: "work", Count: 8})
				assert.Equal(s, []int{0, 2}, []int{spot.size(), onDemand.size()})
			})
		})
	}
}

func TestCommandsSayWhatWentWrong(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 2, Node: cloudtest.NodeConfig{Meta: keys{"capacity_keep": "true"}}})
		s.run(zonal(nil))
		s.run(zonal(keys{"capacity_group": "trial", "dry-run": "true"}))
		for want, args := range map[string][]string{
			`unknown group "btach"; the nearest is "batch"`:  {"pause", "btach"},
			`has no pool "defaul"; the nearest is "default"`: {"pause", "batch/defaul"},
			"retry takes a whole group":                      {"retry", "batch/default"},
			`"trial" is a dry run`:                           {"pause", "trial"},
			"no machine or node called i-1":                  {"replace", class, "i-1"},
			"is never removed: its node has capacity_keep":   {"replace", class, s.nomad.Nodes()[0].ID[:8]},
		} {
			code, output := s.try(args...)
			assert.Equal(s, 1, code, want)
			assert.Contains(s, output, want)
		}

		s.world.Inject(cloudtest.Fault{Service: fakenomad.Service, Status: 500})
		code, output := s.try("retry", class)
		assert.Equal(s, 1, code)
		assert.Contains(s, output, "has not taken the command up")

		s.Crash()
		s.wait(time.Minute)
		assert.Contains(s, s.command("pause", class), "no target is running batch")

		controls := filepath.Join(s.Block()["state_dir"], "durable", "controls")
		require.NoError(s, os.RemoveAll(controls))
		require.NoError(s, os.WriteFile(controls, nil, 0o600))
		code, output = s.try("resume", class)
		assert.Equal(s, 1, code)
		assert.Contains(s, output, "could not be stored")
	})
}
