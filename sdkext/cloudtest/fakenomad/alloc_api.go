package fakenomad

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

const defaultKillTimeout = 5 * time.Second

// nodeAllocations gives an empty list for an unknown node, as Nomad does.
func (s *Nomad) nodeAllocations(r *cloudtest.Request, id string) cloudtest.Response {
	n := cmp.Or(s.nodes[id], &node{allocsIndex: s.nodesIndex})
	return s.query(r, n.allocsIndex, func() any {
		out := make([]wireAlloc, 0, len(n.allocs))
		for _, a := range n.allocs {
			if !a.deleted && !a.Hidden {
				out = append(out, s.wire(a))
			}
		}
		return out
	})
}

func (s *Nomad) allocationInfo(r *cloudtest.Request, id string) cloudtest.Response {
	a := s.allocs[id]
	if a == nil {
		return cloudtest.TextResponse(http.StatusNotFound, "alloc not found")
	}
	return s.query(r, a.modifyIndex, func() any { return s.wire(a) })
}

// listEvaluations knows only those of purged jobs, so it ignores a filter.
func (s *Nomad) listEvaluations(r *cloudtest.Request) cloudtest.Response {
	return s.query(r, s.index, func() any {
		out := append([]*api.Evaluation{}, s.evaluations...)
		if r.Query.Get("reverse") == "true" {
			slices.Reverse(out)
		}
		if perPage, _ := strconv.Atoi(r.Query.Get("per_page")); perPage > 0 {
			out = out[:min(perPage, len(out))]
		}
		return out
	})
}

// wireAlloc is the part of an allocation that autoscalers read. The whole of
// api.Allocation would be several times dearer to encode and decode.
type wireAlloc struct {
	ID, Namespace, Name, NodeID, JobID, TaskGroup string
	Job                                           wireJob
	Resources                                     struct{ CPU, MemoryMB int }
	AllocatedResources                            struct{ Tasks map[string]wireTaskResources }
	DesiredStatus, ClientStatus                   string
	CreateIndex, ModifyIndex                      uint64
}

type wireJob struct {
	ID, Type   string
	TaskGroups []wireGroup
}

type wireGroup struct {
	Name  string
	Tasks []wireTask
}

type wireTask struct {
	Name        string
	KillTimeout time.Duration
}

type wireTaskResources struct {
	CPU struct {
		Shares int `json:"CpuShares"`
	} `json:"Cpu"`
	Memory struct{ MemoryMB int }
}

func (s *Nomad) wire(a *alloc) wireAlloc {
	delays := s.w.Delays()
	slowestStop := time.Duration(float64(delays.AllocStop) * (1 + delays.Jitter))
	group := wireGroup{"main", []wireTask{{"main", cmp.Or(a.KillTimeout, max(defaultKillTimeout, slowestStop))}}}
	out := wireAlloc{
		ID: a.id, Namespace: a.job.Namespace, Name: a.job.ID + ".main[0]", NodeID: a.node.id,
		JobID: a.job.ID, Job: wireJob{a.job.ID, a.Type, []wireGroup{group}}, TaskGroup: group.Name,
		DesiredStatus: a.desired, ClientStatus: a.client, CreateIndex: a.createIndex, ModifyIndex: a.modifyIndex,
	}
	out.Resources.CPU, out.Resources.MemoryMB = a.CPU, a.MemoryMB
	var task wireTaskResources
	task.CPU.Shares, task.Memory.MemoryMB = a.CPU, a.MemoryMB
	out.AllocatedResources.Tasks = map[string]wireTaskResources{"main": task}
	return out
}
