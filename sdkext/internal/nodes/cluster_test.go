package nodes

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal"
)

// readOnlyNode gives the cluster's one node as it is now.
func readOnlyNode(t *testing.T, c *Cluster) inventory.Node {
	t.Helper()
	c.listings.outdate()
	return readAsAnotherPolicy(t, c)
}

func readAsAnotherPolicy(t *testing.T, c *Cluster) inventory.Node {
	t.Helper()
	reading := c.Read(t.Context(), policyOf(t, "empty"), false)
	require.NoError(t, reading.Err)
	require.Len(t, reading.Nodes, 1)
	return reading.Nodes[0]
}

func TestOnlyANodeThatNamesAnotherCloudsMachineLeavesThePool(t *testing.T) {
	for attribute, inPool := range map[string]bool{
		"unique.platform.gce.id":          true,
		"unique.platform.gce.hostname":    true,
		"unique.hostname":                 true,
		"unique.platform.aws.instance-id": false,
		"unique.platform.azure.id":        false,
	} {
		nomad := fakenomad.In(cloudtest.New(t, cloudtest.Config{}))
		nomad.AddNode("worker", cloudtest.NodeConfig{Class: "batch"}, map[string]string{attribute: "42"})
		assert.Equal(t, inPool, readOnlyNode(t, clusterOf(t, nomad.ClientConfig())).InPool, attribute)
	}
}

func TestLaterCordonVoidsOurMark(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nomad := fakenomad.In(cloudtest.New(t, cloudtest.Config{}))
		id := nomad.AddNode("worker", cloudtest.NodeConfig{Class: "batch"}, nil)
		cluster := clusterOf(t, nomad.ClientConfig())
		nomad.SetEligible(id, false)
		nomad.Drain(id, api.DrainSpec{}, frozenMeta(t))
		assert.Equal(t, &frozenMark, readOnlyNode(t, cluster).Mark, "an earlier cordon does not")

		time.Sleep(time.Minute)
		nomad.SetEligible(id, true)
		nomad.SetEligible(id, false)
		assert.Nil(t, readOnlyNode(t, cluster).Mark)
	})
}

func TestNodesAreListedAgainOnlyOnceOneHasChanged(t *testing.T) {
	world := cloudtest.New(t, cloudtest.Config{})
	id := fakenomad.In(world).AddNode("worker", cloudtest.NodeConfig{Class: "batch"}, nil)
	cluster := clusterOf(t, fakenomad.In(world).ClientConfig())
	before, err := cluster.listings.get(t.Context(), nil)
	require.NoError(t, err)
	again, err := cluster.listings.get(t.Context(), nil)
	require.NoError(t, err)
	assert.Same(t, before[0], again[0])

	fakenomad.In(world).SetEligible(id, false)
	changed, err := cluster.listings.get(t.Context(), nil)
	require.NoError(t, err)
	assert.Equal(t, api.NodeSchedulingIneligible, changed[0].SchedulingEligibility)

	world.Inject(cloudtest.Fault{Status: http.StatusInternalServerError})
	_, err = cluster.listings.get(t.Context(), nil)
	assert.Error(t, err, "an old list must not hide an outage")
}

func TestPoliciesShareAListUntilItIsOldOrWeWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := cloudtest.New(t, cloudtest.Config{Delays: cloudtest.Delays{Drain: time.Hour}})
		nomad := fakenomad.In(world)
		id := nomad.AddNode("worker", cloudtest.NodeConfig{Class: "batch"}, nil)
		cluster := clusterOf(t, nomad.ClientConfig())
		readAsAnotherPolicy(t, cluster)
		nomad.SetEligible(id, false)
		assert.True(t, readAsAnotherPolicy(t, cluster).Eligible, "shared")

		view, err := cluster.LastLook(t.Context(), policyOf(t, "empty"), []string{id})
		require.NoError(t, err)
		assert.False(t, view.Nodes[0].Eligible, "a last look shares nothing")
		time.Sleep(2 * shareFor)
		assert.False(t, readAsAnotherPolicy(t, cluster).Eligible)

		require.NoError(t, do(t, cluster, removal.Task{Action: removal.Drain, NodeID: id}).Err)
		assert.True(t, readAsAnotherPolicy(t, cluster).Draining)
	})
}
