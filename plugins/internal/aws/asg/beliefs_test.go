package asg

import (
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

func TestADeletedGroupIsNoSuchPool(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Desired: 1}, func(t *testing.T, f *fixture) {
		f.group.Remove()
		_, err := f.pool.Observe(t.Context(), provider.Query{})
		assert.True(t, refusal.From(err)[0].NoSuchPool)

		f.Deny("autoscaling:*")
		_, err = f.pool.Observe(t.Context(), provider.Query{})
		assert.False(t, refusal.From(err)[0].NoSuchPool)
	})
}

func TestALateLaunchThatWorksInItsHookIsNotLeftToAWS(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Desired: 2, LaunchHook: 10 * time.Minute}, func(t *testing.T, f *fixture) {
		f.starve(3)
		f.SetBehavior(fakeaws.Behavior{ASGReaction: time.Minute})
		f.group.Launch(1, 10*time.Second)
		assert.False(t, f.observe().CanLower)
		assert.Contains(t, f.warnings(), "launch lifecycle hook")
		assert.NotEmpty(t, f.withdraw(2))
		time.Sleep(time.Hour)
		assert.Equal(t, 3, f.group.Capacity())
	})
}

func TestATerminationHookDoesNotStopAWithdrawal(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Desired: 2, TerminateHook: time.Minute}, func(t *testing.T, f *fixture) {
		f.starve(3)
		assert.True(t, f.observe().CanLower)
	})
}

func TestAPlacementGroupsStockOutStaysInItsPool(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{PlacementGroup: "rack"}, func(t *testing.T, f *fixture) {
		f.FillPlacementGroup("rack")
		f.growTo(1)
		time.Sleep(2 * time.Second)
		seen := f.observe()
		require.Len(t, seen.Refusals, 1)
		assert.Equal(t, "zone=us-east-1a pool=aws/us-east-1/asg/workers", seen.Refusals[0].Scope.String())
	})
}

func TestTheExampleRoleCoversTheExampleGroupAndNoOther(t *testing.T) {
	example := regexp.MustCompile(`aws_asg_name += "(.*)"`).FindStringSubmatch(awstest.Example(t, "aws-asg/policies/batch.hcl"))[1]
	for name, allowed := range map[string]bool{example: true, example + "-production": false, "nomad-servers": false} {
		withGroup(t, fakeaws.ASGConfig{}, func(t *testing.T, f *fixture) {
			f.AddASG(fakeaws.ASGConfig{Name: name, Zones: []string{awstest.ZoneA}, Desired: 1})
			f.AttachPolicy(awstest.Example(t, "iam/aws-asg.json"))
			f.restart(keys{keyName: name})
			assert.Equal(t, allowed, f.terminate(f.observe().Members...) == nil, name)
			err := f.pool.(*pool).writeTags(t.Context(), keys{"environment": "production"})
			assert.True(t, refusal.From(err).Has(refusal.Permission))
		})
	}
}
