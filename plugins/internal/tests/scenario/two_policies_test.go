package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

func TestTwoPoliciesThatSpellAPoolDifferentlyDoNotEndEachOthersHolds(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 2})
		s.world.Inject(cloudtest.Fault{Op: "resize", Status: 400})
		s.run(zonal(keys{"backoff_max": "10m", "pool_up": "mig_name=workers"}))
		s.wait(time.Second)
		s.run(asksFor(zonal(keys{"backoff_max": "10m", "pool_down": "mig_name=workers"}), noData))
		s.demand.set(4)
		s.wait(5 * time.Minute)
		assert.Equal(s, 1, s.calls("resize"))
	})
}

func TestOnePolicyGrowsAnASGAndAnotherShrinksItByItsOwnKeys(t *testing.T) {
	play(t, func(s *setup) {
		group, up := s.asg(fakeaws.ASGConfig{Desired: 4})
		down := up
		down.Target, down.Interval = merged(up.Target, oldestFirst, keys{"node_purge": "true"}), time.Minute
		up.Interval = 3 * time.Second
		only := func(direction float64) virtual.Check {
			return virtual.Check{Strategy: "pass-through", Metric: func() float64 {
				if (s.demand.get()-float64(group.Desired()))*direction <= 0 {
					return noData
				}
				return s.demand.get()
			}}
		}
		s.run(checked(up, only(+1)))
		s.wait(time.Second)
		s.run(checked(down, only(-1)))

		s.demand.set(7)
		s.settles(7, 2*time.Minute)
		youngest := s.nomad.Nodes()[4:]
		s.demand.set(3)
		s.settles(3, 3*time.Minute)
		assert.Equal(s, youngest, s.nomad.Nodes(), "the oldest left, and their nodes were purged")
		assert.Equal(s, time.Minute, s.record(class).Interval, "the slower policy is not yet silent")
		assert.Empty(s, s.Log.Lines("[warn]"))
	})
}
