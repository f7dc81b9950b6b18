package fleet

import (
	"net/http"
	"slices"
	"strings"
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

func (f *fixture) maintain(config fakeaws.FleetConfig) *fakeaws.Fleet {
	if config.Overrides == nil {
		config.Overrides = []fakeaws.FleetOverride{{Type: "m5.large", Subnet: "subnet-a"}}
	}
	fleet := f.AddFleet(config)
	f.pool = awstest.Pool(f.t, Driver, f.world, keys{keyFleetID: fleet.ID()})
	return fleet
}

func (f *fixture) growTo(size int) (since provider.Query) {
	since.Since = time.Now()
	_, err := f.pool.Request(f.t.Context(), provider.Request{Size: size})
	require.NoError(f.t, err)
	return since
}

func TestMaintainRemovesWithoutReplacement(t *testing.T) {
	heavy := []fakeaws.FleetOverride{{Type: "m5.2xlarge", Zone: awstest.ZoneA, Weight: 4}}
	for name, test := range map[string]struct {
		config fakeaws.FleetConfig
		market refusal.Market
	}{
		"spot":                      {fakeaws.FleetConfig{Target: 3}, refusal.Spot},
		"weighted":                  {fakeaws.FleetConfig{Target: 12, Overrides: heavy}, refusal.Spot},
		"spot of a mixed fleet":     {fakeaws.FleetConfig{Target: 3, OnDemandTarget: 1}, refusal.Spot},
		"on-demand of a mixed one":  {fakeaws.FleetConfig{Target: 3, OnDemandTarget: 1}, refusal.OnDemand},
		"on-demand, named as whole": {fakeaws.FleetConfig{Target: 3, OnDemandTarget: 3, Market: fakeaws.OnDemand}, refusal.OnDemand},
	} {
		t.Run(name, func(t *testing.T) {
			withEC2(t, func(t *testing.T, f *fixture) {
				f.SetBehavior(fakeaws.Behavior{Modify: 3 * time.Second, PageSize: 2, FleetListLag: 20 * time.Second})
				fleet := f.maintain(test.config)
				f.AttachPolicy(awstest.Example(t, "iam/aws-ec2-fleet-maintain.json", exampleFleet, fleet.ID()))
				seen := f.observe()
				require.Len(t, seen.Members, 3)
				assert.Equal(t, awstest.ZoneA, seen.Offerings[0].Zone)
				victim := seen.Members[slices.IndexFunc(seen.Members, func(m provider.Member) bool { return m.Offering.Market == test.market })]
				removal := awstest.Removal(seen.Size-victim.Weight, victim)

				awstest.Drain(f.world, victim)
				require.NoError(t, f.pool.Withdraw(t.Context(), removal))
				assert.True(t, f.observe().Busy)
				time.Sleep(4 * time.Second)
				assert.Equal(t, removal.Size, f.observe().Size)
				require.NoError(t, f.pool.Terminate(t.Context(), removal))
				time.Sleep(10 * time.Minute)
				assert.Len(t, fleet.Instances(), 2)
				assert.Len(t, f.observe().Members, 2)
			})
		})
	}
}

func TestMaintainFallsBackToTheTotal(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		f.SetBehavior(fakeaws.Behavior{OnlyTotalTarget: true})
		fleet := f.maintain(fakeaws.FleetConfig{Target: 3, OnDemandTarget: 1})
		members := f.observe().Members
		victim := members[slices.IndexFunc(members, func(m provider.Member) bool { return m.Offering.Market == refusal.OnDemand })]
		require.NoError(t, f.pool.Withdraw(t.Context(), awstest.Removal(2, victim)))
		assert.Equal(t, 2, fleet.Target())
	})
}

func TestMaintainGivesOnlyCurrentCauses(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		f.SetBehavior(fakeaws.Behavior{HistoryLag: 30 * time.Second, PageSize: 5})
		fleet := f.maintain(fakeaws.FleetConfig{Target: 2})
		fleet.AddHistory(5*time.Minute, "error", "iamFleetRoleInvalid", "")
		f.SetStock(fakeaws.EC2Offering{}, 1)
		query := f.growTo(5)
		assert.Empty(t, awstest.Observe(t, f.pool, query).Refusals)

		time.Sleep(35 * time.Second)
		seen := awstest.Observe(t, f.pool, query)
		require.Len(t, seen.Refusals, 1)
		assert.Equal(t, refusal.Capacity, seen.Refusals[0].Class)
		assert.True(t, seen.Refusals[0].Scope.Covers(seen.Offerings[0]))

		f.world.Inject(cloudtest.Fault{Op: "DescribeFleetHistory", Times: 1, Status: http.StatusTooManyRequests})
		assert.Equal(t, seen.Refusals, awstest.Observe(t, f.pool, query).Refusals)

		require.NoError(t, f.pool.Withdraw(t.Context(), awstest.Removal(3)))
		time.Sleep(time.Second)
		assert.Empty(t, awstest.Observe(t, f.pool, query).Refusals)
		assert.Len(t, fleet.Instances(), 3)
	})
}

func TestMaintainErrorStatusIsACauseWithoutHistory(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		f.maintain(fakeaws.FleetConfig{Target: 1})
		f.Deny("ec2:DescribeFleetHistory")
		f.SetStock(fakeaws.EC2Offering{}, 0)
		query := f.growTo(2)
		time.Sleep(historyDelay)
		seen := awstest.Observe(t, f.pool, query)
		assert.True(t, seen.Refusals.Has(refusal.Unknown))
		assert.Contains(t, strings.Join(seen.Warnings, "\n"), "ec2:DescribeFleetHistory")
	})
}

func TestMaintainIdleReadIsOneCall(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		f.maintain(fakeaws.FleetConfig{Target: 3})
		first := f.observe()
		f.world.ResetCalls()
		assert.Equal(t, first, awstest.Observe(t, f.pool, provider.Query{}))
		assert.Equal(t, 1, f.world.Count(cloudtest.Match{}))

		f.SetStock(fakeaws.EC2Offering{}, 0)
		f.Interrupt(first.Members[0].ID)
		time.Sleep(10 * time.Second)
		assert.Len(t, awstest.Observe(t, f.pool, provider.Query{}).Members, 2)
	})
}

func TestMaintainRefusesFleetsItCannotScale(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		fractional := []fakeaws.FleetOverride{{Type: "m5.large", Zone: awstest.ZoneA, Weight: 0.5}}
		for want, arrange := range map[string]func(){
			"is a request fleet": func() { f.maintain(fakeaws.FleetConfig{Request: true}) },
			"only whole weights": func() { f.maintain(fakeaws.FleetConfig{Overrides: fractional}) },
			"deleted_running":    func() { f.maintain(fakeaws.FleetConfig{}).SetState("deleted_running") },
			"fleet-absent":       func() { f.pool = awstest.Pool(t, Driver, f.world, keys{keyFleetID: "fleet-absent"}) },
		} {
			arrange()
			fatal, _ := awstest.Check(t, f.pool)
			assert.Contains(t, fatal, want)
		}
	})
}
