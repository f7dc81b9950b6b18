//go:build integration && linux

package scenario

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/target"
)

// scrapes has each series' values in promtool's notation, one for each minute.
type scrapes struct {
	minutes int
	series  map[string][]string
}

func (sc *scrapes) take(page http.Handler) {
	reply := httptest.NewRecorder()
	page.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(reply.Body.String()) {
		if cut := strings.LastIndex(line, " "); strings.HasPrefix(line, "nomad_autoscaler_capacity_") && !strings.Contains(line, "api_call") {
			name := strings.Replace(line[:cut], "{", `{cluster="test",job="agent",`, 1)
			if sc.series[name] == nil {
				sc.series[name] = slices.Repeat([]string{"_"}, sc.minutes)
			}
			sc.series[name] = append(sc.series[name], strings.TrimSpace(line[cut:]))
		}
	}
	sc.minutes++
	for name, values := range sc.series {
		if len(values) < sc.minutes {
			sc.series[name] = append(values, "stale")
		}
	}
}

// The real metrics of each story go through the shipped rules.
func TestIntegrationEachBrokenStateFiresItsAlert(t *testing.T) {
	rules, err := filepath.Abs("../../../../examples/monitoring/alerts.yml")
	require.NoError(t, err)
	for name, b := range brokenStates {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scraped := &scrapes{series: map[string][]string{}}
			playAlone(t, cloudtest.Config{Delays: delays}, nil, func(s *setup) {
				var page http.Handler
				s.TargetOptions = []target.Option{target.WithMetrics(func(h http.Handler) { page = h })}
				b.begin(s)
				for range int(b.after.Minutes()) {
					s.wait(time.Minute)
					scraped.take(page)
				}
			})

			var input, firing []map[string]any
			for _, series := range slices.Sorted(maps.Keys(scraped.series)) {
				input = append(input, map[string]any{"series": series, "values": strings.Join(scraped.series[series], " ")})
			}
			for _, alert := range b.alerts {
				var labels []string
				for i, value := range strings.Fields(alert) {
					labels = append(labels, fmt.Sprintf("%s=%q", []string{"alertname", "severity", "quota", "region"}[i], value))
				}
				firing = append(firing, map[string]any{"labels": "{" + strings.Join(labels, ",") + "}", "value": 1})
			}
			content, err := yaml.Marshal(map[string]any{"rule_files": []string{rules}, "tests": []any{map[string]any{
				"interval": "1m", "input_series": input,
				"promql_expr_test": []any{map[string]any{
					"expr":      `max by (alertname, severity, quota, region) (ALERTS{alertstate="firing", severity!="info"})`,
					"eval_time": fmt.Sprint(scraped.minutes-1, "m"), "exp_samples": firing,
				}},
			}}})
			require.NoError(t, err)
			file := filepath.Join(t.TempDir(), "test.yml")
			require.NoError(t, os.WriteFile(file, content, 0o600))
			testbed.Promtool(t, "test", "rules", file)
		})
	}
}
