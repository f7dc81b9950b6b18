package strategy

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/sdk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

const interval = 10 * time.Second

// twoAgents runs the members "a" and "b" in processes of their own, which know
// of each other only through the ledger. The test stands in for the targets.
type twoAgents struct {
	*testing.T
	dir     string
	records *ledger.Ledger
	plugins map[string]*Plugin
	block   keys
}

func withTwoAgents(t *testing.T, block keys, story func(a twoAgents)) {
	synctest.Test(t, func(t *testing.T) {
		a := twoAgents{T: t, dir: t.TempDir(), plugins: map[string]*Plugin{}, block: block}
		var err error
		a.records, err = ledger.Open(keys{"state_dir": a.dir}, hclog.NewNullLogger(), nil)
		require.NoError(t, err)
		for _, group := range []string{"a", "b"} {
			a.plugins[group] = New(hclog.NewNullLogger(), nil)
			require.NoError(t, a.plugins[group].SetConfig(keys{"state_dir": a.dir}))
		}
		story(a)
	})
}

func steady(name string, count int) ledger.Group {
	return ledger.Group{Name: name, Interval: interval, Goal: count, Room: Unbounded, Counts: ledger.Counts{Count: count, Running: count, Joined: count}}
}

func (a twoAgents) publish(groups ...ledger.Group) {
	for _, g := range groups {
		a.records.PutGroup(a.Context(), g)
	}
}

func (a twoAgents) run(group string, count int, metric float64) *sdk.ScalingAction {
	a.block["capacity_group"] = group
	result, err := a.plugins[group].Run(&sdk.ScalingCheckEvaluation{
		Check:   &sdk.ScalingPolicyCheck{Strategy: &sdk.ScalingPolicyStrategy{Config: a.block}},
		Metrics: sdk.TimestampedMetrics{{Timestamp: time.Now(), Value: metric}},
	}, int64(count))
	require.NoError(a, err)
	return result.Action
}

// evaluate gives the counts of both members after one evaluation of each.
func (a twoAgents) evaluate(counts [2]int, metric float64) [2]int {
	time.Sleep(interval)
	return [2]int{demandOf(a.run("a", counts[0], metric), counts[0]), demandOf(a.run("b", counts[1], metric), counts[1])}
}

func TestARaiseIsLetThroughForTheAgentToCapBeforeEachRetry(t *testing.T) {
	withTwoAgents(t, keys{"mode": "pass-through"}, func(a twoAgents) {
		record := steady("a", 4)
		record.Blocked = &refusal.Hold{Refusal: refusal.Refusal{Class: refusal.Quota}, Until: time.Now().Add(35 * time.Second)}
		var asked []int64
		for range 5 {
			a.publish(record)
			asked = append(asked, a.run("a", 4, 40).Count)
			time.Sleep(interval)
		}
		assert.Equal(a, []int64{4, 4, 4, 40, 40}, asked)
	})
}

func TestAgentsThatLoseTheirLedgerGoByTheLastRecords(t *testing.T) {
	for name, lose := range map[string]func(dir string) error{
		"nothing is written": func(string) error { return nil },
		"nothing is left":    os.RemoveAll,
	} {
		t.Run(name, func(t *testing.T) {
			withTwoAgents(t, keys{"mode": "pass-through", "chain": "a:0-10, b"}, func(a twoAgents) {
				a.publish(steady("a", 3), steady("b", 5))
				counts := a.evaluate([2]int{3, 5}, 8)
				require.NoError(a, lose(a.dir))
				time.Sleep(2 * time.Hour)

				for _, step := range []struct {
					demand float64
					want   [2]int
				}{{8, [2]int{3, 5}}, {4, [2]int{3, 1}}, {8, [2]int{3, 5}}, {20, [2]int{10, 10}}, {2, [2]int{2, 0}}} {
					counts = a.evaluate(counts, step.demand)
					assert.Equal(a, step.want, counts, "at a demand of %v", step.demand)
				}
			})
		})
	}
}

func TestARecordThatMissedTheLastLaunchDoesNotUndoIt(t *testing.T) {
	withTwoAgents(t, keys{"target": "100", "chain": "a:0-10, b"}, func(a twoAgents) {
		a.publish(steady("a", 3), steady("b", 5))
		counts := a.evaluate([2]int{3, 5}, 150)
		require.Equal(a, [2]int{7, 5}, counts)
		assert.Equal(a, counts, a.evaluate(counts, 100))
	})
}

func TestWithNoRecordsTheFirstAgentScalesAloneAndTheOtherKeepsWhatItHas(t *testing.T) {
	withTwoAgents(t, keys{"mode": "pass-through", "chain": "a:0-10, b"}, func(a twoAgents) {
		for range graceEvaluations {
			assert.Equal(a, [2]int{0, 2}, a.evaluate([2]int{0, 2}, 8))
		}
		assert.Equal(a, [2]int{8, 2}, a.evaluate([2]int{0, 2}, 8))
		assert.Equal(a, [2]int{1, 2}, a.evaluate([2]int{8, 2}, 1))
	})
}

func TestAMemberThatAloneCannotPublishLeavesGrowthToTheOthers(t *testing.T) {
	withTwoAgents(t, keys{"mode": "pass-through", "chain": "a:0-10, b"}, func(a twoAgents) {
		a.publish(steady("a", 3))
		time.Sleep(5 * time.Minute)
		a.publish(steady("b", 5))
		assert.Equal(a, [2]int{3, 9}, a.evaluate([2]int{3, 5}, 12))
	})
}
