//go:build bench

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

func TestBenchSpotWarningsAreActedOnInTime(t *testing.T) {
	// It is longer than either limit, so no evaluation can be what meets them.
	const interval = 20 * time.Second
	for size, limit := range map[int]time.Duration{2: 5 * time.Second, 200: 15 * time.Second} {
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) {
			took := newSetupIn(t, cloudtest.New(t, cloudtest.Config{Delays: delays})).warnFirstZone(size, interval)
			assert.Less(t, took.drained, limit)
			assert.Less(t, took.replaced, limit)
		})
	}
}
