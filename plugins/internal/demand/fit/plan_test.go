package fit_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/fit"
)

func TestPack(t *testing.T) {
	shape := newNode("a", meta("rack", "a"), withGPUs("T4", 2, 16)).Shape()
	system := func(adjust ...func(*api.Job)) []*fit.Work {
		return []*fit.Work{newWork("logs", 500, 10, slices.Insert(adjust, 0, ofType("system"))...)}
	}
	for name, c := range map[string]struct {
		work         *fit.Work
		system       []*fit.Work
		nodes, unfit int
	}{
		"by CPU":                      {work: newWork("job", 1000, 10), nodes: 3},
		"by memory":                   {work: newWork("job", 10, 3000), nodes: 6},
		"by devices":                  {work: newWork("job", 10, 10, wants("gpu", 1)), nodes: 6},
		"by a static port":            {work: newWork("job", 10, 10, onPort(80)), nodes: 12},
		"on distinct hosts":           {work: newWork("job", 10, 10, where("", "distinct_hosts", "")), nodes: 12},
		"by a distinct unique value":  {work: newWork("job", 10, 10, where("${node.unique.id}", "distinct_property", "3")), nodes: 4},
		"up to a distinct property":   {work: newWork("job", 1000, 10, where("${meta.rack}", "distinct_property", "5")), nodes: 2, unfit: 7},
		"beside a system job":         {work: newWork("job", 1000, 10), system: system(), nodes: 4},
		"not where one has the port":  {work: newWork("job", 10, 10, onPort(80)), system: system(onPort(80)), unfit: 12},
		"a system job runs elsewhere": {work: newWork("job", 1000, 10), system: system(where("${node.class}", "=", "web")), nodes: 3},
		"a sysbatch job ends":         {work: newWork("job", 1000, 10), system: system(ofType("sysbatch")), nodes: 3},
		"too large":                   {work: newWork("job", 4001, 10), unfit: 12},
	} {
		packing := new(fit.Plan).Pack([]fit.Waiting{{Work: c.work, Count: 12}}, shape, c.system)
		assert.Equal(t, []int{c.nodes, 12 - c.unfit}, []int{packing.Nodes, total(packing.Packed)}, name)
		if c.unfit > 0 && assert.Len(t, packing.Unfit, 1, name) {
			assert.Equal(t, c.unfit, packing.Unfit[0].Count, name)
		}
	}
}

func TestWorkWhoseOrderMattersGetsOneMoreNode(t *testing.T) {
	nodes := func(largePriority int) int {
		large := newWork("large", 3000, 1, func(j *api.Job) { j.Priority = &largePriority })
		waiting := []fit.Waiting{{Work: large, Count: 8}, {Work: newWork("small", 1000, 1), Count: 8}}
		return new(fit.Plan).Pack(waiting, newNode("a").Shape(), nil).Nodes
	}
	assert.Equal(t, 9, nodes(50))
	assert.Equal(t, 8, nodes(60), "the large ones are sure to go first")
}

func TestWithNoKnownShapeWorkWaitsForTheFirstNode(t *testing.T) {
	var plan fit.Plan
	waiting := []fit.Waiting{{Work: newWork("job", 1000, 1000), Count: 50}}
	assert.Equal(t, fit.Packing{Unsure: waiting}, plan.Pack(waiting, fit.Smallest(), nil))
	assert.Empty(t, plan.Place(waiting, []*fit.Room{plan.Coming(fit.Smallest(), nil)}))
}

func TestPlaceFillsRoomsInOrderAndByPriority(t *testing.T) {
	var plan fit.Plan
	rooms := []*fit.Room{
		plan.Node(newNode("busy"), []fit.Alloc{allocOf(t, "web", `{"Tasks":{"main":{"Cpu":{"CpuShares":2500}}}}`)}),
		plan.Node(newNode("elsewhere", inDatacenter("dc2")), nil),
		plan.Coming(newNode("new").Shape(), nil),
	}
	here := func(j *api.Job) { j.Datacenters = []string{"dc1"} }
	low, high := newWork("low", 1000, 1, here), newWork("high", 1000, 1, here, func(j *api.Job) { j.Priority = new(90) })

	assert.Equal(t, []fit.Waiting{{Work: low, Count: 3}}, plan.Place([]fit.Waiting{{Work: low, Count: 4}, {Work: high, Count: 4}}, rooms))
	assert.Equal(t, []int{1, 0, 4}, []int{rooms[0].Placed(), rooms[1].Placed(), rooms[2].Placed()})
}

