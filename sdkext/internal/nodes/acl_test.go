package nodes

import (
	"net/http"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

func clusterOf(t *testing.T, config *api.Config) *Cluster {
	t.Helper()
	client, err := nomadapi.New(map[string]string{"nomad_address": config.Address, "nomad_token": config.SecretID}, func(network http.RoundTripper) http.RoundTripper {
		if config.HttpClient != nil {
			return config.HttpClient.Transport
		}
		return network
	})
	require.NoError(t, err)
	return NewCluster(client, func(attributes map[string]string) provider.Identity {
		return provider.Identity{MachineID: attributes["unique.platform.gce.id"]}
	})
}

func policyOf(t *testing.T, selector string) *Policy {
	t.Helper()
	policy, err := ParsePolicy(map[string]string{"node_class": "batch", "node_selector_strategy": selector})
	require.NoError(t, err)
	return policy
}

// do gives the task's result. Its mark is markWithTerms unless it has one.
func do(t *testing.T, c *Cluster, task removal.Task) removal.Task {
	t.Helper()
	if task.Mark.Terms == nil {
		task.Mark = markWithTerms
	}
	c.Do(t.Context(), []*removal.Task{&task})
	return task
}

// refusing answers the paths under a prefix with a status, and leaves the rest
// to the World. It hides the token, which leaves the check no short cut, and the
// World's word that ACLs are off.
type refusing struct {
	world  *cloudtest.World
	prefix string
	status int
}

func (r refusing) RoundTrip(request *http.Request) (*http.Response, error) {
	if path := request.URL.Path; path == "/v1/acl/token/self" || strings.HasPrefix(path, "/v1/acl/") && !strings.HasPrefix(path, r.prefix) {
		return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody}, nil
	}
	if strings.HasPrefix(request.URL.Path, r.prefix) {
		return &http.Response{StatusCode: r.status, Body: http.NoBody}, nil
	}
	return r.world.RoundTrip(request)
}

func TestNodeIsEmptyOnlyIfTheTokenWouldSeeItsWork(t *testing.T) {
	t.Setenv("NOMAD_ALLOC_ID", "")
	for name, c := range map[string]struct {
		refusing
		want string
	}{
		"no such job":            {refusing{prefix: "/v1/job/", status: 404}, ""},
		"policies are not shown": {refusing{prefix: "/v1/acl/", status: 403}, ""},
		"there are no policies":  {refusing{prefix: "/v1/acl/", status: 400}, ""},
		"no read-job":            {refusing{prefix: "/v1/job/", status: 403}, `lacks read-job in namespace "*"`},
		"jobs fail":              {refusing{prefix: "/v1/job/", status: 500}, "checking what the Nomad token may read"},
		"namespaces fail":        {refusing{prefix: "/v1/namespaces", status: 500}, "checking what the Nomad token may read"},
		"policies fail":          {refusing{prefix: "/v1/acl/", status: 503}, "checking what the Nomad token may read"},
		"a workload identity":    {refusing{prefix: "/v1/acl/", status: 500}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c.world = cloudtest.New(t, cloudtest.Config{})
			id := fakenomad.In(c.world).AddNode("idle", cloudtest.NodeConfig{Class: "batch", Idle: true}, nil)
			config := fakenomad.In(c.world).ClientConfig()
			config.HttpClient = &http.Client{Transport: c.refusing}
			cluster, policy := clusterOf(t, config), policyOf(t, "empty")

			ranked, _, err := cluster.Rank(t.Context(), policy.Selector, []string{id})
			inspected := do(t, cluster, removal.Task{Action: removal.Inspect, NodeID: id})
			if c.want == "" {
				assert.NoError(t, err)
				assert.Equal(t, []string{id}, ranked)
				assert.NoError(t, inspected.Err)
				return
			}
			assert.ErrorContains(t, err, c.want)
			assert.Empty(t, ranked)
			assert.ErrorContains(t, inspected.Err, c.want)
		})
	}
}
