//go:build integration && linux

package integration

import (
	"sync"
	"syscall"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
)

// startSpotVM gives a cluster whose only machine is a Spot VM with a real
// client, which runs the batch job "etl". A client that dies is soon missed.
func startSpotVM(t *testing.T) (c *cluster, batch *api.AllocationListStub) {
	c = &cluster{T: t, nomad: testbed.StartNomadWithoutACLs(t), world: cloudtest.New(t, cloudtest.Config{})}
	var booting sync.WaitGroup
	t.Cleanup(booting.Wait)
	c.world.OnMachineStart(func(m cloudtest.Machine) { booting.Go(func() { c.nomad.StartClient(m, workers) }) })
	c.world.OnMachineStop(c.nomad.StopClient)
	addMIG := func(name string, size int, spot bool) *fakegce.MIG {
		return fakegce.In(c.world).AddMIG(fakegce.MIGConfig{
			Project: "acme", Zone: demandZone, Name: name, Size: size,
			Template: fakegce.InstanceTemplate{MachineType: demandType, Spot: spot}, Node: neverInFakeNomad,
		})
	}
	c.preferred, c.fallback = addMIG("preferred", 1, true), addMIG("fallback", 0, false)
	c.nomad.AwaitNodes(t, 1)
	c.nomad.Run(t, testbed.Job{Name: "etl", Type: api.JobTypeBatch, Count: 1, CPU: 100})
	return c, c.nomad.AwaitRunning(t, "etl", 1)[0]
}

// The client has the long deadline that docs/gce.md advises for nodes that run batch work.
func preemptedClientDrainsItself(t *testing.T) {
	c, batch := startSpotVM(t)
	c.nomad.Run(t, testbed.Job{Name: "web", Count: 1, CPU: 100})
	service := c.nomad.AwaitRunning(t, "web", 1)[0]
	options := steadyOptions(1, "gce-mig", rig.Keys{
		"project": "acme", "zone": demandZone, "pool_spot": "priority=1 mig_name=preferred", "pool_standard": "priority=2 mig_name=fallback",
	})
	agent := &fleet{T: t, scheduler: scheduler{Nomad: c.nomad}, world: c.world, policies: options.Policies}
	agent.run(options)
	agent.awaitEvaluations(2)

	fakegce.In(c.world).SetStock(demandZone, demandType, true, 0)
	c.preferred.PreemptWithNotice(service.NodeName)
	c.nomad.SignalClient(t, service.NodeName, syscall.SIGTERM)
	awaitRerun(t, c.nomad, service)
	moved, _, err := c.nomad.Admin.Allocations().Info(service.ID, nil)
	require.NoError(t, err)
	assert.Equal(t, "alloc is being migrated", moved.DesiredDescription)
	assert.Equal(t, 1, c.fallback.Running())

	// The notice is cut short, as Google may.
	c.preferred.Preempt(service.NodeName)
	awaitRerun(t, c.nomad, batch)
	assert.ElementsMatch(t, []string{api.AllocClientStatusLost, api.AllocClientStatusRunning}, statuses(t, c.nomad, "etl"))
}
