package need

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/fit"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

func TestAGroupThatCannotBuyIsPassedOver(t *testing.T) {
	for name, c := range map[string]struct {
		edit  func(*ledger.Members)
		probe int
	}{
		"paused":  {func(m *ledger.Members) { m.Paused = true }, 0},
		"blocked": {func(m *ledger.Members) { m.Blocked = true }, 1},
		"dry run": {func(m *ledger.Members) { m.DryRun = true }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			b := newFixture(t, "a", "b")
			c.edit(b.records["a"])
			b.ask("group=a" + size)
			b.ask("group=b" + size)
			b.queue(8)
			assert.Equal(t, c.probe, b.ask("group=a"+size).Needed)
			assert.Equal(t, 2, b.ask("group=b"+size).Needed)
		})
	}
}

func TestANodeThatOnlyTheTargetHasSeenIsStillOnItsWay(t *testing.T) {
	b := newFixture(t, "a")
	b.join("a")
	b.snapshot.Nodes = nil
	b.queue(4)
	assert.Equal(t, 1, b.ask("group=a"+size).Needed)
}

func TestAKeptNodeIsNeverIdle(t *testing.T) {
	b := newFixture(t, "a")
	b.join("a")
	b.join("a")
	b.records["a"].Nodes[0].Kept = true
	assert.Equal(t, 1, b.ask("group=a idle_delay=0s").Needed)
}

func TestARecordWithoutItsNodesFallsBackOnTheTargetsSelector(t *testing.T) {
	b := newFixture(t, "a", "other")
	b.join("a")
	b.join("a").Busy = true
	b.join("other")
	record := b.records["a"]
	record.Nodes, record.NodesDropped, record.NodeClass = nil, true, "a"
	assert.Equal(t, 1, b.ask("group=a idle_delay=0s").Needed)
	b.queue(20)
	assert.Equal(t, 4, b.ask("group=a idle_delay=0s").Needed)
}

func TestIdleNodesMakeWayInAGroupAtItsMax(t *testing.T) {
	b := newFixture(t, "a")
	b.join("a", withoutDocker)
	b.join("a")
	for range 4 {
		b.ask("group=a") // Until it is plain that the first will find no driver.
	}
	b.queue(8)
	const text = "group=a idle_delay=0s"
	for range 3 {
		require.Equal(t, 3, b.ask(text).Needed)
	}
	assert.Equal(t, 1, b.ask(text).Needed)
}

func TestWorkThatRunsOutOfDistinctValuesGoesOnToTheNextGroup(t *testing.T) {
	b := newFixture(t, "a", "b")
	a, second := "group=a datacenter=east"+size, "group=b datacenter=west"+size
	b.ask(a)
	b.ask(second)
	b.queue(3, api.NewConstraint("${node.datacenter}", api.ConstraintDistinctProperty, "1"))
	assert.Equal(t, 1, b.ask(a).Needed)
	n := b.ask(second)
	assert.Equal(t, 1, n.Needed)
	require.Equal(t, 1, n.Unplaceable.Allocations)
	assert.Contains(t, n.Unplaceable.Named[0].Reason, "node.datacenter")
}

func TestAPlanUsesTheSmallestMachineType(t *testing.T) {
	b := newFixture(t, "a")
	b.join("a", func(n *api.Node) { n.NodeResources.Cpu.CpuShares = 2000 })
	b.empty()
	b.join("a")
	b.empty()
	b.queue(8)
	assert.Equal(t, 4, b.ask("group=a").Needed)
}

func TestASickNodeDoesNotSpoilTheShape(t *testing.T) {
	t.Run("beside a sound one", func(t *testing.T) {
		b := newFixture(t, "a")
		b.join("a")
		b.join("a", withoutDocker)
		b.empty()
		b.queue(8)
		assert.Equal(t, 2, b.ask("group=a").Needed)
	})
	for _, datacenter := range []string{"dc1", "another"} {
		t.Run("as the last node in "+datacenter, func(t *testing.T) {
			b := newFixture(t, "a")
			b.join("a")
			b.empty()
			b.join("a", withoutDocker, in(datacenter))
			for range 10 {
				b.ask("group=a")
			}
			b.empty()
			b.queue(8)
			assert.Equal(t, 2, b.ask("group=a").Needed)
		})
	}
}

func TestWorkThatNewNodesCannotRunIsNotBoughtForAgain(t *testing.T) {
	const text = "group=a idle_delay=2m"
	b := newFixture(t, "a")
	b.join("a")
	b.empty()
	b.queue(8)
	require.Equal(t, 2, b.ask(text).Needed)
	b.join("a", withoutDocker)
	b.join("a", withoutDocker)
	for range 12 {
		require.Equal(t, 2, b.ask(text).Needed)
	}
	b.empty()
	n := b.ask(text)
	assert.Zero(t, n.Needed)
	assert.Equal(t, 8, n.Unplaceable.Allocations)

	b.now = b.now.Add(defaultGoalTTL)
	assert.Equal(t, 2, b.ask(text).Needed, "the image may have been mended")
}

