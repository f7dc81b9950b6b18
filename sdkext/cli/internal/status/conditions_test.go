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

func atItsGoal() ledger.Group {
	g := overQuota()
	g.Goal, g.Holds, g.Blocked = 4, nil, nil
	return g
}

func TestConditionsTheLeaseAndADryRun(t *testing.T) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		live, trial := atItsGoal(), atItsGoal()
		live.LeaseHolder = "scaler-1 (pid 7)"
		live.Conditions = []ledger.Condition{
			{Kind: "node_down", Pool: "default", Count: 3, Machines: []string{"a", "b"}, Since: time.Now().Add(-time.Hour), Message: "their nodes are down"},
			{Kind: "churn", Since: time.Now().Add(-time.Minute), Message: "trimming has stopped"},
		}
		trial.DryRun, trial.Goal = true, 9
		sources := inDir(t, "state")
		sources[0].Records.PutGroup(t.Context(), trial)
		sources[0].Records.PutGroup(t.Context(), live)
		sources[0].Records.PutDemand(t.Context(), ledger.Demand{Group: "batch", Check: "cpu", Wanted: 4}, time.Second)

		report := Read(t.Context(), sources)
		assert.Equal(t, `Ledger: state, read at 2000-01-01T00:00:00Z

GROUP            DRIVER   WANTED  GOAL  RUNNING  JOINED  SHORTFALL  STATE
batch            gce-mig  4       4     4        4       0          node-down for 1h0m0s
batch (dry run)  gce-mig  -       9     4        4       5          dry-run

batch: it has machines whose nodes are down
  node_down in pool default, for 1h0m0s: their nodes are down
    machines: a, b and 1 more
    to do: bring their clients back, or end them with replace
  churn, for 1m0s: trimming has stopped
  POOL     PRIORITY  MAX  RUNNING  JOINED  TRYING  PARKED  DRAINING  ID
  default  1         -    4        4       0       0       0         acme/europe-west1-b/batch
  lease held by scaler-1 (pid 7)

batch (dry run): it has 4 and changes nothing; the policy asks for no other count
  POOL     PRIORITY  MAX  RUNNING  JOINED  TRYING  PARKED  DRAINING  ID
  default  1         -    4        4       0       0       0         acme/europe-west1-b/batch
`, text(t, report))

		var encoded strings.Builder
		require.NoError(t, report.WriteJSON(&encoded))
		var decoded struct{ Groups []map[string]json.RawMessage }
		require.NoError(t, json.Unmarshal([]byte(encoded.String()), &decoded))
		assert.JSONEq(t, `[
			{"kind": "node_down", "pool": "default", "count": 3, "machines": ["a", "b"], "since": "1999-12-31T23:00:00Z", "message": "their nodes are down",
				"advice": "bring their clients back, or end them with replace", "causes": []},
			{"kind": "churn", "pool": "", "count": 0, "machines": [], "since": "1999-12-31T23:59:00Z", "message": "trimming has stopped",
				"advice": "", "causes": []}
		]`, string(decoded.Groups[0]["conditions"]))
		assert.JSONEq(t, `"scaler-1 (pid 7)"`, string(decoded.Groups[0]["lease_holder"]))
		assert.JSONEq(t, "true", string(decoded.Groups[1]["dry_run"]))

		time.Sleep(time.Hour)
		assert.Len(t, Read(t.Context(), sources).Groups, 1, "a dry run that has ended is left out")
	})
}

func TestSteadyMeansThatNothingIsWrong(t *testing.T) {
	for cause, change := range map[string]func(*ledger.Group){
		"clock_ahead":           func(g *ledger.Group) { g.Ahead = time.Hour },
		"checkpoint_dropped":    func(g *ledger.Group) { g.CheckpointDropped = true },
		"a pool cannot be read": func(g *ledger.Group) { g.Pools = append(g.Pools, ledger.Pool{Unreadable: "forbidden"}) },
	} {
		record := atItsGoal()
		record.Expires = time.Now().Add(time.Hour)
		change(&record)
		g := describe(&record, nil, nil, "", time.Now())
		assert.Equal(t, degraded, g.State, cause)
		assert.Contains(t, g.Reason, cause)
	}
}
