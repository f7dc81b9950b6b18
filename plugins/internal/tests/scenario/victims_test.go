package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

func TestLeastBusyTakesAnIdleNodeBeforeAnyBusyOne(t *testing.T) {
	for name, busyPool := range map[string]string{"in a fuller pool": "mig_name=busy", "in a fallback pool": "priority=2 mig_name=busy"} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				busy := s.addMIG(fakegce.MIGConfig{Name: "busy", Size: 3})
				s.addMIG(fakegce.MIGConfig{Name: "idle", Size: 2, Node: cloudtest.NodeConfig{Idle: true}})
				s.run(zonal(keys{"pool_a": busyPool, "pool_b": "mig_name=idle"}))
				s.demand.set(3)
				s.settles(3, 2*time.Minute)
				assert.Equal(s, 3, busy.Running())
			})
		})
	}
}

func TestAPoolsMinIsFilledFirstAndGivenUpLast(t *testing.T) {
	play(t, func(s *setup) {
		spot, standard := s.twoTiers()
		s.run(tiered(keys{"pool_standard": "priority=2 min=2 mig_name=fallback"}))
		for _, step := range [][3]int{{1, 0, 1}, {6, 4, 2}, {3, 1, 2}, {1, 0, 1}} {
			s.demand.set(float64(step[0]))
			s.settles(step[0], 2*time.Minute)
			assert.Equal(s, step[1:], []int{spot.Running(), standard.Running()})
		}
	})
}
