package event

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

func TestAFailingCallIsCountedEachTimeAndLoggedWhenItsCauseChanges(t *testing.T) {
	var r Recorder
	for i, code := range []string{"503", "503", "403"} {
		r.Failed(Read, "a", refusal.Refusal{Class: refusal.Transient, Code: code, Message: fmt.Sprint("request ", i)})
	}
	assert.True(t, r.Worked(Read, "a"))
	r.Failed(Read, "a", refusal.Refusal{Class: refusal.Permission, Code: "403"})

	var levels []Level
	for _, e := range r.Take() {
		levels = append(levels, e.Line().Level)
	}
	assert.Equal(t, []Level{Warn, Silent, Warn, Error}, levels)
	assert.Empty(t, r.Take())
}

func TestAConditionKeepsItsStartAndIsLoggedWhenItSpreads(t *testing.T) {
	var r Recorder
	start := time.Unix(1000, 0)
	for i, step := range []struct {
		machines, logged int
		since            time.Time
	}{
		{1, 1, start}, {1, 0, start}, {12, 1, start}, {2, 0, start}, {0, 1, time.Time{}}, {1, 1, start.Add(5 * time.Second)},
	} {
		var current []Condition
		if step.machines > 0 {
			current = []Condition{{Kind: "node_down"}}
			for n := range step.machines {
				current[0].Machines = append(current[0].Machines, fmt.Sprint("m", n))
			}
		}
		for _, c := range r.Conditions(start.Add(time.Duration(i)*time.Second), current) {
			assert.Equal(t, step.since, c.Since, i)
			assert.Equal(t, step.machines, c.Count, i)
			assert.Len(t, c.Machines, min(step.machines, namedMachines), i)
		}
		assert.Len(t, r.Take(), step.logged, i)
	}
}

func TestAConditionKeepsItsAgeOverARestartOnlyUntilItEnds(t *testing.T) {
	var r Recorder
	began, now := time.Unix(1000, 0), time.Unix(5000, 0)
	r.RestoreConditions(now, []Condition{{Kind: "on_fallback", Since: began}})
	assert.Equal(t, began, r.Conditions(now, []Condition{{Kind: "on_fallback"}})[0].Since)
	r.Conditions(now, nil)
	assert.Equal(t, now, r.Conditions(now, []Condition{{Kind: "on_fallback"}})[0].Since)
}
