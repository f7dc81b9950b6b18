package asg

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

func (f *fixture) terminate(members ...provider.Member) refusal.List {
	awstest.Drain(f.world, members...)
	return refusal.From(f.pool.Terminate(f.t.Context(), awstest.Removal(0, members...)))
}

func TestTerminateDecrementsOnce(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Desired: 4, TerminateHook: time.Minute}, func(t *testing.T, f *fixture) {
		f.AllowOnly(fakeaws.StockASGActions()...)
		victims := []provider.Member{{ID: "i-0123456789abcdef0"}}
		victims = slices.Insert(victims, 0, f.observe().Members[:2]...)
		f.world.Inject(cloudtest.Fault{Op: "TerminateInstanceInAutoScalingGroup", Times: 1, AfterEffect: true, Drop: true})
		assert.True(t, f.terminate(victims...).Has(refusal.Transient))
		assert.Empty(t, f.terminate(victims...))
		f.restart(nil)
		assert.Empty(t, f.terminate(victims...))
		assert.Equal(t, 2, f.group.Desired())
		assert.Equal(t, provider.Leaving, f.observe().Members[3].State)
	})
}

func TestTerminateAtTheMinimumIsRefusedForGood(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Desired: 2, Min: 2}, func(t *testing.T, f *fixture) {
		assert.True(t, f.terminate(f.observe().Members[0]).Has(refusal.Config))
	})
}

func TestTerminateTheExcessWithoutADecrement(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Desired: 3, ProtectNew: true}, func(t *testing.T, f *fixture) {
		f.group.SetDesired(2)
		require.Empty(t, f.terminate(f.observe().Members[2]))
		time.Sleep(time.Minute)
		assert.Equal(t, 2, f.group.Desired())
		assert.Equal(t, 2, f.group.Capacity())
	})
}

func TestTerminateLeavesNoWeightedExcess(t *testing.T) {
	types := []fakeaws.ASGType{{Name: "m5.large", Weight: 1}, {Name: "m5.2xlarge", Weight: 4}}
	for name, maxSize := range map[string]int{"room to cover": 10, "no room": 3} {
		t.Run(name, func(t *testing.T) {
			withGroup(t, fakeaws.ASGConfig{Desired: 2, Max: maxSize, Types: types}, func(t *testing.T, f *fixture) {
				f.SetStock(fakeaws.EC2Offering{Type: "m5.large"}, 0)
				f.growTo(3)
				time.Sleep(time.Minute)
				large := f.observe().Members[2]
				require.Equal(t, 4, large.Weight)

				refused := f.terminate(large)
				time.Sleep(time.Minute)
				if maxSize == 3 {
					assert.True(t, refused.Has(refusal.Config))
					assert.Equal(t, 6, f.group.Capacity())
				} else {
					assert.Empty(t, refused)
					assert.Equal(t, 2, f.group.Desired())
					assert.Equal(t, 2, f.group.Capacity())
				}
			})
		})
	}
}
