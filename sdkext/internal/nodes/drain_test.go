package nodes

import (
	"encoding/json"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal"
)

// frozenMark is what the frozen metadata means.
var frozenMark = inventory.Mark{
	Group: "batch", PoolID: "acme/europe-west1-b/batch-spot",
	MemberID: "zones/europe-west1-b/instances/batch-spot-x7k2", MachineID: "4815162342108",
	WasEligible: true, At: time.Date(2026, 3, 1, 12, 0, 5, 0, time.UTC),
}

// frozenMeta is a drain as the first release wrote it. Never edit the file: an
// upgrade may come in the middle of such a drain.
func frozenMeta(t *testing.T) map[string]string { return metaIn(t, "testdata/drain-format-1.json") }

func metaIn(t *testing.T, path string) (meta map[string]string) {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &meta))
	return meta
}

// markWithTerms is what the later fixture means, but for its waiting.
var markWithTerms = func() inventory.Mark {
	mark := frozenMark
	mark.Terms = &inventory.DrainTerms{
		Deadline: 90 * time.Minute, DeadlineSet: true, OnlyEmpty: true, IgnoreSystemJobs: true, Purge: true,
		Replaced: inventory.Outdated, InPlace: true,
	}
	return mark
}()

func drainedWith(status api.DrainStatus, meta map[string]string) *api.DrainMetadata {
	return &api.DrainMetadata{Status: status, Meta: meta}
}

func TestFormat1DrainOpensWhole(t *testing.T) {
	meta, want := frozenMeta(t), frozenMark
	assert.Equal(t, &want, markOf(drainedWith(api.DrainStatusDraining, meta)))
	assert.Equal(t, &want, markOf(drainedWith(api.DrainStatusComplete, meta)))

	meta["capacity_intent"], want.Keep = "keep", true
	assert.Equal(t, &want, markOf(drainedWith(api.DrainStatusComplete, meta)))
}

func TestAWaitingDrainOpensWholeWithItsTerms(t *testing.T) {
	meta, want := metaIn(t, "testdata/drain-format-1-waiting.json"), markWithTerms
	want.Waiting = true
	assert.Equal(t, &want, markOf(drainedWith(api.DrainStatusCanceled, meta)))
	assert.Equal(t, meta, metaOf(want, intentWait))

	want.Keep = true
	for _, stored := range []any{want, *want.Terms} {
		for field, value := range reflect.ValueOf(stored).Fields() {
			assert.False(t, value.IsZero(), "%s is new, and needs a fixture of its own", field.Name)
		}
	}
}

func TestDrainsAreWrittenSoThatARollbackCanFinishThem(t *testing.T) {
	assert.Subset(t, metaOf(frozenMark, intentRemove), frozenMeta(t))
}

func TestDrainThatIsNotFullyUnderstoodIsSomebodyElses(t *testing.T) {
	for key, value := range map[string]string{"capacity_format": "2", "capacity_intent": "reboot", "capacity_started": "noon"} {
		meta := frozenMeta(t)
		meta[key] = value
		assert.Nil(t, markOf(drainedWith(api.DrainStatusComplete, meta)), key)
	}
	assert.Nil(t, markOf(drainedWith(api.DrainStatusCanceled, frozenMeta(t))), "cancelled")
	assert.Nil(t, markOf(drainedWith(api.DrainStatusComplete, map[string]string{"drained_by": "nomad-autoscaler"})), "a stock target's")
	assert.Nil(t, markOf(nil), "never drained")
}

func TestOnlyOurOwnRunningDrainIsChanged(t *testing.T) {
	for name, c := range map[string]struct {
		meta   map[string]string
		writes int
	}{
		"ours":          {frozenMeta(t), 1},
		"an operator's": {map[string]string{"message": "new kernel"}, 0},
		"cancelled":     {nil, 0},
	} {
		for _, action := range []removal.Action{removal.Resubmit, removal.LiftDeadline, removal.Pause} {
			world := cloudtest.New(t, cloudtest.Config{Delays: cloudtest.Delays{Drain: time.Hour}})
			nomad := fakenomad.In(world)
			id := nomad.AddNode("worker", cloudtest.NodeConfig{Class: "batch"}, nil)
			nomad.Drain(id, api.DrainSpec{}, c.meta)
			if c.meta == nil {
				nomad.SetEligible(id, true)
			}
			require.NoError(t, do(t, clusterOf(t, nomad.ClientConfig()), removal.Task{Action: action, NodeID: id}).Err)
			assert.Equal(t, c.writes, world.Count(cloudtest.Match{Op: "node.drain"}), name)
		}
	}
}
