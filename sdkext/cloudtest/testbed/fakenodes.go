//go:build integration && linux

package testbed

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/rpc"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// FakeNodes are nodes that have no client. They speak a client's RPCs to the
// real server, so its scheduler places work on them, and they cost so little
// that a test can have thousands. Their methods may be called from any goroutine.
type FakeNodes struct {
	nomad *Nomad
	rpc   *rpc.Client
	// ctx ends with the test, which then waits for busy.
	ctx  context.Context
	busy sync.WaitGroup

	mu sync.Mutex
	// secrets holds the nodes that are up, by ID.
	secrets map[string]string
	// excused has the names of the nodes that may end with work on them.
	excused sync.Map
}

// StartNomadWithFakeNodes returns a cluster that has ACLs on and expects no heartbeats.
func StartNomadWithFakeNodes(t testing.TB) (*Nomad, *FakeNodes) {
	t.Helper()
	return startWithFakeNodes(t, true)
}

// StartOpenNomadWithFakeNodes is StartNomadWithFakeNodes with ACLs off.
func StartOpenNomadWithFakeNodes(t testing.TB) (*Nomad, *FakeNodes) {
	t.Helper()
	return startWithFakeNodes(t, false)
}

func startWithFakeNodes(t testing.TB, acls bool) (*Nomad, *FakeNodes) {
	t.Helper()
	n := startNomad(t, acls, "24h")
	client, err := n.dialRPC()
	require.NoError(t, err)
	f := &FakeNodes{nomad: n, rpc: client, ctx: t.Context(), secrets: map[string]string{}}
	t.Cleanup(func() {
		f.busy.Wait()
		assert.NoError(t, client.Close())
	})
	return n, f
}

func (f *FakeNodes) call(method, secret string, args map[string]any) error {
	args["Region"], args["AuthToken"] = "global", secret
	if err := f.rpc.Call(method, args, &struct{}{}); err != nil {
		return fmt.Errorf("%s: %w", method, err)
	}
	return nil
}

// Add registers a node.
func (f *FakeNodes) Add(node *api.Node) error {
	secret := uuid.NewString()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.secrets[node.ID] = secret
	return f.call("Node.Register", "", map[string]any{"Node": onTheWire(node, secret)})
}

// Lose marks a node down, as missed heartbeats would.
func (f *FakeNodes) Lose(id string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	secret := f.secrets[id]
	delete(f.secrets, id)
	return f.call("Node.UpdateStatus", secret, map[string]any{"NodeID": id, "Status": api.NodeStatusDown})
}

// RunAllocations makes the nodes start what is placed on them, and stop what
// they are told to. Without it allocations stay pending, and hold their room.
func (f *FakeNodes) RunAllocations() { f.RunAllocationsAfter(0) }

// RunAllocationsAfter is RunAllocations with work that takes a while to start.
func (f *FakeNodes) RunAllocationsAfter(start time.Duration) {
	f.busy.Go(func() {
		query := (&api.QueryOptions{
			Namespace: api.AllNamespacesNamespace, Params: map[string]string{"task_states": "false"},
			Filter: `ClientStatus == "pending" or (ClientStatus == "running" and DesiredStatus != "run")`,
		}).WithContext(f.ctx)
		for {
			allocs, meta, err := f.nomad.Admin.Allocations().List(query)
			if err == nil {
				listed := len(allocs)
				allocs = slices.DeleteFunc(allocs, func(a *api.AllocationListStub) bool {
					return a.DesiredStatus == api.AllocDesiredStatusRun && time.Since(time.Unix(0, a.CreateTime)) < start
				})
				if query.WaitIndex = meta.LastIndex; len(allocs) < listed {
					query.WaitIndex = 0
					time.Sleep(poll)
				}
				err = f.report(allocs, func(a *api.AllocationListStub) bool { return a.DesiredStatus != api.AllocDesiredStatusRun })
			}
			if f.ctx.Err() != nil {
				return
			}
			if !assert.NoError(f.nomad.t, err, "running allocations on fake nodes") {
				return
			}
		}
	})
}

// Finish ends a job's running allocations with success, or with "" every job's.
func (f *FakeNodes) Finish(job string) error {
	allocs, err := f.nomad.Allocations(job)
	if err != nil {
		return err
	}
	allocs = slices.DeleteFunc(allocs, func(a *api.AllocationListStub) bool {
		return a.ClientStatus != api.AllocClientStatusRunning || a.JobType == api.JobTypeSystem
	})
	return f.report(allocs, func(*api.AllocationListStub) bool { return true })
}

