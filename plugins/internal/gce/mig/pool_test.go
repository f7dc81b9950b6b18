package mig

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

const (
	region = "us-east1"
	zoneB  = region + "-b"
	zoneC  = region + "-c"

	userKey = `{"type":"authorized_user","client_id":"id","client_secret":"secret","refresh_token":"token"}`
)

// fixture is one group, and a pool for it, on virtual time.
type fixture struct {
	*testing.T
	*fakegce.Compute
	world  *cloudtest.World
	config fakegce.MIGConfig
	mig    *fakegce.MIG
	pool   provider.Pool
}

func withGroup(t *testing.T, config fakegce.MIGConfig, story func(f *fixture)) {
	withDelays(t, cloudtest.Delays{}, config, story)
}

func withDelays(t *testing.T, delays cloudtest.Delays, config fakegce.MIGConfig, story func(f *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		config.Project, config.Name, config.Node.Idle = "acme", "workers", true
		if config.Zones == nil {
			config.Zone = zoneB
		}
		world := cloudtest.New(t, cloudtest.Config{Delays: delays})
		f := &fixture{T: t, Compute: fakegce.In(world), world: world, config: config}
		f.mig = f.AddMIG(config)
		f.connect(userKey)
		story(f)
	})
}

func (f *fixture) connect(key string) {
	cloud, err := connect(provider.Env{
		Settings: settings.New(map[string]string{"credentials": key}),
		Wrap:     func(http.RoundTripper) http.RoundTripper { return f.world },
	})
	require.NoError(f, err)
	f.pool, err = cloud.Pool(provider.PoolConfig{Settings: settings.New(
		map[string]string{"project": "acme", "zone": f.config.Zone, "region": region, "mig_name": "workers"})})
	require.NoError(f, err)
}

func (f *fixture) observe() provider.Observation {
	seen, err := f.pool.Observe(f.Context(), provider.Query{})
	require.NoError(f, err)
	return seen
}

func (f *fixture) readError() refusal.Refusal {
	_, err := f.pool.Observe(f.Context(), provider.Query{})
	require.Error(f, err)
	return refusal.From(err)[0]
}

func (f *fixture) findings() (fatal, others []string) {
	for _, finding := range f.pool.(provider.Checker).Check(f.Context()) {
		if finding.Fatal {
			fatal = append(fatal, finding.Message)
		} else {
			others = append(others, finding.Message)
		}
	}
	return fatal, others
}

func TestOnlyADeletedGroupIsNoSuchPool(t *testing.T) {
	withGroup(t, fakegce.MIGConfig{Size: 2}, func(f *fixture) {
		before := f.observe().Members
		for _, fault := range []cloudtest.Fault{
			{Op: "get", Status: 404, Message: "The resource 'projects/acme' was not found"},
			{Op: "get", Status: 404, Code: "unknownPath"},
			{Op: "get", Status: 403, Code: "forbidden"},
		} {
			lift := f.world.Inject(fault)
			assert.False(f, f.readError().NoSuchPool, "%+v", fault)
			lift()
		}
		f.mig.Remove()
		gone := f.readError()
		assert.True(f, gone.NoSuchPool)
		assert.Equal(f, refusal.Config, gone.Class)

		f.AddMIG(f.config)
		assert.NotEqual(f, before, f.observe().Members)
	})
}

func TestARepairIsSeenBeforeTheGroupReadsAsUnstable(t *testing.T) {
	withGroup(t, fakegce.MIGConfig{Size: 1}, func(f *fixture) {
		f.SetBehavior(fakegce.Behavior{StableLag: time.Minute})
		f.SetStock(zoneB, "n2d-standard-4", false, 0)
		f.observe()
		f.mig.PreemptAll()
		assert.NotEqual(f, provider.Running, f.observe().Members[0].State)
	})
}

func TestARepairsErrorsAreChargedToTheTemplateThatItUses(t *testing.T) {
	for want, updates := range map[string]bool{"n2d-standard-4": false, "e2-standard-8": true} {
		withGroup(t, fakegce.MIGConfig{Size: 1, UpdateOnRepair: updates}, func(f *fixture) {
			f.mig.Update(fakegce.InstanceTemplate{MachineType: "e2-standard-8"}, 0)
			f.SetStock(zoneB, want, false, 0)
			f.mig.PreemptAll()
			seen := f.observe()
			assert.Equal(f, want, seen.Members[0].Refusals[0].Scope.MachineType)
			assert.Equal(f, "e2-standard-8", seen.Offerings[0].MachineType)
		})
	}
}

