package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

// reaction is how long after some spot warnings the last of their nodes was seen
// to be drained, and the last of their replacements was launched.
type reaction struct{ drained, replaced time.Duration }

// warnFirstZone grows a spot group in two zones, which begins a long cooldown,
// and then warns every machine in one of them.
func (s *setup) warnFirstZone(size int, interval time.Duration) (took reaction) {
	s.Helper()
	p := s.instant(keys{"pool_spot": "capacity_type=spot", "subnet_ids": "subnet-0a,subnet-0b"})
	p.Max, p.Interval = size, interval
	opts := rig.OptionsFor(p)
	opts.AgentHCL = rig.PluginBlock(p.Driver, keys{"interruption_queue": s.aws.AddQueue(awsRegion, "interruptions").URL()})
	opts.Metrics = map[string]float64{demandQuery: float64(size)}
	s.start(opts)
	s.awaitLog(rig.CooldownBegan)
	s.until("the group has grown", func() bool { return s.joined() == size })
	// The warnings come just after an evaluation of a group at rest, so that the next is no help.
	s.awaitMore(1, rig.Evaluated)

	var warned []string
	for _, m := range s.world.Machines() {
		if m.Zone == awsZones[0] {
			warned = append(warned, m.ID)
		}
	}
	require.Len(s, warned, size/2)
	began, log := time.Now(), s.agent.Log.FromNow()
	s.aws.WarnOfInterruption(warned...)

	s.until("the warned nodes are being drained", func() bool {
		return !slices.ContainsFunc(fakenomad.In(s.world).Nodes(), func(n fakenomad.Node) bool {
			return slices.Contains(warned, n.MachineID) && n.LastDrain == nil
		})
	})
	took.drained = time.Since(began)
	s.until("the other zone has the whole group", func() bool { return s.perZone(awsZones...)[1] >= size })
	last := slices.MaxFunc(s.world.Machines(), func(a, b cloudtest.Machine) int { return a.Started.Compare(b.Started) })
	took.replaced = last.Started.Sub(began)
	s.Logf("%d of %d warned: all draining after %.2fs, all replacements running after %.2fs", len(warned), size, took.drained.Seconds(), took.replaced.Seconds())

	s.until("the replacements have taken over", func() bool { return s.joined() == size && s.machines() == size })
	assert.Equal(s, []int{0, size}, s.perZone(awsZones[:2]...))
	for _, n := range fakenomad.In(s.world).Nodes() {
		assert.Equal(s, slices.Contains(warned, n.MachineID), n.LastDrain != nil, "whether %s was drained", n.Name)
	}
	assert.Len(s, fakenomad.In(s.world).Nodes(), size+len(warned), "each is replaced once")
	assert.Empty(s, log.Entries(rig.ScaleCalled), "the cooldown still runs")
	return took
}

func TestASpotWarningDuringACooldownDrainsAndReplacesInAnotherZone(t *testing.T) {
	newSetup(t).warnFirstZone(2, time.Second)
}

func TestWarningsForHalfOfALargeGroupAreAllActedOn(t *testing.T) {
	newSetup(t).warnFirstZone(200, 3*time.Second)
}
