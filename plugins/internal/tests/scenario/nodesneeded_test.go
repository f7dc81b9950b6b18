package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

var withoutWork = cloudtest.NodeConfig{Idle: true}

// asNodesNeeded passes the demand off as an answer of nomad-demand.
func (s *setup) asNodesNeeded() virtual.Check {
	check := aware(s.demand.get, nil)
	check.Query = "group=" + class
	return check
}

// occupy gives a service to so many nodes of the zone, and counts the nodes that have one.
func (s *setup) occupy(zone string, nodes int) (busy func() int) {
	for _, m := range s.world.Machines() {
		if m.Zone == zone && nodes > 0 {
			s.nomad.Place(m.NodeID, cloudtest.Alloc{})
			nodes--
		}
	}
	return func() (busy int) {
		for _, n := range s.nomad.Nodes() {
			busy += min(1, n.Work)
		}
		return busy
	}
}

func TestAScaleInOnNodesNeededTakesOnlyEmptyNodes(t *testing.T) {
	t.Run("whatever the selector", func(t *testing.T) {
		play(t, func(s *setup) {
			s.addMIG(fakegce.MIGConfig{Size: 5, Node: withoutWork})
			busy := s.occupy(zoneB, 3)
			s.run(checked(zonal(oldestFirst), s.asNodesNeeded()))
			s.demand.set(1)
			s.settles(3, 2*time.Minute)
			assert.Equal(s, 3, busy())
		})
	})
	t.Run("in a regional MIG", func(t *testing.T) {
		play(t, func(s *setup) {
			s.addMIG(fakegce.MIGConfig{Zones: threeZones, Size: 9, Node: withoutWork})
			busy := s.occupy(zoneB, 3)
			s.run(checked(regional(nil), s.asNodesNeeded()))
			s.demand.set(3)
			s.settles(7, 2*time.Minute)
			assert.Equal(s, 3, busy())

			for _, n := range s.nomad.Nodes() {
				s.nomad.FinishWork(n.ID)
			}
			s.demand.set(0)
			s.settles(0, 2*time.Minute)
		})
	})
	t.Run("though work lands after the choice", func(t *testing.T) {
		play(t, func(s *setup) {
			s.addMIG(fakegce.MIGConfig{Size: 1, Node: withoutWork})
			var busy func() int
			s.world.Inject(cloudtest.Fault{Op: "node.drain", Times: 1, Before: func(cloudtest.Call) { busy = s.occupy(zoneB, 1) }})
			s.run(checked(zonal(nil), s.asNodesNeeded()))
			s.demand.set(0)
			s.wait(time.Minute)
			s.settles(1, time.Second)
			require.NotNil(s, busy)
		})
	})
}

func TestACapToMaxOverridesNodesNeeded(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 5})
		policy := s.run(checked(zonal(nil), s.asNodesNeeded()))
		policy.SetMax(3)
		s.settles(3, 2*time.Minute)
	})
}

func TestAnEmptyGroupThatNeedsNoNodesReachesItsMin(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Node: withoutWork})
		policy := checked(zonal(nil), s.asNodesNeeded())
		policy.Min = 2
		s.run(policy)
		s.settles(2, 2*time.Minute)
	})
}

func TestATargetPublishesItsNodesAndWhatIsOnItsWay(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 3})
		s.run(zonal(nil))
		members := func() *ledger.Members {
			m, err := s.ledger().ReadMembers(s.Context(), class)
			require.NoError(s, err)
			require.NotNil(s, m)
			return m
		}
		nodes, first := s.nomad.Nodes(), members()
		assert.Equal(s, class, first.NodeClass)
		assert.NotEmpty(s, first.Revisions["default"])

		s.demand.set(5)
		s.wait(interval + time.Second)
		s.nomad.SetStatus(nodes[0].ID, "down")
		s.wait(interval)
		kind, m := ledger.NodeKind{Pool: "default", MachineType: machineType, Weight: 1}, members()
		assert.Equal(s, []ledger.NodeSet{ledger.NewNodeSet(kind, []string{nodes[1].ID, nodes[2].ID})}, m.Nodes)
		assert.Equal(s, []int{5, 2}, []int{m.Count, m.Coming}, "the dead node still counts, but gives no room")

		s.Restart()
		s.wait(interval)
		assert.Equal(s, first.Revisions, members().Revisions)
		assert.Equal(s, 2, members().Coming)
	})
}
