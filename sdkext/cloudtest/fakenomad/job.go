package fakenomad

import (
	"cmp"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

const (
	// driver is the one that every node has and every job uses.
	driver = "docker"
	// diskMB is more than a node's allocations ever take, at allocDiskMB each.
	diskMB      = 100_000
	allocDiskMB = 300
)

// Job is a job with one task group, which the fake places wherever there is
// room. Give its nodes NodeConfig.Idle, or they bring work of their own.
type Job struct {
	// ID has a slash after the parent's for a dispatched or periodic job. It must
	// differ from those of other namespaces.
	ID string
	// Namespace defaults to "default", and Type to "batch".
	Namespace, Type string
	// Count defaults to 1. A system job has one on each node.
	Count int
	// CPU in MHz and MemoryMB default to 1000 and 1024.
	CPU, MemoryMB, GPUs int
	// Class and Datacenter, if set, are the only ones on which it runs.
	Class, Datacenter string
	// RunFor ends each allocation by itself after this long. Zero means never.
	RunFor time.Duration
	// StartAfter is how long each allocation stays pending.
	StartAfter time.Duration
	// ProgressDeadline is how long a new service waits for its next placement
	// before it stops asking. Zero means for ever.
	ProgressDeadline time.Duration
	// CSIVolume names a volume that does not exist, so that no node takes the job.
	CSIVolume string
}

// JobStatus counts a job's allocations.
type JobStatus struct {
	Queued, Running, Complete int
	// Evicted counts those that a drain has stopped.
	Evicted int
}

type job struct {
	Job
	// standIn is set for the job of the allocations that a test or a NodeConfig
	// puts on nodes itself. The scheduler leaves it alone.
	standIn bool
	stopped bool
	allocs  []*alloc
	queued  int
	evicted int
	// progressAt is the last placement of a deployment under way, and otherwise zero.
	progressAt time.Time
	// failed is set once the deployment has missed its deadline.
	failed bool
	// migrateAt is when the next allocation may leave a draining node.
	migrateAt time.Time

	modifyIndex, summaryIndex uint64
}

// Submit registers a job, or updates the one with its ID in place.
func (s *Nomad) Submit(spec Job) {
	s.w.Lock()
	defer s.w.Unlock()
	spec.Namespace, spec.Type = cmp.Or(spec.Namespace, api.DefaultNamespace), cmp.Or(spec.Type, api.JobTypeBatch)
	spec.Count, spec.CPU, spec.MemoryMB = cmp.Or(spec.Count, 1), cmp.Or(spec.CPU, 1000), cmp.Or(spec.MemoryMB, 1024)
	j := s.scheduler.byID[spec.ID]
	if j == nil {
		j = s.scheduler.add(&job{Job: spec})
	}
	j.Job, j.stopped, j.failed, j.modifyIndex = spec, false, false, s.nextIndex()
	s.scheduler.jobsIndex, s.scheduler.active = j.modifyIndex, true
	if spec.Type == api.JobTypeService && spec.ProgressDeadline > 0 {
		s.noteProgress(j)
	}
	s.evaluateSoon()
}

// StopJob is "nomad job stop".
func (s *Nomad) StopJob(id string) {
	s.withJob(id, func(j *job) {
		j.stopped, j.modifyIndex = true, s.nextIndex()
		s.scheduler.jobsIndex = j.modifyIndex
		for _, a := range j.allocs {
			if a.wanted() {
				s.stop(a)
				s.completeDrainIfDone(a.node)
			}
		}
		s.evaluateSoon()
	})
}

// JobStatus says how far a job has come.
func (s *Nomad) JobStatus(id string) (status JobStatus) {
	s.withJob(id, func(j *job) {
		summary := j.summary()
		status = JobStatus{Queued: summary.Queued, Running: summary.Running + summary.Unknown, Complete: summary.Complete, Evicted: j.evicted}
	})
	return status
}

func (s *Nomad) withJob(id string, fn func(*job)) {
	s.w.Lock()
	defer s.w.Unlock()
	if j := s.scheduler.byID[id]; j != nil {
		fn(j)
	} else {
		s.w.Failf("no Nomad job has the ID %q", id)
	}
}

// standIn gives the job of an allocation that was not submitted as one.
func (s *Nomad) standIn(a cloudtest.Alloc) *job {
	id := cmp.Or(a.Job, a.Type)
	j := s.scheduler.byID[id]
	if j == nil {
		j = s.scheduler.add(&job{standIn: true, modifyIndex: s.index, Job: Job{
			ID: id, Namespace: api.DefaultNamespace, Type: a.Type, CPU: a.CPU, MemoryMB: a.MemoryMB,
		}})
	}
	if len(j.allocs) == cap(j.allocs) {
		j.allocs = slices.DeleteFunc(j.allocs, func(a *alloc) bool { return a.deleted }) // Long tests place very many.
	}
	return j
}

func (j *job) summary() api.TaskGroupSummary {
	summary := api.TaskGroupSummary{Queued: j.queued}
	for _, a := range j.allocs {
		switch a.client {
		case api.AllocClientStatusComplete:
			summary.Complete++
		case api.AllocClientStatusLost:
			summary.Lost++
		case api.AllocClientStatusUnknown:
			summary.Unknown++
		case api.AllocClientStatusPending:
			if a.current() {
				summary.Starting++
			}
		default:
			if a.current() {
				summary.Running++
			}
		}
	}
	return summary
}

func (j *job) status() string {
	switch {
	case j.stopped:
		return "dead"
	case j.standIn || j.Type == api.JobTypeSystem || slices.ContainsFunc(j.allocs, (*alloc).current):
		return "running"
	case j.queued > 0 || j.Type == api.JobTypeService:
		return "pending"
	default:
		return "dead"
	}
}
