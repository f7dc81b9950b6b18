// Package fakenomad is the Nomad server of a [cloudtest.World].
package fakenomad

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// Service names Nomad in calls and faults.
const Service cloudtest.Service = "nomad"

// Nomad is the fake Nomad server. Its operations, for [cloudtest.Fault] and [cloudtest.Match], are
// "nodes.list", "node.info", "node.allocations", "node.drain",
// "node.eligibility", "node.purge", "allocation.info", "variables.list",
// "variable.get", "variable.put", "variable.delete", "acl" and "policies.list".
// Reads support blocking queries.
//
// A method given an unknown node reports an error to the World's Reporter.
type Nomad struct {
	w *cloudtest.World
	// index is the Raft index, which every change raises.
	index uint64
	// nodesIndex is the index of the last change to any node.
	nodesIndex uint64
	nodes      map[string]*node
	allocs     map[string]*alloc
	variables  map[variableKey]*api.Variable
	// variablesIndex is the index of the last change to any variable.
	variablesIndex uint64
}

// Node describes a Nomad node.
type Node struct {
	ID    string
	Name  string
	Class string
	// MachineID is empty for a node that belongs to no cloud.
	MachineID string
	// Status is "initializing", "ready" or "down".
	Status    string
	Eligible  bool
	Draining  bool
	LastDrain *api.DrainMetadata
	// Work counts the running allocations, apart from those of system jobs.
	Work int
}

// nodeGCThreshold is how long Nomad remembers a node that is down.
const nodeGCThreshold = 24 * time.Hour

type node struct {
	id, name, machineID string
	config              cloudtest.NodeConfig
	attributes          map[string]string
	status              string
	eligible            bool
	// dead means that the machine is gone, which Nomad may not know yet.
	dead      bool
	drain     *api.DrainStrategy
	lastDrain *api.DrainMetadata
	allocs    []*alloc
	events    []*api.NodeEvent

	createIndex, modifyIndex, allocsIndex uint64
}

type alloc struct {
	cloudtest.Alloc
	id                       string
	node                     *node
	desired, client          string
	createIndex, modifyIndex uint64
}

func (a *alloc) running() bool { return a.client == api.AllocClientStatusRunning }
func (a *alloc) system() bool  { return a.Type == api.JobTypeSystem }

// wanted reports whether the servers still mean the allocation to run.
func (a *alloc) wanted() bool { return a.running() && a.desired == api.AllocDesiredStatusRun }

func (n *node) work() int {
	count := 0
	for _, a := range n.allocs {
		if a.running() && !a.system() {
			count++
		}
	}
	return count
}

func (n *node) schedulable() bool { return n.status == api.NodeStatusReady && n.eligible }

func (n *node) snapshot() Node {
	s := Node{
		ID: n.id, Name: n.name, Class: n.config.Class, MachineID: n.machineID,
		Status: n.status, Eligible: n.eligible, Draining: n.drain != nil, Work: n.work(),
	}
	if n.lastDrain != nil {
		last := *n.lastDrain
		last.Meta = maps.Clone(last.Meta)
		s.LastDrain = &last
	}
	return s
}

func newNomad(w *cloudtest.World) *Nomad {
	return &Nomad{
		w: w, index: 1, nodesIndex: 1, variablesIndex: 1,
		nodes:     map[string]*node{},
		allocs:    map[string]*alloc{},
		variables: map[variableKey]*api.Variable{},
	}
}

// In returns the World's Nomad server, which the first call attaches.
func In(w *cloudtest.World) *Nomad { return cloudtest.Attach(w, newNomad) }

// ClientConfig returns the configuration of a client that reaches this server
// in memory.
func (s *Nomad) ClientConfig() *api.Config {
	return &api.Config{Address: "http://nomad.invalid", HttpClient: s.w.Client()}
}

