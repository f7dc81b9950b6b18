//go:build integration && linux

package integration

import (
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
)

type adjustJob = func(*api.Job, *api.TaskGroup, *api.Task)

func on(nodes ...func(*api.Node)) []func(*api.Node) { return nodes }

func plain(*api.Node) {}

func asks(r api.Resources) adjustJob {
	return func(_ *api.Job, _ *api.TaskGroup, task *api.Task) { task.Resources = &r }
}

// withTask adds a task with a lifecycle to a main task of 500 MHz and 500 MB.
func withTask(hook string, sidecar bool, cpu, memoryMB int) adjustJob {
	return func(_ *api.Job, group *api.TaskGroup, _ *api.Task) {
		extra := newTask("extra", cpu, memoryMB)
		extra.Lifecycle = &api.TaskLifecycle{Hook: hook, Sidecar: sidecar}
		group.Tasks = []*api.Task{newTask("main", 500, 500), extra}
	}
}

func resourceCases() []fitCase {
	reserves := on(func(n *api.Node) {
		n.ReservedResources = &api.NodeReservedResources{
			Cpu: api.NodeReservedCpuResources{CpuShares: 1}, Memory: api.NodeReservedMemoryResources{MemoryMB: 1}, Disk: api.NodeReservedDiskResources{DiskMB: 1},
		}
	})
	disk := func(_ *api.Job, group *api.TaskGroup, _ *api.Task) {
		group.RequireDisk(&api.EphemeralDisk{SizeMB: new(testbed.NodeDiskMB / 4)})
	}
	return []fitCase{
		{name: "CPU", job: asks(api.Resources{CPU: new(1000)})},
		{name: "CPU less the reserved", job: asks(api.Resources{CPU: new(1000)}), nodes: reserves},
		{name: "more CPU than a node has", job: asks(api.Resources{CPU: new(4001)})},
		{name: "memory", job: asks(api.Resources{MemoryMB: new(2048)})},
		{name: "memory less the reserved", job: asks(api.Resources{MemoryMB: new(2048)}), nodes: reserves},
		{name: "memory_max takes no room", job: asks(api.Resources{MemoryMB: new(2048), MemoryMaxMB: new(8000)})},
		{name: "secrets take memory", job: asks(api.Resources{MemoryMB: new(2048), SecretsMB: new(10)}), since: 9},
		{name: "disk", job: disk},
		{name: "disk less the reserved", job: disk, nodes: reserves},
		{name: "cores", job: asks(api.Resources{Cores: new(2)})},
		{name: "more cores than a node has", job: asks(api.Resources{Cores: new(5)})},
		{name: "cores take their MHz", job: asks(api.Resources{Cores: new(2)}), nodes: reserves},
		{name: "cores beside CPU", job: func(_ *api.Job, group *api.TaskGroup, task *api.Task) {
			task.Resources = &api.Resources{Cores: new(1)}
			group.AddTask(newTask("other", 500, 100))
		}},
		{name: "node_max_allocs", job: asks(api.Resources{}), nodes: on(func(n *api.Node) { n.NodeMaxAllocs = 3 }), since: 11},
		{name: "a small prestart task", job: withTask("prestart", false, 400, 400)},
		{name: "a large prestart task", job: withTask("prestart", false, 1000, 100)},
		{name: "a prestart sidecar", job: withTask("prestart", true, 500, 100)},
		{name: "a poststart task", job: withTask("poststart", false, 500, 100), since: 11},
		{name: "a poststart sidecar", job: withTask("poststart", true, 500, 100), since: 11},
		{name: "a poststop task", job: withTask("poststop", false, 100, 2048)},
		{name: "cores of a prestart task", since: 11, job: func(job *api.Job, group *api.TaskGroup, task *api.Task) {
			withTask("prestart", false, 0, 0)(job, group, task)
			group.Tasks[0].Resources, group.Tasks[1].Resources = &api.Resources{Cores: new(1)}, &api.Resources{Cores: new(1)}
		}},
	}
}

