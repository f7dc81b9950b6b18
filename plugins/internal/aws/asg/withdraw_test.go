package asg

import (
	"fmt"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

func (f *fixture) withdraw(size int) refusal.List {
	return refusal.From(f.pool.Withdraw(f.t.Context(), awstest.Removal(size)))
}

// tidy polls as the target does, for at most the given time.
func (f *fixture) tidy(limit time.Duration) {
	for start := time.Now(); f.observe().Untidy && time.Since(start) < limit; time.Sleep(2 * time.Second) {
		require.NoError(f.t, f.pool.(provider.Tidier).Tidy(f.t.Context()))
	}
}

func (f *fixture) protected() []string {
	var ids []string
	for _, in := range f.group.Instances() {
		if in.Protected {
			ids = append(ids, in.ID)
		}
	}
	return ids
}

func TestWithdrawUndoesOnlyItsOwnProtection(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Desired: 120}, func(t *testing.T, f *fixture) {
		operators := f.group.Instances()[1].ID
		f.group.Protect(true, operators)
		f.starve(125)
		require.True(t, f.observe().CanLower)
		require.Empty(t, f.withdraw(100))
		assert.Equal(t, 120, f.group.Desired())

		f.restart(keys{keyScaleInProtection: "true"})
		seen := f.observe()
		assert.False(t, seen.SelfTrims)
		for _, m := range seen.Members {
			assert.Equal(t, m.ID == operators, m.Keep)
		}
		f.tidy(settleTime - 5*time.Second)
		assert.Len(t, f.protected(), 120)

		f.tidy(time.Minute)
		assert.Equal(t, []string{operators}, f.protected())
		assert.Empty(t, f.group.Tags())
		assert.True(t, f.observe().SelfTrims)
	})
}

func TestLateLaunchKillsNoWorkingNode(t *testing.T) {
	for _, op := range []string{"CreateOrUpdateTags", "UpdateAutoScalingGroup"} {
		for _, landsAfter := range []time.Duration{0, 30 * time.Second} {
			t.Run(fmt.Sprint(op, landsAfter), func(t *testing.T) {
				withGroup(t, fakeaws.ASGConfig{Desired: 3}, func(t *testing.T, f *fixture) {
					f.SetBehavior(fakeaws.Behavior{ASGReaction: 5 * time.Second})
					f.starve(5)
					time.Sleep(10 * time.Second)
					f.world.Inject(cloudtest.Fault{Op: op, Times: 1, Before: func(cloudtest.Call) { f.group.Launch(1, landsAfter) }})
					if f.withdraw(3).Has(refusal.Transient) {
						require.Empty(t, f.withdraw(3))
					}
					f.tidy(10 * time.Minute)
					assert.Equal(t, 4, f.group.Desired())
					assert.Equal(t, 4, f.group.Capacity())
					assert.Empty(t, f.protected())
				})
			})
		}
	}
}

func TestCrashAtAnyWriteLeavesNothingBehind(t *testing.T) {
	for write := range 8 {
		t.Run(fmt.Sprint(write), func(t *testing.T) {
			withGroup(t, fakeaws.ASGConfig{Desired: 3}, func(t *testing.T, f *fixture) {
				f.starve(5)
				f.world.Inject(cloudtest.Fault{Service: fakeaws.ServiceAutoScaling, WritesOnly: true, Skip: write, Times: 1, AfterEffect: true, Drop: true})
				for failed := len(f.withdraw(3)) > 0; !failed; failed = f.pool.(provider.Tidier).Tidy(t.Context()) != nil {
					require.True(t, f.observe().Untidy, "there are fewer writes")
					time.Sleep(settleTime)
				}
				f.restart(nil)
				f.tidy(10 * time.Minute)
				assert.Empty(t, f.protected())
				assert.Empty(t, f.group.Tags())
				assert.False(t, f.pool.(*pool).last.protectsNew())
			})
		})
	}
}

func TestALateLaunchOutlivesAnAgentThatIsDown(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Desired: 2}, func(t *testing.T, f *fixture) {
		f.SetBehavior(fakeaws.Behavior{ASGReaction: 5 * time.Second})
		f.starve(3)
		f.group.Launch(1, 10*time.Second)
		require.Empty(t, f.withdraw(2))
		time.Sleep(time.Hour)
		assert.Equal(t, 3, f.group.Capacity())

		f.restart(nil)
		f.tidy(10 * time.Minute)
		assert.Equal(t, 3, f.group.Desired())
		assert.Empty(t, f.protected())
	})
}

