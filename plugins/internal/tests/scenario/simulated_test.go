package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
)

// The simulation found the faults that these stories pin down.

func TestAThrottleThatNeverEndsHoldsItsPoolAfterTheLaunchTimeout(t *testing.T) {
	play(t, func(s *setup) {
		s.aws.FailLaunches(fakeaws.EC2Offering{Market: fakeaws.Spot}, "RequestLimitExceeded", "Request limit exceeded.")
		s.run(s.instant(merged(spotThenOnDemand, keys{"launch_timeout": "2m"})))
		s.demand.set(4)
		s.throughout(2*time.Minute, "nothing moves", func() bool { return s.machines() == 0 })
		s.settles(4, 2*time.Minute)
		assert.NotEmpty(s, s.Log.Lines("capacity refused", "class=unknown code=RequestLimitExceeded"))
	})
}
