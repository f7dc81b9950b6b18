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

func targetValue(utilisation func() float64) virtual.Check {
	return virtual.Check{Strategy: "target-value", Config: keys{"target": "100"}, Metric: utilisation}
}

func TestStragglersGetAsLongAgainAndNoMore(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Name: "good", Size: 1})
		broken := s.addMIG(fakegce.MIGConfig{Name: "broken", Size: 1})
		policy := s.run(zonal(keys{"pool_a": "mig_name=good", "pool_b": "mig_name=broken"}))
		broken.SetNode(cloudtest.NodeConfig{NeverJoin: true})
		s.demand.set(6)
		s.within(time.Minute, "the group waits", func() bool { return !policy.Status().Ready })
		waited := s.within(3*time.Minute, "it is ready", func() bool { return policy.Status().Ready })
		assert.Greater(s, waited, 2*delays.Join-interval)
	})
}

func TestSpotChurnDoesNotKeepAGrowingGroupUnready(t *testing.T) {
	play(t, func(s *setup) {
		group := s.addMIG(fakegce.MIGConfig{Size: 10, Template: fakegce.InstanceTemplate{Spot: true}, Node: cloudtest.NodeConfig{Idle: true}})
		policy := s.run(zonal(nil))
		s.demand.set(14)
		s.wait(interval + time.Second)
		ready := 0
		for i := range 8 {
			group.Preempt(group.Instances()[i].Name)
			if s.wait(3 * interval); policy.Status().Ready {
				ready++
			}
		}
		assert.GreaterOrEqual(s, ready, 4)
	})
}

func TestTheWaitForNewNodesCanBeLifted(t *testing.T) {
	for _, extra := range []keys{{"wait_for_join": "false"}, {"ignore_asg_events": "true"}} {
		t.Run("", func(t *testing.T) {
			play(t, func(s *setup) {
				group, policy := s.asg(fakeaws.ASGConfig{Desired: 2, LaunchHook: time.Hour})
				policy.Target = merged(policy.Target, extra)
				s.run(policy)
				s.demand.set(3)
				s.wait(interval + time.Second)
				s.demand.set(6)
				s.within(interval+time.Second, "the second rise is asked for", func() bool { return group.Desired() == 6 })
				assert.Empty(s, s.Log.Lines("[warn]"))
			})
		})
	}
}
