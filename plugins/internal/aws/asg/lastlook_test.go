package asg

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

func TestTerminateSparesANodeThatIsPutBackToWork(t *testing.T) {
	for name, test := range map[string]struct {
		zones []string
		left  int
	}{
		"and goes on":                       {[]string{awstest.ZoneA}, 3},
		"and stops where the order matters": {[]string{awstest.ZoneA, awstest.ZoneB}, 5},
	} {
		t.Run(name, func(t *testing.T) {
			withGroup(t, fakeaws.ASGConfig{Desired: 6, Zones: test.zones}, func(t *testing.T, f *fixture) {
				removal := awstest.Removal(2, f.observe().Members[:4]...)
				awstest.Drain(f.world, removal.Members...)
				removal.LastLook = awstest.LastLook(f.world)
				f.world.Inject(cloudtest.Fault{Op: "TerminateInstanceInAutoScalingGroup", Times: 1, Before: func(cloudtest.Call) {
					awstest.PutToWork(f.world, removal.Members[1])
				}})
				require.NoError(t, f.pool.Terminate(t.Context(), removal))
				assert.Equal(t, test.left, f.group.Desired())
			})
		})
	}
}

func TestTerminateEndsNothingWhileNomadCannotBeRead(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Desired: 2}, func(t *testing.T, f *fixture) {
		removal := awstest.Removal(0, f.observe().Members...)
		awstest.Drain(f.world, removal.Members...)
		removal.LastLook = func(context.Context, []provider.Member) ([]provider.Member, error) {
			return nil, errors.New("no leader")
		}
		assert.True(t, refusal.From(f.pool.Terminate(t.Context(), removal)).Has(refusal.Transient))
		assert.Equal(t, 2, f.group.Capacity())
	})
}

func TestASetThatWasChosenBeforeALaunchIsNotTerminated(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Zones: []string{"us-east-1a", "us-east-1b"}, Desired: 2}, func(t *testing.T, f *fixture) {
		removal := awstest.Removal(1, f.observe().Members[0])
		awstest.Drain(f.world, removal.Members...)
		f.group.SetDesired(3)
		f.group.Launch(1, 0)
		assert.ErrorIs(t, f.pool.Terminate(t.Context(), removal), provider.ErrChanged)
		assert.Equal(t, 3, f.group.Capacity())
	})
}
