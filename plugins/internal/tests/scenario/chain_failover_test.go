package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
)

// cutOff takes n of EC2's nodes down, and leaves their machines running.
func (c twoClouds) cutOff(n int) (reconnect func()) {
	var nodes []string
	for _, m := range c.world.Machines() {
		if m.Cloud == "aws" && len(nodes) < n {
			nodes = append(nodes, m.NodeID)
			c.nomad.SetStatus(m.NodeID, "down")
		}
	}
	return func() {
		for _, id := range nodes {
			c.nomad.SetStatus(id, "ready")
		}
	}
}

func TestAChainFailsOverWhenItsFirstMembersNodesDie(t *testing.T) {
	for name, tc := range map[string]struct{ down, ec2, gce int }{
		"all of them, and the next member takes over": {down: 6, ec2: 6, gce: 7},
		"one of them, which is made up in place":      {down: 1, ec2: 7, gce: 1},
	} {
		t.Run(name, func(t *testing.T) {
			withBothKindsOfMetric(t, func(s *setup, c twoClouds) {
				c.stock(6)
				s.demand.set(7)
				c.reaches(6, 1, 4*time.Minute)
				c.stock(-1)
				s.wait(3 * time.Minute) // EC2's hold ends.

				reconnect := c.cutOff(tc.down)
				s.within(3*time.Minute, "the demand is covered", func() bool { return s.joined() == 7 })
				s.throughout(5*time.Minute, "it stays covered", func() bool { return s.joined() == 7 })
				assert.Equal(s, []int{tc.ec2, tc.gce}, []int{c.spot(), c.mig.Running()})

				reconnect()
				s.settles(7, 3*time.Minute)
			})
		})
	}
}

func TestAChainFailsOverThoughTheDeadMembersCloudCannotBeRead(t *testing.T) {
	play(t, func(s *setup) {
		c := s.chain(s.demand.get, nil)
		s.demand.set(4)
		c.reaches(4, 0, 2*time.Minute)

		s.world.Inject(cloudtest.Fault{Service: fakeaws.ServiceEC2, Status: 503})
		c.cutOff(4)
		s.within(3*time.Minute, "the demand is covered", func() bool { return s.joined() == 4 })
		assert.Equal(s, 4, c.mig.Running())
	})
}

func TestAChainReturnsToAMemberWithDeadNodesOnceNewOnesJoinThere(t *testing.T) {
	play(t, func(s *setup) {
		c := s.chain(s.demand.get, keys{"return_to_preferred": "true"})
		s.demand.set(3)
		c.reaches(3, 0, 2*time.Minute)

		c.cutOff(3)
		s.within(3*time.Minute, "GCE covers the demand", func() bool { return s.joined() == 3 && c.mig.Running() == 3 })
		s.throughout(10*time.Minute, "three, and at most one ahead", func() bool { return s.joined() == 3 || s.joined() == 4 })
		assert.Equal(s, []int{3 + 3, 0}, []int{c.spot(), c.mig.Running()})
	})
}
