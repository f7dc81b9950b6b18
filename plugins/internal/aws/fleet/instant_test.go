package fleet

import (
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

type fixture struct {
	*fakeaws.AWS
	t     *testing.T
	world *cloudtest.World
	pool  provider.Pool
}

// withEC2 starts with an instant pool of two types in two zones.
func withEC2(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		world := cloudtest.New(t, cloudtest.Config{Delays: cloudtest.Delays{Create: time.Second, Delete: 5 * time.Second}})
		f := &fixture{AWS: fakeaws.In(world), t: t, world: world}
		f.AddSubnet("subnet-a", awstest.ZoneA)
		f.AddSubnet("subnet-b", awstest.ZoneB)
		f.AddLaunchTemplate(fakeaws.LaunchTemplate{
			Region: awstest.Region, Name: "workers", ID: "lt-0123456789abcdef0", InstanceProfile: "nomad-client", Node: cloudtest.NodeConfig{Idle: true},
		})
		f.restart(nil)
		test(t, f)
		world.Sync()
	})
}

func (f *fixture) restart(line keys) {
	all := inherited()
	maps.Copy(all, line)
	f.pool = awstest.Pool(f.t, Driver, f.world, all)
}

func (f *fixture) observe() provider.Observation {
	return awstest.Observe(f.t, f.pool, provider.Query{Fresh: true})
}

func (f *fixture) inZoneA(units int) provider.Request {
	offerings := slices.DeleteFunc(slices.Clone(f.observe().Offerings), func(o refusal.Offering) bool { return o.Zone != awstest.ZoneA })
	return provider.Request{Token: uuid.NewString(), Units: units, Offerings: offerings}
}

func (f *fixture) launch(request provider.Request) ([]provider.Member, refusal.List) {
	members, err := f.pool.Request(f.t.Context(), request)
	return members, refusal.From(err)
}

func TestInstantLifeOfAnInstance(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		f.useExampleRole()
		f.AddInstances(1, fakeaws.EC2Instance{Subnet: "subnet-a", Tags: keys{tagGroup: "batch", tagPool: "other"}}, cloudtest.NodeConfig{})
		launched, refused := f.launch(f.inZoneA(2))
		require.Empty(t, refused)
		require.Len(t, launched, 2)
		assert.Equal(t, awstest.Account, launched[0].Offering.Account)
		assert.Equal(t, awstest.ZoneA, launched[0].Offering.Zone)

		f.world.ResetCalls()
		seen := f.observe()
		assert.Equal(t, 1, f.world.Count(cloudtest.Match{}))
		assert.Len(t, seen.Offerings, 4)
		require.Len(t, seen.Members, 2)
		assert.Equal(t, launched[0].MachineID, seen.Members[0].MachineID)
		assert.Equal(t, launched[0].Offering.MachineType, seen.Members[0].Offering.MachineType)

		require.NoError(t, f.pool.Terminate(t.Context(), awstest.Removal(1, seen.Members[0])))
		assert.Equal(t, provider.Leaving, f.observe().Members[0].State)
		time.Sleep(time.Minute)
		seen = f.observe()
		assert.Equal(t, provider.Gone, seen.Members[0].State)
		assert.Equal(t, 1, seen.Size)
		assert.Empty(t, seen.Rejected)
		require.NoError(t, f.pool.Terminate(t.Context(), awstest.Removal(1, seen.Members[0])))
	})
}

