//go:build integration && linux

package integration

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

const (
	workers = "workers"
	// shortDeadline would stop batch work long before a test lets it end.
	shortDeadline = time.Second
)

var neverInFakeNomad = cloudtest.NodeConfig{NeverJoin: true}

// image makes a sound node into what a machine really registers, or nil.
type image func(*api.Node) *api.Node

func soundImage(node *api.Node) *api.Node { return node }

// steadyGroup is a fleet of one group, whose demand never changes.
type steadyGroup struct {
	*fleet
	image    atomic.Value
	launched atomic.Int64
}

func startSteadyGroup(t *testing.T) *steadyGroup {
	g := &steadyGroup{fleet: &fleet{T: t, scheduler: startScheduler(t), world: cloudtest.New(t, cloudtest.Config{})}}
	g.image.Store(image(soundImage))
	// Work starts slowly enough for a sample to see that it is missing.
	g.nodes.RunAllocationsAfter(500 * time.Millisecond)
	g.nodes.Join(g.world, time.Second, func(m cloudtest.Machine) *api.Node {
		g.launched.Add(1)
		return g.image.Load().(image)(testbed.NewNode(m.Name, workers))
	})
	return g
}

// steadyOptions hold a group at its size, with a cooldown that outlasts the test.
func steadyOptions(size int, driver string, target rig.Keys) rig.Options {
	options := rig.OptionsFor(rig.Policy{
		Name: workers, Interval: 2 * time.Second, Cooldown: 10 * time.Minute, Checks: []rig.Check{{Query: "demand", Strategy: "pass-through"}},
		Driver: driver, Target: target.With(rig.Keys{"capacity_group": workers, "node_class": workers}),
	})
	options.Metrics = map[string]float64{"demand": float64(size)}
	return options
}

// hold starts the agent, with the token that the manual describes.
func (g *steadyGroup) hold(size int, driver string, block, target rig.Keys) {
	options := steadyOptions(size, driver, target)
	options.AgentHCL = fmt.Sprintf("nomad {\ntoken = %q\n}\n", g.Token(g, testbed.DocumentedPolicy(g))) + rig.PluginBlock(driver, block)
	g.policies = options.Policies
	g.run(options)
}

// startMIG fills a MIG's nodes with the job, and puts it under replace_outdated.
func (g *steadyGroup) startMIG(size int, job *api.Job, extra rig.Keys) *fakegce.MIG {
	mig := g.addMIG(fakegce.MIGConfig{Name: workers, Size: size})
	g.AwaitNodes(g, size)
	g.submit(g.T, job)
	g.AwaitRunning(g, *job.ID, *job.TaskGroups[0].Count)
	g.hold(size, "gce-mig", nil, extra.With(rig.Keys{"project": "acme", "zone": demandZone, "mig_name": workers, "replace_outdated": "true"}))
	return mig
}

func (g *steadyGroup) release(mig *fakegce.MIG, next image) {
	g.image.Store(next)
	g.launched.Store(0)
	mig.SetTemplate(fakegce.InstanceTemplate{MachineType: demandType}, neverInFakeNomad)
}

func (g *steadyGroup) awaitRolledOut(mig *fakegce.MIG, size int) {
	g.Helper()
	testbed.Await(g, "no machine is outdated", func() error {
		if left := mig.Outdated(); left > 0 {
			return fmt.Errorf("%d are", left)
		}
		return nil
	})
	g.awaitSize(mig, size)
}

// awaitStopped gives the message of the rollout_stopped condition.
func (g *steadyGroup) awaitStopped() (message string) {
	g.Helper()
	records, err := ledger.Open(map[string]string{"state_dir": g.agent.StateDir}, hclog.NewNullLogger(), nil)
	require.NoError(g, err)
	testbed.Await(g, "the rollout has stopped", func() error {
		record := records.Group(g.Context(), workers)
		if record != nil {
			if i := slices.IndexFunc(record.Conditions, func(c ledger.Condition) bool { return c.Kind == "rollout_stopped" }); i >= 0 {
				message = record.Conditions[i].Message
				return nil
			}
		}
		return fmt.Errorf("the record is %+v", record)
	})
	return message
}

// outlastsDeadline requires that an allocation is left to run, well past the
// deadline of its node's drain.
func (g *steadyGroup) outlastsDeadline(a *api.AllocationListStub) {
	g.Helper()
	testbed.Await(g, a.NodeName+" is being drained", func() error {
		node, _, err := g.Admin.Nodes().Info(a.NodeID, nil)
		if err == nil && node.LastDrain == nil {
			return fmt.Errorf("it is %s", node.SchedulingEligibility)
		}
		return err
	})
	time.Sleep(10 * shortDeadline)
	require.Equal(g, a.ID, g.AwaitRunning(g, a.JobID, 1)[0].ID)
}

// awaitRerun waits until an allocation's work runs on another node.
func awaitRerun(t *testing.T, nomad *testbed.Nomad, first *api.AllocationListStub) {
	t.Helper()
	testbed.Await(t, first.JobID+" runs on another node", func() error {
		allocs, err := nomad.Allocations(first.JobID)
		if err == nil && !slices.ContainsFunc(allocs, func(a *api.AllocationListStub) bool {
			return a.NodeID != first.NodeID && a.ClientStatus == api.AllocClientStatusRunning
		}) {
			return fmt.Errorf("none of its %d allocation(s) does", len(allocs))
		}
		return err
	})
}

// statuses gives what the clients say of a job's allocations.
func statuses(t *testing.T, nomad *testbed.Nomad, job string) (all []string) {
	t.Helper()
	allocs, err := nomad.Allocations(job)
	require.NoError(t, err)
	for _, a := range allocs {
		all = append(all, a.ClientStatus)
	}
	return all
}
