package fit_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/fit"
)

func judge(s fit.Shape, adjust ...func(*api.Job)) string {
	switch err := s.Check(newWork("job", 1, 1, adjust...), nil); {
	case err == nil:
		return "yes"
	case errors.Is(err, fit.ErrUnsure):
		return "unsure"
	}
	return "no"
}

func TestConstraintsOnANodeThatIsNotYetLaunched(t *testing.T) {
	labels := func(n *api.Node) { n.Meta = map[string]string{"team": "red", "tags": "ssd,fast", "image": "2.4.1"} }
	shape := fit.ShapeOf(newNode("batch-1", labels, meta("canary", "yes")), newNode("batch-2", labels, inDatacenter("dc2")))
	for _, c := range []struct{ left, operator, right, seen, stored string }{
		{"${node.unique.name}", "=", "batch-1", "no", "no"},
		{"${node.unique.id}", "!=", "id-batch-1", "yes", "yes"},
		{"${attr.unique.hostname}", "regexp", "^batch-", "yes", "yes"},
		{"${attr.unique.hostname}", "regexp", "^web-", "no", "no"},
		{"${attr.unique.hostname}", "regexp", "^batch-1$", "unsure", "unsure"},
		{"${attr.unique.network.ip-address}", "regexp", "^192", "unsure", "unsure"},
		{"${attr.unique.network.ip-address}", "is_set", "", "yes", "yes"},
		{"${attr.unique.platform.aws.instance-id}", "is_set", "", "no", "no"},
		{"${node.datacenter}", "=", "dc2", "unsure", "unsure"},
		{"${node.datacenter}", "!=", "dc3", "yes", "yes"},
		{"${meta.canary}", "is_set", "", "unsure", "unsure"},
		{"${meta.team}", "=", "red", "yes", "yes"},
		{"${meta.team}", "=", "blue", "no", "no"},
		{"blue", "!=", "${meta.team}", "yes", "yes"},
		{"${meta.team}", "regexp", "^r", "yes", "unsure"},
		{"${meta.tags}", "set_contains", "fast", "yes", "yes"},
		{"${meta.tags}", "set_contains_any", "slow,hdd", "no", "no"},
		{"${meta.image}", "semver", ">= 2.5.0", "no", "no"},
	} {
		constraint := where(c.left, c.operator, c.right)
		assert.Equal(t, []string{c.seen, c.stored}, []string{judge(shape, constraint), judge(stored(t, shape), constraint)}, "%v", c)
	}
}

func TestWhatADescribedShapeLeavesOut(t *testing.T) {
	shape := fit.Shape{Described: true, Values: map[string][]string{"node.class": {"gpu"}}}
	assert.Equal(t, "unsure", judge(shape, wants("gpu", 1)))
	assert.Equal(t, "no", judge(shape, where("${node.class}", "=", "web")))

	shape.Capacity = fit.Resources{CPU: 1000, MemoryMB: 1000}
	assert.Equal(t, "yes", judge(shape, where("${attr.kernel.name}", "=", "linux")))
	assert.Equal(t, "unsure", judge(shape, where("${meta.rack}", "=", "a")))
	assert.Equal(t, "unsure", judge(shape, mounts(api.VolumeRequest{Source: "data"})))
	assert.Equal(t, "unsure", judge(shape, func(j *api.Job) { j.Datacenters = []string{"east"} }))
	assert.Equal(t, "unsure", judge(shape, func(j *api.Job) { j.NodePool = new("gpu") }))
	assert.Equal(t, "no", judge(shape, where("${node.unique.name}", "=", "db-1")))
	assert.Equal(t, "no", judge(shape, wants("gpu", 1)))

	shape.Devices = []fit.Device{fit.DeviceNamed("nvidia/gpu", 2)}
	assert.Equal(t, "yes", judge(shape, wants("nvidia/gpu/T4", 2, api.NewConstraint("${device.attr.memory}", ">", "1 GiB"))))
	assert.Equal(t, "no", judge(shape, wants("amd/gpu", 1)))

	seen := newNode("a").Shape()
	assert.Equal(t, seen, fit.Smallest(shape, seen))
}

func TestTheSmallestShapeOffersWhatAllDo(t *testing.T) {
	volume := func(name, id string, readOnly bool) func(*api.Node) {
		return func(n *api.Node) {
			n.HostVolumes = map[string]*api.HostVolumeInfo{"certs": {ReadOnly: readOnly}, name: {ID: id}}
		}
	}
	a := newNode("a", withGPUs("T4", 4, 16), volume("made", "1", false), func(n *api.Node) { n.NodeResources.Cpu.CpuShares = 2000 })
	b := newNode("b", withGPUs("A100", 2, 40), volume("made", "2", true), func(n *api.Node) { n.NodeResources.Memory.MemoryMB = 500 })
	shape := fit.Smallest(stored(t, a.Shape()), b.Shape())

	assert.Equal(t, fit.Resources{CPU: 2000, Cores: 4, MemoryMB: 500, DiskMB: 50_000}, shape.Capacity)
	assert.Equal(t, map[string]bool{"certs": false}, shape.Volumes)
	memory := func(least string) *api.Constraint { return api.NewConstraint("${device.attr.memory}", ">=", least) }
	assert.Equal(t, "yes", judge(shape, wants("nvidia/gpu", 2, memory("16 GiB"))))
	assert.Equal(t, "no", judge(shape, wants("nvidia/gpu", 1, memory("17 GiB"))))
	assert.Equal(t, "no", judge(shape, wants("nvidia/gpu", 3)))
	assert.Equal(t, "no", judge(shape, wants("nvidia/gpu/T4", 1)))
}

func TestAStoredShapeIsSmallAndHoldsNoSecret(t *testing.T) {
	var nodes []*fit.Node
	for i := range 100 {
		nodes = append(nodes, newNode(fmt.Sprint("batch-", i), func(n *api.Node) {
			n.Meta = map[string]string{"db": "hunter2", "pin": "4711", "serial": fmt.Sprint("serial-", i), "list": strings.Repeat("hunter2,", 500)}
			n.Attributes["platform.gce.attr.startup-script"] = "login hunter2"
			n.Attributes["driver.custom.token"] = "hunter2"
		}))
	}
	shape := fit.ShapeOf(nodes...)
	text, err := json.Marshal(shape)
	require.NoError(t, err)
	assert.NotRegexp(t, "hunter2|4711|192.0.2.1", string(text))
	assert.Less(t, len(text), 1000)
	assert.NotContains(t, shape.Check(newWork("job", 1, 1, where("${meta.db}", "=", "x")), nil).Error(), "hunter2")

	slices.Reverse(nodes)
	for name, same := range map[string]fit.Shape{"stored again": stored(t, shape), "from nodes in another order": fit.ShapeOf(nodes...)} {
		again, err := json.Marshal(same)
		require.NoError(t, err)
		assert.JSONEq(t, string(text), string(again), name)
	}
}