func deviceCases() []fitCase {
	gpus := on(func(n *api.Node) {
		n.NodeResources.Devices = []*api.NodeDeviceResource{testbed.GPUs("T4", 4, 16384), testbed.GPUs("A100", 3, 40960)}
		n.NodeResources.Devices[0].Instances[0].Healthy = false
	})
	wants := func(name string, count uint64, constraints ...*api.Constraint) adjustJob {
		return asks(api.Resources{Devices: []*api.RequestedDevice{{Name: name, Count: &count, Constraints: constraints}}})
	}
	return []fitCase{
		{name: "a device on a node with none", job: wants("gpu", 1)},
		{name: "a device by type", job: wants("gpu", 1), nodes: gpus},
		{name: "a device by vendor", job: wants("nvidia/gpu", 1), nodes: gpus},
		{name: "a device by model", job: wants("nvidia/gpu/T4", 1), nodes: gpus},
		{name: "a device of another vendor", job: wants("amd/gpu", 1), nodes: gpus},
		{name: "devices come from one model", job: wants("gpu", 2), nodes: gpus},
		{name: "more devices than a model has", job: wants("gpu", 4), nodes: gpus},
		{name: "a device by its memory", job: wants("gpu", 1, api.NewConstraint("${device.attr.memory}", ">", "20 GiB")), nodes: gpus},
		{name: "devices for two tasks", nodes: gpus, job: func(job *api.Job, group *api.TaskGroup, task *api.Task) {
			wants("gpu", 1)(job, group, task)
			group.AddTask(api.NewTask("other", "docker").Require(task.Resources))
		}},
	}
}

func placementCases() []fitCase {
	network := func(n api.NetworkResource) adjustJob {
		return func(_ *api.Job, group *api.TaskGroup, _ *api.Task) { group.Networks = []*api.NetworkResource{&n} }
	}
	static := network(api.NetworkResource{ReservedPorts: []api.Port{{Label: "http", Value: 8080}}})
	private := network(api.NetworkResource{DynamicPorts: []api.Port{{Label: "http", HostNetwork: "private"}}})
	bridged := func(n *api.Node) {
		n.NodeResources.Networks = append(n.NodeResources.Networks, &api.NetworkResource{Mode: "bridge"})
		for _, plugin := range strings.Fields("bridge firewall host-local loopback portmap") {
			n.Attributes["plugins.cni.version."+plugin] = "v1.3.0"
		}
	}
	in := func(datacenters ...string) adjustJob {
		return func(job *api.Job, _ *api.TaskGroup, _ *api.Task) { job.Datacenters = datacenters }
	}
	west := on(func(n *api.Node) { n.Datacenter = "eu-west-1a" })
	pool := func(name string) adjustJob {
		return func(job *api.Job, _ *api.TaskGroup, _ *api.Task) { job.NodePool = &name }
	}
	pooled := on(func(n *api.Node) { n.NodePool = "gpu" })
	mounts := func(readOnly bool) adjustJob {
		return func(_ *api.Job, group *api.TaskGroup, _ *api.Task) {
			group.Volumes = map[string]*api.VolumeRequest{"v": {Name: "v", Type: "host", Source: "data", ReadOnly: readOnly}}
		}
	}
	volume := func(readOnly bool) []func(*api.Node) {
		return on(func(n *api.Node) {
			n.HostVolumes = map[string]*api.HostVolumeInfo{"data": {Path: "/data", ReadOnly: readOnly}}
		})
	}
	// distinct gives the job two groups.
	distinct := func(level string, c *api.Constraint) adjustJob {
		return func(job *api.Job, group *api.TaskGroup, _ *api.Task) {
			other := api.NewTaskGroup("other", 3).AddTask(newTask("main", 100, 100))
			if job.AddTaskGroup(other); level == "job" {
				job.Constrain(c)
			} else {
				group.Constrain(c)
			}
		}
	}
	rack := func(name string) func(*api.Node) { return func(n *api.Node) { n.Meta["rack"] = name } }
	racks := on(rack("a"), rack("a"), rack("b"), plain)
	nothing := asks(api.Resources{})
	return []fitCase{
		{name: "a static port", job: static, nodes: on(plain, plain)},
		{name: "a static port of a task", job: asks(api.Resources{Networks: []*api.NetworkResource{{ReservedPorts: []api.Port{{Label: "http", Value: 8080}}}}})},
		{name: "a reserved port", job: static, nodes: on(func(n *api.Node) { n.ReservedResources.Networks.ReservedHostPorts = "22,8000-8100" })},
		{name: "a dynamic port", job: network(api.NetworkResource{DynamicPorts: []api.Port{{Label: "http"}}})},
		{name: "a missing host network", job: private},
		{name: "a host network", job: private, nodes: on(func(n *api.Node) { n.HostNetworks = map[string]*api.HostNetworkInfo{"private": {Name: "private"}} })},
		{name: "no bridge", job: network(api.NetworkResource{Mode: "bridge"})},
		{name: "a bridge", job: network(api.NetworkResource{Mode: "bridge"}), nodes: on(bridged)},
		{name: "a missing CNI network", job: network(api.NetworkResource{Mode: "cni/mesh"}), nodes: on(bridged)},
		{name: "any datacenter", job: nothing, nodes: west},
		{name: "another datacenter", job: in("dc1", "eu-west"), nodes: west},
		{name: "one of the datacenters", job: in("dc1", "eu-west-1a"), nodes: west},
		{name: "a datacenter by wildcards", job: in("eu-*-1*"), nodes: west},
		{name: "another datacenter by wildcard", job: in("*-1b"), nodes: west},
		{name: "the default node pool", job: nothing, nodes: pooled},
		{name: "a node pool", job: pool("gpu"), nodes: pooled},
		{name: "another node pool", job: pool("gpu")},
		{name: "all node pools", job: pool("all"), nodes: pooled},
		{name: "a missing driver", job: func(_ *api.Job, group *api.TaskGroup, _ *api.Task) { group.AddTask(api.NewTask("other", "exec")) }},
		{name: "an unhealthy driver", job: nothing, nodes: on(func(n *api.Node) { n.Drivers["docker"].Healthy = false })},
		{name: "a missing host volume", job: mounts(true)},
		{name: "writing a host volume", job: mounts(false), nodes: volume(false)},
		{name: "reading a read-only host volume", job: mounts(true), nodes: volume(true)},
		{name: "writing a read-only host volume", job: mounts(false), nodes: volume(true)},
		{name: "a service implies Consul", job: func(_ *api.Job, group *api.TaskGroup, _ *api.Task) { group.Services = []*api.Service{{Name: "web"}} }},
		{name: "distinct hosts for a job", job: distinct("job", api.NewConstraint("", "distinct_hosts", "true")), nodes: racks},
		{name: "distinct hosts for a group", job: distinct("group", api.NewConstraint("", "distinct_hosts", "")), nodes: racks},
		{name: "distinct hosts turned off", job: distinct("group", api.NewConstraint("", "distinct_hosts", "false")), nodes: racks},
		{name: "a distinct property for a job", job: distinct("job", api.NewConstraint("${meta.rack}", "distinct_property", "")), nodes: racks},
		{name: "a distinct property for a group", job: distinct("group", api.NewConstraint("${meta.rack}", "distinct_property", "2")), nodes: racks},
		{name: "a distinct unique property", job: distinct("group", api.NewConstraint("${node.unique.id}", "distinct_property", "2")), nodes: racks},
	}
}

