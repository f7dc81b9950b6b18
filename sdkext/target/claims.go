package target

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/telemetry"
)

// loopKey keeps a dry run apart from the group that it may be a copy of.
type loopKey struct {
	name   string
	dryRun bool
}

func (k loopKey) series() telemetry.Group { return telemetry.Group{Name: k.name, DryRun: k.dryRun} }

// clashError says that two policies are at odds over a pool or a name. Each
// would take the other's writes for an operator's, and chase them.
type clashError string

func (e clashError) Error() string { return string(e) }

// acquire gives the group's loop, which runs at least until it is released.
func (p *Plugin) acquire(parsed *policy) (*loop, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := loopKey{parsed.plan.Name, parsed.dryRun}
	var claims []string
	if !key.dryRun {
		for _, pool := range parsed.plan.Pools {
			claims = append(claims, pool.ID)
		}
		slices.Sort(claims)
	}

	l := p.loops[key]
	if l == nil || !slices.Equal(claims, l.claims) {
		if err := p.clash(key, claims); err != nil {
			return nil, err
		}
		if l == nil {
			l = p.startLoop(key)
		}
		l.formerClaims, l.claims = l.claims, claims
	}
	l.callers++
	return l, nil
}

func (p *Plugin) startLoop(key loopKey) *loop {
	// A policy that is switched to dry-run must stop writing at once. If the dry
	// run is only a copy, the live policy's next call lifts this.
	if live := p.loops[loopKey{name: key.name}]; live != nil {
		live.dryRun.Store(true)
	}
	l := newLoop(p, key, rand.New(rand.NewPCG(p.seeds.Uint64(), 0)))
	p.loops[key] = l
	p.running.Go(func() { l.run(p.ctx) })
	return l
}

func (p *Plugin) clash(key loopKey, claims []string) error {
	for _, owner := range p.loops {
		var err clashError
		switch i := slices.IndexFunc(claims, func(id string) bool { return slices.Contains(owner.claims, id) }); {
		case owner.key == key && slices.Equal(claims, owner.formerClaims):
			// An edit changes the pools once, and two policies back and forth.
			err = clashError(fmt.Sprintf("another policy, with other pools, has the capacity_group %s", key.name))
		case owner.key != key && i >= 0:
			err = clashError(fmt.Sprintf("pool %s is being scaled by group %s", claims[i], owner.key.name))
		default:
			continue
		}
		if !slices.Contains(owner.rivals, key.name) {
			owner.rivals = append(owner.rivals, key.name)
			p.log.Warn("not ready", "group", key.name, "reason", err.Error())
		}
		return err
	}
	return nil
}

func (p *Plugin) release(l *loop) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l.callers--
}

// retire forgets a loop unless a call is on its way to it.
func (p *Plugin) retire(l *loop) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.callers == 0 {
		delete(p.loops, l.key)
		p.metrics.Forget(l.key.series())
	}
	return l.callers == 0
}
