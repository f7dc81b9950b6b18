package asg

import (
	"context"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

const keyHook = "lifecycle_hook"

var drainHook = fakeaws.ASGHook{Name: "drain", HeartbeatTimeout: 5 * time.Minute}

func (f *fixture) addRole(file string) {
	f.AttachPolicy(awstest.Example(f.t, "iam/aws-asg.json", "batch", "workers"), awstest.Example(f.t, "iam/"+file, "batch", "workers"))
}

func (f *fixture) useHook() provider.Postponer {
	f.addRole("aws-asg-lifecycle-hook.json")
	f.restart(keys{keyHook: drainHook.Name})
	postponer, ok := f.pool.(provider.Postponer)
	require.True(f.t, ok)
	return postponer
}

func (f *fixture) awaitingDrain() []provider.Member {
	return slices.DeleteFunc(slices.Clone(f.observe().Members), func(m provider.Member) bool { return !m.AwaitsDrain })
}

func TestHeartbeatsKeepAnInstanceUntilItIsLetGo(t *testing.T) {
	for name, test := range map[string]struct {
		timeout time.Duration
		denied  []string
		beats   int
	}{
		"paced by the hook": {5 * time.Minute, nil, 12},
		"hook unreadable":   {30 * time.Second, []string{"autoscaling:DescribeLifecycleHooks"}, 120},
	} {
		t.Run(name, func(t *testing.T) {
			withGroup(t, fakeaws.ASGConfig{Desired: 2, Hook: fakeaws.ASGHook{Name: "drain", HeartbeatTimeout: test.timeout}}, func(t *testing.T, f *fixture) {
				f.group.SetDesired(1)
				assert.Empty(t, f.awaitingDrain(), "without the key the hook is someone else's")
				assert.NotImplements(t, (*provider.Postponer)(nil), f.pool)

				postponer := f.useHook()
				f.Deny(test.denied...)
				waiting := f.awaitingDrain()
				require.Len(t, waiting, 1)
				assert.Equal(t, provider.Leaving, waiting[0].State)
				for range 240 {
					require.NoError(t, postponer.Postpone(t.Context(), []string{waiting[0].ID}))
					time.Sleep(5 * time.Second)
				}
				assert.Zero(t, f.group.HookTimeouts())
				assert.Equal(t, test.beats, f.world.Count(cloudtest.Match{Op: "RecordLifecycleActionHeartbeat"}))

				awstest.Drain(f.world, waiting...)
				require.NoError(t, postponer.LetGo(t.Context(), awstest.Removal(1, waiting...)))
				assert.Len(t, f.world.Machines(), 1)
				require.NoError(t, postponer.LetGo(t.Context(), awstest.Removal(1, waiting...)), "it no longer waits")
			})
		})
	}
}

func TestAFailedHeartbeatIsSentAgain(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Desired: 1, Hook: drainHook}, func(t *testing.T, f *fixture) {
		postponer := f.useHook()
		f.group.SetDesired(0)
		ids := []string{f.awaitingDrain()[0].ID}
		time.Sleep(4 * time.Minute)
		f.world.Inject(cloudtest.Fault{Op: "RecordLifecycleActionHeartbeat", Status: http.StatusTooManyRequests, Times: 1})
		assert.True(t, refusal.From(postponer.Postpone(t.Context(), ids)).Has(refusal.Throttle))
		require.NoError(t, postponer.Postpone(t.Context(), ids))
		time.Sleep(4 * time.Minute)
		assert.Zero(t, f.group.HookTimeouts())
		time.Sleep(2 * time.Minute)
		assert.Equal(t, 1, f.group.HookTimeouts())
		require.NoError(t, postponer.Postpone(t.Context(), ids), "too late is no error")
	})
}

func TestLetGoLooksAtNomadBeforeEachCall(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Desired: 2, Hook: drainHook}, func(t *testing.T, f *fixture) {
		postponer := f.useHook()
		f.group.SetDesired(0)
		removal := awstest.Removal(0, f.awaitingDrain()...)
		removal.LastLook = awstest.LastLook(f.world)
		awstest.Drain(f.world, removal.Members...)
		f.world.Inject(cloudtest.Fault{Op: "CompleteLifecycleAction", Before: func(cloudtest.Call) { awstest.PutToWork(f.world, removal.Members[1]) }})
		require.NoError(t, postponer.LetGo(t.Context(), removal))
		assert.Equal(t, removal.Members[1:], f.awaitingDrain())
	})
}

