package mig

import (
	"context"
	"path"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

var _ provider.Recreator = (*pool)(nil)

// Recreate gives the members' slots new VMs from the group's present template.
// No slot comes or goes, so any set leaves the zones as even as they were.
func (p *pool) Recreate(ctx context.Context, removal provider.Removal) error {
	return p.inConfirmedBatches(ctx, removal, func(members []provider.Member, _ bool, token string) error {
		if len(members) == 0 {
			return nil
		}
		op, err := p.recreateInstances(ctx, idsOf(members), token)
		var failures refusal.List
		if err = p.accept(op, err, sizeTellsNothing); err != nil {
			failures = refusal.From(err)
			if !failures.Has(refusal.Transient) {
				return refusedDeletion(failures)
			}
		}
		// A call whose answer was lost may have taken effect too.
		for _, m := range members {
			if l, listed := p.lives[path.Base(m.ID)]; listed {
				l.askedAt = time.Now()
				p.lives[path.Base(m.ID)] = l
			}
		}
		return err
	})
}