func TestAMachineTypeThatNoLongerComesIsForgotten(t *testing.T) {
	b := newFixture(t, "a")
	b.join("a", func(n *api.Node) { n.NodeResources.Cpu.CpuShares = 1000 })
	b.ask("group=a")
	for range newestNodes {
		b.join("a")
	}
	b.empty()
	b.queue(8)
	assert.Equal(t, 2, b.ask("group=a").Needed)
}

func TestAPercentageAllowsForNodesThatOnlyTheTargetHasSeen(t *testing.T) {
	b := newFixture(t, "a")
	var whole fit.AllocStub
	require.NoError(t, json.Unmarshal([]byte(`{"AllocatedResources": {"Tasks": {"main": {"Cpu": {"CpuShares": 4000}}}}}`), &whole))
	b.join("a").Allocs = []fit.Alloc{whole.Alloc()}
	b.join("a")
	b.snapshot.Nodes = b.snapshot.Nodes[1:]
	q, view := b.after(time.Second, "group=a metric=allocated_cpu_percent")
	b.records["a"].Expires = b.now.Add(time.Minute)
	value, err := b.planner.Percent(b.now, q, view, b.records["a"])
	require.NoError(t, err)
	assert.InDelta(t, 50, value, 0)
}

func TestANewNodeCorrectsTheShapeOfEveryZone(t *testing.T) {
	b := newFixture(t, "a")
	b.join("a", in("east"), withoutDocker)
	b.empty()
	b.join("a", in("west"))
	b.empty()
	b.queue(8)
	assert.Equal(t, 2, b.ask("group=a").Needed)
}

func TestWorkForOneOfAGroupsZonesBuysOneNode(t *testing.T) {
	b := newFixture(t, "a")
	b.join("a", in("east"))
	b.empty()
	b.join("a", in("west"))
	b.empty()
	b.queue(8, api.NewConstraint("${node.datacenter}", "=", "east"))
	const text = "group=a idle_delay=0s"
	require.Equal(t, 1, b.ask(text).Needed)

	b.join("a", in("west"))
	for range 6 {
		require.Equal(t, 1, b.ask(text).Needed)
	}
	b.ask(text)
	n := b.ask(text)
	assert.Zero(t, n.Needed)
	assert.Equal(t, 8, n.Unplaceable.Allocations)
}

func TestStoredShapes(t *testing.T) {
	b := newFixture(t, "a")
	b.join("a")
	stored := b.ask("group=a")
	stored.Expires = b.now
	damaged := stored
	damaged.Shapes = json.RawMessage(`"H4sIAAAA"`)
	for want, record := range map[int]ledger.Need{2: stored, 1: damaged} {
		next := newFixture(t, "a")
		next.planner.Restore(next.now, []*ledger.Need{&record, {Query: "not a query"}})
		next.queue(8)
		assert.Equal(t, want, next.ask("group=a").Needed)
	}
}

func TestAGroupWhoseMachinesNeverJoinTriesOneAtATime(t *testing.T) {
	b := newFixture(t, "a", "b")
	b.records["a"].Count = 5
	b.queue(20)
	assert.Equal(t, 6, b.ask("group=a"+size).Needed)
	assert.Equal(t, 5, b.ask("group=b"+size).Needed, "the work goes on")
	b.records["a"].Count, b.records["a"].Coming = 6, 1
	assert.Equal(t, 6, b.ask("group=a"+size).Needed)
}

func TestANodeThatHasYetToFindItsDriversIsStillOnItsWay(t *testing.T) {
	b := newFixture(t, "a")
	b.join("a")
	b.empty()
	b.queue(8)
	b.join("a", withoutDocker)
	b.join("a", withoutDocker)
	assert.Equal(t, 2, b.ask("group=a").Needed)
}

func TestANodeThatStaysEmptyShowsAWrongFitThoughTheQueueMovesElsewhere(t *testing.T) {
	b := newFixture(t, "a")
	b.join("a")
	b.join("a").Busy = true
	b.queue(8)
	for placed := range 8 {
		b.snapshot.Waiting[0].Placed = placed
		b.ask("group=a idle_delay=0s")
	}
	assert.Equal(t, 1, b.ask("group=a idle_delay=0s").Needed)
}

func TestOneIdleNodeCostsOneNodeWhicheverTheTargetTakes(t *testing.T) {
	const text = "group=a idle_delay=1m"
	b := newFixture(t, "a")
	b.join("a")
	for range 5 {
		b.ask(text)
	}
	b.join("a")
	b.join("a")
	b.ask(text)
	require.Equal(t, 2, b.ask(text).Needed)

	// The target takes the newest.
	record := b.records["a"]
	record.Count, record.Nodes, b.snapshot.Nodes = 2, record.Nodes[:2], slices.Clone(b.snapshot.Nodes[1:])
	for range 4 {
		assert.Equal(t, 2, b.ask(text).Needed)
	}
	assert.Zero(t, b.ask(text).Needed)
}
