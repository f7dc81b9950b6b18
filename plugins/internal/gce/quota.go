package gce

import (
	"slices"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// The markets that Compute Engine has besides on-demand and spot, each with stock of its own.
const (
	Reserved  refusal.Market = "reserved"
	FlexStart refusal.Market = "flex-start"
)

// These metrics have a separate limit for each newer family. Errors do not name
// the family, so an offering lists them as "METRIC:FAMILY".
const (
	perVMFamily  = "CPUS_PER_VM_FAMILY"
	perGPUFamily = "GPUS_PER_GPU_FAMILY"
)

// ProcessorQuotas names the quotas that a VM may count its vCPUs and GPUs
// towards. gpus are models, such as "nvidia-tesla-t4".
func ProcessorQuotas(machineType string, gpus []string, market refusal.Market) []string {
	ordinary, preemptible, global := cpuQuotas(machineType), []string{"PREEMPTIBLE_CPUS"}, []string{"CPUS_ALL_REGIONS"}
	for _, gpu := range gpus {
		model := strings.ToUpper(strings.NewReplacer("-tesla-", "_", "-", "_").Replace(gpu))
		ordinary = append(ordinary, model+"_GPUS", perGPUFamily+":"+model)
		preemptible = append(preemptible, "PREEMPTIBLE_"+model+"_GPUS")
		global = append(global, "GPUS_ALL_REGIONS")
	}
	switch market {
	case Reserved:
		return nil // The reservation took them when it was made.
	case FlexStart:
		return slices.Concat(preemptible, global)
	case refusal.Spot:
		return slices.Concat(ordinary, preemptible, global)
	default:
		return slices.Concat(ordinary, global)
	}
}

func cpuQuotas(machineType string) []string {
	prefix, _, _ := strings.Cut(machineType, "-")
	switch family := strings.ToUpper(prefix); family {
	case "N1", "E2", "F1", "G1", "CUSTOM":
		return []string{"CPUS"}
	default:
		return []string{family + "_CPUS", perVMFamily + ":" + family}
	}
}
