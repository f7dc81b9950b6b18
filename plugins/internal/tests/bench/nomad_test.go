//go:build bench && integration && linux

package bench

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
)

func jobOn(class, id, jobType string, count, cpu int) *api.Job {
	task := api.NewTask("main", "docker").Require(&api.Resources{CPU: &cpu, MemoryMB: new(256)})
	return &api.Job{
		ID: &id, Type: &jobType, Constraints: []*api.Constraint{api.NewConstraint("${node.class}", "=", class)},
		TaskGroups: []*api.TaskGroup{api.NewTaskGroup("main", count).AddTask(task)},
	}
}

// startRealCluster registers a node for each machine. All run a system job, and a
// service needs at most half of them, so a scale-in has no work to move.
func startRealCluster(t *testing.T, nodes int) (*cluster, *testbed.Nomad) {
	nomad, clients := testbed.StartNomadWithFakeNodes(t)
	c := newCluster(t, migs.driver, nodes)
	clients.Join(c.world, 0, func(m cloudtest.Machine) *api.Node { return testbed.NewNode(m.Name, class) })
	fakegce.In(c.world).AddMIG(fakegce.MIGConfig{Project: "acme", Zone: gceZone, Name: "workers", Size: nodes, Node: cloudtest.NodeConfig{NeverJoin: true}})
	c.policy.Target = c.policy.Target.With(rig.Keys{"project": "acme", "zone": gceZone, "mig_name": "workers"})
	c.policy.Interval = time.Second
	require.NoError(t, clients.Add(testbed.NewNode("other", "other")))
	nomad.AwaitNodes(t, nodes+1)

	clients.RunAllocations()
	for _, job := range []*api.Job{jobOn(class, "agent", api.JobTypeSystem, 1, 100), jobOn(class, "web", api.JobTypeService, nodes/2, 1200)} {
		_, _, err := nomad.Admin.Jobs().Register(job, nil)
		require.NoError(t, err)
	}
	nomad.AwaitRunning(t, "agent", nodes)
	nomad.AwaitRunning(t, "web", nodes/2)

	count := 0
	every(t, 800*time.Millisecond, func() {
		count = 1 - count
		_, _, err := nomad.Admin.Jobs().Register(jobOn("other", "busy", api.JobTypeService, 1+count, 100), nil)
		assert.NoError(t, err)
	})
	return c, nomad
}

// throughProxy makes the link count its calls, which slows each.
func (l *nomadLink) throughProxy(t *testing.T) {
	target, err := url.Parse(l.address)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		l.calls.Add(1)
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	l.address = server.URL
}

func TestBenchRealNomad(t *testing.T) {
	results := newTable(t, "Nomad", "`Status`, ms", "`least_busy`, s", "Nomad calls", "Start, s")
	shared, nomad := startRealCluster(t, 2000)
	token := nomad.Token(t, testbed.DocumentedPolicy(t))
	turn := func(t *testing.T) *cluster {
		c := *shared
		c.T, c.nodes, c.server = t, len(c.world.Machines()), &nomadLink{address: nomad.Address, token: token}
		return &c
	}

	var stock, ours, stockCounted, oursCounted result
	for range rounds {
		alternate(t, "timed", &stock, &ours, func(t *testing.T, isStock bool, r *result) {
			c := turn(t)
			r.start = append(r.start, cost{took: c.start(isStock)})
			r.busy = append(r.busy, c.evaluations()...)
			r.leastBusy = append(r.leastBusy, c.scaleIn())
		})
	}
	alternate(t, "counted", &stockCounted, &oursCounted, func(t *testing.T, isStock bool, r *result) {
		c := turn(t)
		c.server.throughProxy(t)
		c.start(isStock)
		r.leastBusy = append(r.leastBusy, c.scaleIn())
	})
	results.add("%s | %s | %s | %s | %s", fmt.Sprint("1.", nomad.Minor), inMilliseconds(stock.busy, ours.busy), inSeconds(stock.leastBusy, ours.leastBusy),
		nomadCalls(stockCounted.leastBusy, oursCounted.leastBusy), inSeconds(stock.start, ours.start))
}
