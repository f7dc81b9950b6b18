package nodes

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/replacement"
)

func TestWhenADisplacedServiceIsStillAwaited(t *testing.T) {
	for name, c := range map[string]struct {
		summary          api.TaskGroupSummary
		count            int
		stopped, awaited bool
	}{
		"all run again":             {summary: api.TaskGroupSummary{Running: 3}, count: 3},
		"one is starting":           {summary: api.TaskGroupSummary{Running: 3, Starting: 1}, count: 4, awaited: true},
		"one awaits its reschedule": {summary: api.TaskGroupSummary{Running: 2, Failed: 1}, count: 3, awaited: true},
		"one did not run before":    {summary: api.TaskGroupSummary{Running: 3, Failed: 1}, count: 4},
		"it was scaled in":          {summary: api.TaskGroupSummary{Running: 2}, count: 2},
		"it was stopped":            {count: 3, stopped: true},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var body any = api.Job{Stop: &c.stopped, TaskGroups: []*api.TaskGroup{{Count: &c.count}}}
			if strings.HasSuffix(r.URL.Path, "/summary") {
				body = api.JobSummary{Summary: map[string]api.TaskGroupSummary{"web": c.summary}}
			}
			assert.NoError(t, json.NewEncoder(w).Encode(body))
		}))
		t.Cleanup(server.Close)
		awaited, err := clusterOf(t, &api.Config{Address: server.URL}).Services(t.Context(), nil, []replacement.Service{{Job: "web", Running: 3}})
		require.NoError(t, err)
		assert.Equal(t, c.awaited, len(awaited) > 0, name)
	}
}