// report tells the server that each allocation runs and is healthy, or has
// ended. The server answers such a call only every 50 ms, so each node's goes
// over a connection of its own.
func (f *FakeNodes) report(allocs []*api.AllocationListStub, ended func(*api.AllocationListStub) bool) error {
	byNode := map[string][]any{}
	for _, a := range allocs {
		status, state := api.AllocClientStatusRunning, map[string]any{"State": "running", "StartedAt": time.Now()}
		if ended(a) {
			status, state["State"], state["FinishedAt"] = api.AllocClientStatusComplete, "dead", time.Now()
		}
		byNode[a.NodeID] = append(byNode[a.NodeID], map[string]any{
			"ID": a.ID, "NodeID": a.NodeID, "ClientStatus": status, "TaskStates": map[string]any{"main": state},
			"DeploymentStatus": map[string]any{"Healthy": true, "Timestamp": time.Now()},
		})
	}
	const atOnce = 50
	f.mu.Lock()
	defer f.mu.Unlock()
	var errs []error
	for ids := range slices.Chunk(slices.Collect(maps.Keys(byNode)), atOnce) {
		results := make(chan error, len(ids))
		for _, id := range ids {
			go func() { results <- f.updateAllocs(id, byNode[id]) }()
		}
		for range ids {
			errs = append(errs, <-results)
		}
	}
	return errors.Join(errs...)
}

func (f *FakeNodes) updateAllocs(nodeID string, updates []any) error {
	secret, up := f.secrets[nodeID]
	if !up {
		return nil
	}
	client, err := f.nomad.dialRPC()
	if err != nil {
		return err
	}
	defer client.Close()
	return client.Call("Node.UpdateAlloc", map[string]any{"Region": "global", "AuthToken": secret, "Alloc": updates}, &struct{}{})
}

// Join gives each machine that starts in the World from now on a node, after
// boot, and loses the node with the machine. It fails the test if the machine
// held work. The machines' NodeConfig must have NeverJoin. One that is described
// as nil gets no node.
func (f *FakeNodes) Join(world *cloudtest.World, boot time.Duration, describe func(cloudtest.Machine) *api.Node) {
	var stops sync.Map
	world.OnMachineStart(func(m cloudtest.Machine) {
		if f.ctx.Err() != nil {
			return
		}
		node := describe(m)
		if node == nil {
			return
		}
		stopped := make(chan struct{})
		stops.Store(m.ID, stopped)
		maps.Copy(node.Attributes, m.Attributes)
		f.busy.Go(func() { f.live(node, boot, stopped) })
	})
	world.OnMachineStop(func(m cloudtest.Machine) {
		if stopped, found := stops.LoadAndDelete(m.ID); found {
			close(stopped.(chan struct{}))
		}
	})
	// The World runs its events only when it is called.
	f.busy.Go(func() {
		for ; f.ctx.Err() == nil; time.Sleep(poll) {
			world.Sync()
		}
	})
}

// Excuse lets a node's machine end with work on it, for a test that has the cloud take it.
func (f *FakeNodes) Excuse(nodeName string) { f.excused.Store(nodeName, true) }

func (f *FakeNodes) live(node *api.Node, boot time.Duration, stopped <-chan struct{}) {
	select {
	case <-time.After(boot):
	case <-stopped:
		return
	case <-f.ctx.Done():
		return
	}
	t := f.nomad.t
	assert.NoError(t, f.Add(node))
	select {
	case <-stopped:
	case <-f.ctx.Done():
		return
	}
	allocs, _, err := f.nomad.Admin.Allocations().List(&api.QueryOptions{Namespace: api.AllNamespacesNamespace, Filter: fmt.Sprintf("NodeID == %q", node.ID)})
	assert.NoError(t, err)
	_, excused := f.excused.Load(node.Name)
	for _, a := range allocs {
		if a.JobType != api.JobTypeSystem && !excused {
			assert.Equal(t, api.AllocClientStatusComplete, a.ClientStatus, "%s was ended under %s", node.Name, a.Name)
		}
	}
	if err := f.Lose(node.ID); err != nil {
		// The target may have purged it already.
		t.Logf("losing %s: %v", node.Name, err)
	}
}
