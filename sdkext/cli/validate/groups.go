package validate

import (
	"slices"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/agentfiles"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/target"
)

// checkGroups makes the checks that span policies. Each policy is held against
// the first that it meets, so that one mistake is one finding.
func (v *Setup) checkGroups() {
	for i, p := range v.Policies {
		v.checkEmptyPool(p)
		if p.dryRun {
			v.checkDryRun(p)
		}
		for _, earlier := range v.Policies[:i] {
			if earlier.dryRun == p.dryRun && v.checkPair(p, earlier) {
				break
			}
		}
	}
}

func (v *Setup) checkDryRun(p *Policy) {
	for _, live := range v.Policies {
		if !live.dryRun && (sameName(p, live) || sameGroup(p, live)) {
			v.Add(failure, p.Target.Locate(keyGroup), "this dry run has the group name of the live policy %q at %s, "+
				"whose target then ignores the strategy's records; give the dry run a %s of its own", live.Name, live.Position, keyGroup)
			return
		}
	}
}

// checkPair reports whether the two have a pool or a name in common.
func (v *Setup) checkPair(p, earlier *Policy) bool {
	// A dry run writes to no pool, so any number may look at one.
	shared := slices.IndexFunc(p.Group.Pools, func(pool target.Pool) bool { return !p.dryRun && earlier.scales(p, pool) })
	switch {
	case sameGroup(p, earlier):
		v.checkSharedGroup(p, earlier)
	case shared >= 0 && !p.templated && !earlier.templated:
		pool := p.Group.Pools[shared]
		v.Add(failure, p.locatePool(pool), "pool %s is also scaled by policy %q at %s; two policies may share pools only "+
			"with the same target, the same pools and the same %s", pool.ID, earlier.Name, earlier.Position, keyGroup)
	case sameName(p, earlier) && (p.poolsKnown && earlier.poolsKnown && !p.templated && !earlier.templated ||
		p.Target.Name != earlier.Target.Name):
		v.Add(failure, p.Target.Locate(keyGroup), "group %q is also that of policy %q at %s, which has other pools", p.Group.Name, earlier.Name, earlier.Position)
	default:
		return false
	}
	return true
}

// checkSharedGroup passes one policy that grows a group and one that shrinks it, as the built-in targets do.
func (v *Setup) checkSharedGroup(p, earlier *Policy) {
	if p.dryRun || p.Scheduled || earlier.Scheduled {
		return
	}
	own, other := v.movesOf(p.Checks...), v.movesOf(earlier.Checks...)
	switch {
	case p.BoundsKnown && earlier.BoundsKnown && (p.Min > earlier.Max || earlier.Min > p.Max):
		v.Add(failure, p.Locate("min"), "policy %q at %s scales the same pools, and no count is within the min and max of both", earlier.Name, earlier.Position)
	case (own.up && own.down && !own.guessed) || (other.up && other.down && !other.guessed):
		v.Add(warning, p.Position, "policy %q at %s scales the same pools, and one of the two goes both up and down, "+
			"so it can undo what the other does; make their checks one policy", earlier.Name, earlier.Position)
	}
}

func sameName(a, b *Policy) bool { return a.Group.Name != "" && a.Group.Name == b.Group.Name }

// sameGroup reports whether one running target takes the two for one group.
func sameGroup(a, b *Policy) bool {
	return a.poolsKnown && b.poolsKnown && a.Plugin.Name == b.Plugin.Name && a.Group.Name == b.Group.Name &&
		len(a.Group.Pools) == len(b.Group.Pools) &&
		!slices.ContainsFunc(a.Group.Pools, func(pool target.Pool) bool { return !b.scales(a, pool) })
}

// scales reports whether a pool of the other policy is also one of this one's.
func (p *Policy) scales(other *Policy, pool target.Pool) bool {
	return p.driver != nil && p.driver.Name == other.driver.Name &&
		slices.ContainsFunc(p.Group.Pools, func(own target.Pool) bool { return own.ID == pool.ID })
}

func (p *Policy) locatePool(pool target.Pool) agentfiles.Position {
	return p.Target.Locate(poolPrefix + pool.Config.Name)
}