func TestAGroupThatProtectsNewInstancesKeepsDoingSo(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Desired: 3, ProtectNew: true}, func(t *testing.T, f *fixture) {
		f.group.Protect(false, f.group.Instances()[0].ID)
		before := f.protected()
		f.starve(4)
		require.Empty(t, f.withdraw(3))
		assert.Len(t, f.protected(), 3)

		f.restart(nil)
		f.tidy(10 * time.Minute)
		assert.Equal(t, before, f.protected())
		assert.True(t, f.pool.(*pool).last.protectsNew())
	})
}

func TestRecordsOfVersion1Open(t *testing.T) {
	for whose, all := range map[string]bool{"all": true, "none": false} {
		var p protection
		p.adopt([]types.TagDescription{
			{Key: new("nomad-autoscaler-capacity:withdrawal"), Value: new("v1 2026-01-02T03:04:05.000Z " + whose)},
			{Key: new("nomad-autoscaler-capacity:except-1"), Value: new("0000000a 0000000b")},
		})
		assert.Equal(t, []bool{!all, all}, []bool{p.isOurs("i-0123456780000000b"), p.isOurs("i-0123456780000000c")})
	}
}

func TestProtectionOutlastsALaunchInProgress(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Desired: 2}, func(t *testing.T, f *fixture) {
		f.starve(3)
		require.Empty(t, f.withdraw(2))
		f.group.LogActivity(fakeaws.Activity{Status: "WaitingForSpotInstanceId", Description: "Launching a new EC2 instance."})
		f.tidy(10 * time.Minute)
		assert.Len(t, f.protected(), 2)
	})
}

func TestStockRoleParks(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Desired: 2}, func(t *testing.T, f *fixture) {
		f.AllowOnly(fakeaws.StockASGActions()...)
		f.starve(4)
		assert.False(t, f.observe().CanLower)
		assert.Contains(t, f.warnings(), "autoscaling:DescribeLifecycleHooks")

		role := append(fakeaws.StockASGActions(), "autoscaling:DescribeLifecycleHooks")
		f.AllowOnly(role...)
		assert.True(t, f.withdraw(2).Has(refusal.Permission))
		assert.Equal(t, 4, f.group.Desired())
		assert.Empty(t, f.group.Tags())
		assert.False(t, f.observe().CanLower)
		assert.Contains(t, f.warnings(), "autoscaling:SetInstanceProtection")

		f.AllowOnly(append(role, actionProtect)...)
		time.Sleep(deniedRetry)
		require.True(t, f.observe().CanLower)
		require.Empty(t, f.withdraw(2))
		f.tidy(10 * time.Minute)
		assert.Empty(t, f.protected())
		assert.Empty(t, f.warnings())
		f.restart(nil)
		assert.False(t, f.observe().Untidy, "without DeleteTags the record is blanked")
	})
}

func TestWithdrawalIsRefusedWhenItCannotBeMadeSafe(t *testing.T) {
	crowded := keys{}
	for i := range maxGroupTags {
		crowded[fmt.Sprint("tag", i)] = ""
	}
	for name, config := range map[string]fakeaws.ASGConfig{
		"an instance waits in a hook": {LaunchHook: time.Hour},
		"no free tags":                {Tags: crowded},
		"a record in a later format":  {Tags: keys{tagWithdrawal: "v2 anything"}},
	} {
		t.Run(name, func(t *testing.T) {
			withGroup(t, config, func(t *testing.T, f *fixture) {
				f.growTo(1)
				time.Sleep(time.Minute)
				f.starve(3)
				seen := f.observe()
				assert.False(t, seen.CanLower)
				assert.False(t, seen.Untidy)
				assert.NotEmpty(t, f.withdraw(1))
				assert.Equal(t, 3, f.group.Desired())
			})
		})
	}
}

func TestOtherZonesGetTheirTurnBeforeAWithdrawal(t *testing.T) {
	config := fakeaws.ASGConfig{Zones: []string{awstest.ZoneA, awstest.ZoneB}, Suspended: []string{"AZRebalance"}}
	withGroup(t, config, func(t *testing.T, f *fixture) {
		f.starve(2)
		seen := f.observe()
		assert.True(t, seen.CanLower, "both zones have refused")
		g := f.pool.(*pool).last
		assert.True(t, launchLikely(g, nil, f.since), "nothing has refused it yet")
		assert.True(t, launchLikely(g, seen.Refusals[:1], f.since))
		time.Sleep(otherZonesGrace)
		assert.False(t, launchLikely(g, seen.Refusals[:1], f.since))
	})
}
