package scenario

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// blockLedger leaves a file where the ledger's directory was, so that records
// can be neither read nor written.
func (s *setup) blockLedger() (unblock func()) {
	dir := s.Block()["state_dir"]
	require.NoError(s, os.RemoveAll(dir))
	require.NoError(s, os.WriteFile(dir, nil, 0o600))
	return func() { require.NoError(s, os.Remove(dir)) }
}

func withBothKindsOfMetric(t *testing.T, story func(s *setup, c twoClouds)) {
	t.Run("a count of nodes", func(t *testing.T) {
		play(t, func(s *setup) { story(s, s.chain(s.demand.get, nil)) })
	})
	t.Run("a utilisation", func(t *testing.T) {
		play(t, func(s *setup) {
			metric := func() float64 { return 100 * s.demand.get() / float64(max(1, s.joined())) }
			story(s, s.chain(metric, keys{"mode": "target-value", "target": "100"}))
		})
	})
}

// split leaves 3 machines on EC2, which has stock again, and 5 on GCE.
func (c twoClouds) split() {
	c.stock(3)
	c.demand.set(3)
	c.reaches(3, 0, 2*time.Minute)
	c.demand.set(8)
	c.reaches(3, 5, 3*time.Minute)
	c.stock(-1)
}

func TestAChainThatLosesItsLedgerBuysNothingTwice(t *testing.T) {
	for name, loss := range map[string]func(*setup){
		"emptied":                  func(s *setup) { require.NoError(s, os.RemoveAll(filepath.Join(s.Block()["state_dir"], "groups"))) },
		"unusable":                 func(s *setup) { s.blockLedger() },
		"unusable, with a restart": func(s *setup) { s.blockLedger(); s.Restart() },
	} {
		t.Run(name, func(t *testing.T) {
			withBothKindsOfMetric(t, func(s *setup, c twoClouds) {
				c.split()
				peak := s.peak()
				loss(s)
				c.reaches(3, 5, time.Second)

				s.demand.set(12)
				c.reaches(7, 5, 3*time.Minute)
				s.demand.set(9)
				s.settles(9, 3*time.Minute)
				assert.Equal(s, 12, peak())
			})
		})
	}
}

func TestAChainThatNeverHadALedgerGrowsOnlyItsFirstMember(t *testing.T) {
	play(t, func(s *setup) {
		unblock := s.blockLedger()
		c := s.chain(s.demand.get, nil)
		c.stock(6)
		s.demand.set(8)
		c.reaches(6, 0, 3*time.Minute)
		assert.Len(s, s.Log.Lines("[warn]", "the chain goes by"), 2, "once for each policy")

		unblock()
		c.reaches(6, 2, 3*time.Minute)
	})
}
