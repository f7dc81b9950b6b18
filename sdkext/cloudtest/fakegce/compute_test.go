package fakegce_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

func (f *fixture) deleteInstance(name string, skipInvalid bool) (*compute.Operation, error) {
	return f.gce.InstanceGroupManagers.DeleteInstances(project, zoneB, migName, &compute.InstanceGroupManagersDeleteInstancesRequest{
		Instances: []string{"zones/" + zoneB + "/instances/" + name}, SkipInstancesOnValidationError: skipInvalid,
	}).Do()
}

func (f *fixture) listInstances(t *testing.T) (all []*compute.ManagedInstance) {
	t.Helper()
	require.NoError(t, f.gce.InstanceGroupManagers.ListManagedInstances(project, zoneB, migName).Pages(t.Context(),
		func(page *compute.InstanceGroupManagersListManagedInstancesResponse) error {
			all = append(all, page.ManagedInstances...)
			return nil
		}))
	return all
}

func TestMIGRemovalIsHarmUntilTheAllocationsHaveStopped(t *testing.T) {
	withMIG(t, fakegce.MIGConfig{Size: 4}, func(t *testing.T, f *fixture) {
		machines := f.Machines()
		remove := func(i int) {
			_, err := f.deleteInstance(machines[i].Name, false)
			require.NoError(t, err)
		}
		remove(0)
		f.expectHarm(t, 1, "killed undrained by deleteInstances")

		fakenomad.In(f.World).Drain(machines[1].NodeID, api.DrainSpec{}, nil)
		fakenomad.In(f.World).Drain(machines[2].NodeID, api.DrainSpec{}, nil)
		time.Sleep(31 * time.Second)
		node, _ := fakenomad.In(f.World).Node(machines[1].NodeID)
		require.False(t, node.Draining)
		remove(1)
		f.expectHarm(t, 1, machines[1].Name)

		time.Sleep(5 * time.Second)
		remove(2)
		require.Empty(t, f.reports)

		require.NoError(t, f.resize(0))
		f.expectHarm(t, 1, "a resize from 1 to 0")
	})
}

func TestMIGRebalancingKillsBusyVMsInOtherZones(t *testing.T) {
	withMIG(t, fakegce.MIGConfig{Zones: []string{zoneB, zoneC, zoneD}}, func(t *testing.T, f *fixture) {
		fakegce.In(f.World).SetStock(zoneD, "n2d-standard-4", false, 0)
		f.mig.Resize(12)
		time.Sleep(time.Minute)
		var stuck []string
		for _, slot := range f.mig.Instances() {
			if slot.ErrorCode == "ZONE_RESOURCE_POOL_EXHAUSTED" {
				stuck = append(stuck, "zones/"+slot.Zone+"/instances/"+slot.Name)
			}
		}
		require.Len(t, stuck, 4)
		_, err := f.gce.RegionInstanceGroupManagers.DeleteInstances(project, region, migName,
			&compute.RegionInstanceGroupManagersDeleteInstancesRequest{Instances: stuck[:3]}).Do()
		require.NoError(t, err)
		f.expectHarm(t, 2, "rebalancing")
	})
}

func TestMIGStuckOnQuotaRecoversByItself(t *testing.T) {
	withMIG(t, fakegce.MIGConfig{Size: 2, PageSize: 2}, func(t *testing.T, f *fixture) {
		fakegce.In(f.World).SetBehavior(fakegce.Behavior{ErrorDetails: true, StaleLastAttempt: true})
		fakegce.In(f.World).SetQuota(region, "N2D_CPUS", 16)
		require.NoError(t, f.resize(5))
		time.Sleep(time.Minute)

		stuck := f.listInstances(t)[4]
		assert.Zero(t, stuck.Id)
		cause := stuck.LastAttempt.Errors.Errors[0]
		assert.Equal(t, "Instance '"+stuck.Name+"' creation failed: Quota 'N2D_CPUS' exceeded.  Limit: 16.0 in region europe-west1.", cause.Message)
		assert.Equal(t, region, cause.ErrorDetails[0].QuotaInfo.Dimensions["region"])
		assert.False(t, f.mig.Stable())

		fakegce.In(f.World).SetQuota(region, "N2D_CPUS", -1)
		time.Sleep(time.Minute)
		assert.True(t, f.mig.Stable())
		assert.Equal(t, 5, fakenomad.In(f.World).Schedulable(""))
		assert.NotNil(t, f.listInstances(t)[4].LastAttempt)
		logged, err := f.gce.InstanceGroupManagers.ListErrors(project, zoneB, migName).Do()
		require.NoError(t, err)
		require.Len(t, logged.Items, 1)
		assert.Equal(t, stuck.Instance, logged.Items[0].InstanceActionDetails.Instance)
	})
}

