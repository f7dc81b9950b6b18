package target

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/sdk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/replacement"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

type keys = map[string]string

// toy is a driver whose pools panic when they are read.
var toy = provider.Driver{
	Name: "toy", AgentKeys: []string{"password"}, PoolKeys: []string{"site", "types"},
	Identify: func(map[string]string) provider.Identity { return provider.Identity{} },
	PoolID: func(c provider.PoolConfig) (string, error) {
		if c.Settings.String("site") == "" {
			c.Settings.Reject("site", "a site")
		}
		return c.Settings.String("site"), c.Settings.Err()
	},
	Connect: func(provider.Env) (provider.Cloud, error) { return toyCloud{}, nil },
}

type toyCloud struct{}

func (toyCloud) Pool(provider.PoolConfig) (provider.Pool, error) {
	return struct{ provider.Pool }{}, nil
}

func toyBlock(extra keys) keys {
	block := keys{"node_class": "batch", "site": "north"}
	maps.Copy(block, extra)
	return block
}

func TestDefaults(t *testing.T) {
	parsed, err := parsePolicy(toy, nil, toyBlock(nil))
	require.NoError(t, err)
	parsed.plan.Pools[0].Fingerprint = ""
	assert.Equal(t, plan.Config{
		Name:          "north",
		Replace:       replacement.Config{Budget: replacement.Budget{Percent: 10}},
		Pools:         []inventory.PoolConfig{{Name: "default", ID: "north", Priority: 1, Max: inventory.Unlimited}},
		Backoff:       refusal.Backoff{Initial: 15 * time.Second, Max: 2 * time.Minute},
		LaunchTimeout: 10 * time.Minute, GoalTTL: 30 * time.Minute, QuotaPriority: 1,
		WaitForJoin: true, IdleFirst: true, JoinTimeout: inventory.JoinTimeout{After: time.Hour, Default: true},
	}, parsed.plan)
	assert.Empty(t, parsed.warnings)
}

func TestAPoolLineOverridesTheBlockWhichOverridesTheAgent(t *testing.T) {
	agent := keys{"site": "agents", "types": "agents", "goal_ttl": "1h", "backoff_max": "1h"}
	parsed, err := parsePolicy(toy, agent, toyBlock(keys{"backoff_max": "5s", "pool_a": "", "pool_b": "site=south"}))
	require.NoError(t, err)
	assert.Equal(t, "north", parsed.pools["a"].Settings.String("site"))
	assert.Equal(t, "south", parsed.pools["b"].Settings.String("site"))
	assert.Equal(t, "agents", parsed.pools["b"].Settings.String("types"))
	assert.Equal(t, time.Hour, parsed.plan.GoalTTL)
	assert.Equal(t, refusal.Backoff{Initial: 5 * time.Second, Max: 5 * time.Second}, parsed.plan.Backoff)
}

func TestOrdinarySpellingsOfAPoolLine(t *testing.T) {
	for _, line := range []string{
		"priority=2 max=5 types=a,b", "  Priority = 2   MAX=5 types=a , b, ", `priority="2" max=5 types="a, b"`,
		"priority=2\r\n\tmax=5\r\n\ttypes=a,\r\n  b\r\n", "priority=2, max=5, types=a,b", "types=a, b, priority=2, max=5",
	} {
		parsed, err := parsePolicy(toy, nil, toyBlock(keys{"pool_a": line, "node_selector_strategy": " Least-Busy ", "node_join_timeout": "OFF"}))
		require.NoError(t, err, line)
		assert.Equal(t, []int{2, 5}, []int{parsed.plan.Pools[0].Priority, parsed.plan.Pools[0].Max}, line)
		assert.Equal(t, []string{"a", "b"}, parsed.pools["a"].Settings.List("types"), line)
	}
}

