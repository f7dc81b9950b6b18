//go:build bench && linux

package bench

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

const (
	largeCluster  = 10_000
	allocsPerNode = 10
	services      = 1000
	phase         = time.Minute
	waitLimit     = 3 * time.Minute
)

// apmLink is the APM's own way to Nomad, on which its calls are measured.
type apmLink struct {
	world       *cloudtest.World
	calls, busy atomic.Int64
}

func (l *apmLink) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	began := time.Now()
	l.calls.Add(1)
	l.world.ServeHTTP(w, r)
	if !r.URL.Query().Has("index") {
		l.busy.Add(int64(time.Since(began)))
	}
}

// demandCluster is a full cluster whose policy follows nomad-demand, and is at its max.
type demandCluster struct {
	*cluster
	nomad   *fakenomad.Nomad
	link    *apmLink
	queries *callTimes
	records *ledger.Ledger
}

func newDemandCluster(t *testing.T) *demandCluster {
	c := &demandCluster{cluster: newCluster(t, migs.driver, largeCluster), queries: listenForTimes(t, "apm.query")}
	c.nomad, c.link = fakenomad.In(c.world), &apmLink{world: c.world}
	node := cloudtest.NodeConfig{Class: class, Idle: true, Attributes: map[string]string{}}
	for i := range 80 {
		node.Attributes[fmt.Sprint("fingerprint.attribute.", i)] = fmt.Sprint("value-", i)
	}
	fakegce.In(c.world).AddMIG(fakegce.MIGConfig{Project: "acme", Zone: gceZone, Name: "workers", Size: largeCluster, Node: node})
	for i, n := range c.nomad.Nodes() {
		for j := range allocsPerNode {
			c.nomad.Place(n.ID, cloudtest.Alloc{Job: fmt.Sprint("service-", (i*allocsPerNode+j)%services), CPU: 350, MemoryMB: 512})
		}
	}
	return c
}

// start gives the time until the APM has read everything.
func (c *demandCluster) start() time.Duration {
	server := httptest.NewServer(c.link)
	c.Cleanup(server.Close)
	stateDir := c.TempDir()
	c.policy.Target = c.policy.Target.With(rig.Keys{"project": "acme", "zone": gceZone, "mig_name": "workers", "capacity_group": class})
	c.policy.Checks[0].Query = "group=" + class
	opts := rig.Options{
		World: c.world, Plugins: []string{migs.driver, "nomad-demand"},
		Policies: map[string]string{class: strings.ReplaceAll(c.policy.HCL(), `"prometheus"`, `"nomad-demand"`)},
		AgentHCL: rig.PluginBlock(migs.driver, rig.Keys{"state_dir": stateDir}) + fmt.Sprintf(`
			apm "nomad-demand" {
			  driver = "nomad-demand"
			  config = { state_dir = %q, nomad_address = %q }
			}
			telemetry { statsd_address = %q }`, stateDir, server.URL, c.queries.address),
	}

	var err error
	c.records, err = ledger.Open(map[string]string{"state_dir": stateDir}, hclog.NewNullLogger(), nil)
	require.NoError(c, err)
	began := time.Now()
	c.agent, err = rig.Start(opts)
	require.NoError(c, err)
	c.Cleanup(func() { assert.NoError(c, c.agent.Close()) })
	c.await(func(n *ledger.Need) bool { return n.Unsure == "" })
	return time.Since(began)
}

func (c *demandCluster) await(holds func(*ledger.Need) bool) {
	require.Eventually(c, func() bool {
		needs, _ := c.records.Needs(c.Context())
		return len(needs) > 0 && holds(needs[0])
	}, waitLimit, 50*time.Millisecond)
}

// churn starts and ends five allocations a second, each of another job.
func (c *demandCluster) churn() (stop func()) {
	nodes, done := c.nomad.Nodes(), make(chan struct{})
	go func() {
		for i := 0; ; i++ {
			select {
			case <-done:
				return
			case <-time.After(200 * time.Millisecond):
				c.nomad.Place(nodes[i%len(nodes)].ID, cloudtest.Alloc{Job: fmt.Sprint("service-", i%services), CPU: 100, RunFor: 3 * time.Second})
			}
		}
	}()
	return func() { close(done) }
}

// slowestToShow submits jobs for a phase, each once the last has shown in an answer.
func (c *demandCluster) slowestToShow() (slowest time.Duration) {
	const count = 100
	for i, end := 1, time.Now().Add(phase); time.Now().Before(end); i++ {
		began := time.Now()
		c.nomad.Submit(fakenomad.Job{ID: fmt.Sprint("burst-", i), Count: count, CPU: 600 + i})
		c.await(func(n *ledger.Need) bool { return n.Waiting.Allocations == i*count })
		slowest = max(slowest, time.Since(began))
		time.Sleep(time.Duration(i%4) * 700 * time.Millisecond)
	}
	return slowest
}

func TestBenchDemand(t *testing.T) {
	c := newDemandCluster(t)
	results := newTable(t, "Cluster", "Query, ms", "Slowest, ms", "Nomad calls a second", "Nomad's time", "New work shows, s")
	first := c.start()
	time.Sleep(phase) // The lists rest after their first reading.

	measure := func(name string, during func() string) {
		c.link.calls.Store(0)
		c.link.busy.Store(0)
		began := time.Now()
		shown := during()
		took := time.Since(began)
		times := c.queries.latest(int(phase/c.policy.Interval) * 2 / 3)
		slices.Sort(times)
		results.add("%s | %.1f | %.1f | %.2f | %.1f%% | %s", name, milliseconds(times[len(times)/2]), milliseconds(slices.Max(times)),
			float64(c.link.calls.Load())/took.Seconds(), 100*float64(c.link.busy.Load())/float64(took), shown)
	}
	measure("Idle", func() string { time.Sleep(phase); return "" })
	defer c.churn()()
	measure("Busy", func() string { return fmt.Sprintf("%.1f", c.slowestToShow().Seconds()) })
	_, memory := c.peakMemoryOf("nomad-demand")
	fmt.Printf("\nThe first reading took %.0f s, and the plugin's memory peaked at %.0f MB.\n", first.Seconds(), memory)
}
