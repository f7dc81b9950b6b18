package fit

import (
	"errors"
	"fmt"
	"iter"
	"slices"
)

// Room is a node, real or to come, with the work that it runs and the work
// that a plan has given it.
type Room struct {
	plan   *Plan
	has    *Equipment
	values reader
	// node is nil for a machine that has not joined.
	node      *Node
	described bool

	running []Alloc
	// added holds a new node's system jobs first, then the waiting work.
	added  []owner
	placed int

	used  Resources
	ports []int
	// devices counts those in use, in the order of has.Devices.
	devices []int
}

// Capacity is what the node offers to work.
func (r *Room) Capacity() Resources { return r.has.Capacity }

// Used includes what the plan has placed.
func (r *Room) Used() Resources { return r.used }

// Placed counts the waiting allocations that the plan has given to the node.
func (r *Room) Placed() int { return r.placed }

// Check returns nil if one more allocation of the work fits. Otherwise the
// error says why not, and wraps [ErrUnsure] if a shape leaves it open.
func (r *Room) Check(w *Work) error {
	doubt := r.suits(w)
	if doubt != nil && !errors.Is(doubt, ErrUnsure) {
		return doubt
	}
	if short := r.lacks(w); short.what != nothing {
		return r.explain(w, short)
	}
	if err := r.plan.withinLimits(w, r); err != nil {
		return err
	}
	return doubt
}

// shortage is what a room has too little of. It is put in words only on demand,
// since a plan meets millions of them.
type shortage struct {
	what resource
	// which is a port, or the index of a device request.
	which int
}

type resource uint8

const (
	nothing resource = iota
	cores
	cpu
	memory
	disk
	allocations
	staticPort
	device
	distinctHost
)

func (r *Room) sizeUnknown() bool {
	return r.described && (r.has.Capacity.CPU == 0 || r.has.Capacity.MemoryMB == 0)
}

func (r *Room) needs(w *Work) Resources {
	needs := w.Needs
	needs.CPU += w.busyCores * r.has.CoreMHz
	return needs
}

func (r *Room) lacks(w *Work) shortage {
	if what := r.lacksSpace(r.needs(w)); what != nothing {
		return shortage{what: what}
	}
	for _, port := range w.ports {
		if slices.Contains(r.ports, port) {
			return shortage{staticPort, port}
		}
	}
	if _, unmet := r.assignDevices(w); unmet >= 0 {
		return shortage{device, unmet}
	}
	if w.apart != noScope && r.count(w.owner, w.apart) > 0 {
		return shortage{what: distinctHost}
	}
	return shortage{}
}

func (r *Room) lacksSpace(needs Resources) resource {
	over := func(needs, used, capacity int) bool {
		return needs > 0 && used+needs > capacity && (capacity > 0 || !r.described)
	}
	switch capacity := &r.has.Capacity; {
	case over(needs.Cores, r.used.Cores, capacity.Cores):
		return cores
	case over(needs.CPU, r.used.CPU, capacity.CPU):
		return cpu
	case over(needs.MemoryMB, r.used.MemoryMB, capacity.MemoryMB):
		return memory
	case over(needs.DiskMB, r.used.DiskMB, capacity.DiskMB):
		return disk
	case r.has.MaxAllocs > 0 && len(r.running)+len(r.added) >= r.has.MaxAllocs:
		return allocations
	}
	return nothing
}

// assignDevices returns the devices in use with the work added, or the index of
// a request that cannot be met. One request is met from one model.
func (r *Room) assignDevices(w *Work) (inUse []int, unmet int) {
	if len(w.devices) == 0 || r.sizeUnknown() && len(r.has.Devices) == 0 {
		return r.devices, -1
	}
	inUse = slices.Clone(r.devices)
requests:
	for i, request := range w.devices {
		for j := range r.has.Devices {
			d := &r.has.Devices[j]
			if inUse[j]+request.wanted.Count <= d.Count && request.accepts(deviceReader{d, r.described}) {
				inUse[j] += request.wanted.Count
				continue requests
			}
		}
		return nil, i
	}
	return inUse, -1
}

func (r *Room) explain(w *Work, short shortage) error {
	needs, capacity := r.needs(w), r.has.Capacity
	amount := func(unit string, needs, used, capacity int) error {
		if used == 0 {
			return fmt.Errorf("needs %d %s, and the node has %d", needs, unit, capacity)
		}
		return fmt.Errorf("needs %d %s, and the node has %d of %d free", needs, unit, max(0, capacity-used), capacity)
	}
	switch short.what {
	case cores:
		return amount("reserved cores", needs.Cores, r.used.Cores, capacity.Cores)
	case cpu:
		return amount("MHz of CPU", needs.CPU, r.used.CPU, capacity.CPU)
	case memory:
		return amount("MB of memory", needs.MemoryMB, r.used.MemoryMB, capacity.MemoryMB)
	case disk:
		return amount("MB of disk", needs.DiskMB, r.used.DiskMB, capacity.DiskMB)
	case allocations:
		return fmt.Errorf("the node takes at most %d allocations", r.has.MaxAllocs)
	case staticPort:
		return fmt.Errorf("needs port %d, which is in use on the node", short.which)
	case device:
		return fmt.Errorf("needs %s, which the node does not have free", w.devices[short.which])
	default:
		return errors.New("needs distinct hosts, and already runs on the node")
	}
}

func (r *Room) owners() iter.Seq[owner] {
	return func(yield func(owner) bool) {
		for i := range r.running {
			if !yield(r.running[i].owner) {
				return
			}
		}
		slices.Values(r.added)(yield)
	}
}

func (r *Room) count(of owner, s scope) (n int) {
	for other := range r.owners() {
		if s.covers(of, other) {
			n++
		}
	}
	return n
}

// hold counts an allocation that runs on the node.
func (r *Room) hold(a *Alloc) {
	r.used = r.used.plus(a.holds)
	if a.extras == nil {
		return
	}
	r.ports = append(r.ports, a.extras.ports...)
	for _, held := range a.extras.devices {
		if i := slices.IndexFunc(r.has.Devices, held.is); i >= 0 {
			r.devices[i] += held.Count
		}
	}
}

// add counts an allocation of work that lacks nothing here.
func (r *Room) add(w *Work) {
	r.devices, _ = r.assignDevices(w)
	r.used = r.used.plus(r.needs(w))
	r.ports = append(r.ports, w.ports...)
	r.added = append(r.added, w.owner)
}

// clone returns a copy that can be filled without changing r.
func (r *Room) clone() *Room {
	c := *r
	c.added, c.ports = slices.Clip(c.added), slices.Clip(c.ports)
	return &c
}
