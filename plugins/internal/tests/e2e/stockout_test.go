package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

func TestPreemptedVMsComeBackAfterAStockOut(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]bool{"undisturbed": false, "across a restart": true} {
		t.Run(name, func(t *testing.T) {
			quickToRetry := delays
			quickToRetry.Retry = 3 * time.Second
			s := newSetupWith(t, quickToRetry)
			mig := s.addMIG(fakegce.MIGConfig{Size: 6, Template: spotVM})
			// The demand has no data, as a pool without nodes has no metrics, so the
			// agent never calls Scale.
			s.run(zonal(shortHolds))

			s.gce.SetStock(zoneB, machineType, true, 0)
			mig.PreemptAll()
			s.awaitLog("[warn]", "capacity refused", "class=capacity")
			if restart {
				require.NoError(t, s.agent.Restart())
				require.NoError(t, s.agent.AwaitPolicies(1))
			}
			s.keeps("the slots stay parked", func() bool { return mig.TargetSize() == 6 })

			s.gce.SetStock(zoneB, machineType, true, -1)
			s.settles(6)
			assert.EqualValues(t, 6, s.peak.Load())
		})
	}
}

func TestARegionalGroupWithADryZoneShrinksAndLosesNoUndrainedNode(t *testing.T) {
	s := newSetup(t)
	s.addMIG(fakegce.MIGConfig{Size: 3, Zones: gceZones})
	s.gce.SetStock(zoneD, machineType, false, 0)
	s.run(policy("gce-mig", shortHolds.With(keys{"project": "acme", "region": gceRegion, "mig_name": "workers"})))

	s.demand(9)
	s.settles(9)
	assert.Equal(t, []int{4, 4, 1}, s.perZone(gceZones...))

	s.demand(5)
	s.settles(5)
	assert.Equal(t, []int{2, 2, 1}, s.perZone(gceZones...))
	assert.Equal(t, 4, s.calls("node.drain"))
}

func TestShortfallMovesAtTheFirstPollThatShowsTheStockOut(t *testing.T) {
	s := newSetup(t)
	preferred := s.addMIG(fakegce.MIGConfig{Name: "preferred", Template: spotVM})
	fallback := s.addMIG(fakegce.MIGConfig{Name: "fallback"})
	s.gce.SetStock(zoneB, machineType, true, 3)
	s.run(cooling(zonal(keys{"pool_spot": "mig_name=preferred", "pool_standard": "priority=2 mig_name=fallback"}), forever))

	s.demand(8)
	s.settles(8)
	assert.Equal(t, []int{3, 5}, []int{preferred.TargetSize(), fallback.TargetSize()})
	assert.EqualValues(t, 8, s.peak.Load())
	assert.Equal(t, 1, s.logged(rig.ScaleCalled))

	resizes := s.world.Calls(cloudtest.Match{Op: "resize"})
	require.Len(t, resizes, 2)
	// Each evaluation calls Nomad, and then Compute.
	refused := resizes[0].Time.Add(delays.Create)
	turns := slices.CompactFunc(s.world.Calls(cloudtest.Match{}), func(a, b cloudtest.Call) bool { return a.Service == b.Service })
	polls := 0
	for i, c := range turns[:len(turns)-1] {
		// The read of Nomad just ahead of a delete is the last look, and no poll.
		if c.Op == "nodes.list" && turns[i+1].Op != "deleteInstances" && !c.Time.Before(refused) && !c.Time.After(resizes[1].Time) {
			polls++
		}
	}
	assert.LessOrEqual(t, polls, 1)
}
