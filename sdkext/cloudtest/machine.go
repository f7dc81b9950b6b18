package cloudtest

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Machine describes a running machine of any cloud.
type Machine struct {
	// ID is the cloud's ID. A recreated machine keeps its Name but not its ID.
	ID   string
	Name string
	// Cloud names the fake that started it, such as "gce" or "aws".
	Cloud string
	// Group names the MIG, Auto Scaling group or fleet that started it.
	Group   string
	Zone    string
	Type    string
	Spot    bool
	Started time.Time
	// Attributes are what Nomad's fingerprint learns from the cloud.
	Attributes map[string]string
	// NodeID is its newest node, and empty until it has registered with the fake Nomad.
	NodeID string
}

// NodeConfig says what a machine becomes in Nomad. With the zero value it
// joins without a class and is given a service allocation at once.
type NodeConfig struct {
	Class string
	// Datacenter defaults to "dc1", and Pool to "default".
	Datacenter string
	Pool       string
	// CPU in MHz and MemoryMB default to 4000 and 8192.
	CPU      int
	MemoryMB int
	// GPUs is how many devices of nvidia/gpu/T4 it has.
	GPUs int
	// Attributes are added to the node's, and Meta is its meta.
	Attributes, Meta map[string]string
	// Work is placed whenever the node becomes eligible and lacks it. Nil
	// means one service allocation.
	Work []Alloc
	// Idle nodes are given no work.
	Idle bool
	// NeverJoin keeps the machine out of the fake Nomad: it is broken, or the
	// test starts a real client for it from [World.OnMachineStart].
	NeverJoin bool
	// JoinAfter, if set, is exactly how long it takes to join, instead of Delays.Join.
	JoinAfter time.Duration
	// NoCloudAttributes makes it join as if its fingerprint had failed.
	NoCloudAttributes bool
	// BrokenDriver makes it join with its task driver unhealthy, so that it is given no work.
	BrokenDriver bool
	// DrainOnShutdown, if set, is the deadline of the drain that the client
	// gives itself when it or its machine is shut down.
	DrainOnShutdown time.Duration
}

// Alloc describes an allocation to place.
type Alloc struct {
	// Job is the job's ID, and defaults to its type.
	Job string
	// Type is the job's type: "service" (the default), "batch", "system" or
	// "sysbatch". All but "system" count as work.
	Type string
	// CPU in MHz and MemoryMB default to 1000 and 1024.
	CPU      int
	MemoryMB int
	// RunFor ends the allocation by itself after this long. Zero means never.
	RunFor time.Duration
	// StartAfter is how long it stays pending.
	StartAfter time.Duration
	// KillTimeout is how long its tasks take to stop, instead of Delays.AllocStop.
	KillTimeout time.Duration
	// NeverStops makes it run on after it is told to stop.
	NeverStops bool
	// Unmovable is a service that only a drain's deadline stops.
	Unmovable bool
	// LostAfter is how long it stays unknown on a silent node before it is lost.
	LostAfter time.Duration
	// Hidden puts it in a namespace that the token may not read.
	Hidden bool
}

// Cluster is the fake Nomad, as machines see it. Its method, and those of its
// nodes, run under the lock.
type Cluster interface {
	// Join registers a machine's node, which is ready after initializeFor.
	Join(m Machine, cfg NodeConfig, initializeFor time.Duration) ClusterNode
}

// ClusterNode is the node of a machine that has joined.
type ClusterNode interface {
	ID() string
	// Work counts the allocations that the machine's death would harm.
	Work() int
	// Drained reports whether it is ineligible after a complete drain.
	Drained() bool
	// ShutDown tells its client that the machine is about to stop.
	ShutDown()
	// Disconnect stops its heartbeats.
	Disconnect()
}

// LiveMachine is a fake cloud's handle on a machine that it started.
type LiveMachine struct {
	Machine
	order   uint64
	stopped bool
	node    ClusterNode
}

