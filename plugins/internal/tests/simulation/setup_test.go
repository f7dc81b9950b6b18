package simulation

import (
	"cmp"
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
	class = "batch"
	// joinTimeout is well above the slowest healthy boot.
	joinTimeout = 90 * time.Second
)

type keys = map[string]string

// layout is what a run's set-up has. A disruption states what it needs in the
// same terms, and whatever it leaves out is drawn at random.
type layout struct {
	// kinds are those that the pools may be of.
	kinds      []kind
	leastPools int
	onePool    bool
	// running starts the group with enough machines for a scale-in, and few with room to grow.
	running, few bool
	// rebalancing puts each pool in three zones, which its cloud keeps even.
	rebalancing bool
	// unweighted, fullRole and oneGroup rule out weights, the stock target's IAM role and a chain.
	unweighted, fullRole, oneGroup bool
	// oneMarket makes all pools draw on one quota.
	oneMarket bool
	// slowListing makes EC2 slow to list new instances.
	slowListing bool
	// quickASG makes Auto Scaling groups act on a change before a client can undo it.
	quickASG bool
	// falseShape makes regional MIGs report another distribution than they have.
	falseShape bool
	// keepsFlagged turns on a maintain fleet's capacity rebalancing.
	keepsFlagged bool
	// newNomad rules out the oldest version.
	newNomad bool
	// ownNode runs the agent on one of the group's nodes.
	ownNode bool
	dryRun  bool
	// noDrainDeadline leaves node_drain_deadline unset.
	noDrainDeadline bool

	// These are in a share of all runs: interruption_queue, lifecycle_hook,
	// replace_outdated and node_down_timeout.
	hasQueue, hooks, replacesOutdated, endsDead bool
	budget                                      string
	downTimeout                                 time.Duration

	// undisturbed plays the focus before any other disruption.
	undisturbed bool

	// long lasts until timeouts expire.
	long           bool
	mostDemand     int
	decrementByOne bool
	// stuckInDryZones is set if a MIG that should try its other zones never does.
	stuckInDryZones bool
}

// group is a policy and its pools.
type group struct {
	name   string
	pools  []*pool
	policy virtual.Policy
	groupAccount
	rolloutAccount
}

func (r *run) pools() (pools []*pool) {
	for _, g := range r.groups {
		pools = append(pools, g.pools...)
	}
	return pools
}

func (r *run) setUp() {
	r.layout = focusOf(r.seed).needs
	r.long, r.mostDemand = r.oneIn(300), 8
	// By the seed's number, so that the first 150 have one, and by a prime, so that every focus has some.
	if r.seed%397 == 148 {
		r.long, r.mostDemand = false, r.between(100, 300)
	}
	r.falseShape = r.falseShape || !r.rebalancing && r.oneIn(10)

	// A machine takes longer to boot and be given work than a read can be
	// stale. No client could otherwise tell an empty request from a worker.
	delays := cloudtest.Delays{
		Create: r.seconds(1, 6), Retry: r.seconds(10, 60), Join: r.seconds(15, 22), Initialize: r.maybe(r.seconds(0, 2)),
		Drain: r.seconds(0, 12), AllocStop: r.seconds(0, 8), Delete: r.seconds(0, 10), NodeDown: r.seconds(0, 20), Jitter: 0.5,
	}
	r.harm, r.network, r.log = newHarm(r), &network{run: r}, &virtual.Log{}
	r.world = cloudtest.New(r.harm, cloudtest.Config{Seed: r.seed, Delays: delays})
	r.nomad = fakenomad.In(r.world)
	version := pick(r, fakenomad.Version111, fakenomad.Version111, fakenomad.Version16)
	if r.newNomad {
		version = fakenomad.Version111
	}
	r.nomad.SetVersion(version)

	block := keys{"ledger": "nomad"}
	if !r.oneIn(4) {
		r.stateDir = r.TempDir()
		block = keys{"state_dir": r.stateDir}
	}
	r.chooseReplacing()
	if r.hasQueue || r.oneIn(5) {
		r.addQueue(block)
	}
	first := r.startAgent(block)
	r.note("built around %s: Nomad %s %v %+v", focusOf(r.seed).name, version, block, delays)
	gce, aws := r.setBehaviors()

	switch {
	case r.onePool:
		r.addGroup(class, 1)
	case !r.oneGroup && r.oneIn(8):
		r.addGroup("first", 1)
		r.addGroup("second", 1)
	default:
		r.addGroup(class, max(r.leastPools, pick(r, 1, 1, 2, 2, 3)))
	}
	if slices.ContainsFunc(r.pools(), func(p *pool) bool { return p.kind == mig }) {
		r.note("%+v", gce)
	}
	if slices.ContainsFunc(r.pools(), func(p *pool) bool { return p.kind != mig }) {
		r.note("%+v", aws)
	}
	r.addUntouchables()
	r.want(max(1, r.machines().working()))
	r.addChecks()
	r.openAccounts()
	r.followReclaims()
	r.runPolicies(first)
}

