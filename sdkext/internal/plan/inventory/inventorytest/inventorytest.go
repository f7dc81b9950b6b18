// Package inventorytest builds small inventories for the tests of the planner's parts.
package inventorytest

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// LaunchTimeout is that of every Group.
const LaunchTimeout = 10 * time.Minute

// Pool describes a pool.
type Pool struct {
	inventory.PoolConfig
	// Seen gets its members, size and, if it has none, one offering for each zone.
	// It is Sized unless Instant is set.
	Seen    provider.Observation
	Instant bool
	// Members is a list such as "joined@a joined@b refused@b". The zone defaults
	// to "a". The members of pool p are p1, p2 and so on, and so are their nodes.
	Members string
}

var states = map[string]provider.State{
	"requested": provider.Requested, "refused": provider.Refused, "starting": provider.Starting,
	"running": provider.Running, "joined": provider.Running, "stopped": provider.Stopped, "leaving": provider.Leaving,
}

// Group is an inventory and the world that it reads. Change the world, then call Read.
type Group struct {
	*inventory.Inventory
	Events *event.Recorder
	Now    time.Time
	// Seen is by pool name.
	Seen  map[string]*provider.Observation
	Nodes []inventory.Node
	// Reports are those of the last Read.
	Reports []inventory.Report
}

// NoJitter makes every delay its longest.
func NoJitter() float64 { return 0 }

// New returns a group that has been read once.
func New(pools ...Pool) *Group {
	g := &Group{Events: &event.Recorder{}, Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), Seen: map[string]*provider.Observation{}}
	g.Inventory = inventory.New(g.Events, NoJitter)
	var configs []inventory.PoolConfig
	for _, p := range pools {
		p.Name = cmp.Or(p.Name, "p")
		p.ID, p.Priority, p.Max = p.Name, cmp.Or(p.Priority, 1), cmp.Or(p.Max, inventory.Unlimited)
		if p.Seen.Sized = !p.Instant; p.Seen.Offerings == nil {
			p.Seen.Offerings = Offerings(p.Name, "a")
		}
		configs, g.Seen[p.Name] = append(configs, p.PoolConfig), &p.Seen
		g.Add(p.Name, p.Members)
		p.Seen.Size += len(p.Seen.Members) - strings.Count(p.Members, "leaving")
	}
	g.Configure(configs, LaunchTimeout)
	g.Read(0)
	return g
}

// Offerings gives one for each zone.
func Offerings(pool string, zones ...string) (offerings []refusal.Offering) {
	for _, zone := range zones {
		offerings = append(offerings, refusal.Offering{Pool: pool, Account: "acme", Zone: zone, MachineType: "large", VCPUs: 4, Quotas: []string{"cpus"}})
	}
	return offerings
}

// Add makes the cloud list more members, and leaves the pool's size as it is.
func (g *Group) Add(pool, members string) {
	seen := g.Seen[pool]
	for word := range strings.FieldsSeq(members) {
		state, zone, _ := strings.Cut(word, "@")
		id := fmt.Sprint(pool, len(seen.Members)+1)
		m := provider.Member{ID: id, State: states[state], Weight: 1, Offering: Offerings(pool, cmp.Or(zone, "a"))[0]}
		if m.State >= provider.Starting {
			m.MachineID = id
		}
		if m.State == provider.Refused {
			m.Refusals = refusal.List{{Class: refusal.Capacity, Scope: refusal.Scope{Zone: m.Offering.Zone}}}
		}
		seen.Members = append(seen.Members, m)
		if state == "joined" {
			g.Join(id)
		}
	}
}

// Join gives the machine a ready node.
func (g *Group) Join(id string) {
	g.Nodes = append(g.Nodes, inventory.Node{
		ID: id, Name: id, Identity: provider.Identity{MachineID: id}, InPool: true, Ready: true, Eligible: true, Selectable: true,
	})
}

// Node gives the node that the next Read will show.
func (g *Group) Node(id string) *inventory.Node {
	for i := range g.Nodes {
		if g.Nodes[i].ID == id {
			return &g.Nodes[i]
		}
	}
	return nil
}

// Member gives the member of any pool, or nil.
func (g *Group) Member(id string) *inventory.Member {
	for m := range g.Members {
		if m.ID == id {
			return m
		}
	}
	return nil
}

// Read lets time pass, and reads Nomad and every pool.
func (g *Group) Read(after time.Duration) {
	g.Now, g.Reports = g.Now.Add(after), nil
	g.ObserveNomad(inventory.NomadReading{At: g.Now, Nodes: append([]inventory.Node{}, g.Nodes...)})
	for _, p := range g.Pools {
		g.Reports = append(g.Reports, p.Observe(g.Now, inventory.PoolReading{At: g.Now, Observation: *g.Seen[p.Name]}, inventory.Unlimited, false))
	}
	g.MatchNodes(g.Now)
	for _, p := range g.Pools {
		g.Reports = append(g.Reports, p.Requests.Follow(g.Now))
	}
}

// IDs gives the members' IDs, separated by spaces.
func IDs(members []*inventory.Member) string {
	var ids []string
	for _, m := range members {
		ids = append(ids, m.ID)
	}
	return strings.Join(ids, " ")
}
