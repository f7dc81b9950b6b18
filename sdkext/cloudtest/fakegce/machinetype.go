package fakegce

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

type gceMachineType struct {
	vCPUs        int
	accelerator  string
	accelerators int
}

// gceOddTypes are those whose names do not say what they have.
var gceOddTypes = map[string]gceMachineType{
	"e2-micro":              {vCPUs: 2},
	"e2-small":              {vCPUs: 2},
	"e2-medium":             {vCPUs: 2},
	"e2-custom-medium-4096": {vCPUs: 2},
	"g2-standard-4":         {4, "nvidia-l4", 1},
	"g2-standard-32":        {32, "nvidia-l4", 1},
	"g2-standard-24":        {24, "nvidia-l4", 2},
	"a2-highgpu-1g":         {12, "nvidia-tesla-a100", 1},
	"a2-highgpu-2g":         {24, "nvidia-tesla-a100", 2},
	"a3-highgpu-8g":         {208, "nvidia-h100-80gb", 8},
	"ct5lp-hightpu-4t":      {112, "ct5lp", 4},
}

// gceTypeNamed takes the first number in any other name for its vCPUs.
func gceTypeNamed(name string) gceMachineType {
	if t, odd := gceOddTypes[name]; odd {
		return t
	}
	for part := range strings.SplitSeq(name, "-") {
		if n, err := strconv.Atoi(part); err == nil {
			return gceMachineType{vCPUs: n}
		}
	}
	return gceMachineType{vCPUs: 2}
}

func (c *Compute) getMachineType(path, zone, name string) cloudtest.Response {
	switch {
	case c.behavior.StockRole:
		return gceForbidden("compute.machineTypes.get", path)
	case c.notOffered[gceOffering{zone, name, gceStandard}]:
		return gceNotFound(path)
	}
	t := gceTypeNamed(name)
	reply := map[string]any{"kind": "compute#machineType", "name": name, "zone": zone, "selfLink": gceURL(path), "guestCpus": t.vCPUs}
	series, _, _ := strings.Cut(name, "-")
	reply["architecture"], reply["memoryMb"] = "X86_64", t.vCPUs*4096
	if series == "t2a" || series == "c4a" {
		reply["architecture"] = "ARM64"
	}
	if t.accelerators > 0 {
		reply["accelerators"] = []map[string]any{{"guestAcceleratorType": t.accelerator, "guestAcceleratorCount": t.accelerators}}
	}
	return cloudtest.JSONResponse(http.StatusOK, reply)
}
