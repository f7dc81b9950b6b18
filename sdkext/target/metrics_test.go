package target

import (
	"io"
	"net/http"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

// addressSink passes on the address at which metrics are served.
type addressSink chan string

func (s addressSink) Accept(_ string, _ hclog.Level, message string, fields ...any) {
	if message == "serving metrics" {
		s <- fields[1].(string)
	}
}

func TestRejectedPoliciesAndDryRunsShowInTheMetrics(t *testing.T) {
	world, address := cloudtest.New(t, cloudtest.Config{}), make(addressSink, 1)
	fakenomad.In(world)
	log := hclog.NewInterceptLogger(&hclog.LoggerOptions{Level: hclog.Off})
	log.RegisterSink(address)
	plugin := New(toy, log, WithTransport(world))
	defer plugin.Close()
	require.NoError(t, plugin.SetConfig(keys{"state_dir": t.TempDir(), "nomad_address": "http://127.0.0.1", "metrics_address": "127.0.0.1:0"}))
	url := "http://" + <-address + "/metrics"

	after := func(extra keys) string {
		block := toyBlock(extra)
		block["_nomad_autoscaler_grpc_timeout"] = "1h"
		_, _ = plugin.Status(block) // The metrics tell the outcome.
		response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(url)
		require.NoError(t, err)
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return string(page)
	}
	const ofNorth = `{driver="toy",group="north"}`
	assert.Contains(t, after(keys{"dry-run": "true"}), "capacity_dry_run_ready"+ofNorth)
	assert.NotContains(t, after(keys{"dry-run": "true"}), "capacity_ready"+ofNorth)

	assert.Contains(t, after(keys{"goal_ttl": "soon"}), "policy_rejected"+ofNorth+" 1")
	assert.NotContains(t, after(nil), "policy_rejected")
	assert.Contains(t, after(keys{"capacity_group": "rival"}), `policy_rejected{driver="toy",group="rival"} 1`)
	assert.Contains(t, after(keys{"site": ""}), `policy_rejected{driver="toy",group="unnamed"} 1`)
}
