package validate

import (
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/agentfiles"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/target"
)

// checkGroups makes the checks that span policies.
func (v *Setup) checkGroups() {
	groups, pools := map[string]*Policy{}, map[[2]string]*Policy{}
	for _, p := range v.Policies {
		shared := false
		for _, pool := range p.Group.Pools {
			id := [2]string{p.driver.Name, pool.ID}
			if owner := pools[id]; owner == nil {
				pools[id] = p
			} else {
				shared = true
				v.Add(failure, p.locatePool(pool), "pool %s is also scaled by policy %q at %s", pool.ID, owner.Name, owner.Position)
			}
		}
		if owner := groups[p.Group.Name]; owner == nil && p.Group.Name != "" {
			groups[p.Group.Name] = p
		} else if owner != nil && !shared {
			v.Add(failure, p.Target.Locate(keyGroup), "group %q is also that of policy %q at %s", p.Group.Name, owner.Name, owner.Position)
		}
	}
}

func (p *Policy) locatePool(pool target.Pool) agentfiles.Position {
	return p.Target.Locate(poolPrefix + pool.Config.Name)
}
