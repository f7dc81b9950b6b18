package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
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
