//go:build integration && linux

package integration

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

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

const (
	demandZone   = "europe-west1-b"
	demandRegion = "europe-west1"
	demandType   = "e2-standard-4"
)

const demandAgent = `
nomad {
  token = %q
}

apm "nomad-demand" {
  driver = "nomad-demand"
  config = {
    state_dir = "{{state_dir}}"
  }
}
`

// demandPolicy takes the group's name, its max, the rest of the query, and
// where its MIG is.
const demandPolicy = `
scaling %[1]q {
  enabled = true
  min     = 0
  max     = %[2]d
  policy {
    cooldown            = "1s"
    evaluation_interval = "2s"
    check "work" {
      source = "nomad-demand"
      query  = "group=%[1]s %[3]s"
      strategy "capacity-aware" {
        capacity_group = %[1]q
        mode           = "pass-through"
      }
    }
    target "gce-mig" {
      capacity_group  = %[1]q
      node_class      = %[1]q
      project         = "acme"
      mig_name        = %[1]q
      backoff_initial = "2s"
      backoff_max     = "2s"
      %[4]s
    }
  }
}
`

// fleet is a real Nomad server whose fake nodes are the machines of a fake
// Compute Engine. Each MIG has a node class of its own name.
type fleet struct {
	*testing.T
	scheduler
	world    *cloudtest.World
	policies map[string]string
	agent    *rig.Rig
}

func startFleet(t *testing.T, boot time.Duration) *fleet {
	f := &fleet{T: t, scheduler: startScheduler(t), policies: map[string]string{}}
	f.world = cloudtest.New(t, cloudtest.Config{Delays: cloudtest.Delays{Retry: time.Second}})
	f.nodes.RunAllocations()
	f.nodes.Join(f.world, boot, func(m cloudtest.Machine) *api.Node {
		node := testbed.NewNode(m.Name, m.Group)
		if m.Group == "gpu" {
			node.NodeResources.Devices = []*api.NodeDeviceResource{testbed.GPUs("T4", 2, 16384)}
		}
		return node
	})
	return f
}

func (f *fleet) addMIG(cfg fakegce.MIGConfig) *fakegce.MIG {
	cfg.Project, cfg.Template.MachineType, cfg.Node.NeverJoin = "acme", demandType, true
	if cfg.Zones == nil {
		cfg.Zone = demandZone
	}
	return fakegce.In(f.world).AddMIG(cfg)
}

// addGroup adds a MIG, and a policy that scales it on waiting work.
func (f *fleet) addGroup(cfg fakegce.MIGConfig, most int, query string) *fakegce.MIG {
	where := fmt.Sprintf("zone = %q", demandZone)
	if cfg.Zones != nil {
		where = fmt.Sprintf("region = %q", demandRegion)
	}
	f.policies[cfg.Name] = fmt.Sprintf(demandPolicy, cfg.Name, most, query, where)
	return f.addMIG(cfg)
}

func (f *fleet) startAgent() {
	f.run(rig.Options{
		Plugins:  []string{"gce-mig", "capacity-aware", "nomad-demand"},
		AgentHCL: fmt.Sprintf(demandAgent, f.Token(f, testbed.DocumentedPolicy(f))) + rig.PluginBlock("gce-mig", nil) + rig.PluginBlock("capacity-aware", nil),
	})
}

// run starts an agent at the debug level, at which its evaluations can be counted.
func (f *fleet) run(options rig.Options) {
	options.World, options.NomadAddress, options.Policies = f.world, f.Address, f.policies
	var err error
	f.agent, err = rig.Start(options)
	require.NoError(f, err)
	f.Cleanup(func() {
		assert.NoError(f, f.agent.Close())
		if f.Failed() {
			f.Logf("the agent's output:\n%s", f.agent.Log)
		}
	})
	require.NoError(f, f.agent.AwaitPolicies(len(f.policies)))
}

func (f *fleet) awaitSize(mig *fakegce.MIG, size int) {
	f.Helper()
	testbed.Await(f, fmt.Sprintf("the MIG has %d machine(s)", size), func() error {
		if target, running := mig.TargetSize(), mig.Running(); target != size || running != size {
			return fmt.Errorf("it has %d of %d", running, target)
		}
		return nil
	})
}

// awaitPlaced waits until a job runs that many allocations, and counts them by
// the group of their node.
func (f *fleet) awaitPlaced(job string, count int) map[string]int {
	f.Helper()
	running, byGroup := f.AwaitRunning(f, job, count), map[string]int{}
	for _, m := range f.world.Machines() {
		for _, a := range running {
			if a.NodeName == m.Name {
				byGroup[m.Group]++
			}
		}
	}
	return byGroup
}

// awaitNeed waits until the APM's record of a group is accepted.
func (f *fleet) awaitNeed(group, what string, accept func(*ledger.Need) bool) {
	f.Helper()
	records, err := ledger.Open(map[string]string{"state_dir": f.agent.StateDir}, hclog.NewNullLogger(), nil)
	require.NoError(f, err)
	testbed.Await(f, what, func() error {
		needs, err := records.Needs(f.Context())
		i := slices.IndexFunc(needs, func(n *ledger.Need) bool { return n.Group == group })
		if i < 0 {
			return fmt.Errorf("it has no record (%w)", err)
		}
		if !accept(needs[i]) {
			return fmt.Errorf("its record is %+v", needs[i])
		}
		return nil
	})
}

// awaitEvaluations lets every policy be evaluated about that many more times.
func (f *fleet) awaitEvaluations(n int) {
	_, err := f.agent.Log.FromNow().WaitN(testbed.Patience, n*len(f.policies), rig.Ready)
	require.NoError(f, err)
}

// sizesAskedFor lists the counts that the agent gave its targets, without repeats.
func sizesAskedFor(t *testing.T, log *rig.Log) (sizes []int) {
	for _, entry := range log.Entries(rig.ScaleCalled) {
		size, err := strconv.Atoi(fmt.Sprint(entry.Fields["count"]))
		require.NoError(t, err, entry)
		sizes = append(sizes, size)
	}
	return slices.Compact(sizes)
}

// assertNothingEvicted checks that no allocation was moved or lost. Those of a
// system job end with their node.
func (f *fleet) assertNothingEvicted() {
	allocs, err := f.Allocations("")
	require.NoError(f, err)
	for _, a := range allocs {
		if a.JobType != api.JobTypeSystem {
			moved := strings.Contains(a.DesiredDescription, "migrat") || a.NextAllocation != ""
			assert.False(f, moved || a.ClientStatus == api.AllocClientStatusLost, "%s on %s is %s: %s", a.Name, a.NodeName, a.ClientStatus, a.DesiredDescription)
		}
	}
}