func TestInstantRefusals(t *testing.T) {
	const region = " region=us-east-1 account=" + awstest.Account
	const pool = " pool=aws/us-east-1/instant/batch/default"
	throttle := fakeaws.FleetError{Code: "RequestLimitExceeded", Message: "Request limit exceeded."}
	for name, test := range map[string]struct {
		arrange  func(*fixture)
		launched int
		want     []string
	}{
		"one type dry": {
			func(f *fixture) {
				f.SetStock(fakeaws.EC2Offering{Type: "m5.large"}, 0)
				f.SetStock(fakeaws.EC2Offering{Type: "c5.xlarge"}, 1)
			},
			1, []string{
				"capacity type=c5.xlarge market=on-demand zone=us-east-1a" + region,
				"capacity type=m5.large market=on-demand zone=us-east-1a" + region,
			}},
		"type not offered": {
			func(f *fixture) { f.SetOffered("m5.large", awstest.ZoneA, false) },
			3, []string{"config type=m5.large zone=us-east-1a" + region}},
		"quota among fillers": {
			func(f *fixture) { f.SetQuota(awstest.Region, "m5.large", fakeaws.OnDemand, 2) },
			1, []string{"quota quota=vcpus-standard-on-demand" + region}},
		"subnet full": {
			func(f *fixture) { f.SetFreeAddresses("subnet-a", 0) }, 0, []string{"capacity subnet=subnet-a" + region}},
		"no PassRole": {func(f *fixture) { f.Deny("iam:PassRole") }, 0, []string{"permission "}},
		"throttle among fillers": {
			func(f *fixture) { f.ScriptFleet(1, fakeaws.FleetFiller(), throttle) }, 1, []string{"throttle" + region}},
		"filled in spite of fillers": {func(f *fixture) { f.ScriptFleet(3, fakeaws.FleetFiller()) }, 3, nil},
		"short without a word":       {func(f *fixture) { f.ScriptFleet(1) }, 1, []string{"unknown zone=us-east-1a" + pool}},
		"an internal error that was answered is not repeated": {
			func(f *fixture) { f.ScriptFleet(0, fakeaws.FleetError{Code: "InternalError", NoOverride: true}) },
			0, []string{"unknown zone=us-east-1a" + pool}},
		"a launch clears the rest of the pool": {
			func(f *fixture) { f.ScriptFleet(3, fakeaws.FleetError{Code: "InvalidParameterCombination"}) },
			3, []string{"config type=m5.large zone=us-east-1a" + pool}},
	} {
		t.Run(name, func(t *testing.T) {
			withEC2(t, func(t *testing.T, f *fixture) {
				test.arrange(f)
				launched, refused := f.launch(f.inZoneA(3))
				assert.Len(t, launched, test.launched)
				var got []string
				for _, r := range refused {
					got = append(got, string(r.Class)+" "+r.Scope.String())
				}
				assert.Equal(t, test.want, got)
			})
		})
	}
}

func TestInstantRequestForSeveralZonesTellsThemApart(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		f.AddSubnet("subnet-b2", awstest.ZoneB)
		f.restart(keys{"subnet_ids": "subnet-a,subnet-b,subnet-b2", "instance_types": "m5.large", "capacity_type": "spot"})
		f.SetStock(fakeaws.EC2Offering{Zone: awstest.ZoneA}, 0)
		f.SetStock(fakeaws.EC2Offering{Zone: awstest.ZoneB}, 1)
		seen := f.observe()
		require.True(t, seen.SpansZones)

		launched, refused := f.launch(provider.Request{Token: uuid.NewString(), Units: 2, Offerings: seen.Offerings})
		require.Len(t, launched, 1)
		assert.Equal(t, awstest.ZoneB, launched[0].Offering.Zone)
		require.Len(t, refused, 2)
		assert.ElementsMatch(t, []string{awstest.ZoneA, awstest.ZoneB}, []string{refused[0].Scope.Zone, refused[1].Scope.Zone})
	})
}

func TestInstantLostReplyLaunchesOnce(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		f.AddSubnet("subnet-a2", awstest.ZoneA)
		line := keys{keySubnetIDs: "subnet-a,subnet-a2", keyStrategy: "prioritized"}
		f.restart(line)
		request := f.inZoneA(600)
		f.world.Inject(cloudtest.Fault{Op: "CreateFleet", Times: 1, AfterEffect: true, Drop: true})
		_, refused := f.launch(request)
		assert.True(t, refused.Has(refusal.Transient))

		f.restart(line)
		launched, refused := f.launch(request)
		assert.Empty(t, refused)
		assert.Len(t, launched, 600)
		assert.Len(t, f.Instances(), 600)
	})
}

