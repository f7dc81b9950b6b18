package status

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

func TestOnlyARolloutThatHasStoppedIsAFault(t *testing.T) {
	record := atItsGoal()
	record.Expires = time.Now().Add(time.Hour)
	read := func() Report { return Report{Groups: []group{describe(&record, nil, nil, "", time.Now())}} }

	record.Replacement = ledger.Replacement{Outdated: 4}
	assert.Equal(t, steady, read().Groups[0].State)
	assert.Contains(t, text(t, read()), "  replacement: 4 outdated, 0 due, 0 under way, 0 interrupted\n")

	record.Replacement, record.Draining = ledger.Replacement{Outdated: 4, Due: 3, Underway: 2, Interrupted: 1, Waiting: "a drain"}, 1
	assert.Equal(t, replacing, read().Groups[0].State)
	assert.Contains(t, text(t, read()), "batch: 3 machines being replaced\n  replacement: 4 outdated, 3 due, 2 under way, 1 interrupted; waiting for a drain\n")
	var encoded strings.Builder
	require.NoError(t, read().WriteJSON(&encoded))
	assert.Contains(t, encoded.String(), `"replacement":{"outdated":4,"due":3,"underway":2,"interrupted":1,"waiting":"a drain"}`)

	record.Conditions, record.Draining, record.Replacement.Interrupted = []ledger.Condition{{Kind: "rollout_stopped"}}, 0, 0
	assert.Equal(t, degraded, read().Groups[0].State)
	assert.Contains(t, text(t, read()), "    to do: mend the image")
}
