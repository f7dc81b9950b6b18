package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

// fromHowTo gives the first block of code under a heading of docs/how-to.md.
func fromHowTo(t *testing.T, heading string) string {
	page, err := os.ReadFile("../../../../docs/how-to.md")
	require.NoError(t, err)
	block := regexp.MustCompile("(?s)## " + heading + "\n.*?```\\w*\n(.*?)```").FindSubmatch(page)
	require.NotNil(t, block, heading)
	return strings.TrimSpace(string(block[1]))
}

func (s *setup) restartWith(policy string) {
	s.Helper()
	require.NoError(s, s.agent.SetPolicy(class, policy))
	require.NoError(s, s.agent.Restart())
	require.NoError(s, s.agent.AwaitPolicies(1))
}

func TestHowToRetireAGroup(t *testing.T) {
	s := newSetup(t)
	s.addMIG(fakegce.MIGConfig{Size: 3})
	p := zonal(nil)
	s.run(p)
	s.demand(3)
	s.restartWith(strings.Replace(p.HCL(), "max = 50", "max = 0", 1))
	s.keeps("a max of 0 empties nothing", func() bool { return s.joined() == 3 })

	p.Checks = nil
	s.restartWith(strings.Replace(p.HCL(), "target ", fromHowTo(t, "Retire a group")+"\ntarget ", 1))
	s.settles(0)
}

func TestHowToRetireAPool(t *testing.T) {
	s := newSetup(t)
	old := s.addMIG(fakegce.MIGConfig{Name: "batch-spot-b", Size: 2})
	s.addMIG(fakegce.MIGConfig{Name: "batch-spot-c", Zone: "europe-west1-c"})
	p := policy("gce-mig", keys{"project": "acme"})
	opts := rig.OptionsFor(p)
	opts.Policies[class] = strings.Replace(p.HCL(), "project =", fromHowTo(t, "Retire a zone or a pool\n[^#]*replace_outdated`:")+"\nproject =", 1)
	s.start(opts)
	s.demand(2)
	s.until("the pool is empty", func() bool { return old.Running() == 0 })
	s.settles(2)
}

func TestHowToGoBackToStock(t *testing.T) {
	s := newSetup(t)
	s.addMIG(fakegce.MIGConfig{Size: 2})
	nomad := fakenomad.In(s.world)
	for _, n := range nomad.Nodes() {
		nomad.Place(n.ID, cloudtest.Alloc{Type: "batch", RunFor: time.Hour})
	}
	p := zonal(keys{"capacity_group": class})
	command := s.runOn("file", p)
	s.demand(1)
	victim := s.awaitLog("draining node").Fields["node_id"]

	require.NoError(t, s.agent.SetPolicy(class, strings.Replace(p.HCL(), "enabled = true", "enabled = false", 1)))
	require.NoError(t, s.agent.Reload())
	s.until("the target is finishing", func() bool { return strings.Contains(command("status"), "finishing") })
	nomad.FinishWork(victim)
	s.until("it is safe", func() bool { return strings.Contains(command("status"), fromHowTo(t, "Go back to stock")) })

	require.NoError(t, os.Remove(filepath.Join(s.agent.PluginDir(), "gce-mig")))
	require.NoError(t, s.agent.SetAgentHCL(`target "gce-mig" {
		driver = "gce-mig"
		config = { credentials = "{{credentials}}" }
	}`))
	s.restartWith(p.HCL())
	s.demand(3)
	s.until("stock has scaled", func() bool { return s.joined() == 3 && s.machines() == 3 })
	assert.Equal(t, 1, s.logged("in place of the agent's built-in driver"))
}
