package inventory

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// PoolConfig is what a policy says about one pool.
type PoolConfig struct {
	Name, ID string
	Priority int
	// Min is the capacity that growth puts here first, and a scale-in takes last.
	// Max is Unlimited unless the pool line sets it.
	Min, Max int
	// Fingerprint changes with any key that the provider reads.
	Fingerprint string
}

// Pool is one source of machines.
type Pool struct {
	PoolConfig
	// Seen is the last good observation. It stands in while reads fail.
	Seen      provider.Observation
	Recreates bool
	// Paused is set while an operator keeps growth out of the pool.
	Paused  bool
	Members []*Member

	Size     Size
	Requests Requests
	Writes   Writes
	Reads    Retry
	Churn    Churn

	inventory *Inventory
	byID      map[string]*Member
	unlisted  launches
	// assumed stands in for the members until the pool has been read.
	assumed Tally
	unread  unreadNodes
	// unjoined is what an earlier process knew of machines with no node.
	unjoined []Unjoined
	// revision joins the pool's fingerprint and the cloud's revision.
	revision string
	// memo is the provider's, and outlasts a restart.
	memo string
	// recheck is set when a node has come or gone. A provider's cheap call misses
	// a machine that died or was recreated between two reads, but Nomad does not.
	recheck bool
}

func newPool(v *Inventory) *Pool {
	p := &Pool{inventory: v}
	p.Requests.pool, p.Writes.pool, p.Churn.pool = p, p, p
	return p
}

// Member gives the member with the ID, or nil.
func (p *Pool) Member(id string) *Member { return p.byID[id] }

// Revision changes with the pool's definition, in the policy or in the cloud.
func (p *Pool) Revision() string { return p.revision }

// Observed reports whether this process has ever read the pool.
func (p *Pool) Observed() bool { return p.byID != nil }

// Readable reports whether the last read worked.
func (p *Pool) Readable() bool { return p.Observed() && p.Reads.Faults == 0 }

// Answering reports whether the pool is known as it is, and would take a call.
func (p *Pool) Answering(now time.Time) bool {
	return p.Readable() && !p.Size.Outdated && !p.Seen.Busy && p.Writes.Retry.Due(now)
}

// Writable reports whether a new write may start. Sizes are absolute, so one
// computed beside an unfinished write could lower the size and kill a machine.
func (p *Pool) Writable(now time.Time) bool { return p.Answering(now) && !p.Writes.Last.Open() }

// Offers reports whether the pool can launch anything within the scope.
func (p *Pool) Offers(scope refusal.Scope) bool {
	return slices.ContainsFunc(p.Seen.Offerings, scope.Covers)
}

// Room is how many more units the pool may be asked for.
func (p *Pool) Room() int {
	if p.Paused || !p.reachable() || p.Seen.NoGrowth != "" || p.revision == missingRevision {
		return 0
	}
	t := p.Tally()
	room := p.Max - t.Pursued() - t.Parked - t.Uncounted
	if p.Seen.Max != nil {
		room = min(room, *p.Seen.Max-t.Size)
	}
	return max(0, room)
}

// reachable reports whether growth should wait for the pool rather than pass
// it by. Throttling and a blip are no reason to move capacity.
func (p *Pool) reachable() bool {
	switch {
	case p.Reads.Faults == 0:
		return p.Observed()
	case p.Reads.Cause.Class == refusal.Transient:
		return !p.Reads.Exhausted()
	default:
		return p.Reads.Cause.Class == refusal.Throttle
	}
}
