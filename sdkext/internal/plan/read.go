package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// maxReadAge is how old a reading may be when a write is based on it. It is
// far less than a machine takes to boot, join Nomad and be given work.
const maxReadAge = 3 * time.Second

// reader takes the readings of one pass.
type reader struct {
	group *Group
	host  Host
	began time.Time
	// readAt is when the last read of each pool ended, and freshAt when it was last read past its cache.
	readAt, freshAt map[*inventory.Pool]time.Time
}

func newReader(g *Group, host Host) reader {
	return reader{group: g, host: host, began: host.Now(), readAt: map[*inventory.Pool]time.Time{}, freshAt: map[*inventory.Pool]time.Time{}}
}

// readFor reads everything for a call of the agent's. Between two calls it reads
// only the pools in which something is under way, and Nomad if a node is leaving.
func (r reader) readFor(trigger Trigger) {
	g := r.group
	notices := &ReadNotices{}
	r.host.Do(notices)
	noticed := g.inventory.Notices.Add(g.inventory, notices.Notices)
	// A notice may name a machine that only this reading shows.
	defer func() {
		if len(g.inventory.Notices.Add(g.inventory, notices.Notices)) > 0 {
			g.followNotices(r.host.Now())
		}
	}()
	if trigger != (Trigger{}) {
		byName := slices.SortedFunc(slices.Values(g.inventory.Pools), func(a, b *inventory.Pool) int { return cmp.Compare(a.Name, b.Name) })
		r.read(true, byName, trigger.Demand != nil)
		return
	}
	var pools []*inventory.Pool
	short := g.goal.Shortfall() > 0
	for _, p := range g.inventory.Pools {
		waiting := !p.Readable() || p.Size.Outdated || p.Seen.Busy || p.Seen.Untidy || p.Writes.Last.Open()
		if waiting || slices.Contains(noticed, p) || mayLaunchAhead(p) || g.removals.WaitsFor(p) || p.Tally().Unfilled() > 0 || short && p.Seen.Budget != nil {
			pools = append(pools, p)
		}
	}
	r.read(g.removals.Any() || !g.inventory.Nomad.Readable || len(noticed) > 0 || g.replacements.Step != nil, pools, false)
}

// read takes Nomad first, since a node that has come or gone makes the pools'
// caches worthless.
func (r reader) read(nomad bool, pools []*inventory.Pool, fresh bool) {
	g := r.group
	if nomad {
		step := &ReadNomad{EveryNode: g.config.JoinTimeout.After > 0 || g.config.DownTimeout > 0 || g.inventory.Named.Any()}
		r.host.Do(step)
		g.inventory.ObserveNomad(step.Reading)
	}

	step := &ReadPools{}
	for _, p := range pools {
		if p.Reads.Due(r.host.Now()) {
			query := p.Query()
			query.Fresh, query.Held, query.Outdated = query.Fresh || fresh, g.holds.AwaitsChange(p), g.config.Replace.Outdated
			step.Pools = append(step.Pools, &PoolRead{Name: p.Name, Query: query})
		}
	}
	if len(step.Pools) > 0 {
		r.host.Do(step)
	}
	for _, read := range step.Pools {
		p := g.inventory.Pool(read.Name)
		if r.readAt[p] = r.host.Now(); read.Query.Fresh {
			r.freshAt[p] = read.Reading.At
		}
	}
	g.observe(r.host.Now(), step.Pools)
}

// refreshPool reads a pool again if a write would rest on too old a reading. It
// reports whether it did, in which case the write must be planned anew. Nomad is
// not read here: a termination has its own last look, after all calls to the cloud.
func (r reader) refreshPool(p *inventory.Pool) bool {
	stale := r.host.Now().Sub(r.freshAt[p]) > maxReadAge
	if stale {
		r.read(false, []*inventory.Pool{p}, true)
	}
	return stale
}

// refreshNomad does the same ahead of a change to nodes.
func (r reader) refreshNomad() bool {
	stale := r.host.Now().Sub(r.group.inventory.Nomad.At) > maxReadAge
	if stale {
		r.read(true, nil, false)
	}
	return stale
}
