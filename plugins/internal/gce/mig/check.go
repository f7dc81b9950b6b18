package mig

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// Check looks for what will keep the group from scaling well.
func (p *pool) Check(ctx context.Context) []provider.Finding {
	seen, err := p.Observe(ctx, provider.Query{Fresh: true})
	if err != nil {
		return []provider.Finding{{Fatal: true, Message: "cannot read the group: " + err.Error()}}
	}
	var findings []provider.Finding
	note := func(format string, args ...any) {
		findings = append(findings, provider.Finding{Message: fmt.Sprintf(format, args...)})
	}
	for _, warning := range seen.Warnings {
		note("%s", warning)
	}
	if seen.NoGrowth != "" {
		note("%s", seen.NoGrowth)
	}
	if len(seen.Rebalances) > 1 {
		note("the group rebalances its zones proactively, so only even sets of VMs can be removed; set instanceRedistributionType to NONE")
	}
	if _, err := p.listErrors(ctx); err != nil {
		note("cannot list the group's errors, so some refusals will show only as timeouts: %v", p.refused(err))
	}
	t := p.templates[p.current]
	if t == nil {
		return findings
	}
	if t.properties == nil {
		note("cannot read the instance template, so the machine type was not checked and holds bind this pool alone: %v", t.err)
		return findings
	}
	return append(findings, p.checkMachineType(ctx, path.Base(t.properties.MachineType))...)
}

// MachineTypes leaves out custom types, which no catalogue lists.
func (p *pool) MachineTypes(ctx context.Context) (found []provider.MachineType, _ error) {
	names, err := p.machineTypeNames(ctx)
	if names = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names))), isCustom); err != nil || len(names) < 2 {
		return nil, err
	}
	for _, name := range names {
		t, err := p.readMachineType(ctx, name)
		if err != nil {
			return nil, p.refused(err)
		}
		known := provider.MachineType{Name: name, VCPUs: int(t.GuestCpus), MemoryMiB: int(t.MemoryMb)}
		if t.Architecture != "ARCHITECTURE_UNSPECIFIED" {
			known.Architecture = strings.ToLower(t.Architecture)
		}
		found = append(found, known)
	}
	return found, nil
}

// machineTypeNames gives those of the group's selections, which override its
// templates, or else those of a canary and the version beside it.
func (p *pool) machineTypeNames(ctx context.Context) (names []string, _ error) {
	if policy := p.group.InstanceFlexibilityPolicy; policy != nil {
		for _, selection := range policy.InstanceSelections {
			names = append(names, selection.MachineTypes...)
		}
	}
	if len(names) > 0 || len(p.group.Versions) < 2 {
		return names, nil
	}
	for _, version := range p.group.Versions {
		t, err := p.instanceTemplate(ctx, version.InstanceTemplate)
		if err != nil {
			return nil, p.refused(err)
		}
		if t.Properties != nil {
			names = append(names, path.Base(t.Properties.MachineType))
		}
	}
	return names, nil
}

// checkMachineType wants the type in every zone only if the group insists on using each.
func (p *pool) checkMachineType(ctx context.Context, name string) (findings []provider.Finding) {
	if isCustom(name) {
		return nil
	}
	for _, zone := range p.layout.zones {
		switch _, err := p.machineType(ctx, zone, name); {
		case notFound(err):
			findings = append(findings, provider.Finding{Fatal: true, Message: fmt.Sprintf("%s is not offered in %s", name, zone)})
		case err != nil:
			if !p.layout.even {
				findings = nil
			}
			return append(findings, provider.Finding{Message: fmt.Sprintf("could not check that %s is offered: %v", name, p.refused(err))})
		case !p.layout.even:
			return nil
		}
	}
	return findings
}
