package scenario

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

func TestPoliciesShareOneViewOfNomadAcrossAReload(t *testing.T) {
	const policies, each = 40, 3
	play(t, func(s *setup) {
		for i := range policies {
			s.gce.AddMIG(fakegce.MIGConfig{Project: "acme", Zone: zoneB, Name: fmt.Sprint("mig-", i), Size: each, Node: cloudtest.NodeConfig{Class: fmt.Sprint(i)}})
		}
		s.demand.set(each)
		s.world.Inject(cloudtest.Fault{Op: "node.info", Delay: 10 * time.Millisecond})
		for i := range policies {
			s.run(zonal(keys{"mig_name": fmt.Sprint("mig-", i), "capacity_group": fmt.Sprint(i), "node_class": fmt.Sprint(i), "node_join_timeout": "1h"}))
		}
		s.wait(3 * interval)
		s.Reload()
		s.wait(3 * interval)
		assert.Equal(s, policies*each, s.calls("node.info"))
		assert.Less(s, s.calls("nodes.list"), policies, "for six evaluations of each")
	})
}

func TestStuckAllocationsAreLookedAtLessAndLess(t *testing.T) {
	const nodes = 30
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: nodes + 1, Node: cloudtest.NodeConfig{Work: []cloudtest.Alloc{{NeverStops: true}}}})
		s.run(cooling(zonal(nil), time.Hour))
		s.demand.set(1)
		s.wait(3 * time.Minute)
		s.world.ResetCalls()
		s.wait(100 * time.Second)
		assert.Less(s, s.world.Count(cloudtest.Match{Service: fakenomad.Service}), 200)
	})
}

func TestOneFaultOfNomadsGivesOneLine(t *testing.T) {
	const nodes = 30
	lines := func(s *setup) []string { return append(s.Log.Lines("[warn]"), s.Log.Lines("[error]")...) }
	t.Run("drains are refused", func(t *testing.T) {
		play(t, func(s *setup) {
			s.addMIG(fakegce.MIGConfig{Size: nodes})
			s.world.Inject(cloudtest.Fault{Op: "node.drain", Status: 403})
			s.run(zonal(oldestFirst))
			s.demand.set(1)
			s.wait(4 * time.Minute)
			assert.Len(s, lines(s), 1)
			assert.Len(s, s.Log.Lines("Permission denied"), 1)
		})
	})
	for _, selector := range []string{"least_busy", "empty"} {
		t.Run(selector+" cannot read allocations", func(t *testing.T) {
			play(t, func(s *setup) {
				s.addMIG(fakegce.MIGConfig{Size: nodes})
				s.world.Inject(cloudtest.Fault{Op: "allocations.list", Status: 500})
				policy := s.run(zonal(keys{"node_selector_strategy": selector}))
				s.demand.set(1)
				s.wait(4 * time.Minute)
				assert.Len(s, lines(s), 1)
				assert.Len(s, s.Log.Lines("[error] cannot choose nodes to drain", "No cluster leader"), 1)
				assert.ErrorContains(s, policy.Scales()[0].Err, "cannot choose nodes to drain")
			})
		})
	}
	t.Run("no node names its machine", func(t *testing.T) {
		play(t, func(s *setup) {
			s.addMIG(fakegce.MIGConfig{Size: nodes, Node: cloudtest.NodeConfig{NoCloudAttributes: true}})
			s.run(zonal(nil))
			s.wait(time.Minute)
			assert.Len(s, s.Log.Lines("name a machine"), 1)
		})
	})
}

func TestAScaleInGoesThroughANomadWhoseEveryCallTakesSeconds(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 4})
		s.run(zonal(oldestFirst))
		s.world.Inject(cloudtest.Fault{Service: fakenomad.Service, Delay: 3100 * time.Millisecond})
		s.demand.set(2)
		s.settles(2, 5*time.Minute)
	})
}
