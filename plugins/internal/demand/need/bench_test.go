package need

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/cluster"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/query"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// BenchmarkQuery is a query's own work, for 10,000 full nodes and 1,000 waiting
// allocations. Its fastest run holds none of the machine's other load.
func BenchmarkQuery(b *testing.B) {
	f := newFixture(b, "a")
	node := *f.join("a")
	node.Busy = true
	var ids []string
	f.snapshot.Nodes = nil
	for i := range 10_000 {
		ids = append(ids, fmt.Sprint(i))
		node.Key = ledger.KeyOf(ids[i])
		f.snapshot.Nodes = append(f.snapshot.Nodes, node)
	}
	record := f.records["a"]
	record.Count, record.Nodes, record.Expires = len(ids), []ledger.NodeSet{ledger.NewNodeSet(record.Nodes[0].NodeKind, ids)}, f.now.Add(time.Hour)
	survey := f.surveyor.Survey(f.now, cluster.Reading{Snapshot: &f.snapshot, AsOf: f.now}, time.Hour)
	f.queue(1000)
	survey.left = append(survey.left, f.snapshot.Waiting[0].Waiting)

	q, _, err := query.Parse("group=a")
	require.NoError(b, err)
	fastest := time.Hour
	for b.Loop() {
		began := time.Now()
		n, _, err := f.planner.NodesNeeded(f.now, q, View{Survey: survey}, f.records)
		fastest = min(fastest, time.Since(began))
		require.NoError(b, err)
		require.Equal(b, 10_250, n.Needed)
	}
	b.ReportMetric(fastest.Seconds()*1000, "fastest-ms")
}