func TestOurOwnTerminationIsLetGoThoughAnotherHookHoldsIt(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Desired: 1, Hook: drainHook, TerminateHook: time.Hour}, func(t *testing.T, f *fixture) {
		f.useHook()
		members := f.observe().Members
		awstest.Drain(f.world, members...)
		require.NoError(t, f.pool.Terminate(t.Context(), awstest.Removal(0, members...)))
		for range 2 {
			postponer := f.useHook()
			require.Len(t, f.awaitingDrain(), 1, "a new process cannot tell which hook holds it")
			require.NoError(t, postponer.LetGo(t.Context(), awstest.Removal(0, members...)))
			assert.Empty(t, f.awaitingDrain())
			assert.Equal(t, "Terminating:Wait", f.group.Instances()[0].State)
		}
	})
}

func TestAnInstanceThatReturnsToTheWarmPoolAwaitsADrain(t *testing.T) {
	for launchHook, afterRestart := range map[time.Duration]int{0: 1, time.Minute: 0} {
		withGroup(t, fakeaws.ASGConfig{Desired: 2, Hook: drainHook, ReuseOnScaleIn: true, LaunchHook: launchHook}, func(t *testing.T, f *fixture) {
			f.useHook()
			first := f.observe().Members[0]
			f.group.SetDesired(1)
			first.State, first.AwaitsDrain = provider.Leaving, true
			assert.Equal(t, []provider.Member{first}, f.awaitingDrain())
			f.useHook()
			assert.Len(t, f.awaitingDrain(), afterRestart)
			f.Deny("autoscaling:DescribeWarmPool")
			assert.Contains(t, f.warnings(), "autoscaling:DescribeWarmPool")
		})
	}
}

func TestCheckFindsTheHook(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Hook: drainHook, LaunchHook: time.Minute, CapacityRebalance: true}, func(t *testing.T, f *fixture) {
		for hook, want := range map[string]string{
			"drain": "", "drian": "lifecycle_hook: the group has no hook \"drian\"\n", "launch": "lifecycle_hook: \"launch\" is not a termination hook\n",
		} {
			f.restart(keys{keyHook: hook})
			fatal, other := awstest.Check(t, f.pool)
			assert.Equal(t, want, fatal)
			assert.NotContains(t, other, "without a drain")
		}
	})
}

func TestRecreateKeepsTheSizeAndTheZones(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Desired: 4, Max: 4, Zones: []string{awstest.ZoneA, awstest.ZoneB}}, func(t *testing.T, f *fixture) {
		recreator, ok := f.pool.(provider.Recreator)
		require.True(t, ok)
		f.group.PublishVersion(cloudtest.NodeConfig{})
		old := f.observe().Members
		removal := awstest.Removal(4, old[0], old[2], old[1])
		awstest.Drain(f.world, removal.Members...)
		removal.LastLook = func(ctx context.Context, members []provider.Member) ([]provider.Member, error) {
			defer awstest.PutToWork(f.world, old[1])
			return awstest.LastLook(f.world)(ctx, members)
		}

		f.group.Suspend("Launch")
		require.ErrorContains(t, recreator.Recreate(t.Context(), removal), "suspended")
		f.group.Resume("Launch")
		for range 2 {
			require.NoError(t, recreator.Recreate(t.Context(), removal))
		}
		assert.Equal(t, 2, f.world.Count(cloudtest.Match{Op: "TerminateInstanceInAutoScalingGroup"}))
		time.Sleep(5 * time.Minute)
		assert.Equal(t, []string{"launch template version", "launch template version", "", ""}, awstest.Outdated(f.observe()))
		assert.Zero(t, f.group.Rebalanced())
	})
}

func TestCapacityRebalancingReplacesAWarnedInstance(t *testing.T) {
	for rebalance, machines := range map[bool]int{false: 1, true: 2} {
		withGroup(t, fakeaws.ASGConfig{Desired: 1, Market: fakeaws.Spot, CapacityRebalance: rebalance, Hook: drainHook}, func(t *testing.T, f *fixture) {
			f.useHook()
			assert.Equal(t, rebalance, f.observe().ReplacesInterrupted)
			f.WarnOfInterruption(f.group.Instances()[0].ID)
			time.Sleep(time.Minute)
			assert.Len(t, f.world.Machines(), machines)
			assert.Len(t, f.awaitingDrain(), machines-1)
		})
	}
}

func TestAHookThatTheGroupLacksIsAWarning(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Desired: 1, Hook: fakeaws.ASGHook{Name: "drains", HeartbeatTimeout: time.Minute}}, func(t *testing.T, f *fixture) {
		f.useHook()
		assert.Contains(t, f.observe().Warnings, `lifecycle_hook: the group has no hook "drain"`)
	})
}