func TestInstantRepeatGetsPastAThrottledReply(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		request := f.inZoneA(2)
		f.ScriptFleet(0, fakeaws.FleetError{Code: "RequestLimitExceeded"})
		for range 2 {
			_, refused := f.launch(request)
			assert.True(t, refused.Has(refusal.Throttle))
			launched, _ := f.launch(request)
			assert.Len(t, launched, 2)
			assert.Len(t, f.Instances(), 2)
			f.restart(nil)
		}
	})
}

func TestInstantBudgetPacesALargeLaunch(t *testing.T) {
	for name, available := range map[string]int{"full bucket": 1000, "bucket drained by others": 100} {
		t.Run(name, func(t *testing.T) {
			withEC2(t, func(t *testing.T, f *fixture) {
				f.SetBehavior(fakeaws.Behavior{ThrottleWholeFleet: true, ListLag: time.Hour})
				f.SetBucket(fakeaws.BucketLaunches, available, 2)
				start, throttled := time.Now(), 0
				for wanted := 1500; wanted > 0 && time.Since(start) < time.Hour; time.Sleep(2 * time.Second) {
					if units := min(wanted, *f.observe().Budget); units > 0 {
						launched, refused := f.launch(f.inZoneA(units))
						wanted -= len(launched)
						throttled += len(refused)
					}
				}
				assert.Len(t, f.Instances(), 1500)
				assert.Less(t, time.Since(start), time.Duration(1500-available)*time.Second/2+time.Minute)
				assert.Less(t, f.world.Count(cloudtest.Match{Op: "CreateFleet"}), 100)
				assert.Equal(t, available < 1000, throttled > 0)
			})
		})
	}
}

func TestInstantTerminateBeforeTheListing(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		old, _ := f.launch(f.inZoneA(3))
		f.SetBehavior(fakeaws.Behavior{ListLag: time.Minute})
		fresh, _ := f.launch(f.inZoneA(1))
		removal := awstest.Removal(0, append(fresh, old...)...)

		refused := refusal.From(f.pool.Terminate(t.Context(), removal))
		assert.True(t, refused.Has(refusal.Transient))
		assert.Len(t, f.Instances(), 1)

		time.Sleep(time.Minute)
		require.NoError(t, f.pool.Terminate(t.Context(), removal))
		assert.Empty(t, f.Instances())
		time.Sleep(3 * time.Hour)
		require.NoError(t, f.pool.Terminate(t.Context(), removal))
	})
}

func TestInstantWorksWithoutSTSOrOneSubnet(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		f.restart(keys{keySubnetIDs: "subnet-a,subnet-gone"})
		lift := f.world.Inject(cloudtest.Fault{Service: fakeaws.ServiceSTS, Hang: true})
		seen := f.observe()
		assert.Len(t, seen.Offerings, 2)
		assert.Empty(t, seen.Offerings[0].Account)
		assert.Equal(t, []string{"subnet_ids: subnet-gone not found in us-east-1"}, seen.Warnings)

		lift()
		time.Sleep(accountRetry)
		assert.Equal(t, awstest.Account, f.observe().Offerings[0].Account)
	})
}

func TestInstantCheck(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		f.SetOffered("c5.xlarge", awstest.ZoneB, false)
		fatal, other := awstest.Check(t, f.pool)
		assert.Empty(t, fatal)
		assert.Contains(t, other, "c5.xlarge is not offered in us-east-1b\n")
		assert.NotContains(t, other, "m5.large")

		for want, line := range map[string]keys{
			"launch template":            {keyTemplateName: "absent"},
			"subnet-gone not found":      {keySubnetIDs: "subnet-gone"},
			"none of the instance types": {keyInstanceTypes: "c5.xlarge", keySubnetIDs: "subnet-b"},
		} {
			f.restart(line)
			fatal, _ = awstest.Check(t, f.pool)
			assert.Contains(t, fatal, want)
		}
		assert.Zero(t, f.world.Count(cloudtest.Match{WritesOnly: true}))
	})
}