// Nodes returns every node that has not been purged, oldest first.
func (s *Nomad) Nodes() []Node {
	s.w.Lock()
	defer s.w.Unlock()
	out := make([]Node, 0, len(s.nodes))
	for _, n := range s.nodesByAge() {
		out = append(out, n.snapshot())
	}
	return out
}

// Node returns one node, and whether Nomad knows it.
func (s *Nomad) Node(id string) (Node, bool) {
	s.w.Lock()
	defer s.w.Unlock()
	if n := s.nodes[id]; n != nil {
		return n.snapshot(), true
	}
	return Node{}, false
}

// Schedulable counts the ready, eligible nodes of a class, or of any class if
// it is empty.
func (s *Nomad) Schedulable(class string) int {
	s.w.Lock()
	defer s.w.Unlock()
	count := 0
	for _, n := range s.nodes {
		if n.schedulable() && (class == "" || class == n.config.Class) {
			count++
		}
	}
	return count
}

// AddNode registers a ready node that no fake cloud started, and returns its ID.
func (s *Nomad) AddNode(name string, cfg cloudtest.NodeConfig, attributes map[string]string) string {
	s.w.Lock()
	defer s.w.Unlock()
	return s.register(name, cfg, attributes, 0).id
}

// Place starts an allocation on a node, eligible or not, and returns its ID.
func (s *Nomad) Place(nodeID string, a cloudtest.Alloc) (allocID string) {
	s.withNode(nodeID, func(n *node) { allocID = s.place(n, a).id })
	return allocID
}

// FinishWork completes a node's allocations, apart from those of system jobs.
func (s *Nomad) FinishWork(nodeID string) {
	s.withNode(nodeID, func(n *node) {
		for _, a := range n.allocs {
			if !a.system() {
				s.end(a, api.AllocClientStatusComplete)
			}
		}
	})
}

// Drain starts or updates a drain, as an operator would.
func (s *Nomad) Drain(nodeID string, spec api.DrainSpec, meta map[string]string) {
	s.withNode(nodeID, func(n *node) { s.startDrain(n, spec, maps.Clone(meta)) })
}

// SetEligible cordons a node, or cancels any drain and makes it eligible, as
// an operator would.
func (s *Nomad) SetEligible(nodeID string, eligible bool) {
	s.withNode(nodeID, func(n *node) {
		if eligible {
			s.cancelDrain(n, nil)
		}
		s.markEligibility(n, eligible)
	})
}

// SetStatus sets a node's status and leaves its machine alone. A node that
// goes down loses its allocations.
func (s *Nomad) SetStatus(nodeID, status string) {
	s.withNode(nodeID, func(n *node) { s.setStatus(n, status) })
}

func (s *Nomad) withNode(id string, fn func(*node)) {
	s.w.Lock()
	defer s.w.Unlock()
	n := s.nodes[id]
	if n == nil {
		s.w.Failf("no Nomad node has the ID %q", id)
		return
	}
	fn(n)
}

func (s *Nomad) nodesByAge() []*node {
	return slices.SortedFunc(maps.Values(s.nodes), func(a, b *node) int {
		return cmp.Compare(a.createIndex, b.createIndex)
	})
}

func (s *Nomad) nextIndex() uint64 {
	s.index++
	s.w.Wake()
	return s.index
}

func (s *Nomad) touch(n *node) {
	n.modifyIndex = s.nextIndex()
	s.nodesIndex = n.modifyIndex
}

func (s *Nomad) touchAlloc(a *alloc) {
	a.modifyIndex = s.nextIndex()
	a.node.allocsIndex = a.modifyIndex
}