func (r *run) addGroup(name string, pools int) {
	kinds := r.kinds
	if kinds == nil {
		kinds = []kind{mig, mig, instant, maintain, asg}
	}
	first := pick(r, kinds...)
	g := &group{name: name, policy: virtual.Policy{
		Driver: first.driver(), Max: 2 * r.mostDemand,
		Interval: pick(r, 10*time.Second, 20*time.Second, 20*time.Second), Cooldown: r.maybe(r.seconds(10, 60)),
		Target: keys{
			"capacity_group": name, "node_class": class, "dry-run": strconv.FormatBool(r.dryRun),
			"node_join_timeout": joinTimeout.String(), "launch_timeout": pick(r, "2m", "10m"), "goal_ttl": pick(r, "10m", "30m"),
			"node_selector_strategy":   pick(r, "least_busy", "newest_create_index", "oldest_create_index"),
			"node_purge":               strconv.FormatBool(r.oneIn(3)),
			"node_filter_ignore_drain": strconv.FormatBool(r.oneIn(3)),
			"return_to_preferred":      strconv.FormatBool(r.oneIn(8)),
			"fallback_delay":           pick(r, "0s", "0s", "30s"),
		},
	}}
	g.due = map[string]dueMachine{}
	r.setReplacingKeys(g.policy.Target)
	if r.oneIn(4) && !r.noDrainDeadline {
		g.policy.Target["node_drain_deadline"] = "1m"
	}
	if first == asg && r.oneIn(3) && name == class && !r.fullRole {
		r.note("the role is the stock target's")
		fakeaws.In(r.world).AllowOnly(fakeaws.StockASGActions()...)
	}
	r.groups = append(r.groups, g)
	for i := range pools {
		k, size := first, r.between(0, r.mostDemand/2/pools+1)
		if other := pick(r, kinds...); i > 0 && other.driver() == first.driver() {
			k = other
		}
		if r.running {
			size = r.between(r.mostDemand*3/4, r.mostDemand) / pools
		} else if r.few {
			size = r.between(1, max(1, 3/pools))
		}
		p := r.addPool(k, len(r.pools()), size)
		p.group = g
		g.policy.Target[p.key] = p.line(r.between(1, 2))
		g.pools = append(g.pools, p)
	}
}

// addUntouchables runs the agent on one of the group's own nodes, and adds
// machines of no pool that have the same class and are the selectors' favourites.
func (r *run) addUntouchables() {
	// In a market that a smaller group would not have, it would hold up a scale-in for good.
	own := r.machines().where(func(m machine) bool { return !m.pool.splitsMarkets })
	if len(own) > 0 && len(r.groups) == 1 && (r.ownNode || r.oneIn(4)) {
		node := pick(r, own...).node
		r.note("the agent runs on node %s", node.ID)
		require.NoError(r, os.Setenv("NOMAD_ALLOC_ID", r.nomad.Place(node.ID, cloudtest.Alloc{CPU: 1, MemoryMB: 1})))
		r.untouchable = append(r.untouchable, node)
	}
	members, idle := len(r.nomad.Nodes()), cloudtest.NodeConfig{Class: class, Idle: true}
	if r.groups[0].pools[0].kind == mig {
		fakegce.In(r.world).AddMIG(fakegce.MIGConfig{
			Project: "acme", Zone: gceZones[0], Name: "other", Size: 1, Node: idle, Template: fakegce.InstanceTemplate{MachineType: "e2-standard-2"},
		})
	} else {
		r.harm.watch(fakeaws.In(r.world).AddInstances(1, fakeaws.EC2Instance{Type: otherType, Zone: awsZones[0]}, idle))
	}
	r.untouchable = append(r.untouchable, r.nomad.Nodes()[members:]...)
}

func (r *run) addChecks() {
	metric, config := func() float64 { return float64(r.wanted()) }, keys{"mode": "pass-through"}
	// A utilisation cannot start a cluster from nothing.
	if r.machines().working() > 0 && r.oneIn(3) {
		config = keys{"mode": "target-value", "target": "100", "threshold": "0.001"}
		// The thousandth keeps a rounding error from asking for one more.
		metric = func() float64 { return 100 * (float64(r.wanted()) - 0.001) / float64(max(1, r.machines().working())) }
	}
	strategy := "capacity-aware"
	if len(r.groups) > 1 {
		config["chain"] = fmt.Sprintf("first:0-%d,second", r.groups[0].policy.Max)
	} else if r.oneIn(2) {
		strategy = config["mode"]
	}
	for _, g := range r.groups {
		check := virtual.Check{Strategy: strategy, Config: maps.Clone(config), Metric: func() float64 {
			r.noteEvaluation(g)
			return metric()
		}}
		check.Config["capacity_group"] = g.name
		g.policy.Checks = []virtual.Check{check}
		r.note("%+v", g.policy)
	}
}

func (r *run) wanted() int { return int(r.demand.Load()) }

func (r *run) want(demand int) {
	demand = min(max(1, demand), r.mostDemand)
	r.note("demand is %d", demand)
	r.demand.Store(int64(demand))
}

func (m machine) name() string { return cmp.Or(m.Name, m.ID) }
