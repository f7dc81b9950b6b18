package e2e

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

func TestQuotaStory(t *testing.T) {
	s := newSetup(t)
	mig := s.addMIG(fakegce.MIGConfig{Size: 4})
	s.quota(6)
	s.run(aware(zonal(shortHolds), nil))

	s.demand(10)
	s.awaitLog("[warn]", "capacity refused", "group=batch", "pool=default", "zone="+zoneB, "class=quota",
		"code=QUOTA_EXCEEDED", "Quota 'N2D_CPUS' exceeded", "asked=6", "got=2", "next_try=")
	s.awaitLog(rig.Evaluated, "from=6", "to=6", "holding back a raise to 10: quota QUOTA_EXCEEDED", "N2D_CPUS", "next try at")
	s.awaitLog("refused again")
	s.settles(6)
	assert.Equal(t, 1, s.logged("[warn]"), "one warning for the whole episode")

	s.shrinksPromptly(2)
	assert.Equal(t, 2, mig.TargetSize())
	assert.Equal(t, 4, s.calls("node.drain"))
}

func TestAStuckMIGShrinksOnAStockPolicyAndRole(t *testing.T) {
	s := newSetup(t)
	s.gce.SetBehavior(fakegce.Behavior{StockRole: true})
	mig := s.addMIG(fakegce.MIGConfig{Size: 4})
	s.quota(6)
	opts := rig.OptionsFor(cooling(zonal(nil), 8*time.Second))
	// Elsewhere the plugin cannot reach the fake without gce_endpoint.
	if runtime.GOOS == "linux" {
		opts.AgentHCL = `target "gce-mig" {
			driver = "gce-mig"
			config = { credentials = "{{credentials}}" }
		}`
	}
	s.start(opts)

	s.demand(10)
	s.awaitLog("[warn]", "capacity refused", "N2D_CPUS")
	s.awaitLog("refused again")
	s.awaitMore(2, rig.NoOp)
	assert.Equal(t, 1, s.logged(rig.CooldownBegan), "retries start no cooldown")

	s.shrinksPromptly(2)
	assert.Equal(t, 2, mig.TargetSize())
}

func TestTargetValueNeitherClimbsOnMissingMachinesNorOvershootsOnLateOnes(t *testing.T) {
	slowToJoin := delays
	slowToJoin.Join = 5 * time.Second
	s := newSetupWith(t, slowToJoin)
	s.addMIG(fakegce.MIGConfig{Size: 2})
	s.quota(4)
	p := zonal(shortHolds)
	p.Checks = []rig.Check{{Query: "utilisation", Strategy: "target-value", Config: keys{"target": "100"}}}
	s.run(p)

	s.agent.Prometheus.SetFunc("utilisation", func() float64 { return 100 * 10 / float64(s.joined()) })
	s.awaitLog("refused again")
	s.settles(4)
	s.quota(100)
	s.settles(10)

	assert.EqualValues(t, 10, s.peak.Load())
	assert.Equal(t, s.logged(rig.ScaleCalled), s.logged(rig.ScaleCalled, " count=10 "), "every Scale asks for what the load needs")
}

func TestTheGoalIsFilledInsideACooldownWhenTheQuotaRises(t *testing.T) {
	s := newSetup(t)
	s.addMIG(fakegce.MIGConfig{Size: 2})
	s.quota(4)
	s.run(cooling(zonal(shortHolds), forever))
	s.demand(10)
	s.awaitLog("refused again")
	s.awaitMore(1, rig.InCooldown)

	s.quota(100)
	s.settles(10)
	assert.Equal(t, 1, s.logged(rig.ScaleCalled))
	assert.Equal(t, 1, s.logged("[info]", "refusal cleared"))
	assert.EqualValues(t, 10, s.peak.Load())
}
