package validate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// sizeTolerance passes the small differences between generations, such as the
// 7.5 GiB of a c4.xlarge and the 8 of a c5.xlarge.
const sizeTolerance = 1.25

func checkMachineTypes(ctx context.Context, lister provider.TypeLister) (findings []provider.Finding) {
	types, err := lister.MachineTypes(ctx)
	if err != nil {
		return []provider.Finding{{Message: "not checked: whether the machine types match in architecture and size: " + err.Error()}}
	}
	slices.SortStableFunc(types, func(a, b provider.MachineType) int { return cmp.Compare(a.Name, b.Name) })
	for _, message := range []string{mixedArchitectures(types), mixedSizes(types)} {
		if message != "" {
			findings = append(findings, provider.Finding{Message: message})
		}
	}
	return findings
}

func mixedArchitectures(types []provider.MachineType) string {
	known := slices.DeleteFunc(slices.Clone(types), func(t provider.MachineType) bool { return t.Architecture == "" })
	for _, t := range known {
		if first := known[0]; t.Architecture != first.Architecture {
			return fmt.Sprintf("%s is %s and %s is %s, so no one image or program runs on both; give each architecture a policy of its own",
				first.Name, first.Architecture, t.Name, t.Architecture)
		}
	}
	return ""
}

func mixedSizes(types []provider.MachineType) string {
	if len(types) == 0 {
		return ""
	}
	small, large, byCPU := extremes(types, func(t provider.MachineType) int { return t.VCPUs })
	least, most, byMemory := extremes(types, func(t provider.MachineType) int { return t.MemoryMiB })
	// Weights can follow only one resource, and whoever set them has chosen which.
	weighted := slices.ContainsFunc(types, func(t provider.MachineType) bool { return max(t.Weight, 1) != max(types[0].Weight, 1) })
	switch {
	case weighted && byCPU && byMemory:
		return fmt.Sprintf("the weights follow neither vCPUs nor memory: %s counts for %d and %s for %d, so one count can mean more or less room for work",
			withSize(small), max(small.Weight, 1), withSize(large), max(large.Weight, 1))
	case weighted || !byCPU && !byMemory:
		return ""
	case !byCPU:
		small, large = least, most
	}
	return fmt.Sprintf("%s and %s differ in size but count the same, so one count can mean more or less room for work", withSize(small), withSize(large))
}

// extremes gives the types with the least and the most of a resource for each unit of weight.
func extremes(types []provider.MachineType, resource func(provider.MachineType) int) (least, most provider.MachineType, differ bool) {
	perUnit := func(t provider.MachineType) float64 { return float64(resource(t)) / float64(max(t.Weight, 1)) }
	compare := func(a, b provider.MachineType) int { return cmp.Compare(perUnit(a), perUnit(b)) }
	least, most = slices.MinFunc(types, compare), slices.MaxFunc(types, compare)
	return least, most, perUnit(most) > sizeTolerance*perUnit(least)
}

func withSize(t provider.MachineType) string {
	return fmt.Sprintf("%s (%d vCPUs, %.5g GiB)", t.Name, t.VCPUs, float64(t.MemoryMiB)/1024)
}
