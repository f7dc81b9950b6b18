package telemetry

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

func TestAnAnswerStandsUntilItsQueryFallsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := recording()
		r.ReadCluster(time.Now())
		r.Answered(ledger.Need{
			Subject: "batch", Needed: 7, Unsure: "no recent reading",
			Waiting: ledger.WorkList{Allocations: 20}, Unplaceable: ledger.WorkList{Allocations: 3},
		}, time.Second)
		time.Sleep(time.Minute)
		assert.Equal(t, map[string]float64{
			"up": 1, "demand_read_age_seconds": 60, "demand_nodes_needed batch": 7, "demand_waiting_allocations batch": 20,
			"demand_unplaceable_allocations batch": 3, "demand_passed_over batch": 0, "demand_unsure batch": 1,
		}, values(r))
		time.Sleep(time.Second)
		assert.Equal(t, map[string]float64{"up": 1, "demand_read_age_seconds": 61}, values(r))
	})
}
