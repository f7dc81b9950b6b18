package mig

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/compute/v1"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

var (
	idle = cloudtest.NodeConfig{Idle: true}
	spot = fakegce.InstanceTemplate{Spot: true}
	slow = cloudtest.Delays{Create: 20 * time.Second, Delete: 20 * time.Second}
)

func (f *fixture) outdated() (outdated []bool) {
	for _, m := range f.observe().Members {
		outdated = append(outdated, m.Outdated != "")
	}
	return outdated
}

func (f *fixture) first() provider.Member {
	seen, err := f.pool.Observe(f.Context(), provider.Query{Fresh: true})
	require.NoError(f, err)
	return seen.Members[0]
}

func (f *fixture) firstName() string { return f.mig.Instances()[0].Name }

func (f *fixture) recreate(members ...provider.Member) error {
	return f.pool.(provider.Recreator).Recreate(f.Context(), provider.Removal{Token: uuid.NewString(), Members: members})
}

func TestOnlyVMsOfAnOldTemplateAreOutdated(t *testing.T) {
	withGroup(t, fakegce.MIGConfig{Size: 1}, func(f *fixture) {
		f.SetBehavior(fakegce.Behavior{StockRole: true})
		assert.Equal(f, []bool{false}, f.outdated())
		f.mig.SetTemplate(fakegce.InstanceTemplate{}, idle)
		assert.Equal(f, []bool{true}, f.outdated())
		f.mig.SetCanary(fakegce.InstanceTemplate{}, idle, 1)
		f.mig.Resize(3)
		assert.Equal(f, []bool{true, false, false}, f.outdated())
		f.mig.PreemptAll()
		assert.Equal(f, []bool{true, false, false}, f.outdated(), "a repair keeps the template")
		f.mig.SetTemplate(fakegce.InstanceTemplate{}, idle)
		assert.Equal(f, []bool{true, true, true}, f.outdated())
	})
}

func TestTemplatesAreComparedByScopeAndName(t *testing.T) {
	group := &compute.InstanceGroupManager{InstanceTemplate: "https://www.googleapis.com/compute/v1/projects/acme/global/instanceTemplates/t"}
	for url, want := range map[string]bool{
		"": false, "projects/123/global/instanceTemplates/t": false, "projects/acme/regions/us-east1/instanceTemplates/t": true,
	} {
		vm := &compute.ManagedInstance{CurrentAction: "NONE", Version: &compute.ManagedInstanceVersion{InstanceTemplate: url}}
		assert.Equal(t, want, outdated(group, vm) != "", url)
	}
}

func TestAPreemptedSlotIsInterruptedUntilItRunsAgain(t *testing.T) {
	withDelays(t, slow, fakegce.MIGConfig{Size: 1, Template: spot}, func(f *fixture) {
		f.mig.SetNode(cloudtest.NodeConfig{Idle: true, DrainOnShutdown: 20 * time.Second})
		f.mig.SetCanary(spot, idle, 0)
		before := f.first()
		f.mig.Preempt(f.firstName())
		assert.True(f, f.first().Interrupted, "straight to RECREATING")
		time.Sleep(time.Minute)
		second := f.first()
		assert.False(f, second.Interrupted)
		assert.NotEqual(f, before.MachineID, second.MachineID)

		f.mig.PreemptWithNotice(f.firstName())
		second.State, second.Park, second.Interrupted = provider.Starting, true, true
		assert.Equal(f, second, f.first())
		node, _ := fakenomad.In(f.world).Node(f.mig.Instances()[0].NodeID)
		assert.Equal(f, "shutting down", node.LastDrain.Meta["message"])
		time.Sleep(fakegce.PreemptionNotice + time.Second)
		assert.True(f, f.first().Interrupted)
		time.Sleep(time.Minute)
		assert.False(f, f.first().Interrupted)
	})
}

func TestAVMThatIsLeftDeadIsInterruptedOnlyWhileThatIsNews(t *testing.T) {
	withGroup(t, fakegce.MIGConfig{Size: 1, Template: spot, NoRepair: true}, func(f *fixture) {
		f.observe()
		f.mig.PreemptAll()
		assert.True(f, f.first().Interrupted)
		time.Sleep(repairDelay)
		assert.False(f, f.observe().Members[0].Interrupted)
		f.connect(userKey)
		assert.False(f, f.first().Interrupted)
	})
}

