package nodes

import (
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// slowPath delays the requests for one path.
type slowPath struct {
	next  http.RoundTripper
	path  string
	delay time.Duration
}

func (s slowPath) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path == s.path {
		time.Sleep(s.delay)
	}
	return s.next.RoundTrip(r)
}

func TestLastLookSeesWhatHappenedWhileOtherNodesWereRead(t *testing.T) {
	for _, reader := range []string{"the look itself", "another group"} {
		t.Run(reader, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				world := cloudtest.New(t, cloudtest.Config{})
				nomad := fakenomad.In(world)
				victim := nomad.AddNode("victim", cloudtest.NodeConfig{Class: "batch"}, nil)
				other := nomad.AddNode("other", cloudtest.NodeConfig{Class: "web"}, nil)
				nomad.SetEligible(victim, false)
				config := nomad.ClientConfig()
				config.HttpClient = &http.Client{Transport: slowPath{world, "/v1/node/" + other, 10 * time.Second}}
				cluster, policy := clusterOf(t, config), policyOf(t, "empty")
				if reader == "another group" {
					go cluster.Read(t.Context(), policy, true)
					synctest.Wait()
				}

				time.AfterFunc(5*time.Second, func() { nomad.SetEligible(victim, true) })
				view, err := cluster.LastLook(t.Context(), policy, []string{victim})
				require.NoError(t, err)
				i := slices.IndexFunc(view.Nodes, func(n inventory.Node) bool { return n.ID == victim })
				assert.True(t, view.Nodes[i].Eligible)
			})
		})
	}
}