// Node is nil until the machine has joined. It needs the lock.
func (m *LiveMachine) Node() ClusterNode { return m.node }

func (m *LiveMachine) snapshot() Machine {
	s := m.Machine
	s.Attributes = maps.Clone(s.Attributes)
	if m.node != nil {
		s.NodeID = m.node.ID()
	}
	return s
}

// Machines returns the running machines of all clouds, oldest first.
func (w *World) Machines() []Machine {
	w.Lock()
	defer w.Unlock()
	running := slices.SortedFunc(maps.Values(w.machines), func(a, b *LiveMachine) int {
		return cmp.Compare(a.order, b.order)
	})
	out := make([]Machine, len(running))
	for i, m := range running {
		out[i] = m.snapshot()
	}
	return out
}

// OnMachineStart calls fn for each machine that starts from now on.
func (w *World) OnMachineStart(fn func(Machine)) {
	w.Lock()
	defer w.Unlock()
	w.onStart = append(w.onStart, fn)
}

// OnMachineStop calls fn for each machine that stops from now on.
func (w *World) OnMachineStop(fn func(Machine)) {
	w.Lock()
	defer w.Unlock()
	w.onStop = append(w.onStop, fn)
}

// StartMachine boots a machine, which joins Nomad after the usual delays.
func (w *World) StartMachine(desc Machine, cfg NodeConfig) *LiveMachine {
	m := w.addMachine(desc)
	join := func() {
		if !m.stopped {
			w.join(m, cfg, w.delays.Initialize)
		}
	}
	switch {
	case cfg.NeverJoin:
	case cfg.JoinAfter > 0:
		w.At(w.now.Add(cfg.JoinAfter), join)
	default:
		w.After(w.delays.Join, join)
	}
	return m
}

// StartJoinedMachine adds a machine that was there before the test began.
func (w *World) StartJoinedMachine(desc Machine, cfg NodeConfig) *LiveMachine {
	m := w.addMachine(desc)
	if !cfg.NeverJoin {
		w.join(m, cfg, 0)
	}
	return m
}

func (w *World) join(m *LiveMachine, cfg NodeConfig, initializeFor time.Duration) {
	if w.cluster == nil {
		w.Failf("machine %s has no Nomad to join: call fakenomad.In first", m.ID)
		return
	}
	m.node = w.cluster.Join(m.Machine, cfg, initializeFor)
	m.NodeID = m.node.ID()
}

func (w *World) addMachine(desc Machine) *LiveMachine {
	w.machinesStarted++
	desc.Started = w.now
	m := &LiveMachine{Machine: desc, order: w.machinesStarted}
	w.machines[m.ID] = m
	w.notify(w.onStart, m)
	return m
}

// KillMachine stops a machine because of something a client did, and fails the
// test if it held work. cause completes "killed by ...". Call it when the
// cloud commits to the removal, not when the machine leaves the listings.
func (w *World) KillMachine(m *LiveMachine, cause string) {
	if m != nil && !m.stopped && m.node != nil && m.node.Work() > 0 {
		w.Failf("machine %s (%s, group %s, node %s) was killed undrained by %s, with %d allocation(s) still running",
			m.Name, m.ID, m.Group, m.node.ID(), cause, m.node.Work())
	}
	w.LoseMachine(m)
}

// LoseMachine stops a machine through no fault of a client, as in a preemption.
func (w *World) LoseMachine(m *LiveMachine) {
	if m == nil || m.stopped {
		return
	}
	m.stopped = true
	delete(w.machines, m.ID)
	if m.node != nil {
		m.node.Disconnect()
	}
	w.notify(w.onStop, m)
}

func (w *World) notify(hooks []func(Machine), m *LiveMachine) {
	for _, hook := range hooks {
		s := m.snapshot()
		w.callbacks = append(w.callbacks, func() { hook(s) })
	}
}
