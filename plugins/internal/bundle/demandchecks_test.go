package bundle

import (
	"strings"
	"testing"
)

func TestPoliciesOnNomadDemand(t *testing.T) {
	const (
		short  = `cooldown = "10s"; `
		counts = `capacity_group = "web"; mode = "pass-through"`
		target = webGroup + `; capacity_group = "web"`
		agent  = `apm "work" {; driver = "nomad-demand"; }; strategy "capacity-aware" {; driver = "capacity-aware"; }; ` +
			`target "aws-asg" {; driver = "aws-asg"; config = {; aws_region = "us-east-1"; }; }; `
	)
	asking := func(query, strategy, keys string) string {
		return check("work", `source = "work"; query = "`+query+`"`, strategy, keys)
	}
	needed := asking("group=web", "capacity-aware", counts)
	web := func(body string) string { return policy("web", 0, body, target) }
	gpu := policy("gpu", 0, check("one", "", "fixed-value", "value = 1"),
		`aws_asg_name = "gpu"; node_class = "gpu"; capacity_group = "gpu"`)

	for name, test := range map[string]struct {
		text, agent string
		wants       []string
	}{
		"all that a batch pool needs": {text: web(short + needed)},
		"a percentage":                {text: web(asking("group=web metric=allocated_cpu_percent", "target-value", "target = 70"))},
		"a misspelt key": {
			text:  web(short + asking("group=web hedroom=2", "capacity-aware", counts)),
			wants: []string{`query > error: in the query: unknown key "hedroom"; the nearest known one is "headroom"`},
		},
		"a bad value": {
			text:  web(short + asking("group=web idle_delay=soon", "capacity-aware", counts)),
			wants: []string{`query > error: idle_delay = "soon"`},
		},
		"a group that no target has": {
			text:  web(short + asking("group=wed", "capacity-aware", counts)),
			wants: []string{`query > error: the query's group "wed": no target in the files given has that capacity_group; the nearest group is web`},
		},
		"no group, on a target of ours": {
			text:  web(short + asking("node_class=web", "capacity-aware", counts)),
			wants: []string{"query > error: the query and the target would disagree on the count, as when a node is cordoned; add group=web"},
		},
		"another policy's group": {
			text:  web(short+asking("group=gpu", "capacity-aware", counts)) + gpu,
			wants: []string{`query > error: the query counts the nodes of group "gpu"`},
		},
		"one group's count in a chain": {
			text:  web(short + asking("group=web", "capacity-aware", counts+`; chain = "web"`)),
			wants: []string{"query > error: a chain must measure the nodes of all its members"},
		},
		"the default mode on a count": {
			text:  web(short + asking("group=web", "capacity-aware", `capacity_group = "web"; target = 70`)),
			wants: []string{"strategy > error: nodes_needed is a count, and mode target-value"},
		},
		"pass-through on a percentage": {
			text:  web(asking("group=web metric=allocated_cpu_percent", "capacity-aware", counts)),
			wants: []string{"mode > error: allocated_cpu_percent is a percentage"},
		},
		"the agent's own pass-through": {
			text:  web(short + asking("group=web", "pass-through", "")),
			wants: []string{"strategy > warning: nodes_needed leaves out only empty nodes"},
		},
		"the same with a selector that spares work": {
			text: policy("web", 0, short+asking("group=web", "pass-through", ""), target+`; node_selector_strategy = "empty"`),
		},
		"the default cooldown": {
			text:  web(needed),
			wants: []string{"scaling > warning: with the agent's default cooldown, waiting work gets no nodes for 5m0s after each launch"},
		},
		"a cooldown of zero, which the agent takes for none given": {
			text:  web(`cooldown = "0s"; ` + needed),
			wants: []string{"scaling > warning: with the agent's default cooldown"},
		},
		"a short default":               {text: web(needed), agent: `policy {; default_cooldown = "15s"; }; `},
		"a cooldown of few evaluations": {text: web(`cooldown = "2m"; evaluation_interval = "1m"; ` + needed)},
		"a long cooldown after a scale-in": {
			text:  web(`cooldown = "10m"; cooldown_on_scale_up = "5s"; ` + needed),
			wants: []string{"cooldown > warning: waiting work gets no nodes for 10m0s after a scale-in"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			files := setup{agentFile: strings.ReplaceAll(agent+test.agent, "; ", "\n"), spotFile: test.text}
			requireAt(t, spotFile, test.text, files.validate(t), test.wants...)
		})
	}
}
