package validate

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/plugins"
	fixedvalue "github.com/hashicorp/nomad-autoscaler/plugins/builtin/strategy/fixed-value/plugin"
	passthrough "github.com/hashicorp/nomad-autoscaler/plugins/builtin/strategy/pass-through/plugin"
	targetvalue "github.com/hashicorp/nomad-autoscaler/plugins/builtin/strategy/target-value/plugin"
	threshold "github.com/hashicorp/nomad-autoscaler/plugins/builtin/strategy/threshold/plugin"
	"github.com/hashicorp/nomad-autoscaler/plugins/strategy"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/agentfiles"
)

const keyTrigger = "within_bounds_trigger"

var builtInStrategies = map[string]func(hclog.Logger) strategy.Strategy{
	plugins.InternalStrategyTargetValue: targetvalue.NewTargetValuePlugin,
	plugins.InternalStrategyPassThrough: passthrough.NewPassThroughPlugin,
	plugins.InternalStrategyThreshold:   threshold.NewThresholdPlugin,
	plugins.InternalStrategyFixedValue:  fixedvalue.NewFixedValuePlugin,
}

// ModeOf gives the agent's own strategy by which a check computes, or "" if that is not known.
func (v *Setup) ModeOf(c agentfiles.Check) string {
	driver := c.Strategy.Name
	if block := v.Agent.Plugin(sdk.PluginTypeStrategy, c.Strategy.Name); block != nil {
		driver = block.Driver
	}
	if plugin := v.plugins.other(driver); plugin != nil && plugin.Mode != nil {
		driver = plugin.Mode(c.Strategy.Values)
	}
	if builtInStrategies[driver] == nil {
		return ""
	}
	return driver
}

// checkMode has the strategy judge its own keys. The agent only warns of a check that fails, at each evaluation.
func (v *Setup) checkMode(c agentfiles.Check) {
	mode, block := v.ModeOf(c), WithoutSecrets(c.Strategy.Values)
	if mode == "" {
		return
	}
	_, err := builtInStrategies[mode](hclog.NewNullLogger()).Run(&sdk.ScalingCheckEvaluation{
		Check:   &sdk.ScalingPolicyCheck{Strategy: &sdk.ScalingPolicyStrategy{Config: block}},
		Metrics: sdk.TimestampedMetrics{{Timestamp: time.Now()}}, Action: &sdk.ScalingAction{},
	}, 1)
	if err != nil {
		v.Add(failure, c.Strategy.Locate(keyNamedIn(err.Error(), block)), "mode %s: %.200s", mode, err)
		return
	}
	if mode != plugins.InternalStrategyThreshold {
		return
	}
	if lower, upper := boundsOf(c); lower >= upper {
		v.Add(failure, c.Strategy.Locate("lower_bound"), "the check never fires: it needs a metric from lower_bound up to upper_bound, which is not higher")
	}
	if v.asksNomad(c) && number(c, keyTrigger, math.Inf(1)) > 1 {
		v.Add(failure, c.Strategy.Locate(keyTrigger), "the check never fires without %s = 1, since the Nomad APM gives only one data point", keyTrigger)
	}
}

// keyNamedIn finds the key that one of the agent's strategies complains of.
func keyNamedIn(message string, block map[string]string) string {
	for _, key := range slices.Sorted(maps.Keys(block)) {
		if strings.Contains(message, "`"+key+"`") || strings.Contains(message, `"`+key+`"`) {
			return key
		}
	}
	return ""
}

func number(c agentfiles.Check, key string, fallback float64) float64 {
	if value, err := strconv.ParseFloat(c.Strategy.Values[key], 64); err == nil {
		return value
	}
	return fallback
}

func boundsOf(c agentfiles.Check) (lower, upper float64) {
	return number(c, "lower_bound", math.Inf(-1)), number(c, "upper_bound", math.Inf(1))
}

// moves are the directions in which checks can ask to go.
type moves struct {
	up, down bool
	// guessed is set if a strategy is not known, and so is taken to go both ways.
	guessed bool
}

func (v *Setup) movesOf(checks ...agentfiles.Check) moves {
	var m moves
	for _, c := range checks {
		mode, step := v.ModeOf(c), cmp.Or(number(c, "delta", 0), number(c, "percentage", 0))
		up, down := number(c, "max_scale_up", 1) != 0, number(c, "max_scale_down", 1) != 0
		if mode == plugins.InternalStrategyThreshold && step != 0 {
			up, down = step > 0, step < 0
		}
		guessed := mode == "" || agentfiles.IsTemplated(slices.Collect(maps.Values(c.Strategy.Values))...)
		m = moves{m.up || up, m.down || down, m.guessed || guessed}
	}
	return m
}

// votesOf sorts a policy's checks as the agent does: each group has one vote,
// and so has each check without one. The policy shrinks only if every vote is "down".
func votesOf(p *Policy) [][]agentfiles.Check {
	var votes [][]agentfiles.Check
	for _, c := range p.Checks {
		if i := slices.IndexFunc(votes, func(vote []agentfiles.Check) bool { return c.VoteGroup != "" && vote[0].VoteGroup == c.VoteGroup }); i >= 0 {
			votes[i] = append(votes[i], c)
		} else {
			votes = append(votes, []agentfiles.Check{c})
		}
	}
	// Outside its schedule a check has no vote.
	return slices.DeleteFunc(votes, func(vote []agentfiles.Check) bool {
		return !slices.ContainsFunc(vote, func(c agentfiles.Check) bool { return !c.Scheduled })
	})
}

// checkVotes looks for checks that keep each other from ever shrinking the pool.
func (v *Setup) checkVotes(p *Policy) {
	votes := votesOf(p)
	for _, vote := range votes {
		shrinking := slices.IndexFunc(vote, func(c agentfiles.Check) bool { return v.movesOf(c).down })
		if shrinking < 0 || agentfiles.IsTemplated(vote[0].VoteGroup) {
			continue
		}
		for _, other := range votes {
			if v.movesOf(other...).down && !v.exclusive(vote, other) || agentfiles.IsTemplated(other[0].VoteGroup) {
				continue
			}
			problem := `the policy never shrinks until this check and check %.80q share a group: ` +
				`that one answers "no change" when it does not fire, which beats "down"`
			if number(other[0], "max_scale_down", 1) == 0 {
				problem = "the policy never shrinks: the highest count wins, and check %.80q has max_scale_down = 0"
			}
			v.Add(warning, vote[shrinking].Position, problem, other[0].Name)
			return
		}
	}
}

// exclusive reports whether two votes are thresholds on one metric that cannot both fire.
func (v *Setup) exclusive(a, b []agentfiles.Check) bool {
	if len(a) > 1 || len(b) > 1 || a[0].Position == b[0].Position || a[0].Source != b[0].Source || a[0].Query != b[0].Query ||
		v.ModeOf(a[0]) != plugins.InternalStrategyThreshold || v.ModeOf(b[0]) != plugins.InternalStrategyThreshold {
		return false
	}
	aLower, aUpper := boundsOf(a[0])
	bLower, bUpper := boundsOf(b[0])
	return aUpper <= bLower || bUpper <= aLower
}
