package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

func TestAShapeIsLearntFromOneNodeAndOutlastsARestart(t *testing.T) {
	for _, store := range []string{"file", "nomad"} {
		t.Run(store, func(t *testing.T) {
			playWith(t, cloudtest.Config{Delays: delays}, keys{"ledger": store}, func(s *setup) {
				bought := s.serve("batch", "idle_delay=30s", sized(0)).bought()
				s.nomad.Submit(fakenomad.Job{ID: "first", Count: 20, RunFor: 2 * time.Minute})
				s.throughout(50*time.Second, "one node is bought", func() bool { return bought() <= 1 })
				s.within(oneRound, "the second round takes the rest", s.placed("first"))
				s.within(5*time.Minute, "the group is empty", s.hasMachines(0))

				s.Restart()
				s.places(oneRound, fakenomad.Job{ID: "second", Count: 20})
				assert.Equal(s, 10, bought())
			})
		})
	}
}

func TestAShapeIsForgottenWhenItsPoolIsRedefined(t *testing.T) {
	play(t, func(s *setup) {
		g := s.serve("batch", "", sized(1))
		s.places(time.Second, fakenomad.Job{ID: "web", Type: "service"})
		s.nomad.Submit(fakenomad.Job{ID: "large", CPU: 6000, Count: 3})
		s.throughout(time.Minute, "the work fits no node", s.hasMachines(1))

		// The old node stays, and must not teach its shape again.
		g.SetNode(cloudtest.NodeConfig{Class: "batch", Idle: true, CPU: 8000})
		g.Update(fakegce.InstanceTemplate{MachineType: "n2d-standard-8"}, 0)
		s.within(2*oneRound+time.Minute, "new nodes take the work", s.placed("large"))
		assert.Equal(s, 4, s.machines())
	})
}

func TestWorkThatFitsNowhereBuysNothingAndIsNamed(t *testing.T) {
	play(t, func(s *setup) {
		g := s.serve("batch", nodeSize, sized(0))
		s.nomad.Submit(fakenomad.Job{ID: "huge", MemoryMB: 64_000, Count: 3})
		s.nomad.Submit(fakenomad.Job{ID: "elsewhere", Class: "arm"})
		s.throughout(2*time.Minute, "nothing is bought", s.hasMachines(0))

		named := g.need().Unplaceable
		require.Equal(s, 4, named.Allocations)
		assert.Contains(s, named.Named[0].Reason, "64000 MB of memory")
		assert.Contains(s, named.Named[1].Reason, "node.class")
		assert.Len(s, s.Log.Lines("[warn] buying no nodes", "job=huge"), 1)
	})
}

func TestADeploymentPastItsDeadlineBuysNothingAndIsNamed(t *testing.T) {
	play(t, func(s *setup) {
		g := s.serve("batch", nodeSize, sized(0))
		s.quota(0)
		job := fakenomad.Job{ID: "web", Type: "service", Count: 8, ProgressDeadline: time.Minute}
		s.nomad.Submit(job)
		s.wait(90 * time.Second)
		s.quota(-1)
		s.throughout(3*time.Minute, "nothing is bought", s.hasMachines(0))
		named := g.need().Unplaceable
		require.Equal(s, 8, named.Allocations)
		assert.Contains(s, named.Named[0].Reason, "progress deadline")

		job.ProgressDeadline = 0
		s.places(2*oneRound, job)
		assert.Empty(s, g.need().Unplaceable.Named)
	})
}

func TestWorkThatNomadWillNotPlaceIsBoughtForOnce(t *testing.T) {
	job := fakenomad.Job{ID: "db", Count: 8, CSIVolume: "missing"}
	begin := func(s *setup) (bought func() int) {
		g := s.serve("batch", nodeSize+" idle_delay=10s", sized(0), func(p *virtual.Policy) { p.Target["goal_ttl"] = "10m" })
		bought = g.bought()
		s.nomad.Submit(job)
		s.within(oneRound, "the nodes join", func() bool { return s.joined() == 2 })
		s.throughout(time.Minute, "Nomad has a minute", func() bool { return s.joined() == 2 })
		s.within(2*time.Minute, "they leave", s.hasMachines(0))
		assert.Contains(s, g.need().Unplaceable.Named[0].Reason, `CSI volume "missing"`)
		s.throughout(3*time.Minute, "no more are bought", func() bool { return bought() == 2 })
		return bought
	}
	t.Run("until the job changes", func(t *testing.T) {
		play(t, func(s *setup) {
			begin(s)
			s.places(oneRound, fakenomad.Job{ID: job.ID, Count: 8})
		})
	})
	t.Run("until goal_ttl passes", func(t *testing.T) {
		play(t, func(s *setup) {
			bought := begin(s)
			took := s.within(8*time.Minute, "it is tried again", func() bool { return bought() == 4 })
			assert.Greater(s, took, 4*time.Minute)
		})
	})
}

func TestAQueueThatMovesIsNotTakenForAWrongFit(t *testing.T) {
	play(t, func(s *setup) {
		g := s.serve("batch", "", sized(2), atMost(2))
		s.nomad.Submit(fakenomad.Job{ID: "queue", Count: 400, RunFor: 7 * time.Second})
		s.wait(3 * time.Minute)
		assert.Empty(s, g.need().Unplaceable.Named)
		assert.Greater(s, g.answer(), 20)
	})
}