func TestWhatWasAskedForIsNoInterruption(t *testing.T) {
	for name, end := range map[string]func(*fixture){
		"our recreation": func(f *fixture) {
			require.NoError(f, f.recreate(f.first()))
			time.Sleep(15 * time.Second)
		},
		"the owner's recreation": func(f *fixture) { f.mig.Recreate(f.firstName()) },
		"the owner's update, seen late": func(f *fixture) {
			f.mig.SetTemplate(spot, idle)
			f.mig.Recreate(f.firstName())
			time.Sleep(15 * time.Second)
		},
		"a delete": func(f *fixture) { f.mig.Resize(2); f.mig.Delete(f.firstName()) },
	} {
		withDelays(t, slow, fakegce.MIGConfig{Size: 1, Template: spot}, func(f *fixture) {
			f.observe()
			end(f)
			for range 12 {
				assert.False(f, f.first().Interrupted, name)
				time.Sleep(5 * time.Second)
			}
		})
	}
	withDelays(t, slow, fakegce.MIGConfig{Size: 1}, func(f *fixture) {
		f.observe()
		f.mig.PreemptAll()
		assert.False(f, f.first().Interrupted, "a standard VM has merely failed")
	})
}

func TestARecreatedVMComesBackOnThePresentTemplate(t *testing.T) {
	for _, zones := range [][]string{nil, {zoneB, zoneC}} {
		withDelays(t, slow, fakegce.MIGConfig{Size: 2, Zones: zones}, func(f *fixture) {
			f.mig.SetTemplate(fakegce.InstanceTemplate{}, cloudtest.NodeConfig{Class: "new"})
			old := f.first()
			require.NoError(f, f.recreate(old))
			for range 8 {
				m := f.observe().Members[0]
				assert.NotEqual(f, provider.Running, m.State)
				assert.NotEqual(f, old.MachineID, m.MachineID)
				assert.True(f, m.Park)
				time.Sleep(5 * time.Second)
			}
			assert.Equal(f, []bool{false, true}, f.outdated())
			assert.Equal(f, 2, f.mig.TargetSize())
			assert.Equal(f, 1, fakenomad.In(f.world).Schedulable("new"))
		})
	}
}

func TestARecreationHasALastLookAndReportsALateFailure(t *testing.T) {
	withGroup(t, fakegce.MIGConfig{Size: 1}, func(f *fixture) {
		old := f.first()
		time.Sleep(2 * time.Hour) // The access token expires.
		require.NoError(f, f.pool.(provider.Recreator).Recreate(f.Context(), provider.Removal{
			Token: uuid.NewString(), Members: []provider.Member{old},
			LastLook: func(context.Context, []provider.Member) ([]provider.Member, error) { return nil, nil },
		}))
		assert.Zero(f, f.world.Count(cloudtest.Match{Op: "recreateInstances"}))

		f.SetBehavior(fakegce.Behavior{OperationDelay: time.Second})
		f.mig.FailNextOperation("INTERNAL_ERROR", "Internal error.")
		require.NoError(f, f.recreate(old))
		time.Sleep(time.Second)
		seen := f.observe()
		assert.NotEmpty(f, seen.Rejected)
		assert.Equal(f, old, seen.Members[0])
	})
}

type harms []string

func (h *harms) Errorf(format string, args ...any) { *h = append(*h, fmt.Sprintf(format, args...)) }

func TestRecreatingABusyVMIsHarm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reported harms
		world := cloudtest.New(&reported, cloudtest.Config{})
		f := &fixture{T: t, world: world, config: fakegce.MIGConfig{Project: "acme", Name: "workers", Zone: zoneB, Size: 1}}
		fakegce.In(world).AddMIG(f.config)
		f.connect(userKey)
		require.NoError(t, f.recreate(f.first()))
		assert.Contains(t, fmt.Sprint(reported), "killed undrained by recreateInstances")
	})
}

func TestAPreemptedStatefulSlotIsLeftToItsGroup(t *testing.T) {
	withDelays(t, slow, fakegce.MIGConfig{Size: 1, Template: spot, Stateful: true}, func(f *fixture) {
		f.observe()
		f.mig.PreemptWithNotice(f.firstName())
		assert.False(f, f.first().Interrupted)
	})
}
