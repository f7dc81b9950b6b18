package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

func TestASecondAgentWaitsUntilTheFirstIsKilled(t *testing.T) {
	first := newSetup(t)
	first.addMIG(fakegce.MIGConfig{Size: 2})
	first.run(zonal(nil))
	first.demand(3)
	first.settles(3)

	second := &setup{T: t, world: first.world}
	opts := rig.OptionsFor(zonal(nil))
	opts.AgentHCL = rig.PluginBlock("gce-mig", keys{"state_dir": first.agent.StateDir})
	second.start(opts)
	second.demand(5)
	second.awaitLog("not ready", "holds the lease")
	first.settles(3)
	assert.Zero(t, second.logged(rig.Ready))

	first.agent.Kill()
	second.settles(5)
}
