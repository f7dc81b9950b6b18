//go:build bench && linux

package bench

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"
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
	start, busy, leastBusy, newest []cost
	agentMemory, pluginMemory      float64
}

// alternate plays a round with the stock target and then with ours.
func alternate(t *testing.T, name string, stock, ours *result, round func(t *testing.T, isStock bool, r *result)) {
	if !t.Run(name+"/stock", func(t *testing.T) { round(t, true, stock) }) || !t.Run(name+"/ours", func(t *testing.T) { round(t, false, ours) }) {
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

func busyCluster(t *testing.T, cloud cloud, nodes int) *cluster {
	c := newCluster(t, cloud.driver, nodes)
	c.policy.Target, c.policy.Interval = c.policy.Target.With(cloud.addPool(c.world, "workers", nodes)), cloud.interval(nodes)
	c.keepBusy()
	return c
}

func besideStock(t *testing.T, cloud cloud, nodes int) (stock, ours result) {
	for range rounds {
		alternate(t, "least_busy", &stock, &ours, func(t *testing.T, isStock bool, r *result) {
			c := busyCluster(t, cloud, nodes)
			r.start = append(r.start, cost{took: c.start(isStock)})
			r.busy = append(r.busy, c.evaluations()...)
			r.leastBusy = append(r.leastBusy, c.scaleIn())
			agent, plugin := c.peakMemoryOf("")
			r.agentMemory, r.pluginMemory = max(r.agentMemory, agent), max(r.pluginMemory, plugin)
		})
	}
	alternate(t, "newest", &stock, &ours, func(t *testing.T, isStock bool, r *result) {
		c := busyCluster(t, cloud, nodes)
		c.policy.Target["node_selector_strategy"] = "newest_create_index"
		c.start(isStock)
		r.newest = append(r.newest, c.scaleIn())
	})
	return stock, ours
}

func TestBenchBesideStock(t *testing.T) {
	scaleIn := newTable(t, "Target", "Nodes", "`least_busy`, s", "Nomad calls", "Cloud calls", "`newest_create_index`, s", "Nomad calls", "Memory, MB")
	status := newTable(t, "Target", "Nodes", "`Status`, ms", "Nomad calls", "Cloud calls", "Start, s")
	for _, cloud := range []cloud{migs, autoScalingGroups} {
		for _, nodes := range []int{200, 2000, 10_000} {
			t.Run(fmt.Sprint(cloud.driver, "-", nodes), func(t *testing.T) {
				stock, ours := besideStock(t, cloud, nodes)
				status.add("`%s` | %d | %s | %s | %s | %s", cloud.driver, nodes, inMilliseconds(stock.busy, ours.busy),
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

// At the agent's default interval nearly every Status also writes the ledger. The
// agents are at rest for so long that they can all run side by side.
func TestBenchDefaultInterval(t *testing.T) {
	results := newTable(t, "Target", "Nodes", "`Status`, ms")
	var agents sync.WaitGroup
	var rows []func()
	for _, cloud := range []cloud{migs, autoScalingGroups} {
		for _, nodes := range []int{200, 2000} {
			var stock, ours []cost
			rows = append(rows, func() { results.add("`%s` | %d | %s", cloud.driver, nodes, inMilliseconds(stock, ours)) })
			for name, costs := range map[string]*[]cost{"stock": &stock, "ours": &ours} {
				agents.Go(func() {
					t.Run(fmt.Sprint(cloud.driver, "-", nodes, "/", name), func(t *testing.T) {
						c := busyCluster(t, cloud, nodes)
						c.policy.Interval = 10 * time.Second
						c.start(costs == &stock)
						*costs = c.evaluations()
					})
				})
				time.Sleep(1200 * time.Millisecond)
			}
		}
	}
	agents.Wait()
	for _, addRow := range rows {
		addRow()
	}
}
