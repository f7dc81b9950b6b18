package e2e

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

func TestErrorsAtStartUpDoNotKillThePolicy(t *testing.T) {
	s := newSetup(t)
	s.addMIG(fakegce.MIGConfig{Size: 2})
	lift := s.world.Inject(cloudtest.Fault{Service: fakegce.Service, Status: 503})
	s.run(zonal(nil))
	s.demand(4)
	s.awaitLog("cannot read pool")
	s.awaitMore(3, rig.NotReady)
	assert.Zero(t, s.logged(rig.Ready))

	lift()
	s.settles(4)
}

func TestDroppedConnectionsDoNotRestartThePolicyManager(t *testing.T) {
	s := newSetup(t)
	s.addMIG(fakegce.MIGConfig{Size: 2})
	s.run(zonal(nil))
	for complaint, fault := range map[string]cloudtest.Fault{
		"cannot read pool": {Service: fakegce.Service, Drop: true},
		// The agent's own calls to Nomad must go through.
		"cannot read Nomad": {Op: "nodes.list", Drop: true},
	} {
		lift := s.world.Inject(fault)
		s.awaitLog(complaint)
		s.awaitMore(3, rig.NotReady)
		lift()
		s.awaitMore(1, rig.Ready)
	}
	s.demand(4)
	s.settles(4)
	assert.Zero(t, s.logged("re-starting policy manager"))
}

func TestADryRunLogsThePlanAndWritesOnlyItsOwnRecord(t *testing.T) {
	s := newSetup(t)
	mig := s.addMIG(fakegce.MIGConfig{Size: 4})
	s.quota(4)
	// A live target would withdraw these two refused slots unasked.
	mig.Resize(6)
	opts := rig.OptionsFor(aware(zonal(keys{"dry-run": "true"}), nil))
	// With this ledger, a write to it would be a call too.
	inNomad := keys{"ledger": "nomad"}
	opts.AgentHCL = rig.PluginBlock("gce-mig", inNomad) + rig.PluginBlock("capacity-aware", inNomad)
	s.start(opts)

	s.demand(3)
	s.awaitLog("dry-run plan", "count=3", "withdraw 2 from default", "drain and terminate")
	s.demand(9)
	s.awaitLog("dry-run plan", "count=9")
	s.settles(4)
	writes := s.world.Calls(cloudtest.Match{WritesOnly: true})
	require.NotEmpty(t, writes, "the record that status shows")
	for _, write := range writes {
		assert.Regexp(t, "^variable.put nomad-autoscaler-capacity/(dry-runs/|members/.*-dry-run$)", write.Op+" "+write.Resource)
	}
}

func TestAReloadKeepsTheHolds(t *testing.T) {
	s := newSetup(t)
	s.addMIG(fakegce.MIGConfig{Size: 2})
	s.quota(3)
	s.run(zonal(endlessHolds))
	s.demand(6)
	s.awaitLog("[warn]", "capacity refused")
	s.quota(100)

	// The warning proves that the plugin was configured again, and with another
	// ledger the hold has only the process to survive in.
	require.NoError(t, s.agent.SetAgentHCL(rig.PluginBlock("gce-mig", keys{"state_dir": "{{state_dir}}/other", "new_key": "1"})))
	require.NoError(t, s.agent.Reload())
	s.awaitLog("ignoring a key of the plugin block", "new_key")

	s.awaitMore(restEvaluations, rig.NoOp, "QUOTA_EXCEEDED")
	assert.Equal(t, 1, s.calls("resize"))
	assert.Equal(t, 3, s.machines())
}

func TestAnIdleEvaluationCostsOneComputeCallForEachPool(t *testing.T) {
	s := newSetup(t)
	pools := keys{}
	for i, zone := range gceZones {
		name := fmt.Sprint("zone", i)
		s.addMIG(fakegce.MIGConfig{Name: name, Zone: zone, Size: 1})
		pools["pool_"+name] = fmt.Sprintf("zone=%s mig_name=%s", zone, name)
	}
	s.run(zonal(pools))
	s.demand(6)
	s.settles(6)

	// The agent queries once in an evaluation, after Status has returned.
	var mu sync.Mutex
	var costs []int
	counted := 0
	s.agent.Prometheus.SetFunc(demandQuery, func() float64 {
		mu.Lock()
		defer mu.Unlock()
		total := s.world.Count(cloudtest.Match{Service: fakegce.Service})
		costs, counted = append(costs, total-counted), total
		return 6
	})
	// A Status that misses its deadline adds its calls to the next evaluation's,
	// so it is an unbroken run that is waited for.
	want := slices.Repeat([]int{len(pools)}, 10)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		mu.Lock()
		defer mu.Unlock()
		assert.Equal(c, want, costs[max(0, len(costs)-len(want)):])
	}, waitLimit, poll)
}
