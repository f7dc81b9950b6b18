//go:build integration && linux

package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// submitMix submits 200 allocations: a service, batch jobs in two namespaces and
// a dispatched one. Any nine of them fill a node beside the system job, so they
// need 23 nodes whichever of Nomad's schedulers is first.
func (f *fleet) submitMix(wave string) (ids []string) {
	web := newJob(wave+"-web", api.JobTypeService, 30, 401, 850)
	etl := newJob(wave+"-etl", api.JobTypeBatch, 90, 433, 64)
	train := newJob(wave+"-train", api.JobTypeBatch, 60, 410, 512)
	train.Namespace = new("research")
	report := newJob(wave+"-report", api.JobTypeBatch, 20, 420, 300)
	report.ParameterizedJob = &api.ParameterizedJobConfig{}
	f.submit(f.T, web, etl, train, report)
	child, _, err := f.Admin.Jobs().Dispatch(*report.ID, nil, nil, "", nil)
	require.NoError(f, err)
	f.settle(f.T)
	return []string{*web.ID, *etl.ID, *train.ID, child.DispatchedJobID}
}

func (f *fleet) awaitMix(ids []string) {
	for i, count := range []int{30, 90, 60, 20} {
		f.awaitPlaced(ids[i], count)
	}
}

func TestIntegrationDemandFromZeroAndBack(t *testing.T) {
	t.Parallel()
	f := startFleet(t, time.Second)
	mig := f.addGroup(fakegce.MIGConfig{Name: "batch", Zones: []string{demandZone, "europe-west1-c", "europe-west1-d"}, NoRedistribution: true}, 50, "idle_delay=2s")
	_, err := f.Admin.Namespaces().Register(&api.Namespace{Name: "research"}, nil)
	require.NoError(t, err)
	f.submit(t, newJob("logs", api.JobTypeSystem, 1, 100, 100))

	first := f.submitMix("first")
	f.startAgent()
	f.awaitMix(first)
	assert.Equal(t, []int{1, 23}, sizesAskedFor(t, f.agent.Log), "one node shows the shape, and one round buys the rest")

	// The service's nodes must stay while the others go.
	for _, id := range first[1:] {
		require.NoError(t, f.nodes.Finish(id))
	}
	busy := map[string]bool{}
	for _, a := range f.AwaitRunning(t, first[0], 30) {
		busy[a.NodeID] = true
	}
	f.awaitSize(mig, len(busy))
	// Stopping the job instead would hold every removal up for a minute.
	f.submit(t, newJob(first[0], api.JobTypeService, 0, 401, 850))
	f.awaitSize(mig, 0)

	// A new agent knows the shape from the ledger.
	f.agent.Stop()
	// On a busy machine Nomad takes more than 2 s to fill the new nodes.
	require.NoError(t, f.agent.SetPolicy("batch", strings.Replace(f.policies["batch"], "idle_delay=2s", "idle_delay=5m", 1)))
	second, log := f.submitMix("second"), f.agent.Log.FromNow()
	require.NoError(t, f.agent.Run())
	require.NoError(t, f.agent.AwaitPolicies(1))
	f.awaitMix(second)
	assert.Equal(t, []int{23}, sizesAskedFor(t, log))
	f.assertNothingEvicted()
}

func TestIntegrationDemandGoesToTheGroupThatCanTakeIt(t *testing.T) {
	t.Parallel()
	f := startFleet(t, time.Second)
	size := fmt.Sprintf(" cpu=%d memory=%d", testbed.NodeCPU, testbed.NodeMemoryMB)
	spot := f.addGroup(fakegce.MIGConfig{Name: "spot", Template: fakegce.InstanceTemplate{Spot: true}}, 6, "priority=1"+size)
	onDemand := f.addGroup(fakegce.MIGConfig{Name: "on-demand"}, 20, "priority=2"+size)
	gpu := f.addGroup(fakegce.MIGConfig{Name: "gpu"}, 20, "priority=3 device.nvidia/gpu=2"+size)
	sizes := func() []int { return []int{spot.TargetSize(), onDemand.TargetSize(), gpu.TargetSize()} }
	// Two of these fill a node.
	halves := func(id string, count int) *api.Job { return newJob(id, api.JobTypeBatch, count, 1900, 100) }
	f.startAgent()

	train := halves("train", 4)
	train.TaskGroups[0].Tasks[0].Resources.Devices = []*api.RequestedDevice{{Name: "nvidia/gpu"}}
	f.submit(t, train, newJob("huge", api.JobTypeBatch, 5, 100, 64_000))
	assert.Equal(t, map[string]int{"gpu": 4}, f.awaitPlaced("train", 4))
	awaitLog(t, f.agent.Log, "huge", "needs 64000 MB of memory")
	f.awaitNeed("spot", "the job that fits nowhere is named", func(n *ledger.Need) bool {
		return slices.ContainsFunc(n.Unplaceable.Named, func(w ledger.Work) bool { return w.Job == "huge" && strings.Contains(w.Reason, "memory") })
	})
	assert.Equal(t, []int{0, 0, 2}, sizes())

	fakegce.In(f.world).SetStock(demandZone, demandType, true, 0)
	log := f.agent.Log.FromNow()
	f.submit(t, halves("refused", 8))
	assert.Equal(t, map[string]int{"on-demand": 8}, f.awaitPlaced("refused", 8))
	assert.LessOrEqual(t, evaluationsBetweenScales(t, log), 3)

	// What the MIG is still asked for, it launches by itself when stock returns.
	parked := spot.TargetSize()
	fakegce.In(f.world).SetStock(demandZone, demandType, true, 100)
	f.awaitEvaluations(2)
	assert.LessOrEqual(t, spot.TargetSize(), max(parked, 1))
	assert.Equal(t, []int{4, 2}, sizes()[1:])

	f.submit(t, halves("later", 10))
	assert.Equal(t, map[string]int{"spot": 10}, f.awaitPlaced("later", 10))
	assert.Equal(t, []int{5, 4, 2}, sizes())

	// Spot's max leaves room for one node of these three.
	log = f.agent.Log.FromNow()
	f.submit(t, halves("overflow", 6))
	assert.Equal(t, map[string]int{"spot": 2, "on-demand": 4}, f.awaitPlaced("overflow", 6))
	assert.LessOrEqual(t, evaluationsBetweenScales(t, log), 4, "three at the max, and the one that buys")
	assert.Equal(t, []int{6, 6, 2}, sizes())
	f.assertNothingEvicted()
}

// evaluationsBetweenScales counts, from the first policy's Scale, the evaluations
// of the next policy to scale, up to the one that did.
func evaluationsBetweenScales(t *testing.T, log *rig.Log) (n int) {
	scales := log.Entries(rig.ScaleCalled)
	i := slices.IndexFunc(scales, func(e rig.Entry) bool { return e.Fields["policy_id"] != scales[0].Fields["policy_id"] })
	require.Positive(t, i, "no second policy scaled")
	for _, e := range log.Entries(rig.Ready) {
		if e.Fields["policy_id"] == scales[i].Fields["policy_id"] && e.Time.After(scales[0].Time) && !e.Time.After(scales[i].Time) {
			n++
		}
	}
	return n
}
