package status

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/source"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

func inDir(t *testing.T, dir string) []source.Source {
	t.Helper()
	sources, err := source.FromKeys(map[string]string{"state_dir": dir})
	require.NoError(t, err)
	return sources
}

func text(t *testing.T, r Report) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, r.WriteText(&out))
	return out.String()
}

func overQuota() ledger.Group {
	now, four := time.Now(), ledger.Counts{Count: 4, Running: 4, Joined: 4}
	h := refusal.Hold{
		Refusal: refusal.Refusal{
			Class: refusal.Quota, Code: "QUOTA_EXCEEDED", Message: "Quota 'N2D_CPUS' exceeded.",
			Scope: refusal.Scope{Quota: "N2D_CPUS", Region: "europe-west1"},
		},
		Pool: "default", Since: now.Add(-time.Minute), At: now, Until: now.Add(45 * time.Second), Failures: 3,
	}
	return ledger.Group{
		Name: "batch", Driver: "gce-mig", Interval: 10 * time.Second, Goal: 10, Counts: four, Room: 96,
		Pools: []ledger.Pool{{Name: "default", ID: "acme/europe-west1-b/batch", Priority: 1, Counts: four}},
		Holds: []refusal.Hold{h}, Blocked: &h, Checkpoint: json.RawMessage(`{"private":true}`),
	}
}

func TestAGroupOverQuota(t *testing.T) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		sources := inDir(t, "state")
		sources[0].Records.PutGroup(t.Context(), overQuota())
		sources[0].Records.PutDemand(t.Context(), ledger.Demand{Group: "batch", Check: "cpu", Wanted: 12}, time.Second)
		report := Read(t.Context(), sources)
		assert.Equal(t, `Ledger: state, read at 2000-01-01T00:00:00Z

GROUP  DRIVER   WANTED  GOAL  RUNNING  JOINED  SHORTFALL  STATE
batch  gce-mig  12      10    4        4       6          blocked for 1m0s

batch: 8 short of the 12 that the strategy wants, and every pool is refused: quota QUOTA_EXCEEDED, next try in 45s
  to do: ask for a higher quota and then run retry, or add a pool that does not share it
  hold on quota=N2D_CPUS region=europe-west1: quota QUOTA_EXCEEDED
    Quota 'N2D_CPUS' exceeded.
    pool default, 3 refusals in 1m0s, next try in 45s
  POOL     PRIORITY  MAX  RUNNING  JOINED  TRYING  PARKED  DRAINING  ID
  default  1         -    4        4       0       0       0         acme/europe-west1-b/batch
`, text(t, report))

		// Scripts rely on this: fields may be added, and none changed.
		var encoded strings.Builder
		require.NoError(t, report.WriteJSON(&encoded))
		assert.JSONEq(t, `{"version": 1, "time": "2000-01-01T00:00:00Z", "ledgers": [{"location": "state", "errors": []}],
			"other_demand": [],
			"groups": [{
				"name": "batch", "driver": "gce-mig", "dry_run": false, "lease_holder": "", "conditions": [], "demand": null,
				"replacement": {"outdated": 0, "due": 0, "underway": 0, "interrupted": 0, "waiting": ""},
				"ledger": "state", "written": "2000-01-01T00:00:00Z", "state": "blocked",
				"reason": "8 short of the 12 that the strategy wants, and every pool is refused: quota QUOTA_EXCEEDED, next try in 45s",
				"since": "1999-12-31T23:59:00Z", "loaded_at": null, "pauses": [],
				"advice": "ask for a higher quota and then run retry, or add a pool that does not share it",
				"wanted": 12, "goal": 10, "shortfall": 6, "not_ready": "",
				"count": 4, "running": 4, "joined": 4, "trying": 0, "parked": 0, "draining": 0,
				"pools": [{"name": "default", "id": "acme/europe-west1-b/batch", "priority": 1, "unreadable": "",
					"min": 0, "max": null, "cloud_max": null, "machines": [],
					"count": 4, "running": 4, "joined": 4, "trying": 0, "parked": 0, "draining": 0}],
				"holds": [{"pool": "default", "class": "quota", "code": "QUOTA_EXCEEDED", "message": "Quota 'N2D_CPUS' exceeded.",
					"scope": "quota=N2D_CPUS region=europe-west1", "since": "1999-12-31T23:59:00Z",
					"next_try": "2000-01-01T00:00:45Z", "active": true, "failures": 3}]
			}]}`, encoded.String())

		time.Sleep(time.Hour)
		later := text(t, Read(t.Context(), sources))
		assert.Contains(t, later, "stale for 1h0m0s\n\nbatch: last heard of 1h0m0s ago")
		assert.NotContains(t, later, "QUOTA")
	})
}

