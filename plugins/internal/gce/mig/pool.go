package mig

import (
	"context"
	"reflect"
	"slices"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// pool is one managed instance group.
type pool struct {
	api
	tokens *tokens

	layout layout
	// templates is by URL, and current is the URL of the one for new VMs.
	templates  map[string]*template
	current    string
	autoscaler autoscaler

	// last is the latest observation, and group the reply behind it.
	// atRest is set if its members may be reused.
	last       provider.Observation
	group      compute.InstanceGroupManager
	atRest     bool
	observedAt time.Time

	// searches follows each slot that may move to another zone, by name.
	searches map[string]*search
	// diedAt is when each VM that awaits its repair was first seen dead, by member ID.
	diedAt map[string]time.Time
	// lives is by the slot's name, since a repair may change its zone.
	lives map[string]life
	// waits follows each slot that is being filled or emptied, by member ID.
	waits map[string]*wait
	log   errorLog

	stuck stuckSlots
	// pending is our last operation, until its effect shows.
	pending *pending
	// blind is set if the role may not read operations.
	blind bool
}

// Observe costs one call while the group is at rest. Readiness never rests on
// isStable, which stays false for as long as one slot cannot be filled.
func (p *pool) Observe(ctx context.Context, query provider.Query) (provider.Observation, error) {
	group, err := p.get(ctx)
	if err != nil {
		p.atRest = false
		return provider.Observation{}, p.unreadable(err)
	}
	if group.Status == nil {
		group.Status = &compute.InstanceGroupManagerStatus{}
	}
	seen := provider.Observation{Sized: true, SelfTrims: true, ZonedRequests: true, Size: int(group.TargetSize), Revision: revision(group)}
	if err := p.heedAutoscaler(ctx, group.Status.Autoscaler, &seen); err != nil {
		return provider.Observation{}, p.refused(err)
	}

	p.layout = p.layoutOf(group)
	// isStable may lag behind the counts of actions.
	unchanged := seen.Size == p.last.Size && seen.Revision == p.last.Revision && reached(group) == reached(&p.group) &&
		reflect.DeepEqual(group.CurrentActions, p.group.CurrentActions)
	if p.atRest && group.Status.IsStable && unchanged && !query.Fresh {
		seen.Members = p.last.Members
	} else if err := p.readMembers(ctx, group, query, &seen); err != nil {
		p.atRest = false // A quick answer from memory would hide that the list needs longer.
		return provider.Observation{}, p.refused(err)
	}
	p.heedBulkMode(group, &seen)

	for _, zone := range p.layout.zones {
		seen.Offerings = append(seen.Offerings, p.offering(zone))
	}
	seen.Spreads = p.layout.even || p.layout.balanced && (p.stuck.again || p.repairRefused(group, seen.Members))
	if p.layout.rebalances {
		seen.Rebalances = p.layout.zones
	}
	seen.Rejected = p.followOperation(ctx, seen.Size)
	p.last, p.group, p.observedAt = seen, *group, time.Now()
	return seen, nil
}

func (p *pool) readMembers(ctx context.Context, group *compute.InstanceGroupManager, query provider.Query, seen *provider.Observation) error {
	instances, err := p.listInstances(ctx)
	if err != nil {
		return err
	}
	instances = slices.DeleteFunc(instances, func(instance *compute.ManagedInstance) bool { return instance == nil })
	p.readTemplates(ctx, group, instances)
	seen.Members = p.members(group, instances)
	p.followWaits(query, seen.Members)
	p.addLoggedErrors(ctx, seen)
	p.allowSearch(seen.Members)
	p.markOldRepairs(group, instances, seen)

	// The two reads are not one snapshot, so the list must agree with the size.
	p.atRest = group.Status.IsStable && len(seen.Members) == seen.Size && !p.awaitsRecreation() &&
		!slices.ContainsFunc(seen.Members, func(m provider.Member) bool {
			return m.Interrupted || m.State != provider.Running && m.State != provider.Stopped
		})
	heedResizeRequest(instances, seen)
	return nil
}

func revision(group *compute.InstanceGroupManager) string {
	revision := templateName(group.InstanceTemplate)
	for _, version := range group.Versions {
		revision += " " + templateName(version.InstanceTemplate)
	}
	return revision
}
