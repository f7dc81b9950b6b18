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
// "node.eligibility", "node.purge", "allocation.info", "allocations.list",
// "jobs.list", "job.info", "job.summary", "deployments.list", "evaluations.list", "variables.list",
// "variable.get", "variable.put", "variable.delete", "acl", "members" and "policies.list".
// Reads support blocking queries.
//
// It keeps what really runs on a machine apart from what the servers believe,
// and judges the machine's end by the former.
//
// A method given an unknown node reports an error to the World's Reporter.
type Nomad struct {
	w *cloudtest.World
	// index is the Raft index, which every change raises.
	index uint64
	// nodesIndex is the index of the last change to any node.
	nodesIndex uint64
	nodes      map[string]*node
	// forgotten are the purged nodes whose clients may come back.
	forgotten map[string]*node
	allocs    map[string]*alloc
	variables map[variableKey]*api.Variable
	// variablesIndex is the index of the last change to any variable.
	variablesIndex uint64

	scheduler scheduler

	version      Version
	hosts        int
	evaluations  []*api.Evaluation
	stoppedBatch []StoppedBatch
}

// Version is a release of Nomad whose behaviour the fake knows.
type Version string

// The versions.
const (
	// Version16 keeps the allocations of a purged job, and reruns batch work that a drain stops.
	Version16 Version = "1.6.3"
	// Version111, the default, does neither.
	Version111 Version = "1.11.3"
)

// SetVersion makes the server behave as that release from now on.
func (s *Nomad) SetVersion(v Version) {
	s.w.Lock()
	defer s.w.Unlock()
	s.version = v
}

// Node describes a Nomad node.
type Node struct {
	ID    string
	Name  string
	Class string
	// MachineID is empty for a node that belongs to no cloud.
	MachineID string
	// Status is "initializing", "ready", "disconnected" or "down".
	Status    string
	Eligible  bool
	Draining  bool
	LastDrain *api.DrainMetadata
	// Work counts the allocations that really run, whatever the servers
	// believe, apart from those of system jobs.
	Work int
}

type node struct {
	id, name   string
	host       *host
	config     cloudtest.NodeConfig
	attributes map[string]string
	status     string
	eligible   bool
	// dead means that the client and its tasks are gone, and cutOff that they
	// run on but cannot reach the servers. Nomad may not know either yet.
	dead, cutOff bool
	// outages numbers the times that heartbeats stopped or resumed.
	outages int
	drain   *api.DrainStrategy
	// drainUnwatched is set while Nomad overlooks the drain, until its deadline or an update.
	drainUnwatched bool
	lastDrain      *api.DrainMetadata
	allocs         []*alloc
	events         []*api.NodeEvent

	createIndex, modifyIndex, allocsIndex uint64
}

func (n *node) schedulable() bool { return n.status == api.NodeStatusReady && n.eligible }

func (n *node) snapshot() Node {
	s := Node{
		ID: n.id, Name: n.name, Class: n.config.Class, MachineID: n.host.machineID,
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
		w: w, index: 1, nodesIndex: 1, variablesIndex: 1, version: Version111,
		forgotten: map[string]*node{},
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
	return s.register(s.newHost(""), name, cfg, attributes, 0).id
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

func (s *Nomad) register(h *host, name string, cfg cloudtest.NodeConfig, attributes map[string]string, initializeFor time.Duration) *node {
	cfg.Datacenter, cfg.Pool = cmp.Or(cfg.Datacenter, "dc1"), cmp.Or(cfg.Pool, "default")
	cfg.CPU, cfg.MemoryMB = cmp.Or(cfg.CPU, 4000), cmp.Or(cfg.MemoryMB, 8192)
	if cfg.Idle || cfg.BrokenDriver {
		cfg.Work = nil
	} else if cfg.Work == nil {
		cfg.Work = []cloudtest.Alloc{{}}
	}
	n := &node{
		id: s.w.UUID(), name: name, host: h, config: cfg, status: api.NodeStatusInit, eligible: true,
		attributes: map[string]string{"kernel.name": "linux", "os.name": "debian", "unique.hostname": name},
	}
	maps.Copy(n.attributes, cfg.Attributes)
	maps.Copy(n.attributes, attributes)
	s.addEvent(n, "Cluster", "Node registered")
	s.touch(n)
	n.createIndex, n.allocsIndex = n.modifyIndex, n.modifyIndex
	s.nodes[n.id], h.nodes = n, append(h.nodes, n)

	becomeReady := func() {
		if n.heard() && n.status == api.NodeStatusInit {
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
	if !n.dead {
		s.forgotten[n.id] = n
	}
	for _, a := range n.allocs {
		s.deleteAlloc(a)
	}
	s.touch(n)
}
