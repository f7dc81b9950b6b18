//go:build bench && linux

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

// table is printed as Markdown once its test is over.
type table struct{ rows []string }

func newTable(t *testing.T, headings ...string) *table {
	tb := &table{}
	tb.rows = append(tb.rows, "| "+strings.Join(headings, " | ")+" |", "|---"+strings.Repeat("|--:", len(headings)-1)+"|")
	t.Cleanup(func() { fmt.Printf("\n%s\n", strings.Join(tb.rows, "\n")) })
	return tb
}

func (tb *table) add(format string, cells ...any) {
	tb.rows = append(tb.rows, fmt.Sprintf("| "+format+" |", cells...))
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// rounds is how often each agent is run on each cluster, in turn with the other.
const rounds = 3

// result is what one agent's rounds have measured.
type result struct {
	start, idle, busy, leastBusy, newest []cost
	agentMemory, pluginMemory            float64
}

// alternate plays a round with the stock target and then with ours.
func alternate(t *testing.T, name string, stock, ours *result, round func(t *testing.T, isStock bool, r *result)) {
	t.Run(name+"/stock", func(t *testing.T) { round(t, true, stock) })
	t.Run(name+"/ours", func(t *testing.T) { round(t, false, ours) })
	if t.Failed() {
		t.FailNow()
	}
}

// inMilliseconds, inSeconds, nomadCalls and cloudCalls give a cell with the medians of stock and ours.
func inMilliseconds(stock, ours []cost) string {
	return fmt.Sprintf("%.1f / %.1f", milliseconds(median(stock).took), milliseconds(median(ours).took))
}

func inSeconds(stock, ours []cost) string {
	return fmt.Sprintf("%.2f / %.2f", median(stock).took.Seconds(), median(ours).took.Seconds())
}

func nomadCalls(stock, ours []cost) string {
	return fmt.Sprintf("%.0f / %.0f", median(stock).nomad, median(ours).nomad)
}

func cloudCalls(stock, ours []cost) string {
	return fmt.Sprintf("%.0f / %.0f", median(stock).cloud, median(ours).cloud)
}

// onePool gives a cluster, and a node outside its group.
func onePool(t *testing.T, cloud cloud, nodes int) (c *cluster, otherNodeID string) {
	c = newCluster(t, cloud.driver, nodes)
	c.policy.Target, c.policy.Interval = c.policy.Target.With(cloud.addPool(c.world, "workers", nodes)), cloud.interval(nodes)
	return c, fakenomad.In(c.world).AddNode("other", cloudtest.NodeConfig{Class: "other"}, nil)
}

func besideStock(t *testing.T, cloud cloud, nodes int) (stock, ours result) {
	for round := range rounds {
		alternate(t, "least_busy", &stock, &ours, func(t *testing.T, isStock bool, r *result) {
			c, other := onePool(t, cloud, nodes)
			r.start = append(r.start, cost{took: c.start(isStock)})
			if round == 0 {
				r.idle = c.evaluations()
			}
			c.keepBusy(other)
			r.busy = append(r.busy, c.evaluations()...)
			r.leastBusy = append(r.leastBusy, c.scaleIn())
			agent, plugin := c.peakMemoryOf("")
			r.agentMemory, r.pluginMemory = max(r.agentMemory, agent), max(r.pluginMemory, plugin)
		})
	}
	alternate(t, "newest", &stock, &ours, func(t *testing.T, isStock bool, r *result) {
		c, other := onePool(t, cloud, nodes)
		c.policy.Target["node_selector_strategy"] = "newest_create_index"
		c.keepBusy(other)
		c.start(isStock)
		r.newest = append(r.newest, c.scaleIn())
	})
	return stock, ours
}

func TestBenchBesideStock(t *testing.T) {
	scaleIn := newTable(t, "Target", "Nodes", "`least_busy`, s", "Nomad calls", "Cloud calls", "`newest_create_index`, s", "Nomad calls", "Memory, MB")
	status := newTable(t, "Target", "Nodes", "Busy, ms", "Idle, ms", "Nomad calls", "Cloud calls", "Start, s")
	for _, cloud := range []cloud{migs, autoScalingGroups} {
		for _, nodes := range []int{200, 2000, 10_000} {
			t.Run(fmt.Sprint(cloud.driver, "-", nodes), func(t *testing.T) {
				stock, ours := besideStock(t, cloud, nodes)
				status.add("`%s` | %d | %s | %s | %s | %s | %s", cloud.driver, nodes, inMilliseconds(stock.busy, ours.busy), inMilliseconds(stock.idle, ours.idle),
					nomadCalls(stock.busy, ours.busy), cloudCalls(stock.busy, ours.busy), inSeconds(stock.start, ours.start))
				scaleIn.add("`%s` | %d | %s | %s | %s | %s | %s | %.0f / %.0f + %.0f", cloud.driver, nodes,
					inSeconds(stock.leastBusy, ours.leastBusy), nomadCalls(stock.leastBusy, ours.leastBusy), cloudCalls(stock.leastBusy, ours.leastBusy),
					inSeconds(stock.newest, ours.newest), nomadCalls(stock.newest, ours.newest), stock.agentMemory, ours.agentMemory, ours.pluginMemory)
			})
		}
	}
}

func TestBenchManyPools(t *testing.T) {
	const nodes, pools = 10_000, 50
	results := newTable(t, "Target", "`Status`, ms", "Cloud calls", "Scale-in, s", "Plugin's memory, MB")
	for _, cloud := range []cloud{migs, autoScalingGroups, instantFleets} {
		t.Run(cloud.driver, func(t *testing.T) {
			c := newCluster(t, cloud.driver, nodes)
			c.policy.Target["capacity_group"], c.policy.Interval = class, cloud.interval(nodes)
			for i := range pools {
				name := fmt.Sprintf("p%02d", i)
				for key, value := range cloud.addPool(c.world, name, nodes/pools) {
					c.policy.Target["pool_"+name] += key + "=" + value + " "
				}
			}
			c.start(false)
			idle, scaleIn := median(c.evaluations()), c.scaleIn()
			_, memory := c.peakMemoryOf("")
			results.add("`%s` | %.0f | %.0f | %.1f | %.0f", cloud.driver, milliseconds(idle.took), idle.cloud, scaleIn.took.Seconds(), memory)
		})
	}
}
