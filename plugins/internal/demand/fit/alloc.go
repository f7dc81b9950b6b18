package fit

import (
	"slices"

	"github.com/hashicorp/nomad/api"
)

// AllocStub is an entry of /v1/allocations?resources=true. The API client's own
// type drops reserved cores and task lifecycles, without which a node looks
// emptier or fuller than it is.
type AllocStub struct {
	api.AllocationListStub
	AllocatedResources *allocated
}

type allocated struct {
	Tasks map[string]struct {
		CPU struct {
			Shares        int `json:"CpuShares"`
			ReservedCores []uint16
		} `json:"Cpu"`
		Memory   struct{ MemoryMB int }
		Networks []struct{ ReservedPorts []port }
		Devices  []api.AllocatedDeviceResource
	}
	TaskLifecycles map[string]*api.TaskLifecycle
	Shared         struct {
		DiskMB int
		Ports  []port
	}
}

type port struct{ Value int }

// Alloc is what an allocation holds of its node.
type Alloc struct {
	owner owner
	holds Resources
	// extras is nil for most allocations, of which there may be very many.
	extras *extras
}

type extras struct {
	ports   []int
	devices []Device
}

// Alloc returns what the allocation holds until it ends on its client.
func (s *AllocStub) Alloc() Alloc {
	a := Alloc{owner: ownerOf(s.Namespace, s.JobID, s.TaskGroup)}
	if s.AllocatedResources == nil {
		return a
	}
	var (
		sum   phases
		more  extras
		ports = slices.Clip(s.AllocatedResources.Shared.Ports)
	)
	for name, task := range s.AllocatedResources.Tasks {
		sum.add(s.AllocatedResources.TaskLifecycles[name], Resources{CPU: task.CPU.Shares, Cores: len(task.CPU.ReservedCores), MemoryMB: task.Memory.MemoryMB})
		for _, network := range task.Networks {
			ports = append(ports, network.ReservedPorts...)
		}
		for _, d := range task.Devices {
			more.devices = append(more.devices, Device{Vendor: d.Vendor, Type: d.Type, Model: d.Name, Count: len(d.DeviceIDs)})
		}
	}
	for _, p := range ports {
		more.ports = append(more.ports, p.Value)
	}
	a.holds, _ = sum.total()
	a.holds.DiskMB = s.AllocatedResources.Shared.DiskMB
	if more.ports != nil || more.devices != nil {
		a.extras = &extras{more.ports, more.devices}
	}
	return a
}
