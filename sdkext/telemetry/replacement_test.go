package telemetry

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

func TestOnlyAPluginWithAQueueSaysWhetherItIsReadable(t *testing.T) {
	r := recording()
	assert.NotContains(t, values(r), "notices_readable")
	r.NoticesReadable(true)
	r.Noticed("interruption")
	r.Noticed("interruption")
	assert.Subset(t, values(r), map[string]float64{"notices_readable": 1, "notices_total interruption": 2})
	r.NoticesReadable(false)
	assert.Subset(t, values(r), map[string]float64{"notices_readable": 0})
	r.ForgetNoticesReadable()
	assert.NotContains(t, values(r), "notices_readable")
}

func TestReplacementsAreShown(t *testing.T) {
	r, record := recording(), batch("spot")
	record.Replacement = ledger.Replacement{Outdated: 5, Due: 4, Underway: 2, Interrupted: 1}
	r.Replaced(Group{Name: "batch"}, "spot", "outdated")
	r.Report(record, true)
	r.Replaced(Group{Name: "batch"}, "spot", "outdated")
	assert.Subset(t, values(r), map[string]float64{
		"outdated batch": 5, "replacements_due batch": 4, "replacements_underway batch": 2, "interrupted batch": 1,
		"replacements_total batch spot outdated": 2,
	})
}
