package simulation

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

const (
	maxDemand = 8
	// joinTimeout is well above the slowest healthy boot.
	joinTimeout = 90 * time.Second
)

type keys = map[string]string

// group is a policy and its pools.
type group struct {
	name    string
	pools   []*pool
	policy  virtual.Policy
	running *virtual.Running
	// ceiling is the most that anything has given the group reason to pursue.
	ceiling int
	goals   []datedGoal
	// writes is how many the world had seen at the last of the goals.
	writes int
}

func (g *group) owns(m cloudtest.Machine) bool {
	return slices.ContainsFunc(g.pools, func(p *pool) bool { return p.owns(m) })
}

func (r *run) pools() (pools []*pool) {
	for _, g := range r.groups {
		pools = append(pools, g.pools...)
	}
	return pools
}

func (r *run) setUp() {
	// A machine takes longer to boot and be given work than a read can be
	// stale. No client could otherwise tell an empty request from a worker.
	delays := cloudtest.Delays{
		Create: r.seconds(1, 6), Retry: r.seconds(10, 60), Join: r.seconds(15, 22), Initialize: r.maybe(r.seconds(0, 2)),
		Drain: r.seconds(0, 12), AllocStop: r.seconds(0, 8), Delete: r.seconds(0, 10), NodeDown: r.seconds(0, 20), Jitter: 0.5,
	}
	r.world, r.wire = cloudtest.New(r, cloudtest.Config{Seed: r.seed, Delays: delays}), &wire{run: r}
	r.long, r.dryRun = r.oneIn(200), r.oneIn(50)

	block := keys{"ledger": "nomad"}
	if !r.oneIn(4) {
		r.stateDir = r.TempDir()
		block = keys{"state_dir": r.stateDir}
	}
	r.agent = virtual.Start(r, r.wire, r.seed, block)
	r.note("%v %+v", block, delays)
	r.vary()

	if r.oneIn(8) {
		r.addGroup("first", 1)
		r.addGroup("second", 1)
	} else {
		r.addGroup(class, pick(r, 1, 1, 2, 2, 3))
	}
	r.addUntouchables()
	r.want(max(1, r.joined()))
	r.startPolicies()
}

func (r *run) addGroup(name string, pools int) {
	g := &group{name: name, policy: virtual.Policy{
		Driver: pick(r, "gce-mig", "gce-mig", "aws-ec2-fleet", "aws-ec2-fleet", "aws-asg"), Max: 2 * maxDemand,
		Interval: pick(r, 10*time.Second, 20*time.Second, 20*time.Second), Cooldown: r.maybe(r.seconds(10, 60)),
		Target: keys{
			"capacity_group": name, "node_class": class, "dry-run": strconv.FormatBool(r.dryRun),
			"node_join_timeout": joinTimeout.String(), "launch_timeout": pick(r, "2m", "10m"),
			"node_selector_strategy":   pick(r, "least_busy", "newest_create_index", "oldest_create_index"),
			"node_purge":               strconv.FormatBool(r.oneIn(3)),
			"node_filter_ignore_drain": strconv.FormatBool(r.oneIn(3)),
			"return_to_preferred":      strconv.FormatBool(r.oneIn(8)),
			"fallback_delay":           pick(r, "0s", "0s", "30s"),
		},
	}}
	if g.policy.Driver == "aws-asg" && r.oneIn(3) && len(r.groups) == 0 && name == class {
		r.note("the role is the stock target's")
		fakeaws.In(r.world).AllowOnly(fakeaws.StockASGActions()...)
	}
	r.groups = append(r.groups, g)
	for range pools {
		add := map[string]func(index, size int) *pool{
			"gce-mig": r.addMIG, "aws-asg": r.addASG, "aws-ec2-fleet": pick(r, r.addInstantFleets, r.addMaintainFleet),
		}[g.policy.Driver]
		p := add(len(r.pools()), r.between(0, maxDemand/2/pools+1))
		g.policy.Target["pool_"+p.name] = fmt.Sprintf("priority=%d %s", r.between(1, 2), p.keys)
		g.pools = append(g.pools, p)
	}
}

// addUntouchables runs the agent on one of the group's own nodes, and adds
// machines of no pool that have the same class and are the selectors' favourites.
func (r *run) addUntouchables() {
	nomad := fakenomad.In(r.world)
	if own := nomad.Nodes(); len(own) > 0 && len(r.groups) == 1 && r.oneIn(3) {
		node := pick(r, own...)
		r.note("the agent runs on node %s", node.ID)
		require.NoError(r, os.Setenv("NOMAD_ALLOC_ID", nomad.Place(node.ID, cloudtest.Alloc{CPU: 1, MemoryMB: 1})))
		r.untouchable = append(r.untouchable, node)
		for _, m := range r.world.Machines() {
			if m.ID == node.MachineID && slices.ContainsFunc(r.pools(), func(p *pool) bool { return p.rebalances && p.owns(m) }) {
				r.rebalanceable = m.ID
			}
		}
	}
	members, idle := len(nomad.Nodes()), cloudtest.NodeConfig{Class: class, Idle: true}
	if r.groups[0].policy.Driver == "gce-mig" {
		fakegce.In(r.world).AddMIG(fakegce.MIGConfig{
			Project: "acme", Zone: gceZones[0], Name: "other", Size: 1, Node: idle, Template: fakegce.InstanceTemplate{MachineType: "e2-standard-2"},
		})
	} else {
		fakeaws.In(r.world).AddInstances(1, fakeaws.EC2Instance{Type: "g5.2xlarge", Zone: awsZones[0]}, idle)
	}
	r.untouchable = append(r.untouchable, nomad.Nodes()[members:]...)
}

func (r *run) startPolicies() {
	check := virtual.Check{Strategy: "capacity-aware", Config: keys{"mode": "pass-through"}, Metric: func() float64 { return float64(r.wanted()) }}
	// A utilisation cannot start a cluster from nothing.
	utilisation := r.joined() > 0 && r.oneIn(3)
	if utilisation {
		check.Config = keys{"mode": "target-value", "target": "100"}
		// The thousandth keeps a rounding error from asking for one more.
		check.Metric = func() float64 { return 100 * (float64(r.wanted()) - 0.001) / float64(max(1, r.joined())) }
	}
	if len(r.groups) > 1 {
		check.Config["chain"] = fmt.Sprintf("first:0-%d,second", r.groups[0].policy.Max)
	} else if r.oneIn(2) {
		check.Strategy = check.Config["mode"]
	}

	for _, g := range r.groups {
		own := check
		own.Config = keys{"capacity_group": g.name}
		maps.Copy(own.Config, check.Config)
		g.policy.Checks = []virtual.Check{own}
		r.note("%+v", g.policy)
		r.openAccounts(g)
		time.Sleep(r.seconds(0, 1))
		running := r.agent.Run(g.policy)
		r.books.Lock()
		g.running = running
		r.books.Unlock()
	}
}

// joined is the capacity of the pools' nodes that take work, as Nomad sees it.
func (r *run) joined() int {
	units := 0
	for _, m := range r.world.Machines() {
		if node, ok := fakenomad.In(r.world).Node(m.NodeID); ok && node.Eligible && node.Status == "ready" &&
			slices.ContainsFunc(r.groups, func(g *group) bool { return g.owns(m) }) {
			units += weight(m)
		}
	}
	return units
}
