package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

const service cloudtest.Service = "acme"

const fakeToken = "secret"

// fakeAcme is Acme's API in a cloudtest.World, whose lock guards its fields.
type fakeAcme struct {
	world *cloudtest.World
	// nodes says what the servers of each label become in Nomad.
	nodes   map[string]cloudtest.NodeConfig
	servers []*fakeServer
	created int
	// orders has the reply to each token.
	orders map[string]reply
	// stock and limit are unlimited while they are negative.
	stock, limit int
}

type fakeServer struct {
	server
	machine *cloudtest.LiveMachine
}

func acmeIn(w *cloudtest.World) *fakeAcme {
	fakenomad.In(w)
	return cloudtest.Attach(w, func(w *cloudtest.World) *fakeAcme {
		return &fakeAcme{world: w, nodes: map[string]cloudtest.NodeConfig{}, orders: map[string]reply{}, stock: -1, limit: -1}
	})
}

// change is how a test reaches the fake's fields.
func (a *fakeAcme) change(f func()) {
	a.world.Lock()
	defer a.world.Unlock()
	f()
}

func (a *fakeAcme) Serves(r *cloudtest.Request) bool { return strings.HasPrefix(r.Path, "/servers") }

func (a *fakeAcme) Route(r *cloudtest.Request) (cloudtest.Call, cloudtest.Handler) {
	call := cloudtest.Call{Service: service, Op: r.Method, Write: r.Method != http.MethodGet}
	switch {
	case r.Header.Get("Authorization") != "Bearer "+fakeToken:
		return call, func(*cloudtest.Request) cloudtest.Response {
			return a.Failure(call, http.StatusUnauthorized, "bad_token", "unknown token")
		}
	case r.Method == http.MethodPost:
		return call, a.create
	case r.Method == http.MethodDelete:
		return call, a.delete
	default:
		return call, a.list
	}
}

func (a *fakeAcme) Failure(_ cloudtest.Call, status int, code, message string) cloudtest.Response {
	return cloudtest.JSONResponse(status, reply{Code: code, Message: message})
}

func (a *fakeAcme) list(r *cloudtest.Request) cloudtest.Response {
	var found reply
	for _, s := range a.servers {
		if s.machine.Group == r.Query.Get("label") && s.machine.Zone == r.Query.Get("zone") {
			found.Servers = append(found.Servers, s.server)
		}
	}
	return cloudtest.JSONResponse(http.StatusOK, found)
}

func (a *fakeAcme) create(r *cloudtest.Request) cloudtest.Response {
	var o order
	if err := json.Unmarshal(r.Body, &o); err != nil {
		return cloudtest.JSONResponse(http.StatusBadRequest, reply{Code: "bad_request", Message: err.Error()})
	}
	if _, repeated := a.orders[o.Token]; !repeated {
		a.orders[o.Token] = a.fill(o)
	}
	return cloudtest.JSONResponse(http.StatusOK, a.orders[o.Token])
}

func (a *fakeAcme) fill(o order) (result reply) {
	for range o.Count {
		switch {
		case a.limit >= 0 && len(a.servers) >= a.limit:
			result.Code, result.Message = "server_limit", fmt.Sprintf("the account may have %d servers", a.limit)
			return result
		case a.stock == 0:
			result.Code, result.Message = "out_of_stock", "no servers are left in "+o.Zone
			return result
		case a.stock > 0:
			a.stock--
		}
		a.created++
		s := server{ID: fmt.Sprintf("srv-%d", a.created), State: "running", Created: a.world.Now()}
		machine := a.world.StartMachine(cloudtest.Machine{
			ID: s.ID, Cloud: "acme", Group: o.Label, Zone: o.Zone, Attributes: map[string]string{hostnameAttribute: s.ID},
		}, a.nodes[o.Label])
		a.servers = append(a.servers, &fakeServer{s, machine})
		result.Servers = append(result.Servers, s)
	}
	return result
}

func (a *fakeAcme) delete(r *cloudtest.Request) cloudtest.Response {
	s := a.find(path.Base(r.Path))
	if s == nil {
		return cloudtest.JSONResponse(http.StatusNotFound, reply{Code: "no_such_server"})
	}
	// This fails the test if the server's node has work.
	a.world.KillMachine(s.machine, "DELETE /servers")
	a.retire(s)
	return cloudtest.JSONResponse(http.StatusOK, reply{})
}

// preempt ends a server through no fault of the provider.
func (a *fakeAcme) preempt(id string) {
	s := a.find(id)
	a.world.LoseMachine(s.machine)
	a.retire(s)
}

// retire leaves a dead server in the listing for a while, as clouds do.
func (a *fakeAcme) retire(s *fakeServer) {
	s.State = "deleting"
	a.world.After(a.world.Delays().Delete, func() {
		a.servers = slices.DeleteFunc(a.servers, func(other *fakeServer) bool { return other == s })
	})
}

func (a *fakeAcme) find(id string) *fakeServer {
	if i := slices.IndexFunc(a.servers, func(s *fakeServer) bool { return s.ID == id }); i >= 0 {
		return a.servers[i]
	}
	return nil
}
