package target

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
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

// claim is a loop's hold on its pools within the process, as the lease is
// between processes. It is guarded by Plugin.mu.
type claim struct {
	// pools are sorted IDs, and until is when the policies that name them will
	// have fallen silent.
	pools []string
	until time.Time
	// others is the same time for each other set of pools that goes by the group's name.
	others map[string]time.Time
	// wantedUntil is set while another group asks for one of the pools.
	wantedUntil time.Time
	callers     int
}

// acquire gives the group's loop, which runs at least until it is released.
func (p *Plugin) acquire(parsed *policy) (*loop, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	key, until := loopKey{parsed.plan.Name, parsed.dryRun}, time.Now().Add(activeSpan(parsed.interval()))
	var pools []string
	if !key.dryRun {
		for _, pool := range parsed.plan.Pools {
			pools = append(pools, pool.ID)
		}
		slices.Sort(pools)
	}

	l := p.loops[key]
	if l == nil || !slices.Equal(pools, l.claim.pools) {
		if err := p.checkFree(key, pools, until); err != nil {
			return nil, err
		}
		if l == nil {
			l = p.startLoop(key, parsed.interval())
		}
		if err := l.claim.change(key.name, pools, until); err != nil {
			return nil, err
		}
	}
	if l.claim.callers++; until.After(l.claim.until) {
		l.claim.until = until
	}

	// The loop may be busy for longer than the call can wait, and must know at
	// once that the agent is still there.
	l.evaluations.note(parsed.interval())
	l.suspended.Store(false)
	if !key.dryRun {
		p.leases.Claim(key.name, pools, max(ledger.LeaseTerm, activeSpan(l.evaluations.interval())), l.wake)
	}
	return l, nil
}

func (p *Plugin) startLoop(key loopKey, interval time.Duration) *loop {
	// A policy that is switched to dry-run must stop writing at once. If the dry
	// run is only a copy, the live policy's next call lifts this.
	if live := p.loops[loopKey{name: key.name}]; live != nil {
		live.suspended.Store(true)
	}
	l := newLoop(p, key, rand.New(rand.NewPCG(p.seeds.Uint64(), 0)))
	l.evaluations.note(interval)
	p.loops[key] = l
	p.running.Go(func() { l.run(p.ctx) })
	return l
}

// checkFree also asks the pools' owner to give way, which it does if its policy
// has gone. That is how a renamed group takes over from its former self.
func (p *Plugin) checkFree(key loopKey, pools []string, until time.Time) error {
	var err error
	for _, id := range pools {
		for _, owner := range p.loops {
			if owner.key == key || !slices.Contains(owner.claim.pools, id) {
				continue
			}
			if owner.claim.wantedUntil = until; !owner.evaluations.active() {
				owner.wake()
			}
			err = clashError(fmt.Sprintf("pool %s is being scaled by group %s", id, owner.key.name))
		}
	}
	return err
}

// change follows an edit of the pools. Two policies with one name look the same
// at first, but then the earlier pools come back while the later are still in use.
func (c *claim) change(group string, pools []string, until time.Time) error {
	now, name := time.Now(), func(pools []string) string { return fmt.Sprintf("%q", pools) }
	maps.DeleteFunc(c.others, func(_ string, until time.Time) bool { return !now.Before(until) })
	if _, back := c.others[name(pools)]; back && now.Before(c.until) {
		c.others[name(pools)] = until
		return clashError("another policy, with other pools, has the capacity_group " + group)
	}
	c.others[name(c.pools)] = c.until
	c.pools, c.until = pools, until
	return nil
}

func (p *Plugin) release(l *loop) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l.claim.callers--
}

// wanted reports whether another group is asking for one of the loop's pools.
func (p *Plugin) wanted(l *loop) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Now().Before(l.claim.wantedUntil)
}

// retire forgets a loop unless a call is on its way to it.
func (p *Plugin) retire(l *loop) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.claim.callers > 0 {
		return false
	}
	delete(p.loops, l.key)
	p.metrics.Forget(l.key.series())
	if !l.key.dryRun {
		p.leases.Drop(l.key.name)
	}
	return true
}
