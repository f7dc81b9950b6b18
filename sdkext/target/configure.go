package target

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// configure follows a changed policy or a reloaded agent. Where policies share
// the group it also makes each call go by the keys of its own.
func (l *loop) configure(c *call) error {
	next, sameBackend := c.policy, l.policy != nil && l.backend == c.backend
	if !l.sharers.definesPools(c) && sameBackend && samePools(next, l.policy) {
		borrowed := *next
		borrowed.plan.Pools, borrowed.pools = l.policy.plan.Pools, l.policy.pools
		next = &borrowed
	}
	if sameBackend && maps.Equal(l.policy.block, next.block) && slices.Equal(l.policy.plan.Pools, next.plan.Pools) {
		return nil
	}

	pools := map[string]provider.Pool{}
	for _, pc := range next.plan.Pools {
		// A pool that is defined as it was is kept, with what it remembers.
		if sameBackend && slices.ContainsFunc(l.policy.plan.Pools, func(old inventory.PoolConfig) bool {
			return old.Name == pc.Name && old.ID == pc.ID && old.Fingerprint == pc.Fingerprint
		}) {
			pools[pc.Name] = l.pools[pc.Name]
			continue
		}
		pool, err := c.backend.cloud.Pool(next.pools[pc.Name])
		if err != nil {
			return err
		}
		pools[pc.Name] = pool
	}
	for _, w := range next.warnings {
		if l.logged.Begins("key "+w.Message, "ignored") {
			l.log.Warn("ignoring a key of the target block", "warning", w.Message)
		}
	}

	l.policy, l.backend, l.pools = next, c.backend, pools
	if l.group != nil {
		l.group.Configure(l.config())
	}
	return nil
}

func (l *loop) config() plan.Config { return l.policy.plan }

func samePools(a, b *policy) bool { return derivedName(a.plan.Pools) == derivedName(b.plan.Pools) }

// sharers are the target blocks that have called for a group lately. If each
// Status redefined the pools, two that differ would look like endless edits,
// and an edit ends holds.
type sharers struct {
	// until is, by block, when its policy will have fallen silent.
	until map[string]time.Time
	// leader is the block whose pools are in force.
	leader string
	// loadedAt is when the newest of them first called.
	loadedAt time.Time
}

// definesPools notes the call. It is true for an edit, for a Scale, and for
// any call once the policy that last defined the pools has gone.
func (s *sharers) definesPools(c *call) bool {
	now, block := time.Now(), fmt.Sprintf("%q", c.policy.block)
	if s.until == nil {
		s.until = map[string]time.Time{}
	}
	maps.DeleteFunc(s.until, func(_ string, until time.Time) bool { return !now.Before(until) })
	if s.until[block].IsZero() && block != s.leader {
		s.loadedAt = now
	}
	if s.until[block].IsZero() || c.demand != nil || s.until[s.leader].IsZero() {
		s.leader = block
	}
	s.until[block] = now.Add(activeSpan(c.policy.interval()))
	return s.leader == block
}
