package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

// runOn starts the agent on a kind of ledger, and gives a function that runs the binary's commands on it.
func (s *setup) runOn(ledger string, p rig.Policy) (command func(args ...string) string) {
	opts := rig.OptionsFor(p)
	opts.AgentHCL = rig.PluginBlock("gce-mig", keys{"ledger": ledger})
	s.start(opts)
	flag := "-ledger=nomad"
	if ledger == "file" {
		flag = "-state-dir=" + s.agent.StateDir
	}
	return func(args ...string) string {
		s.Helper()
		cmd := exec.CommandContext(s.Context(), filepath.Join(s.agent.PluginDir(), "gce-mig"), append(args, flag)...)
		cmd.Env = s.agent.Environ()
		output, err := cmd.CombinedOutput()
		require.NoError(s, err, "%s", output)
		return string(output)
	}
}

func TestPauseResumeRetryAndTheirStory(t *testing.T) {
	t.Parallel()
	for _, ledger := range []string{"file", "nomad"} {
		t.Run(ledger, func(t *testing.T) {
			s := newSetup(t)
			s.addMIG(fakegce.MIGConfig{Size: 2})
			s.quota(4)
			command := s.runOn(ledger, zonal(endlessHolds.With(keys{"capacity_group": class})))
			s.awaitLog("[info]", "in place of the agent's built-in driver", "driver=gce-mig", "version=v")
			s.until("the group is in the ledger", func() bool { return strings.Contains(command("status"), "steady") })

			assert.Contains(s, command("pause", class, "-reason", "an upgrade"), "Taken up")
			s.demand(4)
			require.NoError(s, s.agent.Restart())
			require.NoError(s, s.agent.AwaitPolicies(1))
			s.awaitMore(restEvaluations, rig.NotReady)
			assert.Regexp(s, "paused by .*: an upgrade", command("status"))
			assert.Zero(s, s.calls("resize"))
			assert.Contains(s, command("resume", class), "Taken up")
			s.settles(4)

			s.demand(6)
			s.awaitLog("capacity refused")
			s.until("the refused requests are withdrawn", func() bool { return strings.Contains(command("events"), "withdrew request (2 times") })
			s.quota(100)
			s.keeps("the hold stands", func() bool { return s.machines() == 4 })
			assert.Contains(s, command("retry", class), "Taken up: ended 1 hold.")
			s.settles(6)

			assert.Regexp(s, "(?s)"+strings.Join([]string{
				`command=pause .*reason="an upgrade"`, "took charge", "command=resume", "goal changed: from=2 to=4", "requested capacity",
				"goal changed: from=4 to=6", "capacity refused: .*QUOTA_EXCEEDED", "command=retry", "refusal cleared", "requested capacity",
			}, ".*"), command("events", class))
		})
	}
}

func TestReplaceDrainsABusyNodeOnlyOnceItsSuccessorHasJoined(t *testing.T) {
	s := newSetup(t)
	s.addMIG(fakegce.MIGConfig{Size: 2})
	command := s.runOn("file", zonal(keys{"capacity_group": class}))
	s.demand(2)
	s.settles(2)

	nomad := fakenomad.In(s.world)
	busy := nomad.Nodes()[0]
	require.Positive(t, busy.Work)
	var joinedAtDrain atomic.Int64
	s.world.Inject(cloudtest.Fault{Op: "node.drain", Times: 1, Before: func(cloudtest.Call) { joinedAtDrain.Store(int64(s.joined())) }})
	assert.Contains(t, command("replace", class, busy.ID[:8]), "1 machine will be replaced")
	s.awaitLog("terminating drained machine", "node_id="+busy.ID, "reason=the replace command")
	s.settles(2)
	assert.EqualValues(t, 3, joinedAtDrain.Load())
}