func TestWhatAMachineTypeHas(t *testing.T) {
	for machineType, tc := range map[string]struct {
		vCPUs, byName int
		gpuQuota      string
	}{
		"n2-standard-8":         {vCPUs: 8, byName: 8},
		"c3-standard-4-lssd":    {vCPUs: 4, byName: 4},
		"n2-custom-6-8192":      {vCPUs: 6, byName: 6},
		"custom-2-15360-ext":    {vCPUs: 2, byName: 2},
		"e2-custom-medium-4096": {vCPUs: 2, byName: 2},
		"e2-micro":              {vCPUs: 2, byName: 2},
		"ct5lp-hightpu-4t":      {vCPUs: 112},
		"g2-standard-4":         {vCPUs: 4, byName: 4, gpuQuota: "NVIDIA_L4_GPUS"},
		"a2-highgpu-1g":         {vCPUs: 12, gpuQuota: "NVIDIA_A100_GPUS"},
		"a3-highgpu-8g":         {vCPUs: 208, gpuQuota: "GPUS_PER_GPU_FAMILY"},
	} {
		t.Run(machineType, func(t *testing.T) {
			withGroup(t, fakegce.MIGConfig{Template: fakegce.InstanceTemplate{MachineType: machineType}}, func(f *fixture) {
				lift := f.world.Inject(cloudtest.Fault{Op: "machineTypes.get", Status: 403, Code: "forbidden"})
				assert.Equal(f, tc.byName, f.observe().Offerings[0].VCPUs, "with no right to look it up")
				lift()
				f.connect(userKey)
				o := f.observe().Offerings[0]
				assert.Equal(f, tc.vCPUs, o.VCPUs)
				assert.Equal(f, tc.gpuQuota != "", slices.Contains(o.Quotas, "GPUS_ALL_REGIONS"))
				if tc.gpuQuota == "" {
					return
				}
				f.SetQuota(region, tc.gpuQuota, 0)
				f.mig.Resize(1)
				scope := f.observe().Members[0].Refusals[0].Scope
				assert.Empty(f, scope.Pool, "other pools share the quota")
				assert.Contains(f, scope.Quota, tc.gpuQuota)
				assert.True(f, scope.Covers(o))
			})
		})
	}
}

func TestOnlyAnEvenGroupNeedsItsMachineTypeInEveryZone(t *testing.T) {
	for shape, faults := range map[string]int{"EVEN": 1, "BALANCED": 0, "ANY": 0, "ANY_SINGLE_ZONE": 0} {
		t.Run(shape, func(t *testing.T) {
			withGroup(t, fakegce.MIGConfig{Zones: []string{zoneB, zoneC}, Shape: shape}, func(f *fixture) {
				f.SetOffered(zoneB, "n2d-standard-4", false)
				fatal, others := f.findings()
				assert.Len(f, fatal, faults)
				assert.Len(f, others, faults, "only an EVEN group rebalances")

				f.SetOffered(zoneC, "n2d-standard-4", false)
				fatal, _ = f.findings()
				assert.Contains(f, fmt.Sprint(fatal), "n2d-standard-4 is not offered in "+zoneB)
			})
		})
	}
}

// terminate ends all the members, of which the last look keeps those that it is told to.
func (f *fixture) terminate(members []provider.Member, busy ...string) (looks int) {
	require.NoError(f, f.pool.Terminate(f.Context(), provider.Removal{
		Token: uuid.NewString(), Members: members,
		LastLook: func(_ context.Context, members []provider.Member) ([]provider.Member, error) {
			looks++
			return slices.DeleteFunc(slices.Clone(members), func(m provider.Member) bool { return slices.Contains(busy, m.ID) }), nil
		},
	}))
	return looks
}

func TestEveryDeleteThatFollowsAnotherCallHasALastLookOfItsOwn(t *testing.T) {
	withGroup(t, fakegce.MIGConfig{Size: maxDeletes + 5}, func(f *fixture) {
		members := f.observe().Members
		assert.Zero(f, f.terminate(members[:1]), "the caller has just looked")

		assert.Equal(f, 1, f.terminate(members[1:maxDeletes+3], members[maxDeletes+2].ID))
		assert.Equal(f, 3, f.mig.Running())

		time.Sleep(2 * time.Hour) // The access token expires.
		assert.Equal(f, 1, f.terminate(members[maxDeletes+3:], members[maxDeletes+3].ID, members[maxDeletes+4].ID))
		assert.Equal(f, 3, f.mig.Running())
	})
}

func TestASetThatTheLastLookLeavesUnevenIsNotDeleted(t *testing.T) {
	withGroup(t, fakegce.MIGConfig{Size: 4, Zones: []string{zoneB, zoneC}}, func(f *fixture) {
		members := f.observe().Members
		time.Sleep(2 * time.Hour)
		err := f.pool.Terminate(f.Context(), provider.Removal{
			Token: uuid.NewString(), Members: members,
			LastLook: func(context.Context, []provider.Member) ([]provider.Member, error) {
				return slices.DeleteFunc(slices.Clone(members), func(m provider.Member) bool { return m.Offering.Zone == zoneB }), nil
			},
		})
		require.Error(f, err)
		assert.Zero(f, f.world.Count(cloudtest.Match{Op: "deleteInstances"}))
	})
}

func TestARepeatedResizeNeverLowersASizeThatAResizeRequestHasRaised(t *testing.T) {
	withGroup(t, fakegce.MIGConfig{Size: 2}, func(f *fixture) {
		f.mig.QueueResizeRequest(5)
		assert.Equal(f, 2, f.observe().Size)
		_, err := f.pool.Request(f.Context(), provider.Request{Token: uuid.NewString(), Units: 1, Size: 3})
		require.ErrorContains(f, err, "not resizing from 7 to 3")
		assert.Zero(f, f.world.Count(cloudtest.Match{Op: "resize"}))
	})
}
