package scenario

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

const (
	// nodeSize is that of the fake's nodes, which take four of its allocations.
	nodeSize = " cpu=4000 memory=8192"
	// oneRound is an evaluation and a boot, with too little to spare for another boot.
	oneRound = 65 * time.Second
)

// served is a MIG, of a class with its name, whose policy follows nomad-demand.
type served struct {
	*fakegce.MIG
	*virtual.Running
	s    *setup
	name string
}

// serve starts a policy with the query "group=NAME" and more keys.
func (s *setup) serve(name, more string, config fakegce.MIGConfig, edits ...func(*virtual.Policy)) served {
	config.Name, config.Node.Class, config.Node.Idle = name, name, true
	target := keys{"mig_name": name, "node_class": name, "capacity_group": name}
	policy := zonal(target)
	if config.Zones != nil {
		policy = regional(target)
	}
	check := aware(nil, keys{"capacity_group": name})
	check.Query = "group=" + name + " " + more
	policy.Checks = []virtual.Check{check}
	for _, edit := range edits {
		edit(&policy)
	}
	return served{s.addMIG(config), s.run(policy), s, name}
}

func atMost(n int) func(*virtual.Policy) { return func(p *virtual.Policy) { p.Max = n } }

func sized(n int) fakegce.MIGConfig { return fakegce.MIGConfig{Size: n} }

var (
	spotMIG = fakegce.MIGConfig{Template: fakegce.InstanceTemplate{Spot: true}}
	gpuMIG  = fakegce.MIGConfig{Node: cloudtest.NodeConfig{GPUs: 1}}
)

func (g served) size() int { return g.MIG.Running() }

func (g served) answer() int { return int(g.Answer(0).Value) }

// bought counts every machine that the group starts from now on.
func (g served) bought() func() int {
	var started gauge
	g.s.world.OnMachineStart(func(m cloudtest.Machine) {
		if m.Group == g.name {
			started.set(started.get() + 1)
		}
	})
	return func() int { return int(started.get()) }
}

func (g served) need() *ledger.Need {
	needs, err := g.s.ledger().Needs(g.s.Context())
	require.NoError(g.s, err)
	for _, n := range needs {
		if n.Group == g.name {
			return n
		}
	}
	require.FailNow(g.s, "the APM has no record of "+g.name)
	return nil
}

// places submits jobs, and waits until none has anything queued.
func (s *setup) places(limit time.Duration, jobs ...fakenomad.Job) {
	s.Helper()
	for _, job := range jobs {
		s.nomad.Submit(job)
	}
	for _, job := range jobs {
		limit -= s.within(limit, job.ID+" is placed", s.placed(job.ID))
	}
}

func (s *setup) placed(job string) func() bool {
	return func() bool { return s.nomad.JobStatus(job).Queued == 0 }
}

func (s *setup) hasMachines(n int) func() bool { return func() bool { return s.machines() == n } }
