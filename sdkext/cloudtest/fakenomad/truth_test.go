package fakenomad_test

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

func running(allocs ...cloudtest.Alloc) cloudtest.NodeConfig {
	return cloudtest.NodeConfig{Work: allocs}
}

func (f *fixture) node() fakenomad.Node {
	node, _ := f.Node(f.nodeID)
	return node
}

// reported gives the client status of each allocation that the API lists.
func (f *fixture) reported(t *testing.T) (statuses []string) {
	t.Helper()
	allocs, _, err := f.nomad.Nodes().Allocations(f.nodeID, nil)
	require.NoError(t, err)
	for _, a := range allocs {
		statuses = append(statuses, a.ClientStatus)
	}
	return statuses
}

func TestADeadlineStopsBatchWorkThatOnlyOldNomadReruns(t *testing.T) {
	for version, lost := range map[fakenomad.Version]bool{fakenomad.Version16: false, fakenomad.Version111: true} {
		withNode(t, running(cloudtest.Alloc{Type: "batch"}), func(t *testing.T, f *fixture) {
			f.SetVersion(version)
			f.Drain(f.nodeID, api.DrainSpec{Deadline: time.Minute}, nil)
			time.Sleep(time.Minute)
			assert.Equal(t, api.DrainStatusComplete, f.node().LastDrain.Status)
			assert.Equal(t, []string{"running"}, f.reported(t))
			assert.Equal(t, []fakenomad.StoppedBatch{{NodeID: f.nodeID, At: time.Now(), Deadline: time.Minute, Lost: lost}}, f.StoppedBatch())
		})
	}
}

func TestThePurgeOfAJobHidesItsTasksOnlyOnNewNomad(t *testing.T) {
	for version, listed := range map[fakenomad.Version][]string{fakenomad.Version16: {"running"}, fakenomad.Version111: nil} {
		withNode(t, running(cloudtest.Alloc{Type: "batch", KillTimeout: time.Minute}), func(t *testing.T, f *fixture) {
			f.SetVersion(version)
			f.Drain(f.nodeID, api.DrainSpec{}, nil)
			f.PurgeJobs(f.nodeID)
			assert.Equal(t, listed, f.reported(t))
			assert.Equal(t, 1, f.node().Work)
			time.Sleep(time.Minute)
			assert.Zero(t, f.node().Work)
			assert.Equal(t, version == fakenomad.Version16, f.node().Draining)
		})
	}
}

func TestWorkOutlivesAPartition(t *testing.T) {
	withNode(t, running(cloudtest.Alloc{LostAfter: time.Hour}), func(t *testing.T, f *fixture) {
		f.Drain(f.nodeID, api.DrainSpec{}, nil)
		f.Partition(f.nodeID)
		time.Sleep(time.Minute)
		assert.Equal(t, api.NodeStatusDisconnected, f.node().Status)
		assert.Equal(t, []string{"unknown"}, f.reported(t))
		assert.True(t, f.node().Draining)

		time.Sleep(time.Hour)
		assert.Equal(t, []string{"lost"}, f.reported(t))
		assert.Equal(t, api.DrainStatusComplete, f.node().LastDrain.Status)
		assert.Equal(t, 1, f.node().Work)

		f.Reconnect(f.nodeID)
		assert.Equal(t, []string{"lost"}, f.reported(t))
		time.Sleep(5 * time.Second)
		assert.Equal(t, []string{"complete"}, f.reported(t))
		assert.False(t, f.node().Eligible)
	})
}

func TestACollectedNodeComesBackEligible(t *testing.T) {
	withNode(t, running(), func(t *testing.T, f *fixture) {
		f.Drain(f.nodeID, api.DrainSpec{}, nil)
		f.Partition(f.nodeID)
		time.Sleep(25 * time.Hour)
		require.Empty(t, f.Nodes())
		f.Reconnect(f.nodeID)
		assert.True(t, f.node().Eligible)
		assert.Nil(t, f.node().LastDrain)
	})
}

func TestANewIDIsASecondNode(t *testing.T) {
	withNode(t, running(), func(t *testing.T, f *fixture) {
		f.Drain(f.nodeID, api.DrainSpec{}, nil)
		successor, _ := f.Node(f.Reregister(f.nodeID))
		assert.Equal(t, fakenomad.Node{ID: successor.ID, Name: "worker", Status: "ready", Eligible: true, Work: 1}, successor)
		assert.Equal(t, []string{"lost"}, f.reported(t))
	})
}

func TestAShutdownReplacesTheMetadataOfAFinishedDrain(t *testing.T) {
	withNode(t, cloudtest.NodeConfig{DrainOnShutdown: time.Minute}, func(t *testing.T, f *fixture) {
		f.Drain(f.nodeID, api.DrainSpec{}, map[string]string{"by": "us"})
		time.Sleep(time.Minute)
		f.RestartClient(f.nodeID)
		assert.Equal(t, map[string]string{"message": "shutting down"}, f.node().LastDrain.Meta)
	})
}

func TestAnAllocationMovesTheIndexOfTheListAndNotOfItsNode(t *testing.T) {
	withNode(t, running(), func(t *testing.T, f *fixture) {
		before, listBefore, err := f.nomad.Nodes().List(nil)
		require.NoError(t, err)
		f.FinishWork(f.nodeID)
		after, listAfter, err := f.nomad.Nodes().List(nil)
		require.NoError(t, err)
		assert.Greater(t, listAfter.LastIndex, listBefore.LastIndex)
		assert.Equal(t, before[0].ModifyIndex, after[0].ModifyIndex)
	})
}
