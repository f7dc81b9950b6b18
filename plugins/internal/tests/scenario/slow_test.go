package scenario

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

func TestAGroupScalesThoughEveryCloudCallIsSlow(t *testing.T) {
	for name, add := range map[string]func(*setup) virtual.Policy{
		"MIGs":          func(s *setup) virtual.Policy { return s.onePerZone(1, 1) },
		"ASG":           func(s *setup) virtual.Policy { _, p := s.asg(fakeaws.ASGConfig{Desired: 2}); return p },
		"instant fleet": func(s *setup) virtual.Policy { return cooling(s.instant(nil), 0) },
	} {
		for _, c := range []struct{ delay, interval time.Duration }{
			{3100 * time.Millisecond, interval}, {3100 * time.Millisecond, time.Second}, {8 * time.Second, interval},
		} {
			t.Run(fmt.Sprint(name, c), func(t *testing.T) {
				play(t, func(s *setup) {
					policy := add(s)
					policy.Interval = c.interval
					for _, service := range []cloudtest.Service{fakegce.Service, fakeaws.ServiceEC2, fakeaws.ServiceAutoScaling} {
						s.world.Inject(cloudtest.Fault{Service: service, Delay: c.delay})
					}
					running := s.run(policy)
					s.demand.set(6)
					s.settles(6, 6*time.Minute)
					s.throughout(time.Minute, "ready", func() bool { return running.Status().Ready })
					s.demand.set(2)
					s.settles(2, 6*time.Minute)
				})
			})
		}
	}
}

func TestAPoolThatHangsDelaysTheOthersOnlyBySeconds(t *testing.T) {
	play(t, func(s *setup) {
		running := s.run(s.onePerZone(2, 2))
		s.world.Inject(cloudtest.Fault{Resource: "zone0", Hang: true})
		s.throughout(3*time.Minute, "ready", func() bool { return running.Status().Ready })
		s.demand.set(6)
		s.settles(6, 90*time.Second)
		assert.Contains(s, s.record(class).Pools[0].Unreadable, "no answer within 6s")
	})
}

func TestAMIGWhoseListAloneIsSlowStillScales(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 2})
		s.run(zonal(nil))
		s.wait(time.Minute)
		s.world.Inject(cloudtest.Fault{Op: "listManagedInstances", Delay: 7 * time.Second})
		s.demand.set(4)
		s.settles(4, 3*time.Minute)
	})
}

func TestAScaleInOutlastsASlowRanking(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 40})
		s.run(zonal(nil))
		s.world.Inject(cloudtest.Fault{Op: "allocations.list", Delay: 25 * time.Second})
		s.demand.set(38)
		s.settles(38, 4*time.Minute)
	})
}

func TestACloudThatStopsAnsweringIsNotAnsweredForFromMemory(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 2})
		running := s.run(zonal(nil))
		s.world.Inject(cloudtest.Fault{Service: fakegce.Service, Hang: true})
		s.wait(2 * interval)
		s.throughout(5*time.Minute, "not ready", func() bool { return !running.Status().Ready })
	})
}

func TestAProvidersTextIsCutAndItsSecretsHidden(t *testing.T) {
	message := "Bad request with Authorization: Bearer ya29.a0AfH6SMBx-hunter2 and hunter2-of-the-block\n" + strings.Repeat("so on ", 2000)
	for name, fault := range map[string]cloudtest.Fault{
		"a read": {Op: "get"}, "a launch": {Op: "resize"}, "a read of Nomad": {Op: "nodes.list"}, "a launch on AWS": {Op: "CreateFleet"},
	} {
		t.Run(name, func(t *testing.T) {
			playWith(t, cloudtest.Config{Delays: delays}, keys{"nomad_token": "hunter2-of-the-block"}, func(s *setup) {
				s.addMIG(fakegce.MIGConfig{Size: 2})
				policy := zonal(nil)
				if fault.Op == "CreateFleet" {
					policy = s.instant(keys{"node_class": "other"})
				}
				running := s.run(policy)
				fault.Status, fault.Message = 400, message
				s.world.Inject(fault)
				s.demand.set(4)
				s.wait(time.Minute)

				record, err := json.Marshal(s.record(class))
				require.NoError(s, err)
				require.NotEmpty(s, s.Log.Lines("Bad request with"))
				for _, text := range append(s.Log.Lines(), string(record), fmt.Sprint(running.Scales())) {
					assert.False(s, strings.Contains(text, "hunter2"), "%.300s", text)
					assert.Less(s, len(text), 10_000)
				}
			})
		})
	}
}
