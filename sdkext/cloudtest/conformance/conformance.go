// Package conformance checks that a provider keeps the promises on which a
// target's safety rests. It runs the real target loop over the provider, on
// virtual time, against a cloudtest.World. A cloud of another module takes part
// through a [cloudtest.Fake] of its own, which [Subject.AddPool] attaches.
package conformance

import (
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/sdk"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/target"
)

// Subject is one kind of pool.
type Subject struct {
	Driver provider.Driver
	// Agent is the plugin block, with credentials that the fake accepts.
	Agent map[string]string
	// Service is the fake API that the pool is read from and written to.
	Service cloudtest.Service
	// AddPool adds an empty pool of that name, whose machines become such nodes.
	// It is called twice for one World.
	AddPool func(w *cloudtest.World, name string, node cloudtest.NodeConfig) Pool
}

// Pool is a fake pool, and the means to make it fail.
type Pool struct {
	// Keys are those that name the pool in a target block.
	Keys map[string]string
	// SetStock limits further launches to n, and SetQuota all machines. A
	// negative n lifts the limit.
	SetStock, SetQuota func(n int)
	// Preempt ends a machine as the cloud would.
	Preempt func(cloudtest.Machine)
}

// Run runs every check as a subtest. The World fails any in which a machine
// that holds work dies.
func Run(t *testing.T, subject Subject) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(checks)) {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { checks[name](newTrial(t, subject)) })
		})
	}
}

const (
	class    = "conformance"
	interval = 10 * time.Second
	// settleTime covers the longest hold, a cloud's own retry and a boot.
	settleTime = 6 * time.Minute
)

// trial is a pool under a target, with the test in the part of the agent.
type trial struct {
	*testing.T
	Pool
	subject  Subject
	world    *cloudtest.World
	stateDir string
	plugin   *target.Plugin
	// blocks are the policies that are being evaluated. The first is the pool's.
	blocks []map[string]string
}

func newTrial(t *testing.T, subject Subject) *trial {
	t.Helper()
	tr := &trial{T: t, subject: subject, stateDir: t.TempDir(), world: cloudtest.New(t, cloudtest.Config{Delays: cloudtest.Delays{
		Create: 4 * time.Second, Join: 40 * time.Second, Drain: 15 * time.Second, AllocStop: 5 * time.Second,
		Delete: 10 * time.Second, NodeDown: 20 * time.Second,
	}})}
	fakenomad.In(tr.world)
	tr.Pool = tr.addPolicy("subject")
	tr.start()
	t.Cleanup(func() { tr.plugin.Close() })
	return tr
}

func (tr *trial) addPolicy(name string) Pool {
	pool := tr.subject.AddPool(tr.world, name, cloudtest.NodeConfig{Class: class})
	block := map[string]string{"capacity_group": name, "node_class": class}
	maps.Copy(block, pool.Keys)
	tr.blocks = append(tr.blocks, block)
	return pool
}

func (tr *trial) start() {
	block := map[string]string{"nomad_address": "http://127.0.0.1", "state_dir": tr.stateDir}
	maps.Copy(block, tr.subject.Agent)
	log := hclog.New(&hclog.LoggerOptions{Output: tr.Output(), Level: hclog.Info})
	tr.plugin = target.New(tr.subject.Driver, log, target.WithTransport(tr.world), target.WithSeed(1))
	require.NoError(tr, tr.plugin.SetConfig(block))
}

func (tr *trial) scale(count int64) error {
	return tr.plugin.Scale(sdk.ScalingAction{Count: count}, tr.blocks[0])
}

// evaluate lets one interval pass, and gives the status of the first policy.
func (tr *trial) evaluate() (status *sdk.TargetStatus) {
	time.Sleep(interval)
	for _, block := range slices.Backward(tr.blocks) {
		var err error
		status, err = tr.plugin.Status(block)
		require.NoError(tr, err)
	}
	synctest.Wait()
	return status
}

func (tr *trial) evaluateFor(span time.Duration) (status *sdk.TargetStatus) {
	for range span / interval {
		status = tr.evaluate()
	}
	return status
}

// expect requires that the group comes to rest with the count, and the world with the machines.
func (tr *trial) expect(count int64, machines int) {
	tr.Helper()
	status := tr.evaluateFor(settleTime)
	require.True(tr, status.Ready, "ready")
	require.Equal(tr, count, status.Count, "count")
	require.Len(tr, tr.world.Machines(), machines, "machines")
	require.Equal(tr, machines, fakenomad.In(tr.world).Schedulable(class), "schedulable nodes")
}

func (tr *trial) reach(count int64) {
	tr.Helper()
	require.NoError(tr, tr.scale(count))
	tr.expect(count, int(count))
}

// launches counts the machines that start from now on.
func (tr *trial) launches() *int {
	n := new(int)
	tr.world.OnMachineStart(func(cloudtest.Machine) { *n++ })
	return n
}
