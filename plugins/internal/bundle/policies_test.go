package bundle

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/gce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/target"
)

const (
	cpuQuery = `query = "percentage-allocated_cpu"`
	busy     = `source = "prometheus"; query = "busy"`
	webGroup = `aws_asg_name = "web"; node_class = "web"`
)

// check takes keys separated by semicolons, as policy does.
func check(name, keys, strategy, strategyKeys string) string {
	return fmt.Sprintf("check %q {; %s; strategy %q {; %s; }; }; ", name, keys, strategy, strategyKeys)
}

func policy(name string, least int, checks, targetKeys string) string {
	text := fmt.Sprintf(`scaling %q {; enabled = true; min = %d; max = 9; policy {; %s target "aws-asg" {; %s; }; }; }; `, name, least, checks, targetKeys)
	return strings.ReplaceAll(text, "; ", "\n")
}

// requireAt takes, for each finding, the start of its line in the file and then its own start.
func requireAt(t *testing.T, name, text string, lines []string, wants ...string) {
	t.Helper()
	written := strings.Split(text, "\n")
	for i, line := range lines {
		var number int
		place, finding, _ := strings.Cut(line, ": ")
		if _, err := fmt.Sscanf(strings.TrimPrefix(place, name), ":%d", &number); err == nil {
			lines[i] = strings.Fields(written[number-1])[0] + " > " + finding
		}
	}
	requireFindings(t, lines, wants...)
}

func TestPoliciesThatCannotWorkOrFight(t *testing.T) {
	var (
		onCPU     = check("cpu", cpuQuery, "target-value", "target = 70")
		up        = check("up", busy, "threshold", "lower_bound = 80; delta = 1")
		down      = check("down", busy, "threshold", "upper_bound = 30; percentage = -50")
		grouped   = func(c string) string { return strings.Replace(c, "{; ", `{; group = "g"; `, 1) }
		scheduled = func(c string) string {
			return strings.Replace(c, "{; ", `{; schedule {; start = "0 8 * * *"; duration = "1h"; }; `, 1)
		}
		asking = func(query string) string { return check("cpu", "query = "+query, "target-value", "target = 70") }
		web    = func(checks string) string { return policy("web", 1, checks, webGroup) }
		dryRun = webGroup + `; dry-run = "true"`
	)
	for name, test := range map[string]struct {
		text string
		want []string
	}{
		"a short query with no class": {policy("web", 1, onCPU, `aws_asg_name = "web"; datacenter = "a"`),
			[]string{"query > error: the query needs node_class"}},
		"a short query wider than its target": {policy("web", 1, onCPU, webGroup+`; node_pool = "a"`),
			[]string{"query > warning: the query measures the class in every node_pool"}},
		"another class": {web(asking(`"node_percentage-allocated_cpu/api/class"`)),
			[]string{`query > warning: the query measures the class "api"`}},
		"a datacenter for a class": {web(asking(`"node_percentage-allocated_cpu/a/datacenter"`)),
			[]string{"query > warning: the Nomad APM selects nodes only by class"}},
		"a task group's query": {web(asking(`"avg_cpu"`)), []string{`query > error: query = "avg_cpu": expected`}},
		"an instant query": {web(check("cpu", cpuQuery+`; query_window = "instant"`, "target-value", "target = 70")),
			[]string{"query_window > error: the Nomad APM refuses"}},

		"a threshold on one data point": {web(check("cpu", cpuQuery, "threshold", "lower_bound = 80; delta = 1")),
			[]string{"strategy > error: the check never fires without within_bounds_trigger = 1"}},
		"the same as a mode": {
			web(check("cpu", cpuQuery, "capacity-aware", `capacity_group = "aws/us-east-1/asg/web"; mode = "threshold"; lower_bound = 80; delta = 1; within_bounds_trigger = 2`)),
			[]string{"within_bounds_trigger > error: the check never fires"}},
		"bounds the wrong way round": {web(check("a", busy, "threshold", "lower_bound = 80; upper_bound = 30; delta = 1")),
			[]string{"lower_bound > error: the check never fires"}},
		"a built-in strategy without its key": {web(check("cpu", cpuQuery, "target-value", "threshold = 1")),
			[]string{"strategy > error: mode target-value: missing required field"}},

		"min = 0":                      {policy("web", 0, onCPU, webGroup), []string{"min > error: with min = 0 the pool can empty for good"}},
		"min = 0 beside another APM":   {policy("web", 0, onCPU+check("b", busy, "target-value", "target = 1"), webGroup), []string{"min > error"}},
		"min = 0 on another APM":       {policy("web", 0, check("b", busy, "target-value", "target = 1"), webGroup), nil},
		"min = 0 in a class with more": {policy("spot", 0, onCPU, `aws_asg_name = "spot"; node_class = "web"`) + web(onCPU), nil},

		"opposite thresholds":         {web(up + down), []string{`check > warning: the policy never shrinks until this check and check "up" share a group`}},
		"a threshold beside a target": {web(up + onCPU), []string{"check > warning: the policy never shrinks"}},
		"only one in a group":         {web(grouped(up) + down), []string{"check > warning: the policy never shrinks"}},
		"both in a group":             {web(grouped(up) + grouped(down)), nil},
		"one at certain hours":        {web(scheduled(up) + down), nil},
		"two steps down": {web(down + check("less", busy, "threshold", "lower_bound = 30; upper_bound = 50; delta = -1")),
			[]string{"check > warning: the policy never shrinks"}},

		"one policy up and one down": {web(up) + policy("less", 1, down, webGroup+`; node_purge = "true"`), nil},
		"one that goes both ways":    {web(onCPU) + policy("less", 1, down, webGroup), []string{`scaling > warning: policy "web" at`}},
		"one pool under two names": {web(up) + policy("less", 1, down, webGroup+`; capacity_group = "less"`),
			[]string{"target > error: pool aws/us-east-1/asg/web is also scaled"}},

		"a dry run of the same derived name": {policy("trial", 1, onCPU, dryRun) + web(onCPU), []string{"target > error: this dry run has the group name"}},
		"a dry run of the same name": {
			policy("web", 1, onCPU, webGroup+`; capacity_group = "a"`) + policy("trial", 1, onCPU, dryRun+`; capacity_group = "a"`),
			[]string{"capacity_group > error: this dry run has the group name"}},
		"a dry run with its own name": {web(onCPU) + policy("trial", 1, onCPU, dryRun+`; capacity_group = "trial"`), nil},

		"a key of the built-in target": {policy("web", 1, onCPU, webGroup+"; retry_attempts = -1"),
			[]string{`retry_attempts > warning: "retry_attempts" has no effect: it limits`}},
	} {
		t.Run(name, func(t *testing.T) {
			agent := `apm "prometheus" { driver = "prometheus" }
				target "aws-asg" { driver = "aws-asg" }
				strategy "capacity-aware" { driver = "capacity-aware" }`
			requireAt(t, spotFile, test.text, setup{agentFile: agent, spotFile: test.text}.validate(t), test.want...)
		})
	}
}

