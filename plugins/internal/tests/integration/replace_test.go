//go:build integration && linux

package integration

import (
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

func TestIntegrationReplacing(t *testing.T) {
	t.Parallel()
	// These mostly wait, and t.Parallel would run only one for each core.
	var stories sync.WaitGroup
	for name, story := range map[string]func(*testing.T){
		"a new image":                   newImageKeepsAServiceHealthy,
		"an image that never joins":     imageThatNeverJoinsStopsTheRollout,
		"an image with a broken driver": imageWithABrokenDriverStopsTheRollout,
		"batch on an outdated node":     batchOnAnOutdatedNodeFinishes,
		"batch on an interrupted node":  batchOnAnInterruptedNodeRunsAgain,
		"a preempted client":            preemptedClientDrainsItself,
	} {
		stories.Go(func() { t.Run(name, story) })
	}
	stories.Wait()
}

const (
	groupSize   = 6
	budget      = 2
	webCount    = 2 * groupSize
	maxParallel = 1
)

// fullService leaves no room on the group's nodes, so it can move only to a replacement.
func fullService() *api.Job {
	job := newJob("web", api.JobTypeService, webCount, 1900, 100)
	job.TaskGroups[0].Update = &api.UpdateStrategy{MaxParallel: new(0)}
	job.TaskGroups[0].Migrate = &api.MigrateStrategy{MaxParallel: new(maxParallel), HealthCheck: new("task_states")}
	return job
}

// sampleHealth follows every change of a job's allocations, until the function
// that it returns is asked for the fewest that were healthy.
func (g *steadyGroup) sampleHealth(job string) (fewest func() int) {
	stop, done := make(chan struct{}), make(chan struct{})
	lowest, samples := webCount, 0
	go func() {
		defer close(done)
		for query := (&api.QueryOptions{WaitTime: time.Second}); ; samples++ {
			allocs, meta, err := g.Admin.Jobs().Allocations(job, false, query)
			if !assert.NoError(g, err) {
				return
			}
			healthy := 0
			for _, a := range allocs {
				if a.DesiredStatus == api.AllocDesiredStatusRun && a.ClientStatus == api.AllocClientStatusRunning {
					healthy++
				}
			}
			lowest, query.WaitIndex = min(lowest, healthy), meta.LastIndex
			select {
			case <-stop:
				return
			default:
			}
		}
	}()
	end := sync.OnceFunc(func() {
		close(stop)
		<-done
		g.Logf("at least %d of %d were healthy in %d samples", lowest, webCount, samples)
	})
	g.Cleanup(end)
	return func() int {
		end()
		return lowest
	}
}

func newImageKeepsAServiceHealthy(t *testing.T) {
	g := startSteadyGroup(t)
	mig := g.startMIG(groupSize, fullService(), rig.Keys{"replace_budget": strconv.Itoa(budget)})
	fewest := g.sampleHealth("web")
	g.release(mig, soundImage)
	g.awaitRolledOut(mig, groupSize)
	g.AwaitRunning(t, "web", webCount)

	assert.Equal(t, webCount-maxParallel, fewest())
	assert.EqualValues(t, groupSize, g.launched.Load())
	assert.Len(t, statuses(t, g.Nomad, "web"), 2*webCount, "each allocation moves once")
	assert.Empty(t, g.agent.Log.Entries(rig.ScaleCalled))
}

func imageThatNeverJoinsStopsTheRollout(t *testing.T) {
	badImageStopsTheRollout(t, "did not join Nomad", rig.Keys{"launch_timeout": "30s"}, func(*api.Node) *api.Node { return nil })
}

func imageWithABrokenDriverStopsTheRollout(t *testing.T) {
	badImageStopsTheRollout(t, `lacks a healthy "docker" driver`, nil, func(node *api.Node) *api.Node {
		node.Drivers["docker"].Healthy = false
		return node
	})
}

func badImageStopsTheRollout(t *testing.T, why string, extra rig.Keys, bad image) {
	g := startSteadyGroup(t)
	mig := g.startMIG(groupSize, fullService(), extra.With(rig.Keys{"replace_budget": strconv.Itoa(budget)}))
	g.release(mig, bad)
	assert.Contains(t, g.awaitStopped(), why)
	awaitLog(t, g.agent.Log, "[warn]", why)

	g.awaitEvaluations(2)
	assert.EqualValues(t, budget, g.launched.Load())
	assert.Equal(t, groupSize, mig.Outdated())
	g.AwaitRunning(t, "web", webCount)
	g.assertNothingEvicted()
}

func batchOnAnOutdatedNodeFinishes(t *testing.T) {
	g := startSteadyGroup(t)
	mig := g.startMIG(1, newJob("etl", api.JobTypeBatch, 1, 100, 100), rig.Keys{"node_drain_deadline": shortDeadline.String()})
	work := g.AwaitRunning(t, "etl", 1)[0]
	g.release(mig, soundImage)
	g.outlastsDeadline(work)
	require.Equal(t, 1, mig.Outdated())

	require.NoError(t, g.nodes.Finish("etl"))
	g.awaitRolledOut(mig, 1)
	assert.Equal(t, []string{api.AllocClientStatusComplete}, statuses(t, g.Nomad, "etl"))
	g.assertNothingEvicted()
}

// Nomad 1.11 never reruns batch work that a deadline stops, but does if it is lost.
func batchOnAnInterruptedNodeRunsAgain(t *testing.T) {
	const region = "us-east-1"
	g := startSteadyGroup(t)
	aws := fakeaws.In(g.world)
	aws.AddLaunchTemplate(fakeaws.LaunchTemplate{Region: region, Name: "nomad-client", Node: neverInFakeNomad})
	aws.AddSubnet("subnet-0a", region+"a")
	aws.AddSubnet("subnet-0b", region+"b")
	g.hold(1, "aws-ec2-fleet", rig.Keys{"interruption_queue": aws.AddQueue(region, "interruptions").URL()}, rig.Keys{
		"aws_region": region, "launch_template_name": "nomad-client", "instance_types": "m5.large", "subnet_ids": "subnet-0a,subnet-0b",
		"pool_spot": "capacity_type=spot", "node_drain_deadline": shortDeadline.String(),
	})
	g.submit(t, newJob("etl", api.JobTypeBatch, 1, 100, 100))
	work, doomed := g.AwaitRunning(t, "etl", 1)[0], g.world.Machines()[0]

	aws.WarnOfInterruption(doomed.ID)
	g.outlastsDeadline(work)
	g.nodes.Excuse(work.NodeName)
	aws.Interrupt(doomed.ID)
	awaitRerun(t, g.Nomad, work)
	assert.ElementsMatch(t, []string{api.AllocClientStatusLost, api.AllocClientStatusRunning}, statuses(t, g.Nomad, "etl"))
	require.Len(t, g.world.Machines(), 1)
	assert.NotEqual(t, doomed.Zone, g.world.Machines()[0].Zone)
}
