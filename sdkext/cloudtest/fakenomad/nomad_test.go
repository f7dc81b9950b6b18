package fakenomad_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

// fixture is a Nomad with one node, and a real client.
type fixture struct {
	*fakenomad.Nomad
	nodeID string
	nomad  *api.Client
}

func withNode(t *testing.T, node cloudtest.NodeConfig, test func(*testing.T, *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server := fakenomad.In(cloudtest.New(t, cloudtest.Config{Delays: cloudtest.Delays{Drain: 30 * time.Second, AllocStop: 5 * time.Second}}))
		client, err := api.NewClient(server.ClientConfig())
		require.NoError(t, err)
		test(t, &fixture{server, server.AddNode("worker", node, nil), client})
	})
}

func (f *fixture) drain(t *testing.T, nodeID string, opts api.DrainOptions) *api.Node {
	t.Helper()
	_, err := f.nomad.Nodes().UpdateDrainOpts(nodeID, &opts, nil)
	require.NoError(t, err)
	node, _, err := f.nomad.Nodes().Info(nodeID, nil)
	require.NoError(t, err)
	return node
}

func TestNomadDrainWaitsForBatchWorkUntilTheDeadline(t *testing.T) {
	work := []cloudtest.Alloc{{}, {Type: "batch"}, {Type: "system"}}
	withNode(t, cloudtest.NodeConfig{Work: work}, func(t *testing.T, f *fixture) {
		id, start := f.nodeID, time.Now()
		node := f.drain(t, id, api.DrainOptions{DrainSpec: &api.DrainSpec{Deadline: time.Hour}})
		_, err := f.nomad.Nodes().ToggleEligibility(id, true, nil)
		require.ErrorContains(t, err, "while it is draining")

		for message := range f.nomad.Nodes().MonitorDrain(t.Context(), id, node.ModifyIndex, false) {
			require.NotEqual(t, api.MonitorMsgLevelError, message.Level, message.Message)
		}
		assert.Equal(t, time.Hour+5*time.Second, time.Since(start))
		after, _ := f.Node(id)
		assert.Equal(t, api.DrainStatusComplete, after.LastDrain.Status)
		assert.False(t, after.Eligible)
	})
}

func TestNomadDrainMetadata(t *testing.T) {
	withNode(t, cloudtest.NodeConfig{}, func(t *testing.T, f *fixture) {
		id, spec := f.nodeID, &api.DrainSpec{}
		first, second := map[string]string{"by": "first"}, map[string]string{"by": "second"}

		f.drain(t, id, api.DrainOptions{DrainSpec: spec, Meta: first})
		assert.Equal(t, first, f.drain(t, id, api.DrainOptions{DrainSpec: spec}).LastDrain.Meta)

		canceled := f.drain(t, id, api.DrainOptions{Meta: second})
		assert.Equal(t, api.DrainStatusCanceled, canceled.LastDrain.Status)
		assert.Equal(t, second, canceled.LastDrain.Meta)
		assert.Equal(t, api.NodeSchedulingIneligible, canceled.SchedulingEligibility)

		restored := f.drain(t, id, api.DrainOptions{MarkEligible: true, Meta: first})
		assert.Equal(t, canceled.LastDrain, restored.LastDrain)
		assert.Equal(t, api.NodeSchedulingEligible, restored.SchedulingEligibility)

		assert.Empty(t, f.drain(t, id, api.DrainOptions{DrainSpec: spec}).LastDrain.Meta)
	})
}

func TestNomadVariables(t *testing.T) {
	withNode(t, cloudtest.NodeConfig{}, func(t *testing.T, f *fixture) {
		vars := f.nomad.Variables()
		variable := func(path, value string) *api.Variable {
			return &api.Variable{Path: path, Items: api.VariableItems{"k": value}}
		}
		created, _, err := vars.CheckedCreate(variable("a/b", "1"), nil)
		require.NoError(t, err)
		_, _, err = vars.CheckedCreate(variable("a/b", "2"), nil)
		require.ErrorAs(t, err, &api.ErrCASConflict{})
		_, _, err = vars.Create(variable("a/b.c", "1"), nil)
		require.ErrorContains(t, err, "invalid path")
		_, _, err = vars.Create(variable("a/big", strings.Repeat("x", 64<<10)), nil)
		require.ErrorContains(t, err, "64KiB")

		listed, _, err := vars.PrefixList("a/", nil)
		require.NoError(t, err)
		assert.Len(t, listed, 1)
		_, err = vars.CheckedDelete("a/b", created.ModifyIndex, nil)
		require.NoError(t, err)
		_, _, err = vars.Read("a/b", nil)
		require.ErrorIs(t, err, api.ErrVariablePathNotFound)
	})
}
