//go:build bench && linux

package bench

import (
	"fmt"
	"strings"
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

type result struct {
	start                   time.Duration
	idle, churning          cost
	leastBusy, newest       cost
	agentMemory, plugMemory float64
}

func (c *cluster) measure(stock bool) (r result) {
	r.start = c.start(stock)
	r.idle, r.churning = c.idle(false), c.idle(true)
	r.leastBusy = c.scaleIn()
	r.agentMemory, r.plugMemory = c.peakMemoryOf("")
	c.restartWith("newest_create_index")
	r.newest = c.scaleIn()
	return r
}

func TestBenchBesideStock(t *testing.T) {
	scaleIn := newTable(t, "Target", "Nodes", "`least_busy`, s", "Nomad calls", "Cloud calls", "`newest_create_index`, s", "Nomad calls", "Memory, MB")
	idle := newTable(t, "Target", "Nodes", "Start, s", "`Status`, ms", "Nomad calls", "Cloud calls", "`Status` after a change, ms", "Nomad calls")
	for _, cloud := range []cloud{migs, autoScalingGroups} {
		for _, nodes := range []int{200, 2000, 10_000} {
			t.Run(fmt.Sprint(cloud.driver, "/", nodes), func(t *testing.T) {
				var stock, ours result
				for name, r := range map[string]*result{"stock": &stock, "ours": &ours} {
					t.Run(name, func(t *testing.T) {
						c := newCluster(t, cloud.driver, nodes)
						c.policy.Target = c.policy.Target.With(cloud.addPool(c.world, "workers", nodes))
						*r = c.measure(r == &stock)
					})
				}
				idle.add("`%s` | %d | %.1f / %.1f | %.1f / %.1f | %.2g / %.2g | %.2g / %.2g | %.1f / %.1f | %.2g / %.2g", cloud.driver, nodes,
					stock.start.Seconds(), ours.start.Seconds(), milliseconds(stock.idle.took), milliseconds(ours.idle.took),
					stock.idle.nomad, ours.idle.nomad, stock.idle.cloud, ours.idle.cloud,
					milliseconds(stock.churning.took), milliseconds(ours.churning.took), stock.churning.nomad, ours.churning.nomad)
				scaleIn.add("`%s` | %d | %.1f / %.1f | %.0f / %.0f | %.0f / %.0f | %.1f / %.1f | %.0f / %.0f | %.0f / %.0f + %.0f", cloud.driver, nodes,
					stock.leastBusy.took.Seconds(), ours.leastBusy.took.Seconds(), stock.leastBusy.nomad, ours.leastBusy.nomad,
					stock.leastBusy.cloud, ours.leastBusy.cloud, stock.newest.took.Seconds(), ours.newest.took.Seconds(),
					stock.newest.nomad, ours.newest.nomad, stock.agentMemory, ours.agentMemory, ours.plugMemory)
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
			c.policy.Target["capacity_group"] = class
			// This many reads must stay within AWS's rate limits.
			c.policy.Interval = 5 * time.Second
			for i := range pools {
				name := fmt.Sprintf("p%02d", i)
				for key, value := range cloud.addPool(c.world, name, nodes/pools) {
					c.policy.Target["pool_"+name] += key + "=" + value + " "
				}
			}
			c.start(false)
			idle, scaleIn := c.idle(false), c.scaleIn()
			_, memory := c.peakMemoryOf("")
			results.add("`%s` | %.0f | %.0f | %.1f | %.0f", cloud.driver, milliseconds(idle.took), idle.cloud, scaleIn.took.Seconds(), memory)
		})
	}
}