func TestABadValueIsNamedWithWhatIsExpected(t *testing.T) {
	tooMany := keys{}
	for i := range maxPools + 1 {
		tooMany[fmt.Sprint("pool_", i)] = fmt.Sprint("site=", i)
	}
	for want, block := range map[string]keys{
		`goal_ttl = "30": expected a duration`:                        {"goal_ttl": "30"},
		`backoff_max = "10s": expected at least backoff_initial`:      {"backoff_initial": "1m", "backoff_max": "10s"},
		`node_purge = "yes": expected true or false`:                  {"node_purge": "yes"},
		`node_selector_strategy = "idle": expected one of least_busy`: {"node_selector_strategy": "idle"},
		`capacity_group = "a\nb": expected up to 128 printable`:       {"capacity_group": "a\nb"},
		`return_to_preferred = "true": expected false`:                {"return_to_preferred": "true", "node_selector_strategy": "empty"},
		`replace_budget = "0": expected a number of machines`:         {"replace_budget": "0"},
		`replace_budget = "150%": expected a number of machines`:      {"replace_budget": "150%"},
		`node_max_age = "5m": expected`:                               {"node_max_age": "5m"},
		`node_down_timeout = "10s": expected`:                         {"node_down_timeout": "10s"},
		`pool_a: max = "-1": expected a whole number`:                 {"pool_a": "max=-1"},
		`pool_a: site is not set: expected a site`:                    {"site": "", "pool_a": "max=1"},
		`expected exactly one value for "max"`:                        {"pool_a": "max=1 max=2"},
		`expected exactly one value for "south"`:                      {"pool_a": "south"},
		`expected key=value pairs`:                                    {"pool_a": `site="south`},
		`pool_b = "north": expected a pool other than that of pool_a`: {"pool_a": "", "pool_b": "priority=2"},
		`expected a pool name`:                                        {"pool_a/b": "max=1"},
		`expected at most 100 pools`:                                  tooMany,
		`pool_a = "(20000 bytes)": expected at most 16384 bytes`:      {"pool_a": strings.Repeat("x", 20000)},
	} {
		_, err := parsePolicy(toy, nil, toyBlock(block))
		assert.ErrorContains(t, err, want)
	}
}

func TestKeysWithNoEffectAreWarnedOf(t *testing.T) {
	_, warnings, err := CheckPolicy(toy, nil, toyBlock(keys{"backof_max": "1m", "password": "hunter2", "pool_a": "prority=2"}))
	require.NoError(t, err)
	var messages []string
	for _, w := range warnings {
		messages = append(messages, w.Message)
	}
	assert.Equal(t, []string{
		`unknown key "backof_max"; the nearest known one is "backoff_max"`,
		`"password" is read only from the agent's plugin block`,
		`pool_a: unknown key "prority"; the nearest known one is "priority"`,
	}, messages)
}

func TestNothingCrashesThePluginOrStopsTheAgent(t *testing.T) {
	world := cloudtest.New(t, cloudtest.Config{})
	fakenomad.In(world)
	plugin := New(toy, hclog.NewNullLogger(), WithTransport(world))
	defer plugin.Close()
	require.NoError(t, plugin.SetConfig(keys{"state_dir": t.TempDir(), "nomad_address": "http://127.0.0.1"}))

	status, err := plugin.Status(toyBlock(nil))
	require.NoError(t, err, "a provider's panic is a fault that may pass")
	assert.False(t, status.Ready)

	_, err = plugin.Status(toyBlock(keys{"goal_ttl": "EOF connection refused"}))
	require.ErrorContains(t, err, "goal_ttl")
	assert.NotRegexp(t, "EOF|connection refused", err.Error())

	assert.ErrorContains(t, plugin.Scale(sdk.ScalingAction{Count: 1 << 40}, toyBlock(nil)), "expected a count from 0 to 100000")
}

func FuzzPoolLine(f *testing.F) {
	f.Add("priority=2 max=5 types=a, b", "90s")
	f.Add(`site="a b" =`, "-1")
	f.Fuzz(func(t *testing.T, line, duration string) {
		parsed, err := parsePolicy(toy, nil, toyBlock(keys{"pool_a": line, "backoff_initial": duration}))
		if err != nil {
			require.NotContains(t, err.Error(), "\x1b")
			return
		}
		require.Len(t, parsed.plan.Pools, 1)
		require.GreaterOrEqual(t, min(parsed.plan.Pools[0].Max, parsed.plan.Pools[0].Priority), 0)
		require.GreaterOrEqual(t, parsed.plan.Backoff.Max, parsed.plan.Backoff.Initial)
	})
}
