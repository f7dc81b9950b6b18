package scenario

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

func TestRemovingTenOfTwoThousandNodesTakesAHundredNomadCallsAtMost(t *testing.T) {
	const nodes, victims = 2000, 10
	for driver, group := range map[string]func(*setup) virtual.Policy{
		"gce-mig": func(s *setup) virtual.Policy {
			s.addMIG(fakegce.MIGConfig{Size: nodes})
			return zonal(nil)
		},
		"aws-asg": func(s *setup) virtual.Policy {
			_, policy := s.asg(fakeaws.ASGConfig{Desired: nodes})
			return policy
		},
	} {
		t.Run(driver, func(t *testing.T) {
			playWith(t, cloudtest.Config{Delays: cloudtest.Delays{Drain: time.Second}}, nil, func(s *setup) {
				s.run(group(s))
				s.demand.set(nodes - victims)
				s.world.ResetCalls()
				// The evaluation that asks for it, and the next.
				s.wait(2*interval + time.Second)
				assert.Equal(s, nodes-victims, s.machines())
				assert.LessOrEqual(s, s.world.Count(cloudtest.Match{Service: fakenomad.Service}), 100)
			})
		})
	}
}

func TestAMachineGoesAsSoonAsItsLastTaskHasStopped(t *testing.T) {
	for name, delays := range map[string]cloudtest.Delays{
		"with its drain":  {Drain: 700 * time.Millisecond},
		"after its drain": {Drain: 700 * time.Millisecond, AllocStop: 47 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			playWith(t, cloudtest.Config{Delays: delays}, nil, func(s *setup) {
				var goneAt atomic.Pointer[time.Time]
				s.world.OnMachineStop(func(cloudtest.Machine) { goneAt.Store(new(time.Now())) })
				s.addMIG(fakegce.MIGConfig{Size: 8})
				s.run(zonal(nil))
				s.demand.set(2)
				s.settles(2, 3*time.Minute)
				drainedAt := s.world.Calls(cloudtest.Match{Op: "node.drain"})[0].Time
				assert.Equal(s, delays.Drain+delays.AllocStop, goneAt.Load().Sub(drainedAt))
			})
		})
	}
}
