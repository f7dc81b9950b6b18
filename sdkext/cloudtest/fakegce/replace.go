package fakegce

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// PreemptionNotice is how long a preempted VM has to shut down.
const PreemptionNotice = 30 * time.Second

// gceCanary is a group's second version, and how many VMs are to have it.
type gceCanary struct {
	template *gceTemplate
	size     int
}

// SetTemplate gives the group a new template, whose VMs become node, under an
// OPPORTUNISTIC policy. It ends any canary. A VM that is repaired from an older
// template becomes what that one's VMs did.
func (g *MIG) SetTemplate(t InstanceTemplate, node cloudtest.NodeConfig) {
	g.w.Lock()
	defer g.w.Unlock()
	for _, s := range g.listed() {
		g.nodes[s.template] = g.nodeOf(s.template)
	}
	g.template, g.config.Node, g.canary = g.c.addTemplate(g, t), node, gceCanary{}
	g.startRollout(0)
}

// SetCanary adds a second version, which new and recreated VMs get until size have it.
func (g *MIG) SetCanary(t InstanceTemplate, node cloudtest.NodeConfig, size int) {
	g.w.Lock()
	defer g.w.Unlock()
	g.canary = gceCanary{g.c.addTemplate(g, t), size}
	g.nodes[g.canary.template] = node
}

// Outdated counts the slots whose template is none of the group's versions.
func (g *MIG) Outdated() (count int) {
	g.w.Lock()
	defer g.w.Unlock()
	for _, s := range g.listed() {
		if !s.deleting() && g.outdated(s) {
			count++
		}
	}
	return count
}

// Recreate recreates VMs from the group's template, as someone else would.
func (g *MIG) Recreate(names ...string) {
	g.w.Lock()
	defer g.w.Unlock()
	for _, s := range g.named(names) {
		g.w.LoseMachine(s.machine)
		g.recreate(s)
	}
}

// PreemptWithNotice shuts the named VMs down, and preempts them after
// PreemptionNotice. Meanwhile their work runs on, and a client with
// DrainOnShutdown drains itself.
func (g *MIG) PreemptWithNotice(names ...string) {
	g.w.Lock()
	defer g.w.Unlock()
	for _, s := range g.named(names) {
		machine := s.machine
		if machine == nil {
			continue
		}
		if !g.c.behavior.SilentNotice {
			s.status = "STOPPING"
		}
		if n := machine.Node(); n != nil {
			n.ShutDown()
		}
		g.w.At(g.w.Now().Add(PreemptionNotice), func() {
			if s.machine == machine {
				g.preempt(s)
			}
		})
	}
}

func (g *MIG) outdated(s *gceSlot) bool {
	return s.template != g.template && s.template != g.canary.template
}

func (g *MIG) nodeOf(t *gceTemplate) cloudtest.NodeConfig {
	if node, own := g.nodes[t]; own {
		return node
	}
	return g.config.Node
}

func (g *MIG) canaryIsShort() bool {
	if g.canary.template == nil {
		return false
	}
	missing := g.canary.size
	for _, s := range g.listed() {
		if s.template == g.canary.template && !s.deleting() {
			missing--
		}
	}
	return missing > 0
}

func (g *MIG) nextTemplate() *gceTemplate {
	if g.canaryIsShort() {
		return g.canary.template
	}
	return g.template
}

func (g *MIG) recreateInstances(r *cloudtest.Request) cloudtest.Response {
	if reply, done := g.checkRequestID(r, "recreateInstances"); done {
		return reply
	}
	var req struct {
		Instances []string `json:"instances"`
	}
	if err := json.Unmarshal(r.Body, &req); err != nil {
		return gceErrorResponse(http.StatusBadRequest, "parseError", "Invalid JSON payload received. "+err.Error())
	}
	if n := len(req.Instances); n == 0 || n > gceMaxDeletes {
		return gceInvalid("resource.instances", strconv.Itoa(n), "Must name between 1 and 1000 instances.")
	}
	slots := make([]*gceSlot, len(req.Instances))
	for i, url := range req.Instances {
		field, m := fmt.Sprintf("resource.instances[%d]", i), gceInstanceURL.FindStringSubmatch(url)
		if m == nil || m[1] != "" && m[1] != g.config.Project {
			return gceInvalid(field, url, "The URL is malformed.")
		}
		if why := g.whyUndeletable(gceInstanceRef{m[2], m[3]}); why != "" {
			return gceInvalid(field, url, why)
		}
		slots[i] = g.byName[m[3]]
	}
	return g.operate(r, "recreateInstances", func(*gceOperation) {
		for _, s := range slots {
			g.w.KillMachine(s.machine, "recreateInstances")
			g.recreate(s)
		}
	})
}

// recreate lists the old VM, whose machine has been stopped, for as long as a delete takes.
func (g *MIG) recreate(s *gceSlot) {
	if s.deleting() {
		return
	}
	if s.template != g.canary.template {
		s.template = g.nextTemplate()
	}
	s.machine, s.failure, s.action = nil, nil, "RECREATING"
	s.epoch++
	half := g.w.Delays().Delete / 2
	g.step(s, half, func() {
		if s.status == "RUNNING" {
			s.status = "STOPPING"
		}
		g.step(s, half, func() {
			g.release(s)
			s.id, s.status = 0, ""
			g.attempt(s)
		})
	})
}
