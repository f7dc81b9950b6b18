package status

import (
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

func waitingRenders() ledger.Need {
	return ledger.Need{
		Group: "batch", Subject: "batch", Query: "group=batch", Needed: 10, Count: 4, New: 6, PassedOver: "the cloud refuses it",
		Waiting: ledger.WorkList{Allocations: 25, TaskGroups: 2, Named: []ledger.Work{{Namespace: "films", Job: "render", TaskGroup: "frames", Allocations: 24}}},
		Unplaceable: ledger.WorkList{Allocations: 1, TaskGroups: 1, Named: []ledger.Work{
			{Namespace: "default", Job: "train\x1b[2J", TaskGroup: "main", Allocations: 1, Reason: "it needs 1 nvidia/gpu"},
		}},
		Shapes: json.RawMessage(`{"private":true}`),
	}
}

func TestAGroupShowsItsWaitingWorkAndWhatFitsNowhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sources := inDir(t, t.TempDir())
		sources[0].Records.PutGroup(t.Context(), overQuota())
		sources[0].Records.PutNeed(t.Context(), waitingRenders(), time.Second)
		report := Read(t.Context(), sources)
		assert.Contains(t, text(t, report), `
  nodes needed: 10 (4 there or on their way, 6 more to launch, 0 idle)
  waiting work tries later groups first: the cloud refuses it
  waiting work: 25 allocations
    24 of job render, group frames, in namespace films
    and those of 1 more task group
  work that fits nowhere: 1 allocation
    1 of job train\x1b[2J, group main, in namespace default: it needs 1 nvidia/gpu
`)
		assert.Empty(t, report.OtherDemand)
		encoded, err := json.Marshal(report.Groups[0].Demand)
		require.NoError(t, err)
		assert.JSONEq(t, `{
			"query": "group=batch", "written": "2000-01-01T00:00:00Z", "nodes_needed": 10, "count": 4, "new": 6, "idle": 0,
			"passed_over": "the cloud refuses it", "unsure": "",
			"waiting": {"allocations": 25, "task_groups": 2, "named": [
				{"namespace": "films", "job": "render", "task_group": "frames", "allocations": 24, "reason": ""}]},
			"unplaceable": {"allocations": 1, "task_groups": 1, "named": [
				{"namespace": "default", "job": "train\u001b[2J", "task_group": "main", "allocations": 1, "reason": "it needs 1 nvidia/gpu"}]}
		}`, string(encoded))

		time.Sleep(20 * time.Second)
		assert.NotContains(t, text(t, Read(t.Context(), sources)), "nodes needed", "an old answer would pass for the present one")
	})
}

func TestAQueryWithoutAGroupIsShownOnItsOwn(t *testing.T) {
	sources := inDir(t, t.TempDir())
	sources[0].Records.PutNeed(t.Context(), ledger.Need{Subject: "node_class=web", Query: "node_class=web", Needed: 2, Count: 3, Idle: 1}, time.Minute)
	_, shown, _ := strings.Cut(text(t, Read(t.Context(), sources)), "\n")
	assert.Equal(t, `
query "node_class=web", which names no group in the ledger:
  nodes needed: 2 (3 there or on their way, 0 more to launch, 1 idle)
`, shown)
}

func TestAGroupThatCannotShrinkIsNotSteady(t *testing.T) {
	sources := inDir(t, t.TempDir())
	sources[0].Records.PutGroup(t.Context(), ledger.Group{Name: "batch", Interval: time.Minute})
	sources[0].Records.PutNeed(t.Context(), ledger.Need{Group: "batch", Subject: "batch", Unsure: "Nomad cannot be read"}, time.Minute)
	report := Read(t.Context(), sources)
	assert.Equal(t, degraded, report.Groups[0].State)
	assert.Contains(t, text(t, report), "it will not shrink: Nomad cannot be read")
}
