package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

// tenant is one of several groups in a project.
type tenant struct {
	*fakegce.MIG
	demand *gauge
}

func (s *setup) tenant(name, machineType string, size int, extra keys) tenant {
	t := tenant{demand: &gauge{}, MIG: s.addMIG(fakegce.MIGConfig{
		Name: name, Size: size, Template: fakegce.InstanceTemplate{MachineType: machineType}, Node: cloudtest.NodeConfig{Class: name},
	})}
	t.demand.set(float64(size))
	s.run(checked(zonal(merged(keys{"capacity_group": name, "node_class": name, "mig_name": name}, extra)),
		virtual.Check{Strategy: "pass-through", Metric: t.demand.get}))
	return t
}

func (s *setup) resizesOf(name string) int {
	n := 0
	for _, call := range s.world.Calls(cloudtest.Match{Op: "resize"}) {
		if call.Resource == name {
			n++
		}
	}
	return n
}

const large, small = "n2d-standard-32", "n2d-standard-2"

var (
	lessImportant = keys{"quota_priority": "2"}
	longHolds     = keys{"backoff_initial": "20m"}
)

func TestASecondGroupDoesNotRediscoverARefusal(t *testing.T) {
	for _, ledger := range []string{"file", "nomad"} {
		t.Run(ledger, func(t *testing.T) {
			playWith(t, cloudtest.Config{Delays: delays}, keys{"ledger": ledger, "state_dir": t.TempDir()}, func(s *setup) {
				s.gce.SetStock(zoneB, large, false, 0)
				first, second := s.tenant("first", large, 0, longHolds), s.tenant("second", large, 0, longHolds)
				first.demand.set(1)
				s.wait(time.Minute)
				second.demand.set(1)
				s.wait(10 * time.Minute)
				assert.Zero(s, s.resizesOf("second"))
				assert.Len(s, s.Log.Lines("heeding another group's refusal", "group=second", "pool=first/default"), 1)
			})
		})
	}
}

func TestALargeRefusalDoesNotHoldUpASmallMachine(t *testing.T) {
	for name, tc := range map[string]struct {
		trouble func(*setup)
		small   keys
	}{
		"a stock-out, at lower priority": {func(s *setup) { s.gce.SetStock(zoneB, large, false, 0) }, lessImportant},
		"a quota, at equal priority":     {func(s *setup) { s.gce.SetQuota(region, "N2D_CPUS", 16) }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				tc.trouble(s)
				big, little := s.tenant("big", large, 0, longHolds), s.tenant("little", small, 0, tc.small)
				big.demand.set(1)
				s.wait(time.Minute)
				little.demand.set(2)
				s.within(2*interval, "the small ones run", func() bool { return little.Running() == 2 })
			})
		})
	}
}

func TestFreedQuotaGoesToTheMoreImportantGroupFirst(t *testing.T) {
	play(t, func(s *setup) {
		s.gce.SetQuota(region, "N2D_CPUS", 40)
		holder := s.tenant("holder", "n2d-standard-8", 4, nil)
		big, little := s.tenant("big", large, 0, longHolds), s.tenant("little", small, 0, lessImportant)
		big.demand.set(1)
		s.wait(time.Minute)
		little.demand.set(20)

		for left := 3; left >= 1; left-- {
			s.throughout(90*time.Second, "the small ones wait", func() bool { return little.Running() == 0 })
			holder.demand.set(float64(left))
		}
		// A machine leaving the quota ends even a long hold.
		s.within(2*time.Minute, "the large one runs", func() bool { return big.Running() == 1 })
		holder.demand.set(0)
		s.within(3*time.Minute, "the small ones get the rest", func() bool { return little.Running() == 4 })
	})
}

func TestTheWaitForAMoreImportantGroupEnds(t *testing.T) {
	play(t, func(s *setup) {
		s.gce.SetQuota(region, "N2D_CPUS", 16)
		big, little := s.tenant("big", large, 0, nil), s.tenant("little", small, 0, lessImportant)
		big.demand.set(1)
		s.wait(30 * time.Second)
		little.demand.set(2)
		took := s.within(11*time.Minute, "the small ones run", func() bool { return little.Running() == 2 })
		assert.Greater(s, took, 9*time.Minute)
	})
}
