package e2e

import (
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

type keys = rig.Keys

const (
	waitLimit = 2 * time.Minute
	poll      = 50 * time.Millisecond
	// forever outlasts any test, as a cooldown or a hold.
	forever = 10 * time.Minute
	// restEvaluations is long enough for several of a target's own polls.
	restEvaluations = 5

	class       = "batch"
	demandQuery = "demand"
)

var (
	batch  = cloudtest.NodeConfig{Class: class}
	delays = cloudtest.Delays{
		Create: 300 * time.Millisecond, Join: time.Second,
		Drain: 500 * time.Millisecond, AllocStop: 300 * time.Millisecond, Delete: 300 * time.Millisecond,
	}

	shortHolds   = keys{"backoff_initial": "3s", "backoff_max": "3s"}
	endlessHolds = keys{"backoff_initial": forever.String(), "backoff_max": forever.String()}
)

// setup is a fake world and, once it is started, the agent. The world fails the
// test if a machine dies undrained.
type setup struct {
	*testing.T
	agent *rig.Rig
	world *cloudtest.World
	gce   *fakegce.Compute
	aws   *fakeaws.AWS
	// peak is the most machines that have run at once.
	peak atomic.Int64
}

func newSetup(t *testing.T) *setup { return newSetupWith(t, delays) }

func newSetupWith(t *testing.T, delays cloudtest.Delays) *setup {
	t.Parallel()
	return newSetupIn(t, cloudtest.New(t, cloudtest.Config{Delays: delays}))
}

func newSetupIn(t *testing.T, world *cloudtest.World) *setup {
	s := &setup{T: t, world: world, gce: fakegce.In(world), aws: fakeaws.In(world)}
	// The world runs one hook at a time.
	world.OnMachineStart(func(cloudtest.Machine) { s.peak.Store(max(s.peak.Load(), int64(s.machines()))) })
	return s
}

// policy follows the demand with the stock pass-through strategy.
func policy(driver string, target keys) rig.Policy {
	return rig.Policy{
		Name: class, Checks: []rig.Check{{Query: demandQuery, Strategy: "pass-through"}},
		Driver: driver, Target: keys{"node_class": class}.With(target),
	}
}

// aware has capacity-aware follow the demand instead.
func aware(p rig.Policy, extra keys) rig.Policy {
	group := keys{"capacity_group": p.Name}
	p.Checks = []rig.Check{{Query: demandQuery, Strategy: "capacity-aware", Config: group.With(keys{"mode": "pass-through"}).With(extra)}}
	p.Target = p.Target.With(group)
	return p
}

func cooling(p rig.Policy, cooldown time.Duration) rig.Policy {
	p.Cooldown = cooldown
	return p
}

// run starts the agent. Until a test sets the demand, its query has no data.
func (s *setup) run(policies ...rig.Policy) {
	s.Helper()
	s.start(rig.OptionsFor(policies...))
}

func (s *setup) start(opts rig.Options) {
	s.Helper()
	opts.World = s.world
	var err error
	s.agent, err = rig.Start(opts)
	require.NoError(s, err)
	s.Cleanup(func() {
		assert.NoError(s, s.agent.Close())
		assert.Empty(s, s.agent.Log.Entries("internal error"))
		assert.Empty(s, s.agent.Log.Entries("panic:"))
		if s.Failed() {
			s.Log(s.agent.Log)
		}
	})
	require.NoError(s, s.agent.AwaitPolicies(len(opts.Policies)))
}

func (s *setup) demand(nodes int) { s.agent.Prometheus.Set(demandQuery, float64(nodes)) }

func (s *setup) joined() int { return fakenomad.In(s.world).Schedulable(class) }

func (s *setup) machines() int { return len(s.world.Machines()) }

func (s *setup) perZone(zones ...string) []int {
	counts := make([]int, len(zones))
	for _, m := range s.world.Machines() {
		counts[slices.Index(zones, m.Zone)]++
	}
	return counts
}

func (s *setup) calls(op string) int { return s.world.Count(cloudtest.Match{Op: op}) }

func (s *setup) logged(parts ...string) int { return s.agent.Log.Count(parts...) }

func (s *setup) until(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(waitLimit); !holds(); time.Sleep(poll) {
		require.True(s, time.Now().Before(deadline), "waiting until %s; %d machines, %d joined", what, s.machines(), s.joined())
	}
}

// awaitLog waits for an entry, or finds one that is already there.
func (s *setup) awaitLog(parts ...string) rig.Entry {
	s.Helper()
	entry, err := s.agent.Log.Wait(waitLimit, parts...)
	require.NoError(s, err)
	return entry
}

// awaitMore waits for n entries that are yet to come.
func (s *setup) awaitMore(n int, parts ...string) {
	s.Helper()
	_, err := s.agent.Log.FromNow().WaitN(waitLimit, n, parts...)
	require.NoError(s, err)
}

// keeps requires that something holds through further evaluations of a ready target.
func (s *setup) keeps(what string, holds func() bool) {
	s.Helper()
	log := s.agent.Log.FromNow()
	s.until("the agent has evaluated again", func() bool {
		require.True(s, holds(), "expected that %s; %d machines, %d joined", what, s.machines(), s.joined())
		return log.Count(rig.Ready) > restEvaluations
	})
}

// settles waits until exactly n machines run and take work, and sees them stay.
func (s *setup) settles(n int) {
	s.Helper()
	settled := func() bool { return s.joined() == n && s.machines() == n }
	s.until("the cluster has its size", settled)
	s.keeps("the cluster keeps its size", settled)
}

// shrinksPromptly lowers the demand, and requires that the drains begin within
// two evaluations. An evaluation that is lost to a slow machine does not count.
func (s *setup) shrinksPromptly(to int) {
	s.Helper()
	log := s.agent.Log.FromNow()
	s.demand(to)
	s.settles(to)

	evaluations, untilScale := 0, 0
	for _, e := range log.Entries() {
		switch {
		case e.Message == "not ready" && untilScale == 0:
			assert.Contains(s, e.Fields["reason"], "slow to answer")
		case e.Message == rig.Evaluated && e.Fields["to"] == strconv.Itoa(to):
			evaluations++
		case strings.Contains(e.Message, "still scaling"), strings.Contains(e.Message, "waiting to execute"):
			// A Scale for the old demand had yet to return.
			evaluations = max(0, evaluations-1)
		case e.Message == "requesting slot":
			untilScale = evaluations
		case strings.Contains(e.Message, rig.CooldownBegan):
			assert.Equal(s, strconv.Itoa(to), e.Fields["desired_count"])
			assert.LessOrEqual(s, untilScale, 2, "evaluations until the Scale that began the drains")
			return
		}
	}
	s.Error("no Scale began the drains")
}
