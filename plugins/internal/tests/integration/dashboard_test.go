//go:build integration && linux

package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
)

func testTheDashboard(t *testing.T) {
	c := newBatchCluster(t, startScheduler(t), 0)
	c.setSpotStock(1)
	d := deploy(c, 1, []string{"max=50"})
	p := d.startPrometheus()
	d.await("Prometheus scrapes the three plugins", func() error {
		drivers, err := p.labelValues(`nomad_autoscaler_capacity_up{cluster="production"}`, "driver")
		if err == nil && !slices.Equal(drivers, []string{"capacity-aware", "gce-mig", "nomad-demand"}) {
			return fmt.Errorf("it has %q", drivers)
		}
		return err
	})
	d.giveEveryPanelData()

	var board dashboard
	require.NoError(t, json.Unmarshal([]byte(shipped(t, "examples/monitoring/dashboard.json")), &board))
	require.NotEmpty(t, queriesOf(board.Panels))
	for _, all := range []bool{true, false} {
		d.await(fmt.Sprintf("every query has data (with All chosen: %t)", all), func() error {
			values, err := board.choose(p, all)
			if err != nil {
				return err
			}
			for _, query := range queriesOf(board.Panels) {
				err = errors.Join(err, p.hasData(fillIn(t, query, values)))
			}
			return err
		})
	}
}

// giveEveryPanelData brings about what has no series until it happens.
func (d *deployment) giveEveryPanelData() {
	d.submitWork("work", 3)
	d.awaitStatus("a refusal and a fallback", func(g groupStatus) bool { return g.Joined == 3 && len(g.Holds) > 0 })
	busy := d.AwaitRunning(d, "work", 3)

	// A cordoned node is a condition.
	_, err := d.Admin.Nodes().ToggleEligibility(busy[0].NodeID, false, nil)
	require.NoError(d, err)

	d.await("the operator has paused a pool", func() error {
		_, err := d.plugin("pause", "batch/spot")
		return err
	})
}

// startPrometheus runs the shipped configuration with a shorter interval. Its
// first host is the agent's, and its second runs nothing.
func (d *deployment) startPrometheus() prometheus {
	first := regexp.MustCompile(`(?s)variable "metrics_port".*?default += (\d+)`).FindStringSubmatch(shipped(d.T, "examples/nomad-job/autoscaler.nomad.hcl"))
	shippedPort, err := strconv.Atoi(first[1])
	require.NoError(d, err)
	config := replaced(d.T, shipped(d.T, "examples/monitoring/prometheus.yml"), "scrape_interval: 15s", "scrape_interval: 2s")
	const plugins = 3
	for i := range 2 * plugins {
		config = replaced(d.T, config, fmt.Sprintf("scaler-%d:%d", 1+i/plugins, shippedPort+i%plugins), fmt.Sprint("127.0.0.1:", d.metricsPort+i))
	}
	require.NotRegexp(d, `[a-z]\S*:\d`, config, "a target is left that is not this test's")
	files := map[string]string{"prometheus.yml": config, "alerts.yml": shipped(d.T, "examples/monitoring/alerts.yml")}
	return prometheus{T: d.T, began: time.Now(), url: testbed.StartPrometheus(d, files)}
}

type dashboard struct {
	Panels     []panel
	Templating struct {
		List []struct {
			Name, Type, Query, AllValue string
			IncludeAll                  bool
		}
	}
}

type panel struct {
	Targets []struct{ Expr string }
	// Panels are those of a collapsed row.
	Panels []panel
}

func queriesOf(panels []panel) (queries []string) {
	for _, p := range panels {
		for _, target := range p.Targets {
			queries = append(queries, target.Expr)
		}
		queries = append(queries, queriesOf(p.Panels)...)
	}
	return queries
}

var (
	labelValuesQuery = regexp.MustCompile(`^label_values\((.+),\s*(\w+)\)$`)
	grafanaVariable  = regexp.MustCompile(`\$(?:(\w+)|\{(\w+)(?::\w+)?\})`)
)

// choose gives each variable a value as Grafana would: All, or the first that
// its own query offers.
func (b dashboard) choose(p prometheus, all bool) (map[string]string, error) {
	values := map[string]string{"__rate_interval": "1m", "__interval": "15s", "__range": "1h"}
	for _, v := range b.Templating.List {
		if v.Type == "datasource" {
			continue
		}
		query := labelValuesQuery.FindStringSubmatch(fillIn(p.T, v.Query, values))
		require.NotNil(p, query, "the variable %s is of a kind that this test cannot fill in", v.Name)
		offered, err := p.labelValues(query[1], query[2])
		switch {
		case err != nil:
			return nil, err
		case len(offered) == 0:
			return nil, fmt.Errorf("the variable %s offers nothing", v.Name)
		case !all || !v.IncludeAll:
			values[v.Name] = offered[0]
		case v.AllValue != "":
			values[v.Name] = v.AllValue
		default:
			values[v.Name] = "(" + strings.Join(offered, "|") + ")"
		}
	}
	return values, nil
}

func fillIn(t *testing.T, query string, values map[string]string) string {
	return grafanaVariable.ReplaceAllStringFunc(query, func(use string) string {
		parts := grafanaVariable.FindStringSubmatch(use)
		name := parts[1] + parts[2]
		if strings.Trim(name, "0123456789") == "" {
			return use // It is a group of label_replace.
		}
		require.Contains(t, values, name, "the dashboard has no such variable: %s", query)
		return values[name]
	})
}

type prometheus struct {
	*testing.T
	url   string
	began time.Time
}

// get fails the test at once if Prometheus cannot parse the query.
func (p prometheus) get(path string, params url.Values, data any) error {
	response, err := (&http.Client{Timeout: time.Minute}).Get(p.url + "/api/v1/" + path + "?" + params.Encode())
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply := struct {
		Error string
		Data  any
	}{Data: data}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil {
		return err
	}
	require.NotEqual(p, http.StatusBadRequest, response.StatusCode, "%s: %s", params, reply.Error)
	if reply.Error != "" {
		return fmt.Errorf("%s: %s", params, reply.Error)
	}
	return nil
}

func (p prometheus) labelValues(selector, label string) (values []string, err error) {
	err = p.get("label/"+label+"/values", url.Values{"match[]": {selector}}, &values)
	return values, err
}

// hasData asks for the whole run, as a graph would.
func (p prometheus) hasData(query string) error {
	var data struct {
		Result []struct{ Values [][2]any }
	}
	params := url.Values{"query": {query}, "start": {fmt.Sprint(p.began.Unix())}, "end": {fmt.Sprint(time.Now().Unix())}, "step": {"2"}}
	if err := p.get("query_range", params, &data); err != nil {
		return err
	}
	for _, series := range data.Result {
		if slices.ContainsFunc(series.Values, func(sample [2]any) bool { return sample[1] != "NaN" }) {
			return nil
		}
	}
	return fmt.Errorf("no data for %s", query)
}
