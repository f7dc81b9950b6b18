//go:build integration && linux

package integration

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

const clusterAgent = `
nomad {
  token = %q
}

apm "nomad-apm" {
  driver = "nomad-apm"
}

target "gce-mig" {
  driver = "gce-mig"
  config = {
    credentials  = "{{credentials}}"
    gce_endpoint = "{{gce_endpoint}}"
    ledger       = "nomad"
  }
}

strategy "capacity-aware" {
  driver = "capacity-aware"
  config = {
    ledger = "nomad"
  }
}
`

// clusterPolicy asks for one node for every 500 MHz allocated.
const clusterPolicy = `
scaling "batch" {
  enabled = true
  min     = 1
  max     = 4
  policy {
    cooldown            = "1s"
    evaluation_interval = "2s"
    check "cpu" {
      source = "nomad-apm"
      query  = "percentage-allocated_cpu"
      strategy "capacity-aware" {
        capacity_group = "batch"
        target         = 50
      }
    }
    target "gce-mig" {
      capacity_group = "batch"
      node_class     = "batch"
      node_purge     = true
      project        = "acme"
      zone           = "europe-west1-b"
      pool_preferred = "priority=1 mig_name=preferred"
      pool_fallback  = "priority=2 mig_name=fallback"
    }
  }
}
`

// cluster is a real Nomad whose clients run on the machines of a fake Compute Engine.
type cluster struct {
	*testing.T
	nomad               *testbed.Nomad
	world               *cloudtest.World
	preferred, fallback *fakegce.MIG
}

// startCluster begins with some preferred machines, under a quota that allows three.
func startCluster(t *testing.T, machines int) *cluster {
	c := &cluster{T: t, nomad: testbed.StartNomad(t), world: cloudtest.New(t, cloudtest.Config{})}
	var booting sync.WaitGroup
	t.Cleanup(booting.Wait)
	c.world.OnMachineStart(func(m cloudtest.Machine) { booting.Go(func() { c.nomad.StartClient(m, "batch") }) })
	c.world.OnMachineStop(func(m cloudtest.Machine) {
		c.assertHoldsNoWork(m)
		c.nomad.StopClient(m)
	})

	fakegce.In(c.world).SetQuota("europe-west1", "N2D_CPUS", 12)
	addMIG := func(name, machineType string, size int) *fakegce.MIG {
		return fakegce.In(c.world).AddMIG(fakegce.MIGConfig{
			Project: "acme", Zone: "europe-west1-b", Name: name, Size: size,
			Template: fakegce.InstanceTemplate{MachineType: machineType}, Node: cloudtest.NodeConfig{NeverJoin: true},
		})
	}
	c.preferred, c.fallback = addMIG("preferred", "n2d-standard-4", machines), addMIG("fallback", "e2-standard-4", 0)
	c.nomad.AwaitNodes(t, machines)
	return c
}

func (c *cluster) startAgent(token string) *rig.Rig {
	return startAgent(c.T, rig.Options{
		World: c.world, NomadAddress: c.nomad.Address, Plugins: []string{"gce-mig", "capacity-aware"},
		AgentHCL: fmt.Sprintf(clusterAgent, token), Policies: map[string]string{"batch": clusterPolicy},
	})
}

// assertHoldsNoWork stands in for the World's own check, which knows only the fake Nomad.
func (c *cluster) assertHoldsNoWork(m cloudtest.Machine) {
	allocs, err := c.nomad.Allocations("")
	assert.NoError(c, err)
	for _, a := range allocs {
		if a.NodeName == m.Name {
			assert.Equal(c, api.AllocClientStatusComplete, a.ClientStatus, "%s was deleted under %s", m.Name, a.Name)
		}
	}
}

func (c *cluster) machineOf(group string) cloudtest.Machine {
	machines := c.world.Machines()
	i := slices.IndexFunc(machines, func(m cloudtest.Machine) bool { return m.Group == group })
	require.GreaterOrEqual(c, i, 0, "%s has no machine", group)
	return machines[i]
}

func (c *cluster) awaitSizes(preferred, fallback int) {
	c.Helper()
	testbed.Await(c, fmt.Sprintf("the pools have settled at %d and %d", preferred, fallback), func() error {
		got := []int{c.preferred.TargetSize(), c.preferred.Running(), c.fallback.TargetSize(), c.fallback.Running()}
		if !slices.Equal(got, []int{preferred, preferred, fallback, fallback}) {
			return fmt.Errorf("the size and the machines of each are %v", got)
		}
		return nil
	})
	c.nomad.AwaitNodes(c, preferred+fallback)
}

// awaitBusyVictims waits until the names of the draining nodes that still hold work are accepted.
func (c *cluster) awaitBusyVictims(what string, accept func(names []string) bool) {
	c.Helper()
	testbed.Await(c, what, func() error {
		nodes, _, nodesErr := c.nomad.Admin.Nodes().List(nil)
		allocs, allocsErr := c.nomad.Allocations("")
		if err := errors.Join(nodesErr, allocsErr); err != nil {
			return err
		}
		var names []string
		for _, node := range nodes {
			if node.Drain && slices.ContainsFunc(allocs, func(a *api.AllocationListStub) bool {
				return a.NodeID == node.ID && a.ClientStatus != api.AllocClientStatusComplete
			}) {
				names = append(names, node.Name)
			}
		}
		if !accept(names) {
			return fmt.Errorf("%q are draining and hold work", names)
		}
		return nil
	})
}

// awaitRecord waits until the group's record in Nomad Variables is accepted.
func (c *cluster) awaitRecord(what string, accept func(*ledger.Group) bool) {
	c.Helper()
	block := map[string]string{"ledger": "nomad", "nomad_address": c.nomad.Address, "nomad_token": c.nomad.AdminToken}
	records, err := ledger.Open(block, hclog.NewNullLogger(), nil)
	require.NoError(c, err)
	testbed.Await(c, what, func() error {
		if g := records.Group(c.Context(), "batch"); g == nil || !accept(g) {
			return fmt.Errorf("the record is %+v", g)
		}
		return nil
	})
}