func TestWhatTheAgentsBlocksCannotDo(t *testing.T) {
	files := chain(t).edit(t, agentFile, `project = "acme"`, "project = \"acme\"\nretry_attempts = 30\nnode_purge = true")
	files["later.hcl"] = "dynamic_application_sizing {}"
	requireFindings(t, files.validate(t),
		`agent.hcl:18: warning: "retry_attempts" has no effect`,
		`agent.hcl:19: error: "node_purge" is read only from a policy's target block`,
		"later.hcl:1: warning: dynamic_application_sizing needs Nomad Autoscaler Enterprise")
}

func TestTheLogAlsoSaysWhyAKeyHasNoEffect(t *testing.T) {
	driver := gce.Driver
	driver.Connect = func(provider.Env) (provider.Cloud, error) { return nil, assert.AnError }
	var log strings.Builder
	plugin := target.New(driver, hclog.New(&hclog.LoggerOptions{Output: &log}))
	defer plugin.Close()
	assert.ErrorContains(t, plugin.SetConfig(map[string]string{"retry_attempts": "30"}), assert.AnError.Error())
	assert.Regexp(t, `WARN.*retry_attempts.* has no effect: .*launch_timeout`, log.String())
}

func TestAFileOfTheWrongKindIsOneError(t *testing.T) {
	whole := policy("web", 1, check("cpu", cpuQuery, "target-value", "target = 70"), webGroup)
	_, inner, _ := strings.Cut(strings.TrimSuffix(whole, "}\n"), "\n")
	_, onlyPolicy, _ := strings.Cut(inner, "max = 9\n")
	for text, want := range map[string]string{
		inner:                       `policies/spot.hcl:1: error: this is a policy, and it must stand in a scaling "NAME"`,
		onlyPolicy:                  "policies/spot.hcl:1: error: this is a policy",
		"scaling {\n" + inner + "}": "policies/spot.hcl:1: error: Missing name for scaling",
		"nomad {}\n" + whole:        "policies/spot.hcl: error: it holds both policies and the agent's configuration",
	} {
		requireFindings(t, setup{spotFile: text}.validate(t), want)
	}
	requireFindings(t, setup{spotFile: inner}.asJSON(t).validate(t), "policies/spot.json:2: error: this is a policy")
}
