package target

import (
	"testing"

	"github.com/hashicorp/nomad-autoscaler/agent/config"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

var withAnOldKey = provider.Driver{
	PoolKeys: []string{"retries"},
	NoEffect: map[string]string{"retries": "nothing waits"},
	PoolID:   func(pool provider.PoolConfig) (string, error) { return pool.Name, nil },
}

func TestAKeyWithNoEffectSaysWhyWhereverItStands(t *testing.T) {
	const why = `"retries" has no effect: nothing waits`
	parsed, err := parsePolicy(withAnOldKey, nil, map[string]string{"node_class": "a", "retries": "3", "pool_a": "retries=4"})
	require.NoError(t, err)
	assert.Equal(t, []settings.Warning{
		{Key: "retries", Message: why, Harmless: true}, {Key: "pool_a", Message: "pool_a: " + why, Harmless: true},
	}, parsed.warnings)
}

func TestDryRunInTheAgentsBlockIsIgnoredAsTheLogSays(t *testing.T) {
	agent := map[string]string{"dry-run": "true"}
	assert.Equal(t, []settings.Warning{{Key: "dry-run", Message: `"dry-run" is read only from a policy's target block`}},
		agentBlockWarnings(withAnOldKey, agent))
	parsed, err := parsePolicy(withAnOldKey, agent, map[string]string{"node_class": "a"})
	require.NoError(t, err)
	assert.False(t, parsed.dryRun)
}

func TestOnlyAQueryWaitThatSomeoneSetIsWarnedOf(t *testing.T) {
	defaults, err := config.Default()
	require.NoError(t, err)
	assert.Empty(t, agentBlockWarnings(withAnOldKey, map[string]string{keyQueryWait: defaults.Nomad.BlockQueryWaitTime.String()}))
	assert.Len(t, agentBlockWarnings(withAnOldKey, map[string]string{keyQueryWait: "1m"}), 1)
}
