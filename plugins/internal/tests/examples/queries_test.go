package examples

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/telemetry"
)

const (
	root          = "../../../../"
	alertsFile    = root + "examples/monitoring/alerts.yml"
	dashboardFile = root + "examples/monitoring/dashboard.json"

	prefix = "nomad_autoscaler_capacity_"
)

var (
	// selector also matches a line of a scrape. Functions are told from metrics
	// by the bracket that follows them.
	selector    = regexp.MustCompile(`(\w+_\w+)(\(|\{[^}]*\})?`)
	matcher     = regexp.MustCompile(`(\w+)(?:=~|!~|!=|=)"([^"]*)"`)
	grouping    = regexp.MustCompile(`\b(?:by|on|without|ignoring) \(([^)]*)\)`)
	placeholder = regexp.MustCompile(`\$labels\.(\w+)|\{\{(\w+)\}\}`)
)

// query is an expression, and the text that is filled in from its labels.
type query struct{ expr, text string }

func readFile(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(name)
	require.NoError(t, err)
	return content
}

func alertQueries(t *testing.T) (queries []query) {
	t.Helper()
	var file struct {
		Groups []struct {
			Rules []struct {
				Expr        string
				Annotations struct{ Summary, Description string }
			}
		}
	}
	require.NoError(t, yaml.Unmarshal(readFile(t, alertsFile), &file))
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			queries = append(queries, query{rule.Expr, rule.Annotations.Summary + rule.Annotations.Description})
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

func dashboardQueries(t *testing.T) (queries []query) {
	t.Helper()
	var file struct {
		Templating struct {
			List []struct{ Query string }
		}
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	require.NoError(t, json.Unmarshal(readFile(t, dashboardFile), &file))
	for _, panel := range file.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, query{strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"), target.LegendFormat})
		}
	}
	require.NotEmpty(t, queries)
	labelValues := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)
	for _, variable := range file.Templating.List {
		if labelValues.MatchString(variable.Query) {
			queries = append(queries, query{expr: labelValues.ReplaceAllString(variable.Query, "count by ($2) ($1)")})
		}
	}
	return queries
}

// addressLog passes on the address at which a recorder listens.
type addressLog struct {
	hclog.Logger
	address chan string
}

func (l addressLog) Info(_ string, fields ...any) { l.address <- fields[1].(string) }

