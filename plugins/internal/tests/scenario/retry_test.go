package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

func TestRetryEndsAHoldOnceAcrossARestart(t *testing.T) {
	inEachLedger(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 2})
		s.quota(2)
		s.run(checked(zonal(longHolds), aware(s.demand.get, nil)))
		s.demand.set(6)
		s.wait(time.Minute)
		s.quota(4)
		s.send(ledger.Command{Verb: ledger.VerbRetry})
		s.within(interval+10*time.Second, "the new quota is used", s.hasMachines(4))

		s.wait(time.Minute)
		s.quota(6)
		s.Restart()
		s.throughout(5*time.Minute, "the next hold stands", s.hasMachines(4))
		assert.Len(s, s.Log.Lines("[info]", "restored a hold", "code=QUOTA_EXCEEDED"), 1)
	})
}

func TestRetryEndsAHoldThatAnotherGroupShares(t *testing.T) {
	play(t, func(s *setup) {
		s.quota(2)
		first, second := s.tenant("first", machineType, 1, longHolds), s.tenant("second", machineType, 1, longHolds)
		first.demand.set(3)
		s.wait(time.Minute)
		second.demand.set(3)
		s.wait(time.Minute)
		s.quota(-1)
		assert.Contains(s, s.command("retry", "second"), "ended 1 hold.")
		s.wait(20 * time.Second)
		assert.Equal(s, []int{1, 3}, []int{first.Running(), second.Running()})
	})
}

func TestRetryStartsAStoppedRolloutAgain(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 2})
		s.run(zonal(nil))
		old := s.nomad.Nodes()[0]
		mig.SetNode(brokenDriver)
		s.command("replace", class, old.ID)
		s.wait(10 * time.Minute)
		assert.Contains(s, s.standing("rollout_stopped").Message, "lacks a healthy")
		assert.True(s, s.alive(old))

		mig.SetNode(batch)
		assert.Contains(s, s.command("retry", class), "replacing machines again")
		s.within(3*time.Minute, "it is replaced", func() bool { return !s.alive(old) })
	})
}

func TestRetryLetsMachinesGoThatLookedPartitioned(t *testing.T) {
	for _, after := range []time.Duration{time.Minute, 20 * time.Minute} {
		t.Run(after.String(), func(t *testing.T) {
			play(t, func(s *setup) {
				s.addMIG(fakegce.MIGConfig{Size: 4, Node: withoutWork})
				s.run(zonal(endingDeadNodes))
				dead := s.nomad.Nodes()[1:]
				for _, n := range dead {
					s.nomad.SetStatus(n.ID, "down")
				}
				s.wait(after)
				assert.Contains(s, s.command("retry", class), "now applies to 3 machines")
				s.settles(4, 12*time.Minute)
				assert.False(s, s.alive(dead[0]))
			})
		})
	}
}

func TestARetryThatIsNotMeantForAPartitionLeavesItAlone(t *testing.T) {
	for name, story := range map[string]func(s *setup, cutOff func()){
		"it is for the quota that making up for them ran into": func(s *setup, cutOff func()) {
			s.quota(4)
			cutOff()
			s.wait(15 * time.Minute)
			s.quota(-1)
			assert.Contains(s, s.command("retry", class), "machines that look partitioned are kept")
		},
		"it was sent before, and waited for a target": func(s *setup, cutOff func()) {
			s.Crash()
			s.send(ledger.Command{Verb: ledger.VerbRetry})
			cutOff()
			s.wait(time.Minute)
			s.Restart()
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.addMIG(fakegce.MIGConfig{Size: 4})
				s.run(zonal(endingDeadNodes))
				nodes := s.nomad.Nodes()[1:]
				story(s, func() {
					for _, n := range nodes {
						s.nomad.Partition(n.ID)
					}
				})
				s.wait(20 * time.Minute)
				assert.Equal(s, 3, s.standing("looks_partitioned").Count)
			})
		})
	}
}
