package fakenomad

import (
	"cmp"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

type alloc struct {
	cloudtest.Alloc
	id   string
	node *node
	job  *job
	// alive is the truth: its tasks run. signalled is set once they are stopping.
	alive, signalled bool

	// The rest is what the servers believe.
	desired, client          string
	deleted                  bool
	createIndex, modifyIndex uint64
}

func (a *alloc) system() bool { return a.Type == api.JobTypeSystem }
func (a *alloc) batch() bool  { return a.Type == api.JobTypeBatch || a.Type == api.JobTypeSysbatch }

// current reports whether the servers have yet to see the allocation's end.
func (a *alloc) current() bool {
	return !a.deleted && a.client != api.AllocClientStatusComplete && a.client != api.AllocClientStatusLost
}

// wanted reports whether the servers still mean the allocation to run.
func (a *alloc) wanted() bool { return a.current() && a.desired == api.AllocDesiredStatusRun }

func (n *node) work() int {
	count := 0
	for _, a := range n.allocs {
		if a.alive && !a.system() {
			count++
		}
	}
	return count
}

// Place starts an allocation on a node, eligible or not, and returns its ID.
func (s *Nomad) Place(nodeID string, a cloudtest.Alloc) (allocID string) {
	s.withNode(nodeID, func(n *node) { allocID = s.place(n, a).id })
	return allocID
}

// FinishWork ends a node's allocations, apart from those of system jobs.
func (s *Nomad) FinishWork(nodeID string) {
	s.withNode(nodeID, func(n *node) {
		for _, a := range n.allocs {
			if !a.system() {
				s.exit(a)
			}
		}
	})
}

// PurgeJobs is "nomad job stop -purge" of every job on a node but system jobs.
// Their tasks take their time to stop. Version111 deletes the allocations at
// once. Version16 keeps them, and does not notice that a drain has nothing left.
func (s *Nomad) PurgeJobs(nodeID string) {
	s.withNode(nodeID, func(n *node) {
		s.evaluations = append(s.evaluations, &api.Evaluation{
			ID: s.w.UUID(), Namespace: api.DefaultNamespace, TriggeredBy: "job-deregister", Status: api.EvalStatusComplete,
			CreateIndex: s.nextIndex(), CreateTime: s.w.Now().UnixNano(),
		})
		for _, a := range n.allocs {
			if a.system() {
				continue
			}
			if a.wanted() {
				s.stop(a)
			}
			if s.version != Version16 {
				s.deleteAlloc(a)
			}
		}
		if s.version == Version16 {
			n.drainUnwatched = n.drain != nil
		}
		s.completeDrainIfDone(n)
	})
}

// schedule gives a node whichever part of its configured work it lacks.
func (s *Nomad) schedule(n *node) {
	if !n.heard() || !n.schedulable() {
		return
	}
	s.evaluateSoon()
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
	return s.placeFor(s.standIn(withDefaults(spec)), n, spec)
}

func (s *Nomad) placeFor(j *job, n *node, spec cloudtest.Alloc) *alloc {
	a := &alloc{
		Alloc: withDefaults(spec), id: s.w.UUID(), node: n, job: j, alive: !n.dead,
		desired: api.AllocDesiredStatusRun, client: api.AllocClientStatusRunning,
	}
	s.touchAlloc(a)
	a.createIndex, s.nodesIndex = a.modifyIndex, a.modifyIndex
	n.allocs = append(n.allocs, a)
	s.allocs[a.id] = a
	j.allocs, j.summaryIndex = append(j.allocs, a), a.modifyIndex
	if a.StartAfter > 0 {
		a.client = api.AllocClientStatusPending
		s.w.At(s.w.Now().Add(a.StartAfter), func() {
			if a.client == api.AllocClientStatusPending && !a.deleted && n.heard() {
				s.setClientStatus(a, api.AllocClientStatusRunning)
			}
		})
	}
	if a.RunFor > 0 {
		s.w.At(s.w.Now().Add(a.RunFor), func() { s.exit(a) })
	}
	return a
}

// stop is the servers' decision, which a client acts on once it hears of it.
func (s *Nomad) stop(a *alloc) {
	a.desired = api.AllocDesiredStatusStop
	s.touchAlloc(a)
	if a.node.heard() {
		s.signal(a)
	}
}

func (s *Nomad) signal(a *alloc) {
	switch {
	case a.signalled || a.NeverStops:
	case a.KillTimeout > 0:
		s.w.At(s.w.Now().Add(a.KillTimeout), func() { s.exit(a) })
	default:
		s.w.After(s.w.Delays().AllocStop, func() { s.exit(a) })
	}
	a.signalled = true
}

func (s *Nomad) exit(a *alloc) {
	a.alive = false
	if a.node.heard() {
		s.report(a)
	}
}

// report is the client's word that the tasks have ended.
func (s *Nomad) report(a *alloc) {
	if !a.deleted && a.client != api.AllocClientStatusComplete {
		s.setClientStatus(a, api.AllocClientStatusComplete)
		s.completeDrainIfDone(a.node)
	}
}

// setClientStatus moves the index of the list of nodes, and not the node's own.
func (s *Nomad) setClientStatus(a *alloc, status string) {
	a.client = status
	s.touchAlloc(a)
	s.nodesIndex, a.job.summaryIndex = a.modifyIndex, a.modifyIndex
	s.evaluateSoon()
}

func (s *Nomad) deleteAlloc(a *alloc) {
	a.deleted = true
	delete(s.allocs, a.id)
	s.touchAlloc(a)
	a.job.summaryIndex = a.modifyIndex
	s.evaluateSoon()
}

func (s *Nomad) touchAlloc(a *alloc) {
	a.modifyIndex = s.nextIndex()
	a.node.allocsIndex = a.modifyIndex
}
