package scenario

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

// firstReleaseLedger copies a state_dir that the first release wrote, and left
// at this time of the virtual clock. Never regenerate it.
func firstReleaseLedger(t *testing.T) (block keys, leftAt time.Duration) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/first-release-ledger")))
	return keys{"state_dir": dir}, 115 * time.Second
}

func TestTheGoalAndHoldsOfTheFirstReleaseAreTakenOver(t *testing.T) {
	block, leftAt := firstReleaseLedger(t)
	playWith(t, cloudtest.Config{Delays: delays}, block, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 3})
		s.demand.set(6)
		s.wait(leftAt)
		s.run(zonal(keys{"backoff_initial": "10m"}))

		record := s.record(class)
		assert.Equal(s, 6, record.Goal)
		require.Len(s, record.Holds, 1)
		assert.Equal(s, "QUOTA_EXCEEDED", record.Holds[0].Code)
		s.throughout(5*time.Minute, "the hold stands", func() bool { return s.calls("resize") == 0 })
		s.settles(6, 5*time.Minute)
	})
}

func TestTheLaunchesOfTheFirstReleaseAreNotMadeAgain(t *testing.T) {
	block, leftAt := firstReleaseLedger(t)
	playWith(t, cloudtest.Config{Delays: delays}, block, func(s *setup) {
		// It had launched two machines that EC2 does not list yet, and had no answer for two more.
		s.demand.set(4)
		s.wait(leftAt)
		s.run(s.instant(keys{"capacity_group": "fleet", "subnet_ids": "subnet-0,subnet-1", "wait_for_join": "false"}))

		record := s.record("fleet")
		assert.Equal(s, []int{4, 2, 2}, []int{record.Goal, record.Count, record.Trying})
		s.wait(time.Minute)
		assert.Equal(s, []int{0, 2}, s.perZone(fourZones[:2]...))
		assert.Len(s, s.Log.Lines("requested capacity", "got no answer"), 1)
	})
}
