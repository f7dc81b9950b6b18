//go:build integration && linux

package integration

import (
	"fmt"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/fit"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
)

// fitCase is one job, and nodes that only it can use. It states no outcome:
// the real scheduler gives that.
type fitCase struct {
	name string
	// job adjusts 12 allocations of 100 MHz and 100 MB.
	job func(*api.Job, *api.TaskGroup, *api.Task)
	// nodes adjust a node each. Nil stands for one plain node.
	nodes []func(*api.Node)
	// since is the first minor version of Nomad that is known to count it.
	since int
}

func TestIntegrationFitAgreesWithTheScheduler(t *testing.T) {
	t.Parallel()
	s := startScheduler(t)
	t.Run("resources", func(t *testing.T) {
		cases := append(append(resourceCases(), deviceCases()...), placementCases()...)
		nodeIDs := make([][]string, len(cases))
		for i, c := range cases {
			if s.Minor >= c.since {
				nodeIDs[i] = s.startCase(t, fmt.Sprint("case", i), c)
			}
		}
		s.settle(t)
		for i, c := range cases {
			if s.Minor >= c.since {
				t.Run(c.name, func(t *testing.T) { s.compare(t, fmt.Sprint("case", i), nodeIDs[i]) })
			}
		}
	})
	t.Run("operators", s.compareOperators)
}

func (s scheduler) startCase(t *testing.T, id string, c fitCase) (nodeIDs []string) {
	if c.nodes == nil {
		c.nodes = on(func(*api.Node) {})
	}
	for i, adjust := range c.nodes {
		node := testbed.NewNode(fmt.Sprint(id, "-", i), id)
		adjust(node)
		require.NoError(t, s.nodes.Add(node), c.name)
		nodeIDs = append(nodeIDs, node.ID)
	}
	job := newJob(id, api.JobTypeBatch, 12, 100, 100).Constrain(api.NewConstraint("${node.class}", "=", id))
	c.job(job, job.TaskGroups[0], job.TaskGroups[0].Tasks[0])
	s.submit(t, job)
	return nodeIDs
}

// compare asks fit how much the empty nodes take, and whether they are full
// with what the scheduler has placed.
func (s scheduler) compare(t *testing.T, id string, nodeIDs []string) {
	var (
		before, after, unborn fit.Plan
		empty, full, coming   []*fit.Room
		placed                = map[string]int{}
	)
	for _, nodeID := range nodeIDs {
		var allocs []fit.Alloc
		for _, stub := range s.holding(t, "NodeID == %q", nodeID) {
			allocs = append(allocs, stub.Alloc())
			placed[stub.TaskGroup]++
		}
		node := s.node(t, nodeID)
		empty, full = append(empty, before.Node(node, nil)), append(full, after.Node(node, allocs))
		coming = append(coming, unborn.Coming(stored(t, node.Shape()), nil))
	}
	waiting := s.work(t, id)
	var left []fit.Waiting
	for _, item := range waiting {
		left = append(left, fit.Waiting{Work: item.Work, Count: item.Count - placed[item.Work.Group]})
	}
	t.Logf("the scheduler placed %d of %d; the next: %v", total(waiting)-total(left), total(waiting), full[0].Check(waiting[0].Work))
	assert.Equal(t, total(left), total(before.Place(waiting, empty)), "left over by the empty nodes")
	assert.Equal(t, total(left), total(unborn.Place(waiting, coming)), "left over by their stored shapes")
	assert.Equal(t, total(left), total(after.Place(left, full)), "left over by the full nodes")
	if len(nodeIDs) == 1 {
		assert.Equal(t, full[0].Used(), empty[0].Used(), "what the allocations hold")
	}
}

// compareOperators tries every operator on every pair of values, each as a task
// group of its own. One node has room for them all.
func (s scheduler) compareOperators(t *testing.T) {
	node := testbed.NewNode("batch-17", "operators")
	node.NodeResources.Cpu.CpuShares, node.NodeResources.Memory.MemoryMB, node.NodeResources.Disk.DiskMB = 1e6, 1e6, 1e7
	node.Meta = map[string]string{
		"word": "beta", "same": "beta", "empty": "", "nine": "9", "half": "9.5", "list": "a, b,c", "pattern": "^be",
		"release": "1.6.3", "pre": "1.7.0-beta.1", "short": "1.6", "prefixed": "v1.6.3", "built": "1.6.3+ent", "long": "1.6.3.1",
	}
	gpus := testbed.GPUs("T4", 500, 16384)
	gpus.Attributes["cores"] = &api.Attribute{IntVal: new(int64(40))}
	gpus.Attributes["clock"] = &api.Attribute{FloatVal: new(1.5), Unit: "GHz"}
	gpus.Attributes["power"] = &api.Attribute{IntVal: new(int64(70)), Unit: "W"}
	gpus.Attributes["bandwidth"] = &api.Attribute{IntVal: new(int64(15760)), Unit: "MB/s"}
	gpus.Attributes["driver"] = &api.Attribute{StringVal: new("535.104.5")}
	gpus.Attributes["ecc"] = &api.Attribute{BoolVal: new(true)}
	node.NodeResources.Devices = []*api.NodeDeviceResource{gpus}
	require.NoError(t, s.nodes.Add(node))

	asked := map[string]string{}
	try := func(c *api.Constraint, level string) {
		id := fmt.Sprint("operator", len(asked))
		job := newJob(id, api.JobTypeBatch, 1, 10, 10).Constrain(api.NewConstraint("${node.class}", "=", "operators"))
		switch group := job.TaskGroups[0]; level {
		case "job":
			job.Constrain(c)
		case "group":
			group.Constrain(c)
		case "task":
			group.Tasks[0].Constrain(c)
		case "device":
			group.Tasks[0].Resources.Devices = []*api.RequestedDevice{{Name: "gpu", Constraints: []*api.Constraint{c}}}
		}
		s.submit(t, job)
		asked[id] = fmt.Sprintf("%s: %s %s %q", level, c.LTarget, c.Operand, c.RTarget)
	}
	for i, c := range nodeConstraints() {
		try(c, []string{"job", "group", "task"}[i%3])
	}
	for _, c := range deviceConstraints() {
		try(c, "device")
	}
	s.settle(t)

	placed := map[string]bool{}
	for _, stub := range s.holding(t, "NodeID == %q", node.ID) {
		placed[stub.JobID] = true
	}
	t.Logf("the scheduler placed %d of %d", len(placed), len(asked))
	room := new(fit.Plan).Node(s.node(t, node.ID), nil)
	for id, constraint := range asked {
		if err := room.Check(s.work(t, id)[0].Work); placed[id] != (err == nil) {
			t.Errorf("%s: the scheduler placed it: %t; fit says: %v", constraint, placed[id], err)
		}
	}
}
