package rig_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

const waitLimit = time.Minute

const stockAgent = `
target "gce-mig" {
  driver = "gce-mig"
  config = {
    credentials = "{{credentials}}"
  }
}
`

const stockPolicy = `
scaling "batch" {
  enabled = true
  min     = 1
  max     = 20
  policy {
    cooldown            = "1s"
    evaluation_interval = "500ms"
    check "demand" {
      source = "prometheus"
      query  = "demand"
      strategy "pass-through" {}
    }
    target "gce-mig" {
      project    = "acme"
      zone       = "europe-west1-b"
      mig_name   = "batch"
      node_class = "batch"
    }
  }
}
`

func startStock(t *testing.T, demand float64) (*rig.Rig, *cloudtest.World, *fakegce.MIG) {
	t.Helper()
	world := cloudtest.New(t, cloudtest.Config{Delays: cloudtest.Delays{Drain: 200 * time.Millisecond, AllocStop: 200 * time.Millisecond}})
	fakegce.In(world).SetBehavior(fakegce.Behavior{StockRole: true})
	fakegce.In(world).SetQuota("europe-west1", "N2D_CPUS", 24)
	mig := fakegce.In(world).AddMIG(fakegce.MIGConfig{
		Project: "acme", Zone: "europe-west1-b", Name: "batch", Size: 4, Node: cloudtest.NodeConfig{Class: "batch"},
	})
	r, err := rig.Start(rig.Options{
		World:    world,
		AgentHCL: stockAgent,
		Policies: map[string]string{"batch": stockPolicy},
		Metrics:  map[string]float64{"demand": demand},
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, r.Close())
		if t.Failed() {
			t.Log(r.Log)
		}
	})
	return r, world, mig
}

func TestStockTargetStaysStuckOnAQuota(t *testing.T) {
	t.Parallel()
	r, world, mig := startStock(t, 10)
	require.Eventually(t, func() bool { return mig.TargetSize() == 10 }, waitLimit, 50*time.Millisecond)

	r.Prometheus.Set("demand", 2)
	_, err := r.Log.FromNow().WaitN(waitLimit, 5, "not ready")
	require.NoError(t, err)

	// Even a new agent, with no Scale call to wait for, cannot shrink it.
	require.NoError(t, r.Restart())
	_, err = r.Log.FromNow().WaitN(waitLimit, 3, "not ready")
	require.NoError(t, err)

	assert.Equal(t, 10, mig.TargetSize())
	assert.Equal(t, 6, fakenomad.In(world).Schedulable("batch"))
	assert.Zero(t, r.Log.Count("N2D_CPUS"))
}

func TestStockTargetDrainsAndShrinksAfterAReload(t *testing.T) {
	t.Parallel()
	r, world, mig := startStock(t, 4)
	require.NoError(t, r.Reload())
	r.Prometheus.Set("demand", 2)
	require.Eventually(t, func() bool { return mig.Running() == 2 }, waitLimit, 50*time.Millisecond)
	assert.Equal(t, 2, world.Count(cloudtest.Match{Op: "node.drain"}))
	assert.Zero(t, world.Count(cloudtest.Match{Op: "unknown"}))

	pid := r.PID()
	r.Stop()
	assert.ErrorIs(t, syscall.Kill(pid, 0), syscall.ESRCH)
}

func TestStartSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	world := cloudtest.New(t, cloudtest.Config{})
	_, err := rig.Start(rig.Options{World: world, Plugins: []string{"no-such-plugin"}})
	require.ErrorContains(t, err, "make build")
	_, err = rig.Start(rig.Options{World: world, AgentHCL: "no_such_key = 1"})
	require.ErrorContains(t, err, "no_such_key")
}
