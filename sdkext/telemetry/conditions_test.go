package telemetry

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

func TestAConditionHasOneSeriesWhileItStands(t *testing.T) {
	r, record := recording(), batch("spot")
	record.Conditions = []ledger.Condition{
		{Kind: "node_down", Pool: "spot", Count: 2}, {Kind: "node_down", Pool: "spot", Count: 1}, {Kind: "other_agent"},
	}
	r.Report(record, true)
	assert.Subset(t, values(r), map[string]float64{"conditions batch spot node_down": 3, "conditions batch  other_agent": 1})
	r.Report(batch("spot"), true)
	assert.NotContains(t, values(r), "conditions batch spot node_down")
}

func TestADryRunLeavesTheLiveGroupsSeriesAlone(t *testing.T) {
	r, trial := recording(), batch("spot")
	trial.DryRun, trial.Goal = true, 99
	r.Report(batch("spot"), true)
	r.Report(trial, true)
	r.Refused(Group{Name: "batch", DryRun: true}, "spot", quota)
	assert.Subset(t, values(r), map[string]float64{"goal batch": 10, "dry_run_goal batch": 99})
	assert.NotContains(t, values(r), "refusals_total batch spot quota QUOTA_EXCEEDED")

	r.Forget(Group{Name: "batch", DryRun: true})
	assert.Contains(t, values(r), "goal batch")
	assert.NotContains(t, values(r), "dry_run_goal batch")
}

func TestARejectionStandsUntilItIsPutRight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := recording()
		r.Rejected(Group{Name: "wrong"}, 0)
		r.Rejected(Group{Name: "clashing"}, time.Minute)
		time.Sleep(time.Hour)
		assert.Equal(t, map[string]float64{"up": 1, "policy_rejected wrong": 1, "ready wrong": 0}, values(r))
		r.Accepted(Group{Name: "wrong"})
		assert.Equal(t, map[string]float64{"up": 1}, values(r))
	})
}
