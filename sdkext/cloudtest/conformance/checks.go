package conformance

import (
	"net/http"
	"os"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/sdk"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

var checks = map[string]func(*trial){
	"an empty pool is ready, and reading it writes nothing": func(tr *trial) {
		tr.expect(0, 0)
		require.Zero(tr, tr.world.Count(cloudtest.Match{WritesOnly: true}))
	},

	"it grows, and shrinks to nothing with no replacement": func(tr *trial) {
		launches := tr.launches()
		tr.reach(5)
		tr.reach(2)
		tr.reach(0)
		require.Equal(tr, 5, *launches)
	},

	"it leaves another pool's machines alone": func(tr *trial) {
		tr.addPolicy("bystander")
		require.NoError(tr, tr.plugin.Scale(sdk.ScalingAction{Count: 2}, tr.blocks[1]))
		require.NoError(tr, tr.scale(3))
		tr.expect(3, 5)
		require.NoError(tr, tr.scale(0))
		tr.expect(0, 2)
	},

	"a stock-out is classified and passes": func(tr *trial) { tr.refuseAndRecover(tr.SetStock, refusal.Capacity) },
	"a quota is classified and passes":     func(tr *trial) { tr.refuseAndRecover(tr.SetQuota, refusal.Quota) },

	"it shrinks while refused, and the stale demand does not stay": func(tr *trial) {
		tr.SetStock(4)
		require.NoError(tr, tr.scale(9))
		tr.expect(4, 4)
		tr.reach(1)
		tr.SetStock(-1)
		tr.expect(1, 1)
	},

	"a lost machine is replaced once there is stock": func(tr *trial) {
		tr.reach(3)
		tr.SetStock(0)
		tr.Preempt(tr.world.Machines()[0])
		tr.evaluateFor(time.Hour)
		tr.expect(2, 2)
		tr.SetStock(-1)
		tr.expect(3, 3)
	},

	"throttling holds nothing": func(tr *trial) {
		lift := tr.world.Inject(cloudtest.Fault{Service: tr.subject.Service, WritesOnly: true, Status: http.StatusTooManyRequests})
		require.ErrorAs(tr, tr.scale(3), new(*sdk.TargetScalingNoOpError))
		tr.evaluateFor(settleTime)
		require.Empty(tr, tr.holds())
		lift()
		tr.expect(3, 3)
	},

	"a write whose reply is lost takes effect once": func(tr *trial) {
		launches := tr.launches()
		for _, count := range []int64{4, 1} {
			tr.world.Inject(cloudtest.Fault{Service: tr.subject.Service, WritesOnly: true, Times: 1, AfterEffect: true, Drop: true})
			_ = tr.scale(count) // It cannot know whether it began anything.
			tr.expect(count, int(count))
		}
		require.Equal(tr, 4, *launches)
	},

	"an unreadable cloud is not ready, and no error": func(tr *trial) {
		tr.reach(2)
		lift := tr.world.Inject(cloudtest.Fault{Service: tr.subject.Service, Status: http.StatusInternalServerError})
		require.False(tr, tr.evaluate().Ready)
		lift()
		tr.expect(2, 2)
	},

	"a new process with no ledger finishes a scale-in": func(tr *trial) {
		tr.reach(4)
		launches := tr.launches()
		require.NoError(tr, tr.scale(1))
		tr.plugin.Close()
		require.NoError(tr, os.RemoveAll(tr.stateDir))
		tr.start()
		tr.expect(1, 1)
		require.Zero(tr, *launches)
	},

	"a machine that is given work during Terminate is left running": (*trial).terminateWhileWorkArrives,
}

func (tr *trial) refuseAndRecover(limit func(int), class refusal.Class) {
	launches := tr.launches()
	limit(2)
	require.NoError(tr, tr.scale(5))
	tr.expect(2, 2)
	holds := tr.holds()
	require.Len(tr, holds, 1)
	require.Equal(tr, class, holds[0].Class)
	require.NotEmpty(tr, holds[0].Code)

	limit(-1)
	tr.expect(5, 5)
	require.Empty(tr, tr.holds())
	require.Equal(tr, 5, *launches)
}

func (tr *trial) holds() []refusal.Hold {
	records, err := ledger.Open(map[string]string{"state_dir": tr.stateDir}, hclog.NewNullLogger(), nil)
	require.NoError(tr, err)
	record := records.Group(tr.Context(), "subject")
	require.NotNil(tr, record)
	return record.Holds
}