// constraints reads lines of an attribute, operators and values, the last two
// separated by ";", and returns every combination.
func constraints(table string) (all []*api.Constraint) {
	for line := range strings.Lines(strings.TrimSpace(table)) {
		columns := strings.Split(line, "|")
		for _, attribute := range strings.Fields(columns[0]) {
			for _, operator := range strings.Fields(columns[1]) {
				for value := range strings.SplitSeq(columns[2], ";") {
					all = append(all, api.NewConstraint("${"+attribute+"}", operator, strings.TrimSpace(value)))
				}
			}
		}
	}
	return all
}

func nodeConstraints() []*api.Constraint {
	return constraints(`
meta.word                        | = == is != not                       | beta; alpha
meta.word meta.none              | = !=                                 | ${meta.same}; ${meta.nine}; ${meta.none}
meta.none meta.empty             | = != < > regexp set_contains_any     | beta
meta.word meta.empty meta.none   | is_set is_not_set                    |
meta.word                        | < <= > >=                            | beta; gamma
meta.nine meta.half              | < >=                                 | 10; 9; 9.25; 1x
meta.word                        | regexp                               | et; ^et; (?i)BETA; ${meta.pattern}
meta.list                        | set_contains set_contains_any        | c,a; a, d; d
meta.list                        | set_contains_all                     | b; b,d
meta.release meta.pre            | version semver                       | >= 1.6.3; > 1.6.3; >= 1.5, < 1.7; != 1.6.3; 1.6.3; >= 1.7.0-alpha
meta.release meta.pre            | version                              | ~> 1.6.0; ~> 1.5.0; ~> 1.5
meta.short meta.prefixed meta.built meta.long meta.word meta.none | version semver | >= 1.6.0
node.datacenter node.pool node.class node.unique.name attr.kernel.name attr.unique.hostname | regexp | ^(dc1)$; default; ^batch-; linux
node.unique.id | is_set |
`)
}

func deviceConstraints() []*api.Constraint {
	return constraints(`
device.attr.memory    | = != < >=              | 16 GiB; 17GB; 16384; 16 GHz
device.attr.clock     | = >                    | 1500 MHz; 2 GHz
device.attr.power     | <                      | 1 kW; 60000 mW
device.attr.bandwidth | >                      | 15 GB/s; 15 GiB/s
device.attr.cores     | = <                    | 40; 100; 40.5
device.attr.ecc       | = !=                   | true; false
device.attr.driver    | version semver         | >= 535.0.0; >= 536.0.0
device.attr.none      | = != <                 | 1
device.attr.none device.attr.ecc | is_set is_not_set |
device.model          | = != regexp set_contains_any | T4; A100
device.vendor device.type | =                  | nvidia; gpu
device.ids            | set_contains           | GPU-T4-499; GPU-other
`)
}
