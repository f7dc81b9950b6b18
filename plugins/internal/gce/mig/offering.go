package mig

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"google.golang.org/api/compute/v1"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/gce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

var (
	quotasOfAnUnknownVM = []string{"INSTANCES", "CPUS_ALL_REGIONS"}
	diskQuotas          = map[string]string{"pd-standard": "DISKS_TOTAL_GB", "pd-balanced": "SSD_TOTAL_GB", "pd-ssd": "SSD_TOTAL_GB"}
)

// describe says which stock and quotas a template's VMs draw on.
func describe(vm *compute.InstanceProperties, kind *compute.MachineType) refusal.Offering {
	machineType := path.Base(vm.MachineType)
	o := refusal.Offering{MachineType: machineType, Market: market(vm), VCPUs: int(kind.GuestCpus)}

	var gpus []string
	for _, builtIn := range kind.Accelerators {
		// The others are TPUs, whose quotas have no such regular names.
		if builtIn != nil && strings.HasPrefix(builtIn.GuestAcceleratorType, "nvidia-") {
			gpus, o.GPUs = append(gpus, builtIn.GuestAcceleratorType), o.GPUs+int(builtIn.GuestAcceleratorCount)
		}
	}
	for _, attached := range vm.GuestAccelerators {
		// A zone that is out of GPUs may have plenty of the bare type.
		if model := path.Base(attached.AcceleratorType); !slices.Contains(gpus, model) {
			o.MachineType += fmt.Sprintf("+%dx%s", attached.AcceleratorCount, model)
			gpus, o.GPUs = append(gpus, model), o.GPUs+int(attached.AcceleratorCount)
		}
	}
	o.Quotas = append(gce.ProcessorQuotas(machineType, gpus, o.Market), "INSTANCES")

	for _, disk := range vm.Disks {
		if disk.InitializeParams != nil && diskQuotas[path.Base(disk.InitializeParams.DiskType)] != "" {
			o.Quotas = append(o.Quotas, diskQuotas[path.Base(disk.InitializeParams.DiskType)])
		}
	}
	for _, nic := range vm.NetworkInterfaces {
		o.Subnet = cmp.Or(o.Subnet, segmentAfter(nic.Subnetwork, "subnetworks"))
		if len(nic.AccessConfigs) > 0 {
			o.Quotas = append(o.Quotas, "IN_USE_ADDRESSES")
		}
	}
	return o
}

func market(vm *compute.InstanceProperties) refusal.Market {
	scheduling, affinity := cmp.Or(vm.Scheduling, &compute.Scheduling{}), cmp.Or(vm.ReservationAffinity, &compute.ReservationAffinity{})
	switch {
	case scheduling.ProvisioningModel == "RESERVATION_BOUND", affinity.ConsumeReservationType == "SPECIFIC_RESERVATION":
		return gce.Reserved
	case scheduling.ProvisioningModel == "FLEX_START":
		return gce.FlexStart
	case scheduling.ProvisioningModel == "SPOT", scheduling.Preemptible:
		return refusal.Spot
	default:
		return refusal.OnDemand
	}
}