func TestStates(t *testing.T) {
	for want, change := range map[state]func(*ledger.Group){
		unreadable: func(g *ledger.Group) { g.Pools[0].Unreadable = "permission: forbidden" },
		short:      func(g *ledger.Group) { g.Blocked = nil },
		full:       func(g *ledger.Group) { g.Blocked, g.Room = nil, 0 },
		growing:    func(g *ledger.Group) { g.Count = 10 },
		shrinking:  func(g *ledger.Group) { g.Goal, g.Draining = 4, 1 },
		waiting:    func(g *ledger.Group) { g.Goal, g.NotReady = 4, "Nomad cannot be read" },
		steady:     func(g *ledger.Group) { g.Goal = 4 },
	} {
		record := overQuota()
		record.Expires = time.Now().Add(time.Hour)
		change(&record)
		assert.Equal(t, want, describe(&record, nil, nil, "", time.Now()).State)
	}
}

func TestProviderTextStaysText(t *testing.T) {
	sources, record := inDir(t, t.TempDir()), overQuota()
	record.Name, record.Holds[0].Message = "a\tb\x1b[2J", "no\r\nforged\u009b token=hunter2"
	sources[0].Records.PutGroup(t.Context(), record)
	report := Read(t.Context(), sources)
	var encoded strings.Builder
	require.NoError(t, report.WriteJSON(&encoded))
	require.True(t, json.Valid([]byte(encoded.String())))
	assert.NotRegexp(t, "[\t\r\x1b\u009b]|\nforged|hunter2", text(t, report)+encoded.String())
}

func TestEmptyIsNotUnreadable(t *testing.T) {
	dir := t.TempDir()
	report := Read(t.Context(), inDir(t, dir))
	assert.False(t, report.Failed())
	assert.Contains(t, text(t, report), "No groups")

	report = Read(t.Context(), inDir(t, filepath.Join(dir, "misspelt")))
	assert.True(t, report.Failed())
	assert.NotContains(t, text(t, report), "No groups")

	inDir(t, dir)[0].Records.PutGroup(t.Context(), overQuota())
	require.NoError(t, os.WriteFile(filepath.Join(dir, "groups", "cut.json"), []byte("{"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "groups", "new.json"), []byte(`{"format":99}`), 0o600))
	report = Read(t.Context(), inDir(t, dir))
	assert.Len(t, report.Groups, 1)
	assert.Equal(t, []string{"record groups/cut is corrupt", "record groups/new was written by a newer release"}, report.Ledgers[0].Errors)
}

func TestTheNomadLedger(t *testing.T) {
	world := cloudtest.New(t, cloudtest.Config{})
	fakenomad.In(world)
	server := httptest.NewServer(world)
	defer server.Close()
	t.Setenv("NOMAD_ADDR", server.URL)
	sources, err := source.FromKeys(map[string]string{"ledger": "nomad"})
	require.NoError(t, err)
	sources[0].Records.PutGroup(t.Context(), overQuota())
	require.Len(t, Read(t.Context(), sources).Groups, 1)

	agent := filepath.Join(t.TempDir(), "agent.hcl")
	require.NoError(t, os.WriteFile(agent, fmt.Appendf(nil, `
		nomad { address = %q }
		target "gce" {
			driver = "gce-mig"
			config = { ledger = "nomad" }
		}
		strategy "aware" {
			driver = "capacity-aware"
			config = { ledger = "nomad" }
		}`, server.URL), 0o600))
	t.Setenv("NOMAD_ADDR", server.URL+"/overridden")
	sources, err = source.FromAgent([]string{agent}, func(driver string) bool {
		return slices.Contains([]string{"gce-mig", "aws-asg", "aws-ec2-fleet", "capacity-aware"}, driver)
	})
	require.NoError(t, err)
	require.Len(t, Read(t.Context(), sources).Groups, 1)

	world.Inject(cloudtest.Fault{Service: fakenomad.Service, Status: http.StatusForbidden})
	assert.Regexp(t, "cannot be read: the Nomad token .* 403", text(t, Read(t.Context(), sources)))
}
