package plan

import (
	"slices"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// mayRemove reports whether no victim's pool says that it would deny the removal.
// One that does is left out of scale-ins for a while. It is asked about all its
// candidates, since one odd victim must not close it for good.
func (p *pass) mayRemove(victims, candidates []*inventory.Member) bool {
	allowed := true
	for _, pool := range p.inventory.Pools {
		if !slices.ContainsFunc(victims, func(m *inventory.Member) bool { return m.Pool == pool }) {
			continue
		}
		step := &CheckRemoval{Pool: pool.Name}
		for _, m := range candidates {
			if m.Pool == pool {
				step.Members = append(step.Members, m.Member)
			}
		}
		p.host.Do(step)
		if causes := refusal.From(step.Err); causes.Has(refusal.Permission) {
			p.events.Failed(event.CheckRemoval, pool.Name, causes[0])
			p.removals.Denied(p.host.Now(), pool, causes[0])
			allowed = false
		} else {
			p.events.Worked(event.CheckRemoval, pool.Name)
		}
	}
	return allowed
}
