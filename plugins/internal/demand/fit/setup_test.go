package fit_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/fit"
)

// newNode has 4 cores of 1000 MHz, 8000 MB of memory and Docker.
func newNode(name string, adjust ...func(*api.Node)) *fit.Node {
	node := &api.Node{
		ID: "id-" + name, Name: name, Datacenter: "dc1", NodeClass: "batch",
		Attributes: map[string]string{"kernel.name": "linux", "unique.hostname": name, "unique.network.ip-address": "192.0.2.1"},
		Meta:       map[string]string{},
		Drivers:    map[string]*api.DriverInfo{"docker": {Detected: true, Healthy: true}, "java": {Detected: true}},
		NodeResources: &api.NodeResources{
			Cpu:    api.NodeCpuResources{CpuShares: 4000, TotalCpuCores: 4, ReservableCpuCores: []uint16{0, 1, 2, 3}},
			Memory: api.NodeMemoryResources{MemoryMB: 8000},
			Disk:   api.NodeDiskResources{DiskMB: 50_000},
		},
	}
	for _, f := range adjust {
		f(node)
	}
	return fit.NodeOf(node)
}

func meta(key, value string) func(*api.Node) { return func(n *api.Node) { n.Meta[key] = value } }

func inDatacenter(name string) func(*api.Node) { return func(n *api.Node) { n.Datacenter = name } }

func withGPUs(model string, count int, memoryGiB int64) func(*api.Node) {
	return func(n *api.Node) {
		d := &api.NodeDeviceResource{Vendor: "nvidia", Type: "gpu", Name: model, Attributes: map[string]*api.Attribute{"memory": {IntVal: &memoryGiB, Unit: "GiB"}}}
		for i := range count {
			d.Instances = append(d.Instances, &api.NodeDevice{ID: fmt.Sprint(n.Name, "-gpu", i), Healthy: true})
		}
		n.NodeResources.Devices = append(n.NodeResources.Devices, d)
	}
}

// newWork is a batch job's one group, "main", with one task.
func newWork(id string, cpu, memoryMB int, adjust ...func(*api.Job)) *fit.Work {
	task := api.NewTask("main", "docker").Require(&api.Resources{CPU: &cpu, MemoryMB: &memoryMB})
	job := api.NewBatchJob(id, id, "global", 50).AddTaskGroup(api.NewTaskGroup("main", 1).AddTask(task))
	for _, f := range adjust {
		f(job)
	}
	return fit.WorkOf(job)[0]
}

func where(left, operator, right string) func(*api.Job) {
	return func(j *api.Job) { j.Constrain(api.NewConstraint(left, operator, right)) }
}

func ofType(jobType string) func(*api.Job) { return func(j *api.Job) { j.Type = &jobType } }

func onPort(port int) func(*api.Job) {
	return func(j *api.Job) {
		j.TaskGroups[0].Networks = []*api.NetworkResource{{ReservedPorts: []api.Port{{Value: port}}}}
	}
}

func wants(device string, count uint64, constraints ...*api.Constraint) func(*api.Job) {
	return func(j *api.Job) {
		j.TaskGroups[0].Tasks[0].Resources.Devices = []*api.RequestedDevice{{Name: device, Count: &count, Constraints: constraints}}
	}
}

func mounts(volume api.VolumeRequest) func(*api.Job) {
	return func(j *api.Job) { j.TaskGroups[0].Volumes = map[string]*api.VolumeRequest{"v": &volume} }
}

// allocOf reads an allocation of a job's group "main" with these AllocatedResources.
func allocOf(t *testing.T, job, resources string) fit.Alloc {
	t.Helper()
	var stub fit.AllocStub
	require.NoError(t, json.Unmarshal(fmt.Appendf(nil, `{"Namespace":"default","JobID":%q,"TaskGroup":"main","AllocatedResources":%s}`, job, resources), &stub))
	return stub.Alloc()
}

func stored(t *testing.T, shape fit.Shape) (back fit.Shape) {
	t.Helper()
	text, err := json.Marshal(shape)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &back))
	return back
}

func total(waiting []fit.Waiting) (n int) {
	for _, item := range waiting {
		n += item.Count
	}
	return n
}
