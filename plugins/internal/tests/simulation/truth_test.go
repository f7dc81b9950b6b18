package simulation

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

// machine is a running machine and its newest node, as the fakes hold them.
type machine struct {
	cloudtest.Machine
	// node is zero if there is none.
	node fakenomad.Node
	// pool is nil for a machine of no pool, or one that has outlived its own.
	pool *pool
}

func (m machine) takesWork() bool { return m.node.Eligible && m.node.Status == "ready" }

// ourDrain reports whether the plugins have taken the node out of work.
func (m machine) ourDrain() bool {
	return !m.node.Eligible && m.node.LastDrain != nil && m.node.LastDrain.Meta[drainMark] != ""
}

func drainedItself(n fakenomad.Node) bool {
	return n.LastDrain != nil && n.LastDrain.Meta["message"] == "shutting down"
}

// drainMark is a key that the metadata of the plugins' drains has.
const drainMark = "capacity_format"

type machines []machine

func (r *run) machines() machines {
	running, pools := r.world.Machines(), r.pools()
	all := make(machines, len(running))
	for i, m := range running {
		all[i].Machine = m
		all[i].node, _ = r.nomad.Node(m.NodeID)
		if at := slices.IndexFunc(pools, func(p *pool) bool { return p.owns(m) && !p.deleted.Load() }); at >= 0 {
			all[i].pool = pools[at]
		}
	}
	return all
}

func (all machines) where(keep func(machine) bool) machines {
	return slices.DeleteFunc(slices.Clone(all), func(m machine) bool { return !keep(m) })
}

func (all machines) units(counts func(machine) bool) (units int) {
	for _, m := range all {
		if counts(m) {
			units += weight(m.Machine)
		}
	}
	return units
}

func (all machines) capacity(p *pool) int {
	return all.units(func(m machine) bool { return m.pool == p })
}

// requested is what the pools run or have been asked for.
func (all machines) requested(pools ...*pool) (units int) {
	for _, p := range pools {
		units += max(p.requestedSize(), all.capacity(p))
	}
	return units
}

// working is the capacity of the pools that takes work.
func (all machines) working() int {
	return all.units(func(m machine) bool { return m.pool != nil && m.takesWork() })
}

// members gives the pools' machines that a disruption may pick on.
func (r *run) members(keep func(machine) bool) machines {
	return r.machines().where(func(m machine) bool { return m.pool != nil && !r.isUntouchable(m.ID) && keep(m) })
}

func (r *run) isUntouchable(machineID string) bool {
	return slices.ContainsFunc(r.untouchable, func(n fakenomad.Node) bool { return n.MachineID == machineID })
}

// moment is when something last happened. Any goroutine may use it.
type moment struct{ at atomic.Int64 }

func (m *moment) mark() { m.at.Store(time.Now().UnixNano()) }

func (m *moment) within(d time.Duration) bool { return time.Since(time.Unix(0, m.at.Load())) < d }

// period counts the things of one kind that are in force. Any goroutine may use it.
type period struct {
	open  atomic.Int64
	ended moment
}

func (p *period) begin() (end func()) {
	p.open.Add(1)
	return func() {
		p.ended.mark()
		p.open.Add(-1)
	}
}

// within reports whether any is in force, or was less than d ago.
func (p *period) within(d time.Duration) bool { return p.open.Load() > 0 || p.ended.within(d) }
