package mig

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// templateRetry is how often a read that was forbidden is tried again.
const templateRetry = 10 * time.Minute

// template is what an instance template says of its VMs. Templates never
// change, so each is read once.
type template struct {
	properties *compute.InstanceProperties
	offering   refusal.Offering
	// err is why it, or else its machine type, is unknown. A role written for
	// the stock target may not read either; holds then bind only this pool.
	err     error
	triedAt time.Time
}

func (t *template) due() bool {
	return t.err != nil && (!refusal.From(t.err)[0].Class.NeedsOperator() || time.Since(t.triedAt) >= templateRetry)
}

// soleTemplate is that of the group's new VMs, or empty if they may be of more than one kind.
func soleTemplate(group *compute.InstanceGroupManager) string {
	switch {
	case len(group.Versions) > 1, group.InstanceFlexibilityPolicy != nil && len(group.InstanceFlexibilityPolicy.InstanceSelections) > 0:
		return ""
	case len(group.Versions) == 1:
		return group.Versions[0].InstanceTemplate
	default:
		return group.InstanceTemplate
	}
}

// templateOf gives the VM's own template, which a repair keeps unless the group forces an update.
func templateOf(group *compute.InstanceGroupManager, instance *compute.ManagedInstance) string {
	sole, policy := soleTemplate(group), group.InstanceLifecyclePolicy
	forced := instance.CurrentAction == "RECREATING" && policy != nil && policy.ForceUpdateOnRepair == "YES"
	if sole == "" || forced || instance.Version == nil {
		return sole
	}
	return cmp.Or(instance.Version.InstanceTemplate, sole)
}

// readTemplates learns of those that are in use, and forgets the rest.
func (p *pool) readTemplates(ctx context.Context, group *compute.InstanceGroupManager, instances []*compute.ManagedInstance) {
	p.current = soleTemplate(group)
	used := map[string]bool{p.current: true}
	for _, instance := range instances {
		// Even in a group of mixed VMs, its own says whether a VM can be preempted.
		used[templateOf(group, instance)], used[ownTemplate(instance)] = true, true
	}
	delete(used, "")
	maps.DeleteFunc(p.templates, func(url string, _ *template) bool { return !used[url] })
	for _, url := range slices.Sorted(maps.Keys(used)) {
		if t := p.templates[url]; t == nil || t.due() {
			p.templates[url] = p.readTemplate(ctx, url, cmp.Or(t, &template{}).properties)
		}
	}
}

func (p *pool) readTemplate(ctx context.Context, url string, properties *compute.InstanceProperties) *template {
	if properties == nil {
		read, err := p.instanceTemplate(ctx, url)
		if err != nil || read.Properties == nil {
			return &template{err: p.refused(err), triedAt: time.Now()}
		}
		properties = read.Properties
	}
	kind, err := p.readMachineType(ctx, properties.MachineType)
	return &template{properties: properties, offering: describe(properties, kind), err: p.refused(err), triedAt: time.Now()}
}

// markOldRepairs finds the repairs that fail only because they keep an old
// template: a mistake that may since have been mended, or other stock or quota.
func (p *pool) markOldRepairs(group *compute.InstanceGroupManager, instances []*compute.ManagedInstance, seen *provider.Observation) {
	old := map[string]string{}
	for _, instance := range instances {
		if url := templateOf(group, instance); instance.CurrentAction == "RECREATING" && url != p.current {
			old[memberID(instance.Instance)] = path.Base(url)
		}
	}
	for i := range seen.Members {
		m := &seen.Members[i]
		shared := func(r refusal.Refusal) bool {
			return !r.Class.NeedsOperator() && r.Scope.Covers(p.offering(m.Offering.Zone))
		}
		if old[m.ID] == "" || len(m.Refusals) == 0 || slices.ContainsFunc(m.Refusals, shared) {
			continue
		}
		m.OldDefinition = true
		cause := m.Refusals.Digest()[0]
		warning := fmt.Sprintf("VMs cannot be recreated from the old template %s, and are made up with new ones: %s %s", old[m.ID], cause.Class, cause.Code)
		if !slices.Contains(seen.Warnings, warning) {
			seen.Warnings = append(seen.Warnings, warning)
		}
	}
}

// offering is what a new VM in the zone would be.
func (p *pool) offering(zone string) refusal.Offering { return p.offeringFrom(p.current, zone) }

func (p *pool) offeringFrom(url, zone string) refusal.Offering {
	o := refusal.Offering{Quotas: quotasOfAnUnknownVM}
	if t := p.templates[url]; t != nil && t.properties != nil {
		o = t.offering
	}
	o.Pool, o.Account, o.Region, o.Zone = p.ID(), "gce:"+p.Project, p.Region, zone
	return o
}
