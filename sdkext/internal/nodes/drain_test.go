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
func frozenMeta(t *testing.T) (meta map[string]string) {
	t.Helper()
	data, err := os.ReadFile("testdata/drain-format-1.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &meta))
	return meta
}

func drainedWith(status api.DrainStatus, meta map[string]string) *api.NodeListStub {
	return &api.NodeListStub{LastDrain: &api.DrainMetadata{Status: status, Meta: meta}}
}

func TestFormat1DrainOpensWhole(t *testing.T) {
	meta, want := frozenMeta(t), frozenMark
	assert.Equal(t, &want, markOf(drainedWith(api.DrainStatusDraining, meta)))
	assert.Equal(t, &want, markOf(drainedWith(api.DrainStatusComplete, meta)))

	meta["capacity_intent"], want.Keep = "keep", true
	assert.Equal(t, &want, markOf(drainedWith(api.DrainStatusComplete, meta)))
	for field, value := range reflect.ValueOf(want).Fields() {
		assert.False(t, value.IsZero(), "%s is new, and needs a fixture of its own", field.Name)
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
	assert.Nil(t, markOf(&api.NodeListStub{}), "never drained")
}

func TestNudgeTouchesOnlyOurOwnEmptyDrain(t *testing.T) {
	for name, c := range map[string]struct {
		idle   bool
		meta   map[string]string
		nudges int
	}{
		"ours and empty": {true, frozenMeta(t), 1},
		"ours and busy":  {false, frozenMeta(t), 0},
		"an operator's":  {true, map[string]string{"message": "new kernel"}, 0},
		"cancelled":      {true, nil, 0},
	} {
		t.Run(name, func(t *testing.T) {
			world := cloudtest.New(t, cloudtest.Config{Delays: cloudtest.Delays{Drain: time.Hour}})
			id := fakenomad.In(world).AddNode("worker", cloudtest.NodeConfig{Class: "batch", Idle: c.idle}, nil)
			fakenomad.In(world).Drain(id, api.DrainSpec{}, c.meta)
			if c.meta == nil {
				fakenomad.In(world).SetEligible(id, true)
			}
			cluster := clusterOf(t, fakenomad.In(world).ClientConfig())
			require.NoError(t, do(t, cluster, policyOf(t, "least_busy"), removal.Task{Action: removal.Resubmit, NodeID: id, Mark: frozenMark}).Err)
			assert.Equal(t, c.nudges, world.Count(cloudtest.Match{Op: "node.drain"}))
		})
	}
}
