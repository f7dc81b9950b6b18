//go:build bench

package outages

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
)

var seeds = flag.Uint64("seeds", 20, "how many times to play each scenario")

func TestMain(m *testing.M) {
	awstest.Isolate()
	debug.SetGCPercent(1000)
	os.Exit(m.Run())
}

const allScenarios = "All"

type cell struct{ scenario, contender string }

// scores holds the means.
type scores map[cell]*score

func (all scores) of(scenario string, c contender) *score { return all[cell{scenario, c.name}] }

func TestBenchOutages(t *testing.T) {
	all := scores{}
	var rows []string
	for _, s := range append(slices.Clip(scenarios), scenario{name: allScenarios}) {
		rows = append(rows, s.name)
		for _, c := range contenders {
			all[cell{s.name, c.name}] = &score{}
		}
	}
	t.Cleanup(func() {
		for _, s := range scenarios {
			for _, c := range contenders {
				all.of(allScenarios, c).add(*all.of(s.name, c), 1)
			}
		}
		all.print(rows)
	})
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			for _, c := range contenders {
				for seed := range *seeds {
					result, _ := play(t, s, c, seed)
					all.of(s.name, c).add(result, 1/float64(*seeds))
				}
				assert.GreaterOrEqual(t, all.of(s.name, c).unmet, all.of(s.name, floor).unmet, "%s is below the floor", c.name)
			}
		})
	}
}

func (all scores) print(rows []string) {
	printTable("Unmet node-minutes", rows, func(row string, c contender) string {
		unmet := all.of(row, c).unmet
		return fmt.Sprintf("%.0f (%.2f)", unmet, unmet/all.of(row, floor).unmet)
	})
	printTable("Surplus node-minutes", rows, func(row string, c contender) string { return fmt.Sprintf("%.0f", all.of(row, c).surplus) })
	printTable("Calls to EC2", rows, func(row string, c contender) string {
		switch s := all.of(row, c); c.name {
		case floor.name:
			return ""
		case ours.name, oursCooling.name:
			return fmt.Sprintf("%.0f, and %.0f reads", s.writes, s.reads)
		default:
			return fmt.Sprintf("%.0f", s.writes)
		}
	})
}

func printTable(title string, rows []string, text func(row string, c contender) string) {
	heading, rule := "| "+title+" |", "|---|"
	for _, c := range contenders {
		heading, rule = heading+" "+c.name+" |", rule+"--:|"
	}
	fmt.Printf("\n%s\n%s\n", heading, rule)
	for _, row := range rows {
		line := "| " + row + " |"
		for _, c := range contenders {
			line += " " + text(row, c) + " |"
		}
		fmt.Println(line)
	}
}
