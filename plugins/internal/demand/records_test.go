package demand

import (
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// The query that read the record may not have reached the planner yet. Without
// the record, the work would go to the dearer group.
func TestAQueryGetsTheRecordThatAnotherHasJustRead(t *testing.T) {
	l, err := ledger.Open(map[string]string{"state_dir": t.TempDir()}, hclog.NewNullLogger(), nil)
	require.NoError(t, err)
	l.PutMembers(t.Context(), ledger.Members{Group: "spot", Count: 3, Interval: time.Minute})

	r := newRecords(l)
	first := r.members(t.Context(), "spot", nil)["spot"]
	require.NotNil(t, first)
	assert.Equal(t, first, r.members(t.Context(), "on-demand", []string{"spot"})["spot"])
}
