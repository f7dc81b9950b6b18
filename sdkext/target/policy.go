package target

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/hashicorp/nomad-autoscaler/plugins/shared"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/nodes"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/replacement"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

const (
	keyGroup             = "capacity_group"
	keyBackoffInitial    = "backoff_initial"
	keyBackoffMax        = "backoff_max"
	keyLaunchTimeout     = "launch_timeout"
	keyGoalTTL           = "goal_ttl"
	keyFallbackDelay     = "fallback_delay"
	keyReturnToPreferred = "return_to_preferred"
	keyJoinTimeout       = "node_join_timeout"
	keyQuotaPriority     = "quota_priority"
	keyWaitForJoin       = "wait_for_join"
	keyReplaceOutdated   = "replace_outdated"
	keyMaxAge            = "node_max_age"
	keyDownTimeout       = "node_down_timeout"
	keyReplaceBudget     = "replace_budget"
	keyDryRun            = "dry-run"

	maxGroupName = 128
	// defaultStatusTimeout goes with the agent's default evaluation interval.
	defaultStatusTimeout = 7500 * time.Millisecond
)

// groupKeys stand in a target block, or as defaults in the agent's.
var groupKeys = []string{
	keyGroup, keyBackoffInitial, keyBackoffMax, keyLaunchTimeout, keyGoalTTL,
	keyFallbackDelay, keyReturnToPreferred, keyJoinTimeout, keyQuotaPriority, keyWaitForJoin,
	keyReplaceOutdated, keyMaxAge, keyDownTimeout, keyReplaceBudget,
}

// policy is a parsed target block.
type policy struct {
	block map[string]string
	plan  plan.Config
	nodes *nodes.Policy
	// pools is keyed by name.
	pools  map[string]provider.PoolConfig
	dryRun bool
	// statusTimeout is how long the agent waits for Status.
	statusTimeout time.Duration
	warnings      []settings.Warning
}

// interval gives the evaluation interval, of which the agent allows Status three quarters.
func (p *policy) interval() time.Duration { return p.statusTimeout / 3 * 4 }

func parsePolicy(driver provider.Driver, agent, block map[string]string) (*policy, error) {
	b := settings.New(block, agent)
	p := &policy{
		block: block, plan: parseGroupKeys(b), warnings: targetBlockWarnings(driver, block),
		dryRun:        b.Overrides(keyDryRun) && b.Bool(keyDryRun),
		statusTimeout: b.Duration(shared.PluginConfigKeyGRPCTimeout, defaultStatusTimeout, 0),
	}

	if driver.NoWaitKey != "" && b.Bool(driver.NoWaitKey) {
		p.plan.WaitForJoin = false
	}

	var nodesErr error
	p.nodes, nodesErr = nodes.ParsePolicy(block)
	p.plan.Drain, p.plan.IdleFirst = p.nodes.Drain, p.nodes.Selector == sdk.TargetNodeSelectorStrategyLeastBusy
	if p.plan.Drain.OnlyEmpty && p.plan.Replace.ReturnToPreferred {
		b.Reject(keyReturnToPreferred, "false, since node_selector_strategy = "+p.nodes.Selector+" never drains a node that has work")
	}

	poolsErr := p.parsePools(driver, agent)
	if err := errors.Join(b.Err(), nodesErr, poolsErr); err != nil {
		return p, err
	}
	if p.plan.Name == "" {
		p.plan.Name = derivedName(p.plan.Pools)
	}
	return p, nil
}

func parseGroupKeys(b *settings.Block) plan.Config {
	c := plan.Config{
		Name:          b.String(keyGroup),
		LaunchTimeout: b.Duration(keyLaunchTimeout, 10*time.Minute, time.Second),
		GoalTTL:       b.Duration(keyGoalTTL, 30*time.Minute, time.Second),
		FallbackDelay: b.Duration(keyFallbackDelay, 0, 0),
		DownTimeout:   durationOrOff(b, keyDownTimeout, time.Minute),
		QuotaPriority: b.Int(keyQuotaPriority, 1),
		WaitForJoin:   b.String(keyWaitForJoin) == "" || b.Bool(keyWaitForJoin),
	}
	// A machine that is due as soon as it has joined would be replaced for ever.
	c.Replace = replacement.Config{
		Outdated: b.Bool(keyReplaceOutdated), ReturnToPreferred: b.Bool(keyReturnToPreferred),
		MaxAge: durationOrOff(b, keyMaxAge, c.LaunchTimeout), Budget: parseBudget(b),
	}
	if !strings.EqualFold(b.String(keyJoinTimeout), "off") {
		c.JoinTimeout = inventory.JoinTimeout{
			After: b.Duration(keyJoinTimeout, max(time.Hour, c.LaunchTimeout), 0), Default: b.String(keyJoinTimeout) == "",
		}
	}

	// Either bound, set alone, moves the other's default out of its way.
	most := b.Duration(keyBackoffMax, 0, time.Second)
	initial := b.Duration(keyBackoffInitial, min(15*time.Second, cmp.Or(most, time.Hour)), time.Second)
	c.Backoff = refusal.Backoff{Initial: initial, Max: cmp.Or(most, max(initial, 2*time.Minute))}
	if c.Backoff.Max < initial {
		b.Reject(keyBackoffMax, "at least backoff_initial, which is "+initial.String())
	}

	// Commas separate the members of a chain.
	if len(c.Name) > maxGroupName || strings.ContainsFunc(c.Name, func(r rune) bool { return r == ',' || !unicode.IsPrint(r) }) {
		b.Reject(keyGroup, fmt.Sprintf("up to %d printable characters, and no comma", maxGroupName))
	}
	return c
}

func durationOrOff(b *settings.Block, key string, least time.Duration) time.Duration {
	if strings.EqualFold(b.String(key), "off") {
		return 0
	}
	return b.Duration(key, 0, least)
}

func parseBudget(b *settings.Block) replacement.Budget {
	text, percent := strings.CutSuffix(cmp.Or(b.String(keyReplaceBudget), "10%"), "%")
	n, err := strconv.Atoi(strings.TrimSpace(text))
	switch {
	case err != nil || n < 1 || percent && n > 100:
		b.Reject(keyReplaceBudget, `a number of machines, or a percentage of the group such as "10%"`)
		return replacement.Budget{}
	case percent:
		return replacement.Budget{Percent: n}
	default:
		return replacement.Budget{Machines: n}
	}
}

func derivedName(pools []inventory.PoolConfig) string {
	var ids []string
	for _, p := range pools {
		ids = append(ids, p.ID)
	}
	slices.Sort(ids)
	if len(ids) == 1 {
		return ids[0]
	}
	return ids[0] + "+" + digest(ids)
}

func digest(values []string) string {
	hash := sha256.Sum256(fmt.Appendf(nil, "%q", values))
	return fmt.Sprintf("%x", hash[:4])
}
