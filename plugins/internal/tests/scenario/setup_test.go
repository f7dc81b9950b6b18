package scenario

import (
	"cmp"
	"maps"
	"math"
	"net/http"
	"os"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

func TestMain(m *testing.M) {
	awstest.Isolate()
	os.Exit(m.Run())
}

type keys = map[string]string

const (
	class    = "batch"
	interval = 10 * time.Second
)

var (
	noData = math.NaN()
	batch  = cloudtest.NodeConfig{Class: class}
	delays = cloudtest.Delays{
		Create: 5 * time.Second, Retry: time.Minute, Join: 40 * time.Second, Drain: 20 * time.Second,
		AllocStop: 5 * time.Second, Delete: 15 * time.Second, NodeDown: 20 * time.Second,
	}
)

// setup is a world and an agent on virtual time.
type setup struct {
	*testing.T
	*virtual.Agent
	world *cloudtest.World
	nomad *fakenomad.Nomad
	gce   *fakegce.Compute
	aws   *fakeaws.AWS
	// demand is how many nodes the load needs.
	demand *gauge
}

func play(t *testing.T, story func(s *setup)) {
	playWith(t, cloudtest.Config{Delays: delays}, nil, story)
}

func playWith(t *testing.T, config cloudtest.Config, block keys, story func(s *setup)) {
	t.Parallel()
	playAlone(t, config, block, story)
}

// playAlone is for a story that changes the process's environment.
func playAlone(t *testing.T, config cloudtest.Config, block keys, story func(s *setup)) {
	synctest.Test(t, func(t *testing.T) {
		world := cloudtest.New(t, config)
		s := &setup{
			T: t, Agent: virtual.Start(t, world, config.Seed, block), demand: &gauge{},
			world: world, nomad: fakenomad.In(world), gce: fakegce.In(world), aws: fakeaws.In(world),
		}
		story(s)
		require.Empty(t, s.Log.Lines("internal error:"))
	})
}

type gauge struct{ bits atomic.Uint64 }

func (g *gauge) set(value float64) { g.bits.Store(math.Float64bits(value)) }
func (g *gauge) get() float64      { return math.Float64frombits(g.bits.Load()) }

func merged(blocks ...keys) keys {
	all := keys{}
	for _, block := range blocks {
		maps.Copy(all, block)
	}
	return all
}

// run loads a policy. Without checks it follows the demand with the stock pass-through.
func (s *setup) run(p virtual.Policy) *virtual.Running {
	p.Target = merged(keys{"node_class": class, "capacity_group": class}, p.Target)
	if p.Checks == nil {
		p.Checks = []virtual.Check{{Strategy: "pass-through", Metric: s.demand.get}}
	}
	running := s.Agent.Run(p)
	s.Cleanup(func() { require.NoError(s, running.Err()) })
	synctest.Wait()
	return running
}

func aware(metric func() float64, config keys) virtual.Check {
	return virtual.Check{Strategy: "capacity-aware", Config: merged(keys{"capacity_group": class, "mode": "pass-through"}, config), Metric: metric}
}

// utilisation is 100 when the joined nodes match the demand.
func (s *setup) utilisation() float64 { return 100 * s.demand.get() / float64(s.joined()) }

func (s *setup) joined() int { return s.nomad.Schedulable(class) }

func (s *setup) machines() int { return len(s.world.Machines()) }

func (s *setup) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// within gives how long the condition took to hold.
func (s *setup) within(limit time.Duration, what string, holds func() bool) time.Duration {
	s.Helper()
	start := time.Now()
	for ; !holds(); s.wait(time.Second) {
		require.Less(s, time.Since(start), limit, "waiting until %s", what)
	}
	return time.Since(start)
}

func (s *setup) throughout(span time.Duration, what string, holds func() bool) {
	s.Helper()
	for start := time.Now(); time.Since(start) < span; s.wait(time.Second) {
		require.True(s, holds(), "after %s: %s", time.Since(start), what)
	}
}

// settles waits until exactly n machines run and take work, and sees them stay.
func (s *setup) settles(n int, limit time.Duration) {
	s.Helper()
	settled := func() bool { return s.joined() == n && s.machines() == n }
	s.within(limit, "the cluster has its size", settled)
	s.throughout(3*time.Minute, "the cluster keeps its size", settled)
}

// peak follows the largest number of machines that ever run at once.
func (s *setup) peak() func() int {
	var peak atomic.Int64
	peak.Store(int64(s.machines()))
	s.world.OnMachineStart(func(cloudtest.Machine) { peak.Store(max(peak.Load(), int64(s.machines()))) })
	return func() int { return int(peak.Load()) }
}

func (s *setup) perZone(zones ...string) []int {
	counts := make([]int, len(zones))
	for _, m := range s.world.Machines() {
		for i, zone := range zones {
			if m.Zone == zone {
				counts[i]++
			}
		}
	}
	return counts
}

func (s *setup) nodes(match func(fakenomad.Node) bool) []fakenomad.Node {
	var nodes []fakenomad.Node
	for _, n := range s.nomad.Nodes() {
		if match(n) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func draining(n fakenomad.Node) bool { return n.Draining }
func cordoned(n fakenomad.Node) bool { return !n.Eligible && n.Status == "ready" }

func (s *setup) calls(op string) int { return s.world.Count(cloudtest.Match{Op: op}) }

func (s *setup) ledger() *ledger.Ledger {
	records, err := ledger.Open(s.Block(), hclog.NewNullLogger(), func(http.RoundTripper) http.RoundTripper { return s.world })
	require.NoError(s, err)
	return records
}

func (s *setup) record(group string) *ledger.Group {
	record := s.ledger().Group(s.Context(), group)
	require.NotNil(s, record)
	return record
}

func cooldowns(r *virtual.Running) int {
	n := 0
	for _, scale := range r.Scales() {
		if scale.Err == nil {
			n++
		}
	}
	return n
}

const (
	region      = "europe-west1"
	zoneB       = region + "-b"
	zoneC       = region + "-c"
	zoneD       = region + "-d"
	machineType = "n2d-standard-4"
)

var threeZones = []string{zoneB, zoneC, zoneD}

// addMIG fills in what most groups share.
func (s *setup) addMIG(config fakegce.MIGConfig) *fakegce.MIG {
	config.Project, config.Name = "acme", cmp.Or(config.Name, "workers")
	config.Node.Class = cmp.Or(config.Node.Class, class)
	if config.Zones == nil {
		config.Zone = cmp.Or(config.Zone, zoneB)
	}
	s.demand.set(s.demand.get() + float64(config.Size))
	return s.gce.AddMIG(config)
}

// quota sets the region's N2D quota in VMs. A negative one is no limit.
func (s *setup) quota(vms int) { s.gce.SetQuota(region, "N2D_CPUS", 4*vms) }

func zonal(extra keys) virtual.Policy {
	return virtual.Policy{Driver: "gce-mig", Target: merged(keys{"project": "acme", "zone": zoneB, "mig_name": "workers"}, extra)}
}

func regional(extra keys) virtual.Policy {
	return virtual.Policy{Driver: "gce-mig", Target: merged(keys{"project": "acme", "region": region, "mig_name": "workers"}, extra)}
}

func cooling(p virtual.Policy, cooldown time.Duration) virtual.Policy {
	p.Cooldown = cooldown
	return p
}

func checked(p virtual.Policy, checks ...virtual.Check) virtual.Policy {
	p.Checks = checks
	return p
}
