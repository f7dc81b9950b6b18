package fakenomad

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

const defaultBlockingWait = 5 * time.Minute

// Serves claims the paths under /v1/.
func (s *Nomad) Serves(r *cloudtest.Request) bool { return strings.HasPrefix(r.Path, "/v1/") }

// Route implements [cloudtest.Fake].
func (s *Nomad) Route(r *cloudtest.Request) (cloudtest.Call, cloudtest.Handler) {
	kind, rest, _ := strings.Cut(strings.TrimPrefix(r.Path, "/v1/"), "/")
	id, action, _ := strings.Cut(rest, "/")
	read := r.Method == http.MethodGet
	put := r.Method == http.MethodPut || r.Method == http.MethodPost
	call := func(op, resource string) cloudtest.Call {
		return cloudtest.Call{Service: Service, Op: op, Resource: resource, Write: !read}
	}
	switch {
	case read && kind == "nodes":
		return call("nodes.list", ""), s.listNodes
	case read && kind == "node" && action == "":
		return call("node.info", id), s.onNode(id, http.StatusNotFound, s.nodeInfo)
	case read && kind == "node" && action == "allocations":
		return call("node.allocations", id), func(r *cloudtest.Request) cloudtest.Response { return s.nodeAllocations(r, id) }
	case put && kind == "node" && action == "drain":
		return call("node.drain", id), s.onNode(id, http.StatusInternalServerError, s.updateDrain)
	case put && kind == "node" && action == "eligibility":
		return call("node.eligibility", id), s.onNode(id, http.StatusInternalServerError, s.updateEligibility)
	case put && kind == "node" && action == "purge":
		return call("node.purge", id), s.onNode(id, http.StatusInternalServerError, s.purgeNode)
	case read && kind == "allocation" && action == "":
		return call("allocation.info", id), func(r *cloudtest.Request) cloudtest.Response { return s.allocationInfo(r, id) }
	case read && kind == "allocations":
		return call("allocations.list", ""), s.listAllocations
	case read && kind == "jobs":
		return call("jobs.list", ""), s.listJobs
	case read && kind == "job" && strings.HasSuffix(rest, "/summary"):
		id = strings.TrimSuffix(rest, "/summary")
		return call("job.summary", id), s.onJob(id, s.jobSummary)
	case read && kind == "job":
		return call("job.info", rest), s.onJob(rest, s.jobInfo)
	case read && kind == "deployments":
		return call("deployments.list", ""), s.listDeployments
	case read && kind == "evaluations":
		return call("evaluations.list", ""), s.listEvaluations
	case read && kind == "vars":
		return call("variables.list", ""), s.listVariables
	case read && kind == "var":
		return call("variable.get", rest), onVariable(rest, s.getVariable)
	case put && kind == "var":
		return call("variable.put", rest), onVariable(rest, s.putVariable)
	case r.Method == http.MethodDelete && kind == "var":
		return call("variable.delete", rest), onVariable(rest, s.deleteVariable)
	case read && kind == "acl":
		return call("acl", rest), func(*cloudtest.Request) cloudtest.Response {
			return cloudtest.TextResponse(http.StatusBadRequest, "ACL support disabled")
		}
	case read && kind == "agent" && rest == "members":
		return call("members", ""), func(*cloudtest.Request) cloudtest.Response {
			server := &api.AgentMember{Name: "server.global", Status: "alive", Tags: map[string]string{"build": string(s.version), "region": "global"}}
			return cloudtest.JSONResponse(http.StatusOK, api.ServerMembers{ServerRegion: "global", Members: []*api.AgentMember{server}})
		}
	case read && kind == "scaling" && rest == "policies":
		return call("policies.list", ""), func(r *cloudtest.Request) cloudtest.Response {
			return s.query(r, 1, func() any { return []struct{}{} })
		}
	}
	return call("unknown", r.Path), func(*cloudtest.Request) cloudtest.Response {
		return cloudtest.TextResponse(http.StatusNotFound, "Invalid URL")
	}
}

// Failure implements [cloudtest.Fake].
func (s *Nomad) Failure(_ cloudtest.Call, status int, _, message string) cloudtest.Response {
	usual := map[int]string{
		http.StatusForbidden:           "Permission denied",
		http.StatusInternalServerError: "No cluster leader",
		http.StatusTooManyRequests:     "Your IP is issuing too many concurrent connections, please rate limit your calls",
	}
	return cloudtest.TextResponse(status, "%s", cmp.Or(message, usual[status], http.StatusText(status)))
}

// query answers a read of something last changed at index, or blocks it.
func (s *Nomad) query(r *cloudtest.Request, index uint64, result func() any) cloudtest.Response {
	if seen, _ := strconv.ParseUint(r.Query.Get("index"), 10, 64); seen >= index {
		wait, _ := time.ParseDuration(r.Query.Get("wait"))
		if until := r.Arrived.Add(cmp.Or(wait, defaultBlockingWait)); s.w.Now().Before(until) {
			return cloudtest.Response{BlockUntil: until}
		}
	}
	return withIndex(cloudtest.JSONResponse(http.StatusOK, result()), index)
}

func withIndex(resp cloudtest.Response, index uint64) cloudtest.Response {
	resp.Header.Set("X-Nomad-Index", strconv.FormatUint(index, 10))
	resp.Header.Set("X-Nomad-LastContact", "0")
	resp.Header.Set("X-Nomad-KnownLeader", "true")
	return resp
}

