package fleet

import (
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

func TestASplitTerminationLooksAtNomadAgain(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		launched, _ := f.launch(f.inZoneA(3))
		time.Sleep(time.Hour)
		removal := awstest.Removal(0, append(launched, provider.Member{ID: "i-0123456789abcdef0"})...)
		awstest.Drain(f.world, launched...)
		removal.LastLook = awstest.LastLook(f.world)
		f.world.Inject(cloudtest.Fault{Op: "TerminateInstances", Times: 1, Before: func(cloudtest.Call) { awstest.PutToWork(f.world, launched[1]) }})
		require.NoError(t, f.pool.Terminate(t.Context(), removal))
		require.Len(t, f.Instances(), 1)
		assert.Equal(t, launched[1].ID, f.Instances()[0].ID)
	})
}

func TestAForgottenInstanceIsGoneThoughTheRoleIsDeniedIt(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		f.useExampleRole()
		launched, _ := f.launch(f.inZoneA(2))
		f.Interrupt(launched[0].ID)
		time.Sleep(2 * time.Hour)
		require.NoError(t, f.pool.Terminate(t.Context(), awstest.Removal(0, launched...)))
		assert.Empty(t, f.Instances())
	})
}

func TestAnInstanceTooNewToBeListedIsTriedAgainThoughTheRoleIsDeniedIt(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		f.useExampleRole()
		f.SetBehavior(fakeaws.Behavior{ListLag: time.Minute})
		launched, _ := f.launch(f.inZoneA(1))
		refused := refusal.From(f.pool.Terminate(t.Context(), awstest.Removal(0, launched...)))
		assert.Equal(t, refusal.Transient, refused[0].Class)
	})
}
