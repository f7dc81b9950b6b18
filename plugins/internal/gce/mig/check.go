package mig

import (
	"context"
	"fmt"
	"path"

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