func (s *Nomad) register(name string, cfg cloudtest.NodeConfig, attributes map[string]string, initializeFor time.Duration) *node {
	cfg.Datacenter, cfg.Pool = cmp.Or(cfg.Datacenter, "dc1"), cmp.Or(cfg.Pool, "default")
	cfg.CPU, cfg.MemoryMB = cmp.Or(cfg.CPU, 4000), cmp.Or(cfg.MemoryMB, 8192)
	if cfg.Idle {
		cfg.Work = nil
	} else if cfg.Work == nil {
		cfg.Work = []cloudtest.Alloc{{}}
	}
	n := &node{
		id: s.w.UUID(), name: name, config: cfg, status: api.NodeStatusInit, eligible: true,
		attributes: map[string]string{"kernel.name": "linux", "os.name": "debian", "unique.hostname": name},
	}
	maps.Copy(n.attributes, attributes)
	s.touch(n)
	n.createIndex, n.allocsIndex = n.modifyIndex, n.modifyIndex
	s.nodes[n.id] = n

	becomeReady := func() {
		if !n.dead && n.status == api.NodeStatusInit {
			s.setStatus(n, api.NodeStatusReady)
		}
	}
	if initializeFor == 0 {
		becomeReady()
	} else {
		s.w.After(initializeFor, becomeReady)
	}
	return n
}

// disconnect stops a node's heartbeats. Until Nomad notices, the node and its
// allocations look as they did.
func (s *Nomad) disconnect(n *node) {
	n.dead = true
	s.w.After(s.w.Delays().NodeDown, func() {
		if s.nodes[n.id] == n {
			s.setStatus(n, api.NodeStatusDown)
			s.w.At(s.w.Now().Add(nodeGCThreshold), func() { s.purge(n) })
		}
	})
}

func (s *Nomad) setStatus(n *node, status string) {
	n.status = status
	s.touch(n)
	if status == api.NodeStatusDown {
		for _, a := range n.allocs {
			s.end(a, api.AllocClientStatusLost)
		}
	}
	s.schedule(n)
}

func (s *Nomad) setEligible(n *node, eligible bool) {
	n.eligible = eligible
	s.touch(n)
	s.schedule(n)
}

func (s *Nomad) purge(n *node) {
	if s.nodes[n.id] != n {
		return
	}
	delete(s.nodes, n.id)
	for _, a := range n.allocs {
		delete(s.allocs, a.id)
	}
	s.touch(n)
}

// schedule gives a node whichever part of its configured work it lacks.
func (s *Nomad) schedule(n *node) {
	if n.dead || !n.schedulable() {
		return
	}
	placed := map[cloudtest.Alloc]int{}
	for _, a := range n.allocs {
		if a.wanted() {
			placed[a.Alloc]++
		}
	}
	for _, spec := range n.config.Work {
		spec = withDefaults(spec)
		if placed[spec]--; placed[spec] < 0 {
			s.place(n, spec)
		}
	}
}

func withDefaults(a cloudtest.Alloc) cloudtest.Alloc {
	a.Type = cmp.Or(a.Type, api.JobTypeService)
	a.CPU, a.MemoryMB = cmp.Or(a.CPU, 1000), cmp.Or(a.MemoryMB, 1024)
	return a
}

func (s *Nomad) place(n *node, spec cloudtest.Alloc) *alloc {
	a := &alloc{
		Alloc: withDefaults(spec), id: s.w.UUID(), node: n,
		desired: api.AllocDesiredStatusRun, client: api.AllocClientStatusRunning,
	}
	s.touchAlloc(a)
	a.createIndex = a.modifyIndex
	n.allocs = append(n.allocs, a)
	s.allocs[a.id] = a
	if a.RunFor > 0 {
		s.w.At(s.w.Now().Add(a.RunFor), func() { s.exit(a) })
	}
	return a
}

// exit completes an allocation, unless its client is no longer there to say so.
func (s *Nomad) exit(a *alloc) {
	if !a.node.dead {
		s.end(a, api.AllocClientStatusComplete)
	}
}

func (s *Nomad) end(a *alloc, clientStatus string) {
	if !a.running() {
		return
	}
	a.client = clientStatus
	if clientStatus == api.AllocClientStatusLost {
		a.desired = api.AllocDesiredStatusStop
	}
	s.touchAlloc(a)
	s.completeDrainIfDone(a.node)
}