// conditionKinds gives those that the runbook explains.
func conditionKinds(t *testing.T) (kinds []string) {
	t.Helper()
	_, section, _ := strings.Cut(string(readFile(t, root+"docs/runbook.md")), "## Conditions")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)`").FindAllStringSubmatch(section, -1) {
		kinds = append(kinds, row[1])
	}
	require.NotEmpty(t, kinds)
	return kinds
}

// scrape gives the page of a recorder to which everything has happened.
func scrape(t *testing.T) string {
	t.Helper()
	log := addressLog{hclog.NewNullLogger(), make(chan string, 1)}
	r := telemetry.New("gce-mig", log)
	defer r.Close()
	r.Configure(map[string]string{"metrics_address": "127.0.0.1:0"})
	record := ledger.Group{Name: "batch", Pools: []ledger.Pool{{Name: "spot"}}, Pauses: []ledger.Pause{{}}}
	record.Holds = []refusal.Hold{{Pool: "spot", Refusal: refusal.Refusal{Class: refusal.Quota}, At: time.Now()}}
	for _, kind := range conditionKinds(t) {
		record.Conditions = append(record.Conditions, ledger.Condition{Kind: kind})
	}
	r.Report(record, true)
	r.Rejected(telemetry.Group{Name: "broken"}, 0)
	r.Replaced(telemetry.Group{Name: "batch"}, "spot", "outdated")
	r.Noticed("interruption")
	r.NoticesReadable(true)
	r.Decided(telemetry.Decision{Group: "batch"})
	r.Answered(ledger.Need{Subject: "batch"}, time.Minute)
	for _, class := range []refusal.Class{refusal.Quota, refusal.Config, refusal.Permission} {
		r.Refused(telemetry.Group{Name: "batch"}, "spot", refusal.Refusal{Class: class})
	}
	get := func(transport http.RoundTripper, url string) string {
		response, err := (&http.Client{Transport: transport, Timeout: time.Minute}).Get(url)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return string(body)
	}
	cloud := httptest.NewServer(http.NotFoundHandler())
	defer cloud.Close()
	get(r.Measure("cloud", &http.Transport{}), cloud.URL)
	return get(&http.Transport{}, "http://"+<-log.address+"/metrics")
}

// exported gives the values of each label of each metric.
func exported(t *testing.T) map[string]map[string][]string {
	t.Helper()
	metrics := map[string]map[string][]string{}
	for line := range strings.Lines(scrape(t)) {
		if !strings.HasPrefix(line, prefix) {
			continue
		}
		name := selector.FindStringSubmatch(line)[1]
		if metrics[name] == nil {
			metrics[name] = map[string][]string{"cluster": nil, "job": nil, "instance": nil} // Prometheus adds these.
		}
		for _, label := range matcher.FindAllStringSubmatch(line, -1) {
			metrics[name][label[1]] = append(metrics[name][label[1]], label[2])
		}
	}
	return metrics
}

func TestQueriesUseOnlyWhatIsExported(t *testing.T) {
	metrics := exported(t)
	for _, q := range append(alertQueries(t), dashboardQueries(t)...) {
		assert.Contains(t, q.expr, prefix)
		groupings := grouping.FindAllStringSubmatchIndex(q.expr, -1)
		require.NotEmpty(t, groupings, q.expr)
		labelsOf := func(at []int) []string { return strings.Split(q.expr[at[2]:at[3]], ", ") }
		for _, g := range groupings {
			if q.text != "" {
				assert.Contains(t, labelsOf(g), "cluster", "two clusters would be merged: %s", q.expr)
			}
		}
		for _, used := range placeholder.FindAllStringSubmatch(q.text, -1) {
			assert.Contains(t, labelsOf(groupings[0]), used[1]+used[2], "a label that the query drops: %s", q.text)
		}

		for _, at := range selector.FindAllStringSubmatchIndex(q.expr, -1) {
			name, rest := q.expr[at[2]:at[3]], q.expr[at[3]:at[1]]
			if rest == "(" || !assert.Contains(t, metrics, name) {
				continue
			}
			var nearest []string
			for _, g := range groupings {
				if g[0] < at[0] {
					nearest = labelsOf(g)
				}
			}
			for _, label := range nearest {
				assert.Contains(t, metrics[name], label, name)
			}
			for _, m := range matcher.FindAllStringSubmatch(rest, -1) {
				if assert.Contains(t, metrics[name], m[1], name) && !strings.HasPrefix(m[2], "$") {
					assert.Subset(t, metrics[name][m[1]], strings.Split(m[2], "|"), name)
				}
			}
		}
	}
}

func TestTheReferenceListsEveryMetric(t *testing.T) {
	reference := string(readFile(t, root+"docs/metrics.md"))
	declared := regexp.MustCompile(`# TYPE `+prefix+`(\w+)`).FindAllStringSubmatch(scrape(t), -1)
	require.NotEmpty(t, declared)
	for _, name := range declared {
		assert.Contains(t, reference, "`"+name[1]+"`")
	}
}

func TestEachAlertLinksToItsEntryInTheRunbook(t *testing.T) {
	rules, runbook := string(readFile(t, alertsFile)), string(readFile(t, root+"docs/runbook.md"))
	for _, rule := range strings.Split(rules, "- alert: ")[1:] {
		name, _, _ := strings.Cut(rule, "\n")
		assert.Contains(t, rule, "runbook_url: docs/runbook.md#"+strings.ToLower(name)+"\n")
		assert.Contains(t, runbook, "\n### "+name+"\n")
	}
}
