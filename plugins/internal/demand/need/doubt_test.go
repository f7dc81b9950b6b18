package need

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/cluster"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/query"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// after lets time pass, and gives what a query is then answered from.
func (b *fixture) after(d time.Duration, text string) (query.Query, View) {
	b.Helper()
	b.now = b.now.Add(d)
	q, _, err := query.Parse(text)
	require.NoError(b, err)
	return q, View{Survey: b.surveyor.Survey(b.now, cluster.Reading{Snapshot: new(b.snapshot), AsOf: b.now}, time.Hour)}
}

// askWithoutLedger is a query once every record has gone stale.
func (b *fixture) askWithoutLedger(text string) (int, error) {
	q, view := b.after(2*time.Minute, text)
	n, _, err := b.planner.NodesNeeded(b.now, q, view, nil)
	return n.Needed, err
}

func (b *fixture) percent() float64 {
	b.Helper()
	q, view := b.after(time.Minute, "node_class=a metric=allocated_cpu_percent")
	value, err := b.planner.Percent(b.now, q, view, nil)
	require.NoError(b, err)
	return value
}

func TestACountFromBeforeTheLastRaiseIsNotGivenAgain(t *testing.T) {
	b := newFixture(t, "a")
	b.queue(20)
	require.Equal(t, 5, b.ask("group=a"+size).Needed)

	q, _ := b.after(20*time.Second, "group=a"+size)
	_, _, err := b.planner.NodesNeeded(b.now, q, View{Doubt: "Nomad is down"}, map[string]*ledger.Members{"a": nil})
	assert.ErrorContains(t, err, `no fresh record of group "a"`)
}

func TestWithoutTheLedgerAGroupCountsOnlyItsOwnNodes(t *testing.T) {
	t.Run("its own class", func(t *testing.T) {
		b := newFixture(t, "a", "b")
		b.join("a")
		b.join("b")
		b.ask("group=a node_class=a")
		b.ask("group=b node_class=b")
		needed, err := b.askWithoutLedger("group=a node_class=a")
		require.NoError(t, err)
		assert.Equal(t, 1, needed)
	})
	t.Run("a datacenter that has other nodes", func(t *testing.T) {
		b := newFixture(t, "a", "static")
		b.join("a")
		b.join("static")
		b.ask("group=a datacenter=dc1")
		_, err := b.askWithoutLedger("group=a datacenter=dc1")
		assert.ErrorContains(t, err, "selects other nodes too")
	})
	t.Run("a class that two empty groups share", func(t *testing.T) {
		b := newFixture(t, "a", "b")
		b.ask("group=a node_class=b")
		b.ask("group=b node_class=b")
		b.join("b")
		_, err := b.askWithoutLedger("group=a node_class=b")
		assert.ErrorContains(t, err, "selects other nodes too")
	})
}

func TestAnEmptyPoolIsNotFullAgainForWorkThatItsNodeDidNotTake(t *testing.T) {
	for name, node := range map[string]func(*api.Node){
		"the node was too small":       func(n *api.Node) { n.NodeResources.Cpu.CpuShares = 500 },
		"Nomad did not place it there": func(*api.Node) {},
	} {
		t.Run(name, func(t *testing.T) {
			b := newFixture(t, "a")
			b.queue(1)
			require.InDelta(t, 100, b.percent(), 0)
			b.join("a", node)
			b.percent()
			b.percent()
			b.snapshot.Nodes = nil
			assert.Zero(t, b.percent())
		})
	}
}
