package fakegce_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

const (
	project = "acme"
	region  = "europe-west1"
	zoneB   = region + "-b"
	zoneC   = region + "-c"
	zoneD   = region + "-d"
	migName = "batch"
)

// fixture is a World with one MIG and real clients. It collects what the World
// reports, so that a test can expect harm.
type fixture struct {
	*cloudtest.World
	mig     *fakegce.MIG
	gce     *compute.Service
	reports []string
}

func (f *fixture) Errorf(format string, args ...any) {
	f.reports = append(f.reports, fmt.Sprintf(format, args...))
}

// withMIG runs a test on virtual time, and fails it for reports left unclaimed.
func withMIG(t *testing.T, cfg fakegce.MIGConfig, test func(*testing.T, *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{}
		f.World = cloudtest.New(f, cloudtest.Config{Seed: 1, Delays: cloudtest.Delays{
			Create: 10 * time.Second, Join: 20 * time.Second, Drain: 30 * time.Second,
			AllocStop: 5 * time.Second, Delete: 10 * time.Second, NodeDown: 20 * time.Second,
		}})
		cfg.Project, cfg.Name = project, migName
		if cfg.Zones == nil {
			cfg.Zone = zoneB
		}
		f.mig = fakegce.In(f.World).AddMIG(cfg)
		var err error
		f.gce, err = compute.NewService(t.Context(), option.WithHTTPClient(f.Client()), option.WithEndpoint("http://gce.invalid/compute/v1/"))
		require.NoError(t, err)
		test(t, f)
		assert.Empty(t, f.reports)
	})
}

func (f *fixture) expectHarm(t *testing.T, count int, text string) {
	t.Helper()
	require.Len(t, f.reports, count)
	assert.Contains(t, f.reports[0], text)
	f.reports = nil
}

func (f *fixture) resize(size int64) error {
	_, err := f.gce.InstanceGroupManagers.Resize(project, zoneB, migName, size).Do()
	return err
}

func TestFaultsHitBeforeOrAfterTheEffect(t *testing.T) {
	withMIG(t, fakegce.MIGConfig{}, func(t *testing.T, f *fixture) {
		f.Inject(cloudtest.Fault{Op: "resize", Drop: true, Times: 1})
		require.ErrorIs(t, f.resize(1), io.EOF)
		assert.Equal(t, 0, f.mig.TargetSize())

		f.Inject(cloudtest.Fault{Op: "resize", Drop: true, AfterEffect: true, Times: 1})
		require.ErrorIs(t, f.resize(2), io.EOF)
		assert.Equal(t, 2, f.mig.TargetSize())

		lift := f.Inject(cloudtest.Fault{Service: fakegce.Service, Status: http.StatusForbidden})
		var refusal *googleapi.Error
		require.ErrorAs(t, f.resize(3), &refusal)
		assert.Equal(t, "rateLimitExceeded", refusal.Errors[0].Reason)
		assert.Contains(t, refusal.Message, "Quota exceeded")
		lift()

		f.Inject(cloudtest.Fault{Before: func(cloudtest.Call) { f.mig.Resize(7) }, Times: 1})
		group, err := f.gce.InstanceGroupManagers.Get(project, zoneB, migName).Do()
		require.NoError(t, err)
		assert.EqualValues(t, 7, group.TargetSize)

		f.Inject(cloudtest.Fault{Hang: true})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err = f.gce.InstanceGroupManagers.Get(project, zoneB, migName).Context(ctx).Do()
		require.ErrorIs(t, err, context.DeadlineExceeded)

		assert.Equal(t, 3, f.Count(cloudtest.Match{WritesOnly: true}))
		assert.Len(t, f.Calls(cloudtest.Match{Op: "get"}), 2)
	})
}

func TestDropClosesARealConnection(t *testing.T) {
	w := cloudtest.New(t, cloudtest.Config{})
	fakenomad.In(w)
	server := httptest.NewServer(w)
	defer server.Close()
	client, err := api.NewClient(&api.Config{Address: server.URL})
	require.NoError(t, err)

	w.Inject(cloudtest.Fault{Drop: true, Times: 1})
	_, _, err = client.Nodes().List(nil)
	require.ErrorContains(t, err, "EOF")
	_, _, err = client.Nodes().List(nil)
	require.NoError(t, err)
}

func TestHistoryDoesNotDependOnWhenItIsInspected(t *testing.T) {
	var histories [2][]cloudtest.Machine
	for i, interval := range []time.Duration{time.Second, 10 * time.Minute} {
		withMIG(t, fakegce.MIGConfig{Size: 3}, func(t *testing.T, f *fixture) {
			require.NoError(t, f.resize(9))
			f.mig.PreemptAll()
			for range 10 * time.Minute / interval {
				time.Sleep(interval)
				histories[i] = f.Machines()
			}
		})
	}
	assert.Len(t, histories[0], 9)
	assert.Equal(t, histories[0], histories[1])
}

func TestMachineHooksMayUseTheWorld(t *testing.T) {
	withMIG(t, fakegce.MIGConfig{}, func(t *testing.T, f *fixture) {
		var seen []string
		f.OnMachineStart(func(m cloudtest.Machine) {
			f.mig.Delete(m.Name)
			seen = append(seen, "start")
		})
		f.OnMachineStop(func(cloudtest.Machine) { seen = append(seen, "stop") })
		f.mig.Resize(1)
		time.Sleep(10 * time.Second)
		f.Sync()
		assert.Equal(t, []string{"start", "stop"}, seen)
	})
}