// onNode looks the node up first. Nomad answers a read of a missing node with
// 404 but a write with 500.
func (s *Nomad) onNode(id string, statusIfMissing int, h func(*cloudtest.Request, *node) cloudtest.Response) cloudtest.Handler {
	return func(r *cloudtest.Request) cloudtest.Response {
		n := s.nodes[id]
		if n == nil {
			return cloudtest.TextResponse(statusIfMissing, "node not found")
		}
		return h(r, n)
	}
}

func (s *Nomad) listNodes(r *cloudtest.Request) cloudtest.Response {
	resources, prefix := r.Query.Get("resources") == "true", r.Query.Get("prefix")
	return s.query(r, s.nodesIndex, func() any {
		stubs := make([]*api.NodeListStub, 0, len(s.nodes))
		for _, n := range s.nodesByAge() {
			if !strings.HasPrefix(n.id, prefix) {
				continue
			}
			stub := &api.NodeListStub{
				ID: n.id, Name: n.name, Address: n.host.address, Version: string(s.version),
				Datacenter: n.config.Datacenter, NodeClass: n.config.Class, NodePool: n.config.Pool,
				Status: n.status, SchedulingEligibility: eligibility(n.eligible),
				Drain: n.drain != nil, LastDrain: n.lastDrain, Drivers: n.drivers(),
				CreateIndex: n.createIndex, ModifyIndex: n.modifyIndex,
			}
			if resources {
				stub.NodeResources, stub.ReservedResources = n.resources(), &api.NodeReservedResources{}
			}
			if stubs = append(stubs, stub); len(stubs) == perPage(r) {
				break
			}
		}
		return stubs
	})
}

func (s *Nomad) nodeInfo(r *cloudtest.Request, n *node) cloudtest.Response {
	return s.query(r, n.modifyIndex, func() any {
		return &api.Node{
			ID: n.id, Name: n.name, Attributes: n.attributes, Meta: n.config.Meta, Drivers: n.drivers(),
			Datacenter: n.config.Datacenter, NodeClass: n.config.Class, NodePool: n.config.Pool,
			Status: n.status, SchedulingEligibility: eligibility(n.eligible),
			Drain: n.drain != nil, DrainStrategy: n.drain, LastDrain: n.lastDrain, Events: n.events,
			NodeResources: n.resources(), ReservedResources: &api.NodeReservedResources{},
			CreateIndex: n.createIndex, ModifyIndex: n.modifyIndex,
		}
	})
}

func (n *node) drivers() map[string]*api.DriverInfo {
	return map[string]*api.DriverInfo{driver: {Detected: true, Healthy: !n.config.BrokenDriver}}
}

func eligibility(eligible bool) string {
	if eligible {
		return api.NodeSchedulingEligible
	}
	return api.NodeSchedulingIneligible
}

func (n *node) resources() *api.NodeResources {
	resources := &api.NodeResources{
		Disk:   api.NodeDiskResources{DiskMB: diskMB},
		Cpu:    api.NodeCpuResources{CpuShares: int64(n.config.CPU)},
		Memory: api.NodeMemoryResources{MemoryMB: int64(n.config.MemoryMB)},
	}
	if n.config.GPUs > 0 {
		gpu := &api.NodeDeviceResource{Vendor: "nvidia", Type: "gpu", Name: "T4"}
		for i := range n.config.GPUs {
			gpu.Instances = append(gpu.Instances, &api.NodeDevice{ID: n.id + "-" + strconv.Itoa(i), Healthy: true})
		}
		resources.Devices = []*api.NodeDeviceResource{gpu}
	}
	return resources
}

func (s *Nomad) updateDrain(r *cloudtest.Request, n *node) cloudtest.Response {
	var req api.NodeUpdateDrainRequest
	if err := json.Unmarshal(r.Body, &req); err != nil {
		return cloudtest.TextResponse(http.StatusBadRequest, "%v", err)
	}
	if req.DrainSpec != nil {
		s.startDrain(n, *req.DrainSpec, req.Meta)
	} else {
		s.cancelDrain(n, req.Meta)
		s.setEligible(n, n.eligible || req.MarkEligible)
	}
	return nodeUpdated(n)
}

func (s *Nomad) updateEligibility(r *cloudtest.Request, n *node) cloudtest.Response {
	var req api.NodeUpdateEligibilityRequest
	if err := json.Unmarshal(r.Body, &req); err != nil {
		return cloudtest.TextResponse(http.StatusBadRequest, "%v", err)
	}
	eligible := req.Eligibility == api.NodeSchedulingEligible
	switch {
	case !eligible && req.Eligibility != api.NodeSchedulingIneligible:
		return cloudtest.TextResponse(http.StatusInternalServerError, "invalid scheduling eligibility %q", req.Eligibility)
	case eligible && n.drain != nil:
		return cloudtest.TextResponse(http.StatusInternalServerError, "can not set node's scheduling eligibility to eligible while it is draining")
	case eligible != n.eligible:
		s.markEligibility(n, eligible)
	}
	return nodeUpdated(n)
}

func (s *Nomad) purgeNode(_ *cloudtest.Request, n *node) cloudtest.Response {
	if n.work() > 0 {
		s.w.Failf("node %s (%s) was purged undrained, with %d allocation(s) still running", n.name, n.id, n.work())
	}
	s.purge(n)
	return nodeUpdated(n)
}

func nodeUpdated(n *node) cloudtest.Response {
	return withIndex(cloudtest.JSONResponse(http.StatusOK, struct{ NodeModifyIndex uint64 }{n.modifyIndex}), n.modifyIndex)
}
