//go:build integration

package examples

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

func promtool(t *testing.T, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil {
		const advice = "promtool is not on PATH; it comes with Prometheus (on Debian 12: apt-get install prometheus)"
		if os.Getenv("CI") != "" {
			t.Fatal(advice)
		}
		t.Skip(advice)
	}
	output, err := exec.CommandContext(t.Context(), "promtool", args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestIntegrationAlertsFireWhenTheyShould(t *testing.T) {
	// Opening the files lets the test cache see that they have changed.
	readFile(t, alertsFile)
	readFile(t, "testdata/alerts_test.yml")
	readFile(t, "testdata/conditions_test.yml")
	promtool(t, "check", "rules", alertsFile)
	promtool(t, "test", "rules", "testdata/alerts_test.yml", "testdata/conditions_test.yml")
}

func TestIntegrationDashboardQueriesParse(t *testing.T) {
	var rules []map[string]any
	for _, q := range dashboardQueries(t) {
		rules = append(rules, map[string]any{"record": "panel", "expr": q.expr})
	}
	content, err := yaml.Marshal(map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}})
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "rules.yml")
	require.NoError(t, os.WriteFile(file, content, 0o600))
	promtool(t, "check", "rules", "--lint=none", file)
}
