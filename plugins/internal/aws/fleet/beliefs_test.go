package fleet

import (
	"context"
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

func TestADeletedFleetIsNoSuchPool(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		fleet := f.maintain(fakeaws.FleetConfig{})
		for _, step := range []func(){func() { fleet.SetState("deleted") }, fleet.Forget} {
			step()
			_, err := f.pool.Observe(t.Context(), provider.Query{})
			require.Error(t, err)
			assert.True(t, refusal.From(err)[0].NoSuchPool)
		}
	})
}

func TestATypeThatAZoneLacksAsSpotIsStillAskedForOnDemand(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		onDemand := f.inZoneA(1).Offerings[0]
		f.FailLaunches(fakeaws.EC2Offering{Market: fakeaws.Spot}, "InvalidFleetConfiguration",
			"Your requested instance type (m5.large) is not supported in your requested Availability Zone (us-east-1a).")
		f.restart(keys{"capacity_type": "spot", keyInstanceTypes: "m5.large"})
		request := f.inZoneA(1)
		_, refused := f.launch(request)
		require.Len(t, refused, 1)
		assert.True(t, refused[0].Scope.Covers(request.Offerings[0]))
		assert.False(t, refused[0].Scope.Covers(onDemand))
	})
}

func TestOneUnsupportedTypeHoldsOnlyItself(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		f.ScriptFleet(0, fakeaws.FleetError{Code: "Unsupported", Message: "The requested configuration is currently not supported."})
		request := f.inZoneA(1)
		_, refused := f.launch(request)
		require.Len(t, refused, 1)
		assert.True(t, refused[0].Scope.Covers(request.Offerings[0]))
		assert.False(t, refused[0].Scope.Covers(request.Offerings[1]))
	})
}

func TestAPlacementGroupsStockOutStaysInItsPool(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		f.FillPlacementGroup("rack")
		f.AddLaunchTemplate(fakeaws.LaunchTemplate{Region: awstest.Region, Name: "racked", PlacementGroup: "rack"})
		f.restart(keys{keyTemplateName: "racked", keyInstanceTypes: "m5.large"})
		_, refused := f.launch(f.inZoneA(1))
		require.Len(t, refused, 1)
		assert.Equal(t, "type=m5.large market=on-demand zone=us-east-1a pool=aws/us-east-1/instant/batch/default", refused[0].Scope.String())

		fleet := f.maintain(fakeaws.FleetConfig{PlacementGroup: "rack"})
		query := f.growTo(1)
		time.Sleep(10 * time.Second)
		refused = awstest.Observe(t, f.pool, query).Refusals
		require.Len(t, refused, 1)
		assert.Equal(t, "aws/us-east-1/"+fleet.ID(), refused[0].Scope.Pool)
	})
}

func TestASearchThatHangsGivesWayToReadsByID(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		launched, _ := f.launch(f.inZoneA(3))
		f.observe()
		f.Interrupt(launched[0].ID)
		time.Sleep(2 * time.Hour)
		f.world.Inject(cloudtest.Fault{Op: "DescribeInstances", Hang: true, Times: failuresBeforeOutage})
		// The target ends a read that gets no reply, with no deadline to warn of it.
		observe := func() (provider.Observation, error) {
			ctx, cancel := context.WithCancel(t.Context())
			defer time.AfterFunc(5*time.Second, cancel).Stop()
			return f.pool.Observe(ctx, provider.Query{})
		}
		for range failuresBeforeOutage {
			_, err := observe()
			require.Error(t, err)
		}
		seen, err := observe()
		require.NoError(t, err)
		assert.Len(t, seen.Members, 2, "EC2 has forgotten the third")
		assert.Contains(t, seen.Warnings[0], "read by ID")
	})
}
