package ledger

import (
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func storedMembers(t *testing.T, nodes, sets int) (read *Members, keys map[NodeKey]bool) {
	l, err := Open(map[string]string{keyStateDir: t.TempDir()}, hclog.NewNullLogger(), nil)
	require.NoError(t, err)
	m, keys := Members{Group: "batch", Count: nodes, Interval: time.Second}, map[NodeKey]bool{}
	for set := range sets {
		var ids []string
		for i := range nodes / sets {
			ids = append(ids, fmt.Sprintf("%08x-4c1e-%04x", uint32(i)*2654435761, set))
			keys[KeyOf(ids[i])] = true
		}
		m.Nodes = append(m.Nodes, NewNodeSet(NodeKind{Pool: fmt.Sprint("pool", set), MachineType: "n2d-standard-4", Weight: 1}, ids))
	}
	l.PutMembers(t.Context(), m)
	read, err = l.ReadMembers(t.Context(), "batch")
	require.NoError(t, err)
	require.NotNil(t, read)
	return read, keys
}

func TestTenThousandNodesInFiftyPoolsFitARecord(t *testing.T) {
	read, want := storedMembers(t, 10_000, 50)
	require.False(t, read.NodesDropped)
	got := map[NodeKey]bool{}
	for _, set := range read.Nodes {
		for _, key := range set.Keys() {
			got[key] = true
		}
	}
	assert.Equal(t, want, got)
}

func TestARecordWithTooManyNodesKeepsItsCounts(t *testing.T) {
	read, _ := storedMembers(t, 30_000, 1)
	assert.True(t, read.NodesDropped)
	assert.Equal(t, 30_000, read.Count)
}
