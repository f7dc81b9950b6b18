package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

func TestAPoolThatDoesNotExistKeepsNoOtherFromBeingTriedAgain(t *testing.T) {
	play(t, func(s *setup) {
		preferred, _ := s.twoTiers()
		s.spotStock(0)
		s.run(tiered(keys{"pool_deleted": "priority=3 mig_name=deleted"}))
		s.demand.set(2)
		s.settles(2, 3*time.Minute)

		s.spotStock(-1)
		s.demand.set(5)
		s.settles(5, 2*time.Minute)
		assert.Equal(s, 1, preferred.Running())
	})
}

func TestADrainedMachineOfAnUnreadablePoolBlocksNoScaleIn(t *testing.T) {
	play(t, func(s *setup) {
		s.run(s.onePerZone(3, 2))
		s.demand.set(4)
		s.within(time.Minute, "a node drains", func() bool { return len(s.nodes(draining)) == 1 })
		lift := s.world.Inject(cloudtest.Fault{Service: fakegce.Service, Resource: "zone0", Status: 503})
		s.demand.set(3)
		s.runs(3, 4, 3*time.Minute)

		lift()
		s.settles(3, 2*time.Minute)
	})
}
