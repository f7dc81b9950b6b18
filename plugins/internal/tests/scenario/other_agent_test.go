package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
)

func TestAnAgentThatSeesAnothersDrainsSaysSoAndLowersNoSize(t *testing.T) {
	play(t, func(s *setup) {
		group, policy := s.asg(fakeaws.ASGConfig{Desired: 4})
		policy.Target = merged(policy.Target, keys{"node_class": class})
		other := checked(policy, targetValue(func() float64 { return 75 }))
		other.Min, other.Interval = 3, 7*time.Second
		s.demand.set(noData)
		s.run(policy)
		stranger := s.SecondOnOwnLedger().Run(other)
		s.settles(3, 2*time.Minute)
		stranger.Stop()
		assert.Equal(s, 1, s.standing("other_agent").Count)

		s.aws.SetStock(fakeaws.EC2Offering{}, 0)
		s.demand.set(5)
		s.wait(10 * time.Minute)
		assert.Equal(s, 5, group.Desired(), "the refused request stays parked")
		s.demand.set(3)
		s.within(30*time.Minute, "it is withdrawn once the other has gone quiet", func() bool { return group.Desired() == 3 })
		assert.Zero(s, s.standing("other_agent"))
	})
}
