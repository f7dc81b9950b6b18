package mig

import (
	"cmp"
	"fmt"

	"google.golang.org/api/compute/v1"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/gce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// heedResizeRequest leaves out of the size what someone else has queued. It may
// wait for days and cannot be withdrawn, so it is theirs until it has VMs.
func heedResizeRequest(instances []*compute.ManagedInstance, seen *provider.Observation) {
	queued, present := 0, 0
	for _, instance := range instances {
		if instance.Instance == "" {
			queued++
		}
	}
	if queued == 0 {
		return
	}
	for _, m := range seen.Members {
		if m.State != provider.Leaving {
			present++
		}
	}
	// The size was read first, and may not include the request yet.
	seen.Size = max(seen.Size-queued, min(seen.Size, present))
	seen.NoGrowth = fmt.Sprintf("not growing, since a resize request for %d VMs is queued: wait for it, or cancel it", queued)
}

// heedBulkMode describes a group that creates all of its VMs or none.
func (p *pool) heedBulkMode(group *compute.InstanceGroupManager, seen *provider.Observation) {
	if group.TargetSizePolicy == nil || group.TargetSizePolicy.Mode != "BULK" {
		return
	}
	if seen.Size > 0 {
		seen.NoGrowth = cmp.Or(seen.NoGrowth, "not growing, since a group in BULK mode grows only from a size of 0")
	}
	status := group.Status.BulkInstanceOperation
	seen.Indivisible = status != nil && status.InProgress
	// Such a group reports in its status, and not on its slots.
	if !seen.Indivisible || status.LastProgressCheck == nil || status.LastProgressCheck.Error == nil {
		return
	}
	causes := func(o refusal.Offering) (list refusal.List) {
		for _, e := range status.LastProgressCheck.Error.Errors {
			list = append(list, gce.Refuse(e.Code, e.Message, o))
		}
		return list
	}
	seen.Refusals = causes(p.offering(p.Zone))
	for i := range seen.Members {
		if m := &seen.Members[i]; m.State == provider.Requested && len(seen.Refusals) > 0 {
			// Waiting is how it gets its VMs.
			m.State, m.Refusals, m.Park = provider.Refused, causes(m.Offering), true
		}
	}
}
