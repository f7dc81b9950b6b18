package need

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/cluster"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/fit"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/query"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

const size = " cpu=4000 memory=8192"

// fixture is a cluster with its groups' records, which a test changes by hand.
type fixture struct {
	testing.TB
	now      time.Time
	snapshot cluster.Snapshot
	records  map[string]*ledger.Members
	joined   uint64
	surveyor Surveyor
	planner  Planner
}

func newFixture(t testing.TB, groups ...string) *fixture {
	b := &fixture{TB: t, now: time.Unix(1e9, 0), records: map[string]*ledger.Members{}}
	for _, name := range groups {
		b.records[name] = &ledger.Members{Group: name, Interval: 10 * time.Second, Revisions: map[string]string{"pool": "1"}}
	}
	return b
}

// join adds a node of 4000 MHz to a group.
func (b *fixture) join(group string, edits ...func(*api.Node)) *cluster.Node {
	b.joined++
	node := &api.Node{
		ID: fmt.Sprint("node-", b.joined), Datacenter: "dc1", NodeClass: group,
		Drivers:       map[string]*api.DriverInfo{"docker": {Detected: true, Healthy: true}},
		NodeResources: &api.NodeResources{Cpu: api.NodeCpuResources{CpuShares: 4000}, Memory: api.NodeMemoryResources{MemoryMB: 8192}},
	}
	for _, edit := range edits {
		edit(node)
	}
	b.snapshot.Nodes = slices.Insert(slices.Clone(b.snapshot.Nodes), 0, cluster.Node{
		Node: fit.NodeOf(node), Key: ledger.KeyOf(node.ID), Joined: b.joined, Place: node.Datacenter, Ready: true, Eligible: true,
	})
	kind := ledger.NodeKind{Pool: "pool", MachineType: fmt.Sprint(node.NodeResources.Cpu.CpuShares), Weight: 1}
	record := b.records[group]
	record.Count, record.Nodes = record.Count+1, append(record.Nodes, ledger.NewNodeSet(kind, []string{node.ID}))
	return &b.snapshot.Nodes[0]
}

// empty has group a learn from its nodes, and then takes them all away.
func (b *fixture) empty() {
	b.ask("group=a")
	b.snapshot.Nodes, b.records["a"].Nodes, b.records["a"].Count = nil, nil, 0
}

func in(datacenter string) func(*api.Node) { return func(n *api.Node) { n.Datacenter = datacenter } }

func withoutDocker(n *api.Node) { n.Drivers["docker"].Healthy = false }

// queue adds allocations of 1000 MHz, as the only waiting work.
func (b *fixture) queue(count int, constraints ...*api.Constraint) {
	task := &api.Task{Driver: "docker", Resources: &api.Resources{CPU: new(1000), MemoryMB: new(100)}}
	job := &api.Job{ID: new("work"), Constraints: constraints, TaskGroups: []*api.TaskGroup{{Name: new("main"), Tasks: []*api.Task{task}}}}
	b.snapshot.Waiting = []cluster.Waiting{{Waiting: fit.Waiting{Work: fit.WorkOf(job)[0], Count: count}, Queued: true, Version: 1}}
}

// ask is a query, ten seconds after the last.
func (b *fixture) ask(text string) ledger.Need {
	b.Helper()
	b.now = b.now.Add(10 * time.Second)
	records := map[string]*ledger.Members{}
	for name, record := range b.records {
		records[name] = new(*record)
		records[name].Header = ledger.Header{Written: b.now, Expires: b.now.Add(time.Minute)}
	}
	q, _, err := query.Parse(text)
	require.NoError(b, err)
	survey := b.surveyor.Survey(b.now, cluster.Reading{Snapshot: new(b.snapshot), AsOf: b.now}, time.Hour)
	n, _, err := b.planner.NodesNeeded(b.now, q, View{Survey: survey}, records)
	require.NoError(b, err)
	return n
}
