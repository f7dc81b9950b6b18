package nodes

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/semaphore"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// keepMeta is the node metadata with which an operator shields a node from scale-in.
const keepMeta = "capacity_keep"

// details spares a read of every node at every evaluation: the list does not say
// which machine a node is on. It outlives a reload.
type details struct {
	identify func(attributes map[string]string) provider.Identity
	// turn guards byID, and is held during reads so that no node is read twice.
	turn *semaphore.Weighted
	byID map[string]*detail
}

// detail is never changed once it is known.
type detail struct {
	id       string
	version  uint64
	identity provider.Identity
	keep     bool
	// elsewhere is set if the node names a machine of another cloud.
	elsewhere bool
	// markVoid is set if the latest drain no longer explains the node's state.
	markVoid      bool
	cordoned      bool
	drainDeadline time.Duration
	draining      bool
	drivers       []string
	registered    time.Time
	// What the node has for work, apart from what it reserves.
	allocatableCPU, allocatableMemoryMB int64
	// stops counts the times that a watch has seen its last task stop.
	stops int
}

// successor has what outlasts a change of the node.
func (d *detail) successor(version uint64) *detail {
	return &detail{id: d.id, version: version, registered: d.registered, identity: d.identity, stops: d.stops}
}

// machineAttribute matches the attribute in which any of Nomad's cloud
// fingerprints puts the machine's ID. The others prove nothing: with those
// alone, the node may be on a machine of ours whose fingerprint half failed.
var machineAttribute = regexp.MustCompile(`^unique\.platform\.[^.]+\.(instance-)?id$`)

func namesAMachine(attributes map[string]string) bool {
	for key, value := range attributes {
		if value != "" && machineAttribute.MatchString(key) {
			return true
		}
	}
	return false
}

// of gives the detail of each stub, and forgets the nodes that are not in all.
// It reads each node that is new or has changed: one that keeps its disk keeps
// its ID, and may come back on another machine.
func (ds *details) of(ctx context.Context, client *api.Client, stubs, all []*api.NodeListStub) ([]*detail, error) {
	if err := ds.turn.Acquire(ctx, 1); err != nil {
		return nil, fmt.Errorf("reading nodes: %w", err)
	}
	defer ds.turn.Release(1)

	found := make([]*detail, len(stubs))
	var unknown []*detail
	for i, stub := range stubs {
		if found[i] = ds.byID[stub.ID]; found[i] == nil || found[i].version != stub.ModifyIndex {
			found[i] = cmp.Or(found[i], &detail{id: stub.ID}).successor(stub.ModifyIndex)
			unknown = append(unknown, found[i])
		}
	}
	errs := guard.Each(unknown, nomadapi.Concurrency, func(d *detail) error { return ds.read(ctx, client, d) })
	// What was read is kept, so that a cluster too large for one call is known after a few.
	for i, d := range unknown {
		if errs[i] == nil {
			ds.byID[d.id] = d
		}
	}
	ds.forgetAllBut(all)
	return found, cmp.Or(errs...)
}

func (ds *details) read(ctx context.Context, client *api.Client, d *detail) error {
	node, _, err := client.Nodes().Info(d.id, new(api.QueryOptions).WithContext(ctx))
	if nomadapi.StatusCode(err) == http.StatusNotFound {
		d.identity = provider.Identity{}
		return nil
	} else if err != nil {
		return fmt.Errorf("reading node %s: %w", d.id, err)
	}
	ds.fill(d, node)
	return nil
}

func (ds *details) fill(d *detail, node *api.Node) {
	formerIdentity := d.identity
	d.identity = ds.identify(node.Attributes)
	d.elsewhere = d.identity == provider.Identity{} && namesAMachine(node.Attributes)
	// Nomad keeps only a node's last ten events, so the oldest that we have seen stands.
	if d.identity != formerIdentity || d.registered.IsZero() {
		d.registered = registeredAt(node, formerIdentity != provider.Identity{})
	}
	for _, name := range slices.Sorted(maps.Keys(node.Drivers)) {
		if driver := node.Drivers[name]; driver != nil && driver.Detected && driver.Healthy {
			d.drivers = append(d.drivers, name)
		}
	}
	d.markVoid, d.cordoned = cordonedSinceDrain(node), everCordoned(node)
	d.keep, _ = strconv.ParseBool(strings.ToLower(node.Meta[keepMeta]))
	if d.draining = node.DrainStrategy != nil; d.draining && node.DrainStrategy.Deadline != endless {
		d.drainDeadline = node.DrainStrategy.Deadline
	}
	if has := node.NodeResources; has != nil {
		reserved := valueOr(node.ReservedResources, api.NodeReservedResources{})
		d.allocatableCPU = has.Cpu.CpuShares - int64(reserved.Cpu.CpuShares)
		d.allocatableMemoryMB = has.Memory.MemoryMB - int64(reserved.Memory.MemoryMB)
	}
}

// known gives nil for a node that has not been read.
func (ds *details) known(ctx context.Context, id string) (d *detail) {
	ds.change(ctx, id, func(old *detail) *detail { d = old; return old })
	return d
}

// change replaces the detail of a node that has been read.
func (ds *details) change(ctx context.Context, id string, next func(old *detail) *detail) {
	if ds.turn.Acquire(ctx, 1) != nil {
		return
	}
	defer ds.turn.Release(1)
	if old := ds.byID[id]; old != nil {
		ds.byID[id] = next(old)
	}
}

// registeredAt is the present for a node that has moved to another machine.
func registeredAt(node *api.Node, moved bool) time.Time {
	if moved || len(node.Events) == 0 || node.Events[0] == nil {
		return time.Now()
	}
	return node.Events[0].Timestamp
}

func (ds *details) forgetAllBut(stubs []*api.NodeListStub) {
	if len(ds.byID) <= len(stubs) {
		return
	}
	listed := make(map[string]bool, len(stubs))
	for _, stub := range stubs {
		listed[stub.ID] = true
	}
	maps.DeleteFunc(ds.byID, func(id string, _ *detail) bool { return !listed[id] })
}
