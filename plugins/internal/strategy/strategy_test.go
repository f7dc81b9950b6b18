package strategy

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/sdk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type keys = map[string]string

func TestWithNoRecordEachModeIsTheStockStrategy(t *testing.T) {
	plugin := New(hclog.NewNullLogger(), nil)
	require.NoError(t, plugin.SetConfig(keys{"state_dir": t.TempDir()}))
	random := rand.New(rand.NewPCG(1, 1))

	for name, mode := range modes {
		outcomes := map[string]int{}
		for range 3000 {
			block := keys{}
			for _, key := range mode.keys {
				if random.IntN(2) == 0 {
					block[key] = fmt.Sprint(random.IntN(12) - 1)
				}
			}
			metrics := make(sdk.TimestampedMetrics, random.IntN(8))
			for i := range metrics {
				metrics[i] = sdk.TimestampedMetric{Timestamp: time.Unix(int64(i), 0), Value: float64(random.IntN(40)) / 2}
			}
			evaluation := func(block keys) *sdk.ScalingCheckEvaluation {
				check := &sdk.ScalingPolicyCheck{Strategy: &sdk.ScalingPolicyStrategy{Config: block}}
				return &sdk.ScalingCheckEvaluation{Check: check, Metrics: metrics, Action: &sdk.ScalingAction{}}
			}
			count, ours := random.Int64N(15), keys{"mode": name, "capacity_group": "a"}
			maps.Copy(ours, block)

			want, wantErr := mode.create(hclog.NewNullLogger()).Run(evaluation(block), count)
			got, err := plugin.Run(evaluation(ours), count)
			require.Equal(t, wantErr, err)
			switch {
			case err != nil:
				outcomes["error"]++
			case want == nil:
				require.Equal(t, &sdk.ScalingAction{}, got.Action, "a nil would end the plugin's process")
			default:
				require.Equal(t, want.Action, got.Action)
				outcomes[got.Action.Direction.String()]++
			}
		}
		for _, direction := range []string{"up", "down", "none"} {
			assert.Positive(t, outcomes[direction], "%s never went %s", name, direction)
		}
	}
}

func TestChains(t *testing.T) {
	for _, text := range []string{"spot:2-50,a:b/c", " spot : 2 - 50 ,\r\n a:b/c, ", "spot:2-50, a:b/c:0-"} {
		config, warnings, err := ParseConfig(keys{"capacity_group": "spot", "chain": text, "mode": "Pass_Through"})
		require.NoError(t, err)
		assert.Empty(t, warnings)
		assert.Equal(t, []Link{{"spot", 2, 50}, {"a:b/c", 0, Unbounded}}, config.Chain)
	}
	for text, want := range map[string]string{
		"spot, b":             `an upper bound on "spot"`,
		"spot:50, b":          "optional bounds",
		"spot:5-1, b":         "lower first",
		"spot:0-5, spot":      `"spot" only once`,
		"spot:0-5, spot:0-5":  `"spot" only once`,
		"other:0-5, b":        "among the members",
		"spot:0-5, b:0-50x":   "optional bounds",
		"spot:0-9999999999,b": "optional bounds",
	} {
		_, _, err := ParseConfig(keys{"capacity_group": "spot", "chain": text})
		assert.ErrorContains(t, err, want, text)
	}
	_, _, err := ParseConfig(keys{"shift_on": "capacity, throttle"})
	assert.ErrorContains(t, err, "throttling never shifts")
}

func FuzzChain(f *testing.F) {
	f.Add("spot:0-50, on-demand")
	f.Add("a::-,spot")
	f.Fuzz(func(t *testing.T, text string) {
		config, _, err := ParseConfig(keys{"capacity_group": "spot", "chain": text})
		if err != nil || len(config.Chain) == 0 {
			return
		}
		require.GreaterOrEqual(t, position(config.Chain, "spot"), 0)
		for i, link := range config.Chain {
			require.LessOrEqual(t, link.Min, link.Max)
			require.True(t, link.Max < Unbounded || i == len(config.Chain)-1)
		}
	})
}

func TestDividingMovesOnlyTheDifferenceAndKeepsTheDemandCovered(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 20_000 {
		members := make(chain, 1+random.IntN(4))
		for i := range members {
			m := &member{Link: Link{Max: random.IntN(12)}, joined: random.IntN(8), unfilled: random.IntN(2), room: Unbounded, absent: random.IntN(8) == 0}
			m.count = m.joined + random.IntN(2)
			m.have = m.count + m.unfilled
			if random.IntN(3) == 0 {
				m.held, m.passedBy = true, "held"
			}
			members[i] = m
		}
		demand, had := random.IntN(30), members.sum(func(m *member) int { return m.have })
		members.divide(demand)

		wanted := members.sum(func(m *member) int { return m.want })
		require.LessOrEqual(t, wanted, max(demand, had))
		require.GreaterOrEqual(t, wanted, min(demand, had))
		joined := members.sum(func(m *member) int { return m.joined })
		drained := members.sum(func(m *member) int { return max(0, m.count-m.want) })
		require.GreaterOrEqual(t, joined-drained, min(demand, joined))
		for _, m := range members {
			require.False(t, m.want > m.have && demand <= had || m.want < m.have && demand >= had, "capacity moved")
			require.False(t, m.absent && m.want != m.have)
			require.False(t, m.open() && m.want < m.Max && wanted < demand, "room was left unused")
		}
	}
}
