package fakenomad

import (
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// scheduler places submitted jobs. It shares no code with the APM's fit, which
// it is there to judge.
type scheduler struct {
	// jobs are oldest first.
	jobs []*job
	byID map[string]*job
	// jobsIndex is the index of the last change to a job, apart from its summary.
	jobsIndex uint64
	// active is set once a job has been submitted, and pending while an evaluation is due.
	active, pending bool
}

func (c *scheduler) add(j *job) *job {
	if c.byID == nil {
		c.byID = map[string]*job{}
	}
	c.jobs, c.byID[j.ID] = append(c.jobs, j), j
	return j
}

// evaluateSoon lets the change in hand finish first.
func (s *Nomad) evaluateSoon() {
	if c := &s.scheduler; c.active && !c.pending {
		c.pending = true
		s.w.At(s.w.Now(), s.evaluate)
	}
}

func (s *Nomad) evaluate() {
	s.scheduler.pending = false
	nodes := slices.DeleteFunc(s.nodesByAge(), func(n *node) bool { return !n.schedulable() })
	for _, system := range []bool{true, false} {
		for _, j := range s.scheduler.jobs {
			switch {
			case j.standIn || system != (j.Type == api.JobTypeSystem):
			case j.stopped || j.failed:
				s.setQueued(j, 0)
			case system:
				s.setQueued(j, s.placeEverywhere(j, nodes))
			default:
				s.setQueued(j, s.placeMissing(j, nodes))
				s.migrateOne(j)
			}
		}
	}
}

func (s *Nomad) setQueued(j *job, queued int) {
	if j.queued != queued {
		j.queued, j.summaryIndex = queued, s.nextIndex()
	}
}

// placeEverywhere leaves one queued for each node that has no room.
func (s *Nomad) placeEverywhere(j *job, nodes []*node) (queued int) {
	for _, n := range nodes {
		switch {
		case !j.mayRunOn(n) || slices.ContainsFunc(n.allocs, func(a *alloc) bool { return a.job == j && a.wanted() }):
		case j.fullnessOf(n) > 0:
			s.placeFor(j, n, j.alloc())
		default:
			queued++
		}
	}
	return queued
}

// placeMissing fills the fullest node that has room, as Nomad's bin packing does.
func (s *Nomad) placeMissing(j *job, nodes []*node) (queued int) {
	missing := j.Count
	for _, a := range j.allocs {
		rerun := a.client == api.AllocClientStatusLost || a.desired != api.AllocDesiredStatusRun && s.version == Version16
		if a.wanted() || a.batch() && !rerun {
			missing--
		}
	}
	for ; missing > 0; missing-- {
		var best *node
		fullest := 0.0
		for _, n := range nodes {
			if fullness := j.fullnessOf(n); fullness > fullest && j.mayRunOn(n) {
				best, fullest = n, fullness
			}
		}
		if best == nil {
			return missing
		}
		s.placeFor(j, best, j.alloc())
		if !j.progressAt.IsZero() {
			s.noteProgress(j)
		}
	}
	j.progressAt = time.Time{}
	return 0
}

func (j *job) alloc() cloudtest.Alloc {
	return cloudtest.Alloc{Type: j.Type, CPU: j.CPU, MemoryMB: j.MemoryMB, RunFor: j.RunFor, StartAfter: j.StartAfter}
}

func (j *job) mayRunOn(n *node) bool {
	return j.CSIVolume == "" && !n.config.BrokenDriver && (j.Class == "" || j.Class == n.config.Class) &&
		(j.Datacenter == "" || j.Datacenter == n.config.Datacenter) && n.config.Pool == api.NodePoolDefault
}

// fullnessOf scores a node as it would be with one more allocation. It is 0 if there is no room.
func (j *job) fullnessOf(n *node) float64 {
	cpu, memory, gpus := j.CPU, j.MemoryMB, j.GPUs
	for _, a := range n.allocs {
		if a.current() {
			cpu, memory, gpus = cpu+a.CPU, memory+a.MemoryMB, gpus+a.job.GPUs
		}
	}
	if cpu > n.config.CPU || memory > n.config.MemoryMB || gpus > n.config.GPUs {
		return 0
	}
	return float64(cpu)/float64(n.config.CPU) + float64(memory)/float64(n.config.MemoryMB)
}

// migrateOne moves a service off draining nodes one allocation at a time, and
// no further while the last has found no node.
func (s *Nomad) migrateOne(j *job) {
	if j.Type != api.JobTypeService || j.queued > 0 || s.w.Now().Before(j.migrateAt) {
		return
	}
	if i := slices.IndexFunc(j.allocs, func(a *alloc) bool { return a.wanted() && a.node.drain != nil }); i >= 0 {
		s.evict(j.allocs[i])
		s.completeDrainIfDone(j.allocs[i].node)
		j.migrateAt = s.w.Now().Add(s.w.Delays().Drain)
		s.w.At(j.migrateAt, s.evaluateSoon)
	}
}

// evict is a drain's stop.
func (s *Nomad) evict(a *alloc) {
	if !a.system() {
		a.job.evicted++
	}
	s.stop(a)
	s.evaluateSoon()
}

func (s *Nomad) noteProgress(j *job) {
	at := s.w.Now()
	j.progressAt = at
	s.w.At(at.Add(j.ProgressDeadline), func() {
		if j.progressAt.Equal(at) && !j.stopped {
			j.failed, j.progressAt = true, time.Time{}
			s.evaluateSoon()
		}
	})
}
