package asg

import (
	"maps"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

func TestMain(m *testing.M) {
	awstest.Isolate()
	m.Run()
}

type keys = map[string]string

type fixture struct {
	*fakeaws.AWS
	t     *testing.T
	world *cloudtest.World
	group *fakeaws.ASG
	pool  provider.Pool
	since time.Time
}

// withGroup runs on the example role. The fake fails the test if a machine
// dies with work on it.
func withGroup(t *testing.T, config fakeaws.ASGConfig, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		world := cloudtest.New(t, cloudtest.Config{
			Delays: cloudtest.Delays{Create: time.Second, Join: 20 * time.Second, Delete: 5 * time.Second},
		})
		f := &fixture{AWS: fakeaws.In(world), t: t, world: world}
		config.Name = "workers"
		if config.Zones == nil {
			config.Zones = []string{awstest.ZoneA}
		}
		f.group = f.AddASG(config)
		f.AttachPolicy(awstest.Example(t, "iam/aws-asg.json", "batch", "workers"))
		f.restart(nil)
		test(t, f)
		time.Sleep(5 * time.Minute)
		world.Sync()
	})
}

func (f *fixture) restart(extra keys) {
	all := keys{keyName: "workers"}
	maps.Copy(all, extra)
	f.pool = awstest.Pool(f.t, Driver, f.world, all)
}

func (f *fixture) observe() provider.Observation {
	return awstest.Observe(f.t, f.pool, provider.Query{Fresh: true, Since: f.since})
}

func (f *fixture) warnings() string { return strings.Join(f.observe().Warnings, "\n") }

func (f *fixture) growTo(size int) {
	f.since = time.Now()
	_, err := f.pool.Request(f.t.Context(), provider.Request{Size: size})
	require.NoError(f.t, err)
}

// starve leaves the group short of the size, with the failure logged.
func (f *fixture) starve(size int) {
	f.SetStock(fakeaws.EC2Offering{}, 0)
	f.growTo(size)
	time.Sleep(2 * time.Second)
}

func TestConfig(t *testing.T) {
	id := func(block keys) (string, error) {
		return Driver.PoolID(provider.PoolConfig{Settings: settings.New(block)})
	}
	got, err := id(keys{keyName: "workers", keyRetryAttempts: "15", keyIgnoreEvents: "true", "aws_region": "eu-west-1"})
	require.NoError(t, err)
	assert.Equal(t, "aws/eu-west-1/asg/workers", got)

	_, err = id(keys{keyIgnoreEvents: "maybe", keyScaleInProtection: "on"})
	for _, key := range []string{keyName, keyIgnoreEvents, keyScaleInProtection} {
		assert.ErrorContains(t, err, key)
	}
}

func TestIdleReadIsOneCall(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Desired: 3, WarmPool: 2, OldActivities: 500}, func(t *testing.T, f *fixture) {
		f.group.SetStandby(true, f.group.Instances()[0].ID)
		f.observe()
		f.world.ResetCalls()
		seen := awstest.Observe(t, f.pool, provider.Query{})
		assert.Equal(t, 1, f.world.Count(cloudtest.Match{}))
		assert.Equal(t, 2, seen.Size)
		assert.Len(t, seen.Members, 2)
		assert.Equal(t, awstest.Account, seen.Offerings[0].Account)
		assert.Empty(t, seen.Warnings)
	})
}

func TestOnlyCurrentFailuresAreCauses(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Desired: 2, OldActivities: 2000, Market: fakeaws.Spot}, func(t *testing.T, f *fixture) {
		f.SetQuota(awstest.Region, "m5.large", fakeaws.Spot, 4)
		f.growTo(3)
		assert.Empty(t, f.observe().Refusals)
		assert.Equal(t, 1, f.world.Count(cloudtest.Match{Op: "DescribeScalingActivities"}))

		time.Sleep(time.Second)
		refused := f.observe().Refusals
		require.Len(t, refused, 1)
		assert.Equal(t, refusal.Scope{Account: awstest.Account, Region: awstest.Region, Quota: "vcpus-standard-spot"}, refused[0].Scope)

		f.world.Inject(cloudtest.Fault{Op: "DescribeScalingActivities", Times: 1, Status: http.StatusTooManyRequests})
		assert.Equal(t, refused, f.observe().Refusals)

		f.growTo(4)
		assert.Empty(t, f.observe().Refusals, "a failure from the same second predates the request")
		time.Sleep(time.Hour)
		f.restart(nil)
		f.since = time.Time{}
		assert.Equal(t, refused, f.observe().Refusals)
	})
}

// skewed shows AWS's clock as the given time ahead of ours.
type skewed struct {
	http.RoundTripper
	ahead time.Duration
}

func (s skewed) RoundTrip(r *http.Request) (*http.Response, error) {
	reply, err := s.RoundTripper.RoundTrip(r)
	if err == nil {
		reply.Header.Set("Date", time.Now().Add(s.ahead).UTC().Format(http.TimeFormat))
	}
	return reply, err
}

func TestFailuresAreTimedByTheCloudsClock(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{}, func(t *testing.T, f *fixture) {
		cloud, err := Driver.Connect(awstest.Env(skewed{f.world, -time.Minute}, nil))
		require.NoError(t, err)
		f.pool, err = cloud.Pool(provider.PoolConfig{Settings: settings.New(keys{keyName: "workers"})})
		require.NoError(t, err)
		f.starve(1)
		f.since = f.since.Add(time.Minute)
		assert.True(t, f.observe().Refusals.Has(refusal.Capacity))
	})
}

func TestRepeatedRequestNeverLowers(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Desired: 5}, func(t *testing.T, f *fixture) {
		f.growTo(3)
		assert.Equal(t, 5, f.group.Desired())
	})
}

func TestSuspensionsAndRefreshes(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Desired: 1}, func(t *testing.T, f *fixture) {
		revision := f.observe().Revision
		f.group.SuspendAsAWS()
		_, err := f.pool.Request(t.Context(), provider.Request{Size: 2})
		assert.True(t, refusal.From(err).Has(refusal.Config))
		f.group.SetDesired(2)
		assert.True(t, f.observe().Refusals.Has(refusal.Config))
		assert.NotEqual(t, revision, f.observe().Revision)

		f.group.SetRefreshStatus("Baking")
		seen := f.observe()
		assert.Contains(t, seen.NoGrowth, "instance refresh")
		assert.Contains(t, seen.NoRemoval, "instance refresh")
		assert.False(t, seen.CanLower)

		f.group.SetRefreshStatus("Successful")
		f.group.Suspend("Terminate")
		seen = f.observe()
		assert.Empty(t, seen.NoGrowth)
		assert.Contains(t, seen.NoRemoval, "Terminate")
	})
}

func TestCheck(t *testing.T) {
	withGroup(t, fakeaws.ASGConfig{Zones: []string{awstest.ZoneA, awstest.ZoneB}}, func(t *testing.T, f *fixture) {
		fatal, other := awstest.Check(t, f.pool)
		assert.Empty(t, fatal)
		assert.NotContains(t, other, "without a drain", "what AWS launches ahead is taken in")

		f.group.Remove()
		fatal, _ = awstest.Check(t, f.pool)
		assert.Contains(t, fatal, `"workers" not found in us-east-1`)
		assert.Zero(t, f.world.Count(cloudtest.Match{WritesOnly: true}))
	})
}
