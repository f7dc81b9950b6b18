//go:build integration && linux

package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
)

func startAgent(t *testing.T, options rig.Options) *rig.Rig {
	t.Helper()
	options.LogLevel = "info"
	agent, err := rig.Start(options)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, agent.Close())
		if t.Failed() {
			t.Logf("the agent's output:\n%s", agent.Log)
		}
	})
	return agent
}

func awaitLog(t *testing.T, log *rig.Log, parts ...string) {
	t.Helper()
	_, err := log.Wait(testbed.Patience, parts...)
	require.NoError(t, err)
}
