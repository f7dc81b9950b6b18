//go:build integration && linux

package examples

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
)

func TestIntegrationAlertsFireWhenTheyShould(t *testing.T) {
	// Opening the files lets the test cache see that they have changed.
	readFile(t, alertsFile)
	readFile(t, "testdata/alerts_test.yml")
	readFile(t, "testdata/conditions_test.yml")
	testbed.Promtool(t, "check", "rules", alertsFile)
	testbed.Promtool(t, "test", "rules", "testdata/alerts_test.yml", "testdata/conditions_test.yml")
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
	testbed.Promtool(t, "check", "rules", "--lint=none", file)
}