func TestLikeNodesAreToldApartByTheirUniqueValues(t *testing.T) {
	var plan fit.Plan
	rooms := []*fit.Room{plan.Node(newNode("a"), nil), plan.Node(newNode("b"), nil)}
	assert.Empty(t, plan.Place([]fit.Waiting{{Work: newWork("job", 1, 1, where("${node.unique.name}", "=", "b")), Count: 1}}, rooms))
	assert.Equal(t, 1, rooms[1].Placed())
}

func TestNoTwoNodesShareAUniqueValue(t *testing.T) {
	const nodes = 2000
	var plan fit.Plan
	var rooms []*fit.Room
	for i := range nodes {
		rooms = append(rooms, plan.Node(newNode(fmt.Sprint(i)), nil))
	}
	w := newWork("job", 1, 1, where("${node.unique.id}", "distinct_property", ""))
	assert.Equal(t, 1, total(plan.Place([]fit.Waiting{{Work: w, Count: nodes + 1}}, rooms)))
}

func TestPackingsOfSeededWorkloads(t *testing.T) {
	shape := newNode("a", withGPUs("T4", 4, 16)).Shape()
	extras := []func(*api.Job){onPort(80), where("", "distinct_hosts", ""), wants("gpu", 1), wants("gpu", 5), where("${node.class}", "=", "web")}
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		var waiting []fit.Waiting
		for i := range 1 + r.IntN(8) {
			adjust := []func(*api.Job){func(j *api.Job) { j.JobModifyIndex = new(uint64(i)) }}
			if r.IntN(3) == 0 {
				adjust = append(adjust, extras[r.IntN(len(extras))])
			}
			waiting = append(waiting, fit.Waiting{Work: newWork(fmt.Sprint(i), 1+r.IntN(2500), 1+r.IntN(5000), adjust...), Count: r.IntN(30)})
		}
		system := []*fit.Work{newWork("logs", r.IntN(500), r.IntN(500), ofType("system"))}
		packing := new(fit.Plan).Pack(waiting, shape, system)

		unfit, cpu, memory := 0, packing.Nodes*system[0].Needs.CPU, packing.Nodes*system[0].Needs.MemoryMB
		for _, item := range packing.Unfit {
			unfit += item.Count
			require.EqualError(t, shape.Check(item.Work, system), item.Reason, "seed %d", seed)
		}
		for _, item := range packing.Packed {
			cpu, memory = cpu+item.Count*item.Work.Needs.CPU, memory+item.Count*item.Work.Needs.MemoryMB
		}
		require.Equal(t, total(waiting), total(packing.Packed)+unfit, "seed %d: every allocation is accounted for", seed)
		require.True(t, cpu <= packing.Nodes*4000 && memory <= packing.Nodes*8000, "seed %d: the nodes hold the sums", seed)
		require.LessOrEqual(t, packing.Nodes, total(packing.Packed), "seed %d: no more nodes than allocations", seed)

		r.Shuffle(len(waiting), func(i, j int) { waiting[i], waiting[j] = waiting[j], waiting[i] })
		require.Equal(t, packing, new(fit.Plan).Pack(waiting, stored(t, shape), system), "seed %d: neither order nor storing matters", seed)

		var next fit.Plan
		var rooms []*fit.Room
		for range packing.Nodes {
			rooms = append(rooms, next.Coming(shape, system))
		}
		require.Equal(t, unfit, total(next.Place(waiting, rooms)), "seed %d: nothing is bought twice while the nodes boot", seed)
		for _, room := range rooms {
			require.True(t, room.Used().CPU <= 4000 && room.Used().MemoryMB <= 8000, "seed %d: no node is overfull", seed)
		}
	}
}

func TestALargeClusterTakesLittleMemory(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	// A tenth of 10,000 nodes and 100,000 allocations.
	nodes, allocs := make([]*fit.Node, 0), make([]fit.Alloc, 0)
	before := heap()
	for i := range 1000 {
		nodes = append(nodes, newNode(fmt.Sprint("node-", i), func(n *api.Node) {
			for j := range 100 {
				n.Attributes[fmt.Sprint("some.attribute.", j)] = fmt.Sprint("a value that nodes share, ", j)
			}
			for j := range 10 {
				n.Attributes[fmt.Sprint("unique.attribute.", j)] = fmt.Sprint("a value of its own, ", i, j)
			}
		}))
		for j := range 10 {
			allocs = append(allocs, allocOf(t, fmt.Sprint("job", j), `{"Shared":{"Ports":[{"Value":20000}]},"Tasks":{"main":{"Cpu":{"CpuShares":100}}}}`))
		}
	}
	megabytes := 10 * (heap() - before) >> 20
	t.Logf("the whole cluster would take %d MB", megabytes)
	assert.Less(t, megabytes, 80)
	runtime.KeepAlive(nodes)
	runtime.KeepAlive(allocs)
}
