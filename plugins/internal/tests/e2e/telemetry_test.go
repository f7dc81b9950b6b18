package e2e

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

const metricPrefix = "nomad_autoscaler_capacity_"

var anyPort = keys{"metrics_address": "127.0.0.1:0"}

// exporting runs a group of 4 machines, under a quota that allows 6.
func (s *setup) exporting(target, strategy keys) *fakegce.MIG {
	s.Helper()
	s.quota(6)
	mig := s.addMIG(fakegce.MIGConfig{Size: 4})
	opts := rig.OptionsFor(aware(zonal(keys{"backoff_initial": "8s", "backoff_max": "8s"}), nil))
	opts.AgentHCL, opts.Metrics = exportingAgent(target, strategy), map[string]float64{demandQuery: 4}
	s.start(opts)
	return mig
}

func exportingAgent(target, strategy keys) string {
	return rig.PluginBlock("gce-mig", target) + rig.PluginBlock("capacity-aware", strategy)
}

// metricsAddress waits for the plugin to say where it listens.
func (s *setup) metricsAddress(plugin string) string {
	s.Helper()
	return s.awaitLog("serving metrics", plugin).Fields["address"]
}

func scrape(address string) (string, error) {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: waitLimit}
	response, err := client.Get("http://" + address + "/metrics")
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	return string(page), err
}

// awaitScrape waits for one scrape to hold all the lines.
func awaitScrape(t *testing.T, address string, lines ...string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		page, err := scrape(address)
		require.NoError(c, err)
		for _, line := range lines {
			assert.Contains(c, page, metricPrefix+line+"\n")
		}
	}, waitLimit, poll)
}

type statsdListener struct {
	address string
	mu      sync.Mutex
	lines   []string
}

func listenForStatsd(t *testing.T) *statsdListener {
	t.Helper()
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close()) })
	s := &statsdListener{address: conn.LocalAddr().String()}
	go func() {
		for packet := make([]byte, 1<<16); ; {
			n, _, err := conn.ReadFrom(packet)
			if err != nil {
				return
			}
			s.mu.Lock()
			s.lines = append(s.lines, strings.Fields(string(packet[:n]))...)
			s.mu.Unlock()
		}
	}()
	return s
}

// await waits for the lines, and then forgets all that has come.
func (s *statsdListener) await(t *testing.T, lines ...string) {
	t.Helper()
	for _, line := range lines {
		require.Eventually(t, func() bool {
			s.mu.Lock()
			defer s.mu.Unlock()
			return slices.Contains(s.lines, metricPrefix+line)
		}, waitLimit, poll, line)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lines = nil
}

func TestTelemetryFollowsAQuotaEpisode(t *testing.T) {
	s := newSetup(t)
	plain, tagged := listenForStatsd(t), listenForStatsd(t)
	s.exporting(anyPort.With(keys{"statsd_address": plain.address, "dogstatsd_address": tagged.address}), anyPort)
	target, strategy := s.metricsAddress("gce-mig"), s.metricsAddress("capacity-aware")
	const (
		group     = `{driver="gce-mig",group="batch"}`
		pool      = `{driver="gce-mig",group="batch",pool="default"}`
		cause     = `{class="quota",code="QUOTA_EXCEEDED",driver="gce-mig",group="batch",pool="default"}`
		checks    = `{driver="capacity-aware",group="batch"}`
		causeName = ".gce-mig.batch.default.quota.QUOTA_EXCEEDED"
		causeTags = "#driver:gce-mig,group:batch,pool:default,class:quota,code:QUOTA_EXCEEDED"
	)
	awaitScrape(t, target, "goal"+group+" 4", "joined"+pool+" 4", "policy_active"+group+" 1")

	s.demand(10)
	awaitScrape(t, target, "holds"+cause+" 1", "blocked"+group+" 1", "goal"+group+" 10", "running"+pool+" 6", "shortfall"+group+" 4")
	awaitScrape(t, strategy, "strategy_wanted"+checks+" 10", "strategy_held_back"+checks+" 4")
	plain.await(t, "refusals_total"+causeName+":1|c", "shortfall.gce-mig.batch:4|g", "holds"+causeName+":1|g")
	tagged.await(t, "refusals_total:1|c|"+causeTags, "holds:1|g|"+causeTags)

	s.quota(100)
	awaitScrape(t, target, "holds"+cause+" 0", "next_try_seconds"+pool+" 0", "shortfall"+group+" 0", "joined"+pool+" 10")
	awaitScrape(t, strategy, "strategy_held_back"+checks+" 0")
	plain.await(t, "joined.gce-mig.batch.default:10|g", "holds"+causeName+":0|g")
	tagged.await(t, "joined:10|g|#driver:gce-mig,group:batch,pool:default", "holds:0|g|"+causeTags)

	s.demand(8)
	awaitScrape(t, target, "drains_total"+pool+" 2", "running"+pool+" 8")
	page, err := scrape(target)
	require.NoError(t, err)
	for _, service := range []string{"cloud", "nomad"} {
		assert.Regexp(t, `api_calls_total\{driver="gce-mig",outcome="ok",service="`+service+`"\} [1-9]`, page)
	}

	require.NoError(t, s.agent.SetPolicy("batch", ""))
	require.NoError(t, s.agent.Reload())
	require.Eventually(t, func() bool {
		page, err := scrape(target)
		return err == nil && !strings.Contains(page, "batch")
	}, waitLimit, poll, "the series of a removed policy stay")
}

// occupyPort takes a port below those that systems hand out unasked, so
// that no other test is given it once it is free.
func occupyPort(t *testing.T) net.Listener {
	t.Helper()
	for attempt := 0; ; attempt++ {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 10_000+rand.IntN(9_000)))
		if err == nil {
			t.Cleanup(func() { _ = listener.Close() })
			return listener
		}
		require.Less(t, attempt, 100, err)
	}
}

func TestTelemetryFaultsAndReloadsNeverStopScaling(t *testing.T) {
	s := newSetup(t)
	squatter := occupyPort(t)
	first := squatter.Addr().String()
	mig := s.exporting(keys{"metrics_address": first, "statsd_address": "no port"}, keys{"dogstatsd_address": "8125"})
	scaleTo := func(count int) {
		t.Helper()
		s.demand(count)
		s.until("the group has its size", func() bool { return mig.Running() == count })
	}
	const drains = `drains_total{driver="gce-mig",group="batch",pool="default"} `

	scaleTo(3)
	for _, warning := range []string{"cannot export metrics", `statsd_address = `} {
		s.awaitLog(warning, "gce-mig")
	}
	require.NoError(t, squatter.Close())
	require.Equal(t, first, s.metricsAddress("gce-mig"))
	awaitScrape(t, first, drains+"1")
	assert.Equal(t, 1, s.logged("cannot export metrics"))

	require.NoError(t, s.agent.Reload())
	scaleTo(2)
	awaitScrape(t, first, drains+"2")
	assert.Equal(t, 1, s.logged("serving metrics"))

	require.NoError(t, s.agent.SetAgentHCL(exportingAgent(anyPort, nil)))
	require.NoError(t, s.agent.Reload())
	moved, err := s.agent.Log.WaitN(waitLimit, 2, "serving metrics")
	require.NoError(t, err)
	awaitScrape(t, moved.Fields["address"], drains+"2")
	released, err := net.Listen("tcp", first)
	require.NoError(t, err, "the old port is still taken")
	require.NoError(t, released.Close())
	scaleTo(5)
}
