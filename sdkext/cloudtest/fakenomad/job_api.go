package fakenomad

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

const taskGroup = "main"

func (s *Nomad) listJobs(r *cloudtest.Request) cloudtest.Response {
	index := max(1, s.scheduler.jobsIndex)
	for _, j := range s.scheduler.jobs {
		index = max(index, j.summaryIndex)
	}
	// A blocked query watches only the summaries on its page, which are taken to be none.
	seen, _ := strconv.ParseUint(r.Query.Get("index"), 10, 64)
	if perPage(r) > 0 && s.w.Now().After(r.Arrived) && s.scheduler.jobsIndex <= seen {
		if blocked := s.query(r, seen, func() any { return nil }); !blocked.BlockUntil.IsZero() {
			return blocked
		}
	}
	return list(s, r, index, listing[*job]{
		items:  func() []*job { return slices.Clone(s.scheduler.jobs) },
		key:    func(j *job) (string, string) { return j.Namespace, j.ID },
		fields: map[string]func(*job) string{"Status": (*job).status},
		stub: func(j *job) any {
			return api.JobListStub{
				ID: j.ID, ParentID: j.parent(), Name: j.ID, Namespace: j.Namespace, Type: j.Type, Priority: 50, Stop: j.stopped,
				Status: j.status(), ModifyIndex: j.modifyIndex, JobModifyIndex: j.modifyIndex,
				JobSummary: j.wireSummary(),
			}
		},
	})
}

func (j *job) parent() string {
	if parent, _, child := strings.Cut(j.ID, "/"); child {
		return parent
	}
	return ""
}

func (j *job) wireSummary() *api.JobSummary {
	return &api.JobSummary{
		JobID: j.ID, Namespace: j.Namespace, ModifyIndex: j.summaryIndex,
		Summary: map[string]api.TaskGroupSummary{taskGroup: j.summary()},
	}
}

func (s *Nomad) onJob(id string, h func(*cloudtest.Request, *job) cloudtest.Response) cloudtest.Handler {
	return func(r *cloudtest.Request) cloudtest.Response {
		j := s.scheduler.byID[id]
		if j == nil || j.Namespace != cmp.Or(r.Query.Get("namespace"), api.DefaultNamespace) {
			return cloudtest.TextResponse(http.StatusNotFound, "job not found")
		}
		return h(r, j)
	}
}

func (s *Nomad) jobSummary(r *cloudtest.Request, j *job) cloudtest.Response {
	return s.query(r, max(j.summaryIndex, j.modifyIndex), func() any { return j.wireSummary() })
}

func (s *Nomad) jobInfo(r *cloudtest.Request, j *job) cloudtest.Response {
	resources := &api.Resources{CPU: &j.CPU, MemoryMB: &j.MemoryMB}
	if j.GPUs > 0 {
		resources.Devices = []*api.RequestedDevice{{Name: "nvidia/gpu", Count: new(uint64(j.GPUs))}}
	}
	group := &api.TaskGroup{
		Name: new(taskGroup), Count: &j.Count, EphemeralDisk: &api.EphemeralDisk{SizeMB: new(allocDiskMB)},
		Tasks: []*api.Task{{Name: "main", Driver: driver, Resources: resources}},
	}
	if j.Class != "" {
		group.Constraints = []*api.Constraint{api.NewConstraint("${node.class}", "=", j.Class)}
	}
	if j.CSIVolume != "" {
		group.Volumes = map[string]*api.VolumeRequest{"data": {Name: "data", Type: "csi", Source: j.CSIVolume}}
	}
	return s.query(r, j.modifyIndex, func() any {
		return &api.Job{
			ID: &j.ID, ParentID: new(j.parent()), Namespace: &j.Namespace, Type: &j.Type, Priority: new(50), Stop: &j.stopped,
			Datacenters: []string{cmp.Or(j.Datacenter, "*")}, NodePool: new(api.NodePoolDefault),
			TaskGroups: []*api.TaskGroup{group}, JobModifyIndex: &j.modifyIndex,
		}
	})
}

// listDeployments knows only those that have failed.
func (s *Nomad) listDeployments(r *cloudtest.Request) cloudtest.Response {
	return list(s, r, s.index, listing[*job]{
		items: func() []*job {
			return slices.DeleteFunc(slices.Clone(s.scheduler.jobs), func(j *job) bool { return !j.failed })
		},
		key:    func(j *job) (string, string) { return j.Namespace, j.ID },
		fields: map[string]func(*job) string{"Status": func(*job) string { return api.DeploymentStatusFailed }},
		stub: func(j *job) any {
			return api.Deployment{
				Namespace: j.Namespace, JobID: j.ID, JobSpecModifyIndex: j.modifyIndex,
				Status: api.DeploymentStatusFailed, StatusDescription: "Failed due to progress deadline",
				TaskGroups: map[string]*api.DeploymentState{taskGroup: {DesiredTotal: j.Count, PlacedAllocs: len(j.allocs)}},
			}
		},
	})
}

func (s *Nomad) listAllocations(r *cloudtest.Request) cloudtest.Response {
	return list(s, r, s.index, listing[*alloc]{
		items: func() (all []*alloc) {
			for _, a := range s.allocs {
				if !a.Hidden {
					all = append(all, a)
				}
			}
			return all
		},
		key: func(a *alloc) (string, string) { return a.job.Namespace, a.id },
		fields: map[string]func(*alloc) string{
			"JobID": func(a *alloc) string { return a.job.ID }, "ClientStatus": func(a *alloc) string { return a.client },
			"NodeID": func(a *alloc) string { return a.node.id },
		},
		stub: func(a *alloc) any { return a.stub(r.Query.Get("resources") == "true") },
	})
}

func (a *alloc) stub(resources bool) api.AllocationListStub {
	stub := api.AllocationListStub{
		ID: a.id, EvalID: a.id, Name: a.job.ID + ".main[0]", Namespace: a.job.Namespace, NodeID: a.node.id, NodeName: a.node.name,
		JobID: a.job.ID, JobType: a.Type, TaskGroup: taskGroup, DesiredStatus: a.desired, ClientStatus: a.client,
		CreateIndex: a.createIndex, ModifyIndex: a.modifyIndex,
	}
	if resources {
		task := &api.AllocatedTaskResources{
			Cpu: api.AllocatedCpuResources{CpuShares: int64(a.CPU)}, Memory: api.AllocatedMemoryResources{MemoryMB: int64(a.MemoryMB)},
		}
		if a.job.GPUs > 0 {
			task.Devices = []*api.AllocatedDeviceResource{{Vendor: "nvidia", Type: "gpu", Name: "T4", DeviceIDs: make([]string, a.job.GPUs)}}
		}
		stub.AllocatedResources = &api.AllocatedResources{
			Tasks: map[string]*api.AllocatedTaskResources{"main": task}, Shared: api.AllocatedSharedResources{DiskMB: allocDiskMB},
		}
	}
	return stub
}
