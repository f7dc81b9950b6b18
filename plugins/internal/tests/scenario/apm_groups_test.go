package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

// spotAndOnDemand loads on-demand first, so that its queries come first too.
func (s *setup) spotAndOnDemand(edits ...func(*virtual.Policy)) (spot, onDemand served) {
	onDemand = s.serve("on-demand", nodeSize+" priority=2", sized(0))
	s.wait(time.Second)
	return s.serve("spot", nodeSize, spotMIG, edits...), onDemand
}

func (s *setup) spotLeft(vms int) { s.gce.SetStock(zoneB, machineType, true, vms) }

func TestWorkIsChargedOnceToTheFirstGroup(t *testing.T) {
	for name, restart := range map[string]bool{"at the first start": false, "after a restart": true} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				spot, onDemand := s.spotAndOnDemand()
				if restart {
					s.wait(time.Minute)
					s.Restart()
				}
				s.places(oneRound, fakenomad.Job{ID: "work", Count: 20})
				s.wait(time.Minute)
				assert.Equal(s, []int{5, 0}, []int{spot.size(), onDemand.size()})
			})
		})
	}
}

func TestAGPUJobGrowsOnlyTheGPUGroup(t *testing.T) {
	for name, size := range map[string]string{"of known size": nodeSize, "of unknown size": ""} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				plain := s.serve("plain", size, sized(0)).bought()
				gpu := s.serve("gpu", size+" priority=2 device.nvidia/gpu=1", gpuMIG).bought()
				s.wait(2 * interval)
				s.places(2*oneRound, fakenomad.Job{ID: "train", GPUs: 1, Count: 3})
				s.wait(time.Minute)
				assert.Equal(s, []int{0, 3}, []int{plain(), gpu()})
			})
		})
	}
}

func TestOlderWorkDoesNotTakeTheRoomOfMachinesBoughtForOtherWork(t *testing.T) {
	play(t, func(s *setup) {
		gpu := s.serve("gpu", nodeSize+" priority=2 device.nvidia/gpu=1", gpuMIG).bought()
		s.serve("plain", nodeSize, sized(0), atMost(1))
		s.wait(2 * interval)
		s.nomad.Submit(fakenomad.Job{ID: "older", CPU: 4000, Count: 2})
		s.nomad.Submit(fakenomad.Job{ID: "train", GPUs: 1, Count: 2})
		s.wait(3 * interval)
		assert.Equal(s, 2, gpu())
	})
}

func TestARefusalMovesWorkToTheNextGroup(t *testing.T) {
	play(t, func(s *setup) {
		spot, onDemand := s.spotAndOnDemand()
		s.spotLeft(0)
		s.wait(2 * interval)
		s.nomad.Submit(fakenomad.Job{ID: "first", Count: 20})
		s.within(3*interval, "on-demand is asked", func() bool { return onDemand.TargetSize() == 5 })
		s.wait(interval)
		assert.Equal(s, 1, spot.answer(), "a probe")
		assert.Contains(s, spot.need().PassedOver, "refuses")

		s.spotLeft(100)
		s.within(oneRound, "the work is placed", s.placed("first"))
		s.wait(time.Minute)
		assert.Equal(s, []int{1, 5}, []int{spot.size(), onDemand.size()}, "only the probe is bought twice")

		s.places(oneRound, fakenomad.Job{ID: "second", Count: 20})
		assert.Equal(s, []int{5, 5}, []int{spot.size(), onDemand.size()})
	})
}

func TestABlockedGroupProbesOnlyWhileWorkWaits(t *testing.T) {
	play(t, func(s *setup) {
		spot, _ := s.spotAndOnDemand()
		s.spotLeft(0)
		s.places(oneRound+3*interval, fakenomad.Job{ID: "work", Count: 20})
		s.wait(2 * interval)
		s.spotLeft(100)
		s.throughout(4*time.Minute, "spot is left alone", func() bool { return spot.answer() == 0 && spot.size() == 0 })
	})
}

func TestWorkThatNoGroupCanTakeStaysWithTheFirst(t *testing.T) {
	play(t, func(s *setup) {
		spot, onDemand := s.spotAndOnDemand()
		s.spotLeft(0)
		s.gce.SetStock(zoneB, machineType, false, 0)
		s.nomad.Submit(fakenomad.Job{ID: "work", Count: 20})
		s.wait(time.Minute)
		s.throughout(time.Minute, "the first has the work", func() bool { return spot.answer() == 5 && onDemand.answer() == 1 })
		s.gce.SetStock(zoneB, machineType, false, 100)
		s.within(5*time.Minute, "the probe opens the second", s.placed("work"))
		assert.Equal(s, 5, s.machines())
	})
}

func TestWhatAGroupAtItsMaxDoesNotBuyMovesOn(t *testing.T) {
	play(t, func(s *setup) {
		spot, onDemand := s.spotAndOnDemand(atMost(2))
		s.wait(2 * interval)
		s.nomad.Submit(fakenomad.Job{ID: "first", Count: 20})
		s.within(2*interval, "spot is asked", func() bool { return spot.TargetSize() == 2 })
		took := s.within(3*interval+time.Second, "on-demand is asked", func() bool { return onDemand.TargetSize() == 3 })
		assert.Greater(s, took, 2*interval, "spot gets three evaluations")

		spot.SetMax(100)
		s.within(oneRound, "the work is placed", s.placed("first"))
		s.wait(time.Minute)
		assert.Equal(s, []int{2, 3}, []int{spot.size(), onDemand.size()})
		s.places(oneRound, fakenomad.Job{ID: "second", Count: 8})
		assert.Equal(s, []int{4, 3}, []int{spot.size(), onDemand.size()})
	})
}

func TestAChargeThatHasMovedStaysUntilThatGroupIsPassedOverToo(t *testing.T) {
	play(t, func(s *setup) {
		spot, onDemand := s.spotAndOnDemand(atMost(1))
		onDemand.SetMax(1)
		s.wait(2 * interval)
		s.nomad.Submit(fakenomad.Job{ID: "work", Count: 20})
		s.within(time.Minute, "on-demand has the rest", func() bool { return onDemand.answer() == 4 })
		spot.SetMax(100)
		s.throughout(2*interval, "spot buys no more", func() bool { return spot.TargetSize() == 1 })
		s.within(3*interval, "the rest comes back", func() bool { return spot.TargetSize() == 4 })
	})
}

func TestAGroupWhosePolicyHasGoneIsGivenNoWork(t *testing.T) {
	play(t, func(s *setup) {
		spot, onDemand := s.spotAndOnDemand()
		s.wait(2 * interval)
		spot.Stop()
		s.places(oneRound+4*interval, fakenomad.Job{ID: "work", Count: 8})
		assert.Equal(s, 2, onDemand.size())
	})
}

func TestASteadyStreamOfWorkStaysWithAGroupThatKeepsUp(t *testing.T) {
	play(t, func(s *setup) {
		spot, onDemand := s.spotAndOnDemand()
		for count := 4; count <= 48; count += 4 {
			s.nomad.Submit(fakenomad.Job{ID: "work", Count: count})
			s.wait(interval)
		}
		s.within(oneRound, "the work is placed", s.placed("work"))
		assert.Equal(s, []int{12, 0}, []int{spot.size(), onDemand.size()})
	})
}
