//go:build integration && linux

package integration

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/fit"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
)

var (
	workloads = flag.Int("workloads", 3, "how many seeded workloads the real scheduler places; from 100 on, their totals are judged too")
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first workload")
	joinGap   = flag.Duration("join-gap", 0, "the time between two new nodes' registrations")
)

// drawWorkload returns 3 to 8 jobs with 20 to 200 allocations in all, and the
// nodes that their summed CPU or memory needs. Each job asks for 2% to 30% of a
// node's CPU and, independently, of its memory.
func drawWorkload(seed uint64, datacenter string) (jobs []*api.Job, bound int) {
	r := rand.New(rand.NewPCG(seed, 0))
	counts := make([]int, 3+r.IntN(6))
	for i := range 20 + r.IntN(181) {
		if i < len(counts) {
			counts[i]++
		} else {
			counts[r.IntN(len(counts))]++
		}
	}
	share := func(of int) int { return int(float64(of) * (0.02 + 0.28*r.Float64())) }
	var cpus, memory int
	for i, count := range counts {
		cpu, memoryMB := share(testbed.NodeCPU), share(testbed.NodeMemoryMB)
		job := newJob(fmt.Sprint(datacenter, "-", i), []string{api.JobTypeService, api.JobTypeBatch}[r.IntN(2)], count, cpu, memoryMB)
		job.Datacenters = []string{datacenter}
		jobs, cpus, memory = append(jobs, job), cpus+count*cpu, memory+count*memoryMB
	}
	return jobs, max((cpus+testbed.NodeCPU-1)/testbed.NodeCPU, (memory+testbed.NodeMemoryMB-1)/testbed.NodeMemoryMB)
}

func TestIntegrationTheSchedulerBearsOutThePacking(t *testing.T) {
	t.Parallel()
	// A server's lists grow slow with the allocations of past workloads.
	const perServer = 25
	var inFirstRound, mostRounds, bought, bound int
	for from := 0; from < *workloads; from += perServer {
		t.Run(fmt.Sprint("from seed ", *firstSeed+uint64(from)), func(t *testing.T) {
			s := startScheduler(t)
			for i := from; i < min(from+perServer, *workloads); i++ {
				seed := *firstSeed + uint64(i)
				datacenter := fmt.Sprint("seed", seed)
				jobs, least := drawWorkload(seed, datacenter)
				rounds := s.buyUntilPlaced(t, datacenter, jobs)
				t.Logf("seed %d: the bound is %d nodes, and the rounds bought %v", seed, least, rounds)
				assert.LessOrEqual(t, len(rounds), 3, "rounds for seed %d", seed)
				if len(rounds) == 1 {
					inFirstRound++
				}
				for _, nodes := range rounds {
					bought += nodes
				}
				bound, mostRounds = bound+least, max(mostRounds, len(rounds))
			}
		})
	}
	t.Logf("%d of %d placed in the first round, all within %d; %d nodes bought, %.3f times the bound of %d",
		inFirstRound, *workloads, mostRounds, bought, float64(bought)/float64(bound), bound)
	if *workloads >= 100 {
		assert.GreaterOrEqual(t, 10*inFirstRound, 8**workloads, "80% in the first round")
		assert.LessOrEqual(t, 10*bought, 12*bound, "at most 1.2 times the bound")
	}
}

// buyUntilPlaced returns how many nodes each round added.
func (s scheduler) buyUntilPlaced(t *testing.T, datacenter string, jobs []*api.Job) (rounds []int) {
	newNode := func(i int) *api.Node {
		node := testbed.NewNode(fmt.Sprint(datacenter, "-", i), "batch")
		node.Datacenter = datacenter
		return node
	}
	shape := stored(t, fit.NodeOf(newNode(0)).Shape())
	s.submit(t, jobs...)
	s.settle(t)
	var all []fit.Waiting
	for _, job := range jobs {
		all = append(all, s.work(t, *job.ID)...)
	}

	var nodes []*fit.Node
	for {
		waiting := s.awaitFull(t, datacenter, all, nodes)
		if total(waiting) == 0 {
			return rounds
		}
		bought := new(fit.Plan).Pack(waiting, shape, nil).Nodes
		require.Positive(t, bought)
		for range bought {
			node := newNode(len(nodes))
			require.NoError(t, s.nodes.Add(node))
			nodes = append(nodes, fit.NodeOf(node))
			time.Sleep(*joinGap)
		}
		rounds = append(rounds, bought)
	}
}

// awaitFull returns the work that is left once the scheduler has used all the
// room that fit sees.
func (s scheduler) awaitFull(t *testing.T, datacenter string, all []fit.Waiting, nodes []*fit.Node) []fit.Waiting {
	for deadline := time.Now().Add(testbed.Patience); ; time.Sleep(100 * time.Millisecond) {
		placed, allocs := map[string]int{}, map[string][]fit.Alloc{}
		for _, stub := range s.holding(t, "JobID matches %q", "^"+datacenter+"-") {
			placed[stub.JobID]++
			allocs[stub.NodeID] = append(allocs[stub.NodeID], stub.Alloc())
		}
		var (
			plan    fit.Plan
			rooms   []*fit.Room
			waiting []fit.Waiting
		)
		for _, item := range all {
			waiting = append(waiting, fit.Waiting{Work: item.Work, Count: item.Count - placed[item.Work.Job]})
		}
		for _, node := range nodes {
			rooms = append(rooms, plan.Node(node, allocs[node.ID]))
		}
		if total(plan.Place(waiting, rooms)) == total(waiting) {
			return waiting
		}
		require.True(t, time.Now().Before(deadline), "%s: work waits though fit sees room", datacenter)
	}
}
