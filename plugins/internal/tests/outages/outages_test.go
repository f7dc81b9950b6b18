//go:build bench

package outages

import (
	"flag"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
)

var (
	seeds           = flag.Uint64("seeds", 20, "how many times to play each scenario")
	firstSeed       = flag.Uint64("first-seed", 0, "the first seed; tune from 100 on, since the docs report 0 to 19")
	scenarioFilter  = flag.String("scenarios", "", "play only the scenarios whose names match this regular expression")
	contenderFilter = flag.String("contenders", "", "play only the contenders that match this regular expression, such as ours, stock, model or ours-asg")
	showLog         = flag.Bool("log", false, "print our plugins' log after each trial")
	resultsFile     = flag.String("results", "", "keep each trial's result in this file, and take from it those that are not played")
)

func TestMain(m *testing.M) {
	awstest.Isolate()
	debug.SetGCPercent(1000)
	os.Exit(m.Run())
}

func TestBenchOutages(t *testing.T) {
	wantedScenario, err := regexp.Compile(*scenarioFilter)
	require.NoError(t, err)
	wantedContender, err := regexp.Compile(*contenderFilter)
	require.NoError(t, err)
	all, err := loadResults(*resultsFile)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, all.save(*resultsFile))
		printTables(all)
		checkFloor(t, all)
	})

	for _, s := range scenarios {
		for _, c := range contenders {
			if !c.plays(s) || !wantedScenario.MatchString(s.name) || !wantedContender.MatchString(c.key) {
				continue
			}
			t.Run(s.name+"/"+c.key, func(t *testing.T) {
				t.Parallel()
				for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
					result, _ := play(t, s, c, seed)
					all.put(s, c, seed, result)
				}
			})
		}
	}
}

// checkFloor would catch a trial that is kinder to a contender than to the floor.
func checkFloor(t *testing.T, all *results) {
	for _, s := range fiveOutages {
		for _, c := range append(slices.Clip(models), ourFleet) {
			if above := all.series(unmet, c, s).minus(all.series(unmet, floor, s)); above != nil {
				assert.False(t, above.negated().significant(), "%s is below the floor in %q", c.name, s.name)
			}
		}
	}
}
