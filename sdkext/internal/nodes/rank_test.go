package nodes

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/sdk/helper/scaleutils/nodeselector"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

// assertRanksAsStock compares each of the agent's own selectors with Rank.
func assertRanksAsStock(t *testing.T, c *Cluster, candidates []string) {
	t.Helper()
	stubs, _, err := c.client.Nodes().List(&api.QueryOptions{Params: map[string]string{"resources": "true"}})
	require.NoError(t, err)
	stubs = slices.DeleteFunc(stubs, func(stub *api.NodeListStub) bool { return !slices.Contains(candidates, stub.ID) })
	byID := map[string]*api.NodeListStub{}
	for _, stub := range stubs {
		byID[stub.ID] = stub
	}

	for _, strategy := range []string{"least_busy", "empty", "empty_ignore_system", "newest_create_index", "oldest_create_index"} {
		selector, err := nodeselector.NewSelector(map[string]string{"node_selector_strategy": strategy}, c.client, hclog.NewNullLogger())
		require.NoError(t, err)
		stock := func(among ...*api.NodeListStub) (ids []string) {
			for _, stub := range selector.Select(among, len(among)) {
				ids = append(ids, stub.ID)
			}
			return ids
		}
		ranked, _, err := c.Rank(t.Context(), strategy, candidates)
		require.NoError(t, err)
		if strategy != "least_busy" {
			assert.Equal(t, stock(stubs...), ranked, strategy)
			continue
		}
		// Stock's order among equals is arbitrary, but of two it keeps the first ahead
		// unless the second is less busy.
		require.ElementsMatch(t, candidates, ranked)
		for i := 1; i < len(ranked); i++ {
			assert.Equal(t, ranked[i-1:i+1], stock(byID[ranked[i-1]], byID[ranked[i]]), "place %d", i)
		}
	}
}

func TestRankChoosesAsTheAgentsSelectorsDo(t *testing.T) {
	t.Setenv("NOMAD_ALLOC_ID", "")
	for seed := range uint64(30) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 0))
				nomad := fakenomad.In(cloudtest.New(t, cloudtest.Config{Seed: seed, Delays: cloudtest.Delays{AllocStop: time.Hour}}))
				var candidates []string
				for range 2 + random.IntN(2*maxNamedNodes) {
					if id := addRandomNode(nomad, random); random.IntN(5) > 0 {
						candidates = append(candidates, id)
					}
				}
				time.Sleep(time.Minute)
				assertRanksAsStock(t, clusterOf(t, nomad.ClientConfig()), candidates)
			})
		})
	}
}

// addRandomNode gives it work that, a minute later, is running, pending, ended or stopping.
func addRandomNode(nomad *fakenomad.Nomad, random *rand.Rand) string {
	id := nomad.AddNode("worker", cloudtest.NodeConfig{Class: "batch", Idle: true, CPU: 2000 << random.IntN(4), MemoryMB: 4096 << random.IntN(4)}, nil)
	for range random.IntN(5) {
		a := cloudtest.Alloc{Type: []string{"service", "batch", "system", "sysbatch"}[random.IntN(4)], CPU: 1 + random.IntN(500), MemoryMB: 1 + random.IntN(1000)}
		switch random.IntN(6) {
		case 0:
			a.StartAfter = time.Hour
		case 1:
			a.RunFor = time.Second
		}
		nomad.Place(id, a)
	}
	if random.IntN(8) == 0 {
		nomad.Drain(id, api.DrainSpec{Deadline: -1}, nil)
	}
	return id
}

func TestRankReadsEveryPageOrFails(t *testing.T) {
	t.Setenv("NOMAD_ALLOC_ID", "")
	world := cloudtest.New(t, cloudtest.Config{})
	nomad := fakenomad.In(world)
	var busy []string
	for range 2 {
		busy = append(busy, nomad.AddNode("worker", cloudtest.NodeConfig{Class: "batch"}, nil))
	}
	config := nomad.ClientConfig()
	config.HttpClient = &http.Client{Transport: onePerPage{world}}
	cluster := clusterOf(t, config)
	ranked, idle, err := cluster.Rank(t.Context(), "least_busy", busy)
	require.NoError(t, err)
	assert.Len(t, ranked, 2)
	assert.Empty(t, idle)

	world.Inject(cloudtest.Fault{Op: "allocations.list", Times: 1, Before: func(cloudtest.Call) {
		world.Inject(cloudtest.Fault{Op: "allocations.list", Status: http.StatusInternalServerError})
	}})
	ranked, _, err = cluster.Rank(t.Context(), "empty", busy)
	assert.Error(t, err)
	assert.Empty(t, ranked)
}

type onePerPage struct{ next http.RoundTripper }

func (p onePerPage) RoundTrip(r *http.Request) (*http.Response, error) {
	if query := r.URL.Query(); query.Has("per_page") {
		query.Set("per_page", "1")
		r = r.Clone(r.Context())
		r.URL.RawQuery = query.Encode()
	}
	return p.next.RoundTrip(r)
}
