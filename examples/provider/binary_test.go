package main

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

const (
	waitLimit = 2 * time.Minute
	poll      = 100 * time.Millisecond
)

var (
	agentKeys = rig.Keys{keyEndpoint: "{{url}}", keyToken: fakeToken}
	policy    = rig.Policy{
		Name:   "batch",
		Checks: []rig.Check{{Query: "demand", Strategy: "pass-through"}},
		Driver: driver.Name,
		Target: rig.Keys{"node_class": "batch", keyLabel: "batch", keyZone: "north", "backoff_initial": "2s", "backoff_max": "2s"},
	}
)

func TestTheBinary(t *testing.T) {
	binary := filepath.Join(t.TempDir(), driver.Name)
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, ".").CombinedOutput()
	require.NoError(t, err, "%s", output)

	t.Run("scales under the real agent, and status says why it stopped", func(t *testing.T) { scales(t, binary) })
	t.Run("validate checks this cloud's keys", func(t *testing.T) { validates(t, binary) })
	t.Run("explain knows this cloud's errors", func(t *testing.T) {
		output, err := run(t, "order failed: server_limit: the account may have 5 servers\n", binary, "explain", "-json")
		require.NoError(t, err, output)
		assert.Contains(t, output, `"class":"quota"`)
	})
}

// run runs a command with an empty environment but for a home of its own.
func run(t *testing.T, input, binary string, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Env, cmd.Stdin = []string{"HOME=" + t.TempDir()}, strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func scales(t *testing.T, binary string) {
	world := cloudtest.New(t, cloudtest.Config{})
	acme := acmeIn(world)
	acme.change(func() { acme.nodes["batch"], acme.stock = cloudtest.NodeConfig{Class: "batch"}, 3 })
	agent, err := rig.Start(rig.Options{
		World:       world,
		AgentBinary: cmp.Or(os.Getenv("RIG_AGENT"), "../../bin/nomad-autoscaler"),
		PluginDir:   filepath.Dir(binary),
		Plugins:     []string{driver.Name},
		AgentHCL:    rig.PluginBlock(driver.Name, agentKeys),
		Metrics:     map[string]float64{"demand": 5},
		Policies:    map[string]string{policy.Name: policy.HCL()},
	})
	require.NoError(t, err)
	defer func() {
		assert.NoError(t, agent.Close())
		if t.Failed() {
			t.Log(agent.Log)
		}
	}()
	require.NoError(t, agent.AwaitPolicies(1))
	reaches := func(n int) {
		t.Helper()
		require.Eventually(t, func() bool {
			return len(world.Machines()) == n && fakenomad.In(world).Schedulable("batch") == n
		}, waitLimit, poll, "%d nodes", n)
	}

	reaches(3)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		output, _ := run(t, "", binary, "status", "-state-dir", agent.StateDir)
		assert.Contains(c, output, "out_of_stock")
	}, waitLimit, poll)

	acme.change(func() { acme.stock = -1 })
	reaches(5)
	agent.Prometheus.Set("demand", 2)
	reaches(2)
	assert.Empty(t, agent.Log.Entries("[error]", "external_plugin"))
}

func validates(t *testing.T, binary string) {
	validate := func(p rig.Policy) (string, error) {
		dir := t.TempDir()
		block := rig.PluginBlock(driver.Name, agentKeys.With(rig.Keys{keyEndpoint: "http://127.0.0.1", "state_dir": t.TempDir()}))
		block += `apm "prometheus" { driver = "prometheus" }` + "\n"
		require.NoError(t, os.WriteFile(filepath.Join(dir, "agent.hcl"), []byte(block), 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "batch.hcl"), []byte(p.HCL()), 0o600))
		return run(t, "", binary, "validate", dir)
	}
	output, err := validate(policy)
	require.NoError(t, err, output)

	broken := policy
	broken.Target = policy.Target.With(rig.Keys{keyZone: ""})
	output, err = validate(broken)
	require.Error(t, err)
	assert.Contains(t, output, "acme_zone is not set: expected a zone")
}