func TestMIGPreemptionIsNoHarmButLosingTheDiskIs(t *testing.T) {
	cfg := fakegce.MIGConfig{Size: 2, Stateful: true, Template: fakegce.InstanceTemplate{Spot: true}}
	withMIG(t, cfg, func(t *testing.T, f *fixture) {
		before := f.Machines()
		fakegce.In(f.World).SetStock(zoneB, "n2d-standard-4", true, 1)
		f.mig.PreemptAll()
		time.Sleep(time.Minute)
		slots := f.mig.Instances()
		assert.Equal(t, before[0].Name, slots[0].Name)
		assert.NotEqual(t, before[0].ID, slots[0].MachineID)
		assert.Equal(t, "RECREATING", slots[1].Action)
		old, _ := fakenomad.In(f.World).Node(before[0].NodeID)
		assert.Equal(t, api.NodeStatusDown, old.Status)
		require.Empty(t, f.reports)

		_, err := f.deleteInstance(slots[1].Name, false)
		require.NoError(t, err)
		f.expectHarm(t, 1, "preserved disk")
	})
}

func TestMIGOperations(t *testing.T) {
	withMIG(t, fakegce.MIGConfig{}, func(t *testing.T, f *fixture) {
		_, err := f.deleteInstance("missing", false)
		var refusal *googleapi.Error
		require.ErrorAs(t, err, &refusal)
		op, err := f.deleteInstance("missing", true)
		require.NoError(t, err)
		assert.Equal(t, "NOT_CRITICAL_ERROR", op.Warnings[0].Code)

		fakegce.In(f.World).SetBehavior(fakegce.Behavior{OperationDelay: 3 * time.Second})
		f.mig.FailNextOperation("INTERNAL_ERROR", "Internal error.")
		resize := f.gce.InstanceGroupManagers.Resize(project, zoneB, migName, 3).RequestId("6f1c0de2-52a1-4b7e-9c55-0d3b1a2f4e68")
		op, err = resize.Do()
		require.NoError(t, err)
		assert.Equal(t, "RUNNING", op.Status)
		op, err = f.gce.ZoneOperations.Wait(project, zoneB, op.Name).Do()
		require.NoError(t, err)
		assert.Equal(t, "INTERNAL_ERROR", op.Error.Errors[0].Code)
		repeat, err := resize.Do()
		require.NoError(t, err)
		assert.Equal(t, op.Name, repeat.Name)
		assert.Zero(t, f.mig.TargetSize())

		fakegce.In(f.World).SetBehavior(fakegce.Behavior{StockRole: true})
		_, err = f.gce.ZoneOperations.Get(project, zoneB, op.Name).Do()
		require.ErrorAs(t, err, &refusal)
		assert.Equal(t, http.StatusForbidden, refusal.Code)
	})
}

func TestMIGReadsLagBehindAWrite(t *testing.T) {
	withMIG(t, fakegce.MIGConfig{Size: 1}, func(t *testing.T, f *fixture) {
		fakegce.In(f.World).SetBehavior(fakegce.Behavior{ReadLag: 5 * time.Second})
		require.NoError(t, f.resize(3))
		assert.Len(t, f.listInstances(t), 1)
		time.Sleep(5 * time.Second)
		assert.Len(t, f.listInstances(t), 3)
	})
}

func TestMIGRolloutSurgesAndSettles(t *testing.T) {
	withMIG(t, fakegce.MIGConfig{Size: 3}, func(t *testing.T, f *fixture) {
		f.mig.Update(fakegce.InstanceTemplate{MachineType: "n2-standard-8", Spot: true}, 2)
		assert.Len(t, f.listInstances(t), 5)
		time.Sleep(5 * time.Minute)
		assert.Len(t, f.listInstances(t), 3)

		group, err := f.gce.InstanceGroupManagers.Get(project, zoneB, migName).Do()
		require.NoError(t, err)
		assert.True(t, group.Status.IsStable && group.Status.VersionTarget.IsReached)
		name := group.InstanceTemplate[strings.LastIndex(group.InstanceTemplate, "/")+1:]
		template, err := f.gce.InstanceTemplates.Get(project, name).Do()
		require.NoError(t, err)
		assert.Equal(t, "n2-standard-8", template.Properties.MachineType)
		assert.Equal(t, "SPOT", template.Properties.Scheduling.ProvisioningModel)
	})
}

func TestMIGGrowsFromItsStandbyPoolAndRefillsIt(t *testing.T) {
	withMIG(t, fakegce.MIGConfig{Stopped: 1, Suspended: 1, ScaleOutPool: true}, func(t *testing.T, f *fixture) {
		require.NoError(t, f.resize(1))
		assert.Equal(t, "RESUMING", f.mig.Instances()[0].Action)
		time.Sleep(time.Minute)
		var statuses []string
		for _, slot := range f.listInstances(t) {
			statuses = append(statuses, slot.InstanceStatus)
		}
		assert.Equal(t, []string{"RUNNING", "STOPPED", "SUSPENDED"}, statuses)
	})
}

func TestMIGOfTenThousand(t *testing.T) {
	cfg := fakegce.MIGConfig{PageSize: 500, Node: cloudtest.NodeConfig{Idle: true}}
	withMIG(t, cfg, func(t *testing.T, f *fixture) {
		require.NoError(t, f.resize(10_000))
		time.Sleep(time.Minute)
		assert.Len(t, f.listInstances(t), 10_000)
		assert.Equal(t, 10_000, fakenomad.In(f.World).Schedulable(""))
		require.NoError(t, f.resize(0))
		time.Sleep(time.Minute)
		assert.Empty(t, f.listInstances(t))
	})
}
