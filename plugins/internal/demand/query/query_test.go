package query

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parsed(t *testing.T, text string) Query {
	t.Helper()
	q, warnings, err := Parse(text)
	require.NoError(t, err, text)
	require.Empty(t, warnings, text)
	q.Text = ""
	return q
}

func TestEveryKey(t *testing.T) {
	assert.Equal(t, Query{Group: "batch", Metric: NodesNeeded, IdleDelay: 5 * time.Minute, Priority: 1}, parsed(t, "group=batch"))
	assert.Equal(t, Query{
		Group: "gpu", Metric: NodesNeeded, Headroom: Headroom{Percent: 12.5}, Priority: 3,
		Selector: Selector{
			NodeClass: "large", Datacenter: "eu", NodePool: "ml",
			Meta: map[string]string{"Team": "a, b = c"}, Attributes: map[string]string{"kernel.name": "linux"},
		},
		Size: Size{CPU: 2500, Memory: 16384, Disk: 1 << 20, Devices: map[string]int{"nvidia/gpu": 4}},
	}, parsed(t, `group=gpu node_class=large datacenter=eu node_pool=ml meta.Team="a, b = c" attr.kernel.name=linux
		cpu=2.5GHz memory=16GiB disk=1T device.nvidia/gpu=4 headroom=12.5% idle_delay=0 priority=3`))
}

func TestOrdinarySpellings(t *testing.T) {
	want := parsed(t, "group=batch headroom=2 idle_delay=1m")
	for _, text := range []string{
		"group=batch, headroom=2, idle_delay=1m",
		"group=batch,headroom=2;idle_delay=1m",
		"group = batch  headroom = 2\tidle_delay = 1m",
		"group = batch, headroom =2, idle_delay= 1m",
		"\n  group=batch\n  headroom=2\n  idle_delay=1m\n",
		`group="batch" headroom="2" idle_delay='1m'`,
		"group = 'batch' headroom=2 idle_delay=1m",
		"Capacity_Group=batch HEADROOM=2 idle-delay=60S metric=Nodes-Needed",
	} {
		assert.Equal(t, want, parsed(t, text), text)
	}
}

func TestAnErrorNamesItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                "group is not set",
		"gruop=batch":                     `the nearest known one is "group"`,
		"batch":                           `exactly one value for "batch"`,
		"group= headroom=2":               `exactly one value for "group"`,
		"group=a group=b":                 `exactly one value for "group"`,
		`group="a`:                        "key=value pairs",
		"group=a headroom=-1":             `headroom = "-1": expected a number of nodes`,
		"group=a headroom=NaN%":           `headroom = "NaN%"`,
		"group=a cpu=4":                   `cpu = "4": expected at least 100 MHz`,
		"group=a memory=16furlongs":       `memory = "16furlongs"`,
		"group=a idle_delay=5":            `idle_delay = "5": expected a duration`,
		"group=a metric=cpu":              "one of nodes_needed",
		"group=a device.gpu=many":         `device.gpu = "many"`,
		"group=a device.nvidia/=1":        "a device named as in a job",
		strings.Repeat("group=a ", 1<<10): "at most 4096 bytes",
	} {
		_, _, err := Parse(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestAKeyWithNoEffectGetsAWarning(t *testing.T) {
	for text, want := range map[string]string{
		"group=a hedroom=2": `the nearest known one is "headroom"`,
		"group=a headroom=2 metric=allocated_cpu_percent": "no effect on allocated_cpu_percent",
	} {
		_, warnings, err := Parse(text)
		require.NoError(t, err)
		require.Len(t, warnings, 1)
		assert.Contains(t, warnings[0].Message, want)
	}
}

func TestTheQueriesOfOtherAPMsDoNotCountNodes(t *testing.T) {
	assert.True(t, CountsNodes("node_class=batch"))
	for _, text := range []string{
		"percentage-allocated_cpu", `up{group="batch"}`, `sum(queue{env="prod", group="batch"})`,
		`sum(queue{env="prod", group="batch", zone="b"})`, "group=batch metric=allocated_cpu_percent",
	} {
		assert.False(t, CountsNodes(text), text)
	}
}

func TestQueriesAboutTheSameNodesHaveOneSubject(t *testing.T) {
	assert.Equal(t, "meta.rack=1 node_class=a", parsed(t, "node_class=a headroom=1 meta.rack=1").Subject())
	assert.Equal(t, "batch", parsed(t, "group=batch node_class=a").Subject())
}
