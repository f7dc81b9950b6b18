package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

var brokenDriver = cloudtest.NodeConfig{Class: class, BrokenDriver: true}

// launches counts the machines that start from now on.
func (s *setup) launches() *int {
	launched := new(int)
	s.world.OnMachineStart(func(cloudtest.Machine) { *launched++ })
	return launched
}

func TestMachinesThatCannotMakeWayAreNotLaunchedForAgainAndAgain(t *testing.T) {
	for name, begin := range map[string]func(*setup){
		"a fleet's on-demand base": func(s *setup) {
			fleet, policy := s.maintain(fakeaws.FleetConfig{Target: 5, OnDemandTarget: 2, Market: fakeaws.Spot, Overrides: m5InZoneA})
			policy.Target = merged(policy.Target, rollingOut)
			s.run(policy)
			fleet.PublishVersion(batch)
		},
		"an ASG's minimum, above the pool's max": func(s *setup) {
			_, policy := s.asg(fakeaws.ASGConfig{Desired: 5, Min: 5})
			s.asg(fakeaws.ASGConfig{Name: "other"})
			policy.Target = merged(policy.Target, rollingOut, keys{"pool_old": "max=0", "pool_new": "aws_asg_name=other"})
			s.run(policy)
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				begin(s)
				s.wait(time.Hour)
				launched := s.launches()
				s.wait(2 * time.Hour)
				assert.Zero(s, *launched)
				assert.Contains(s, s.standing("rollout_stopped").Message, "cannot make way")
				s.settles(5, time.Second)
			})
		})
	}
}

func TestARegionalGroupAboveItsMaxMovesItsExcessAndNoMore(t *testing.T) {
	play(t, func(s *setup) {
		first := s.addMIG(fakegce.MIGConfig{Size: 7, Zones: threeZones})
		s.addMIG(fakegce.MIGConfig{Name: "other", Zones: threeZones})
		policy := s.run(regional(merged(rollingOut, keys{"pool_a": "priority=1", "pool_b": "priority=2 mig_name=other"})))
		launched := s.launches()
		policy.Edit(func(p *virtual.Policy) { p.Target["pool_a"] = "priority=1 max=3" })
		s.wait(time.Hour)
		assert.Equal(s, []int{3, 4}, []int{first.Running(), *launched})
	})
}

func TestABadImageThatNoTemplateShowsCostsOneBudgetUntilItsMachineGoes(t *testing.T) {
	play(t, func(s *setup) {
		mig := s.addMIG(fakegce.MIGConfig{Size: 4})
		s.run(zonal(keys{"node_max_age": "30m", "pool_only": "max=4"}))
		left := s.oldMachines()
		mig.SetNode(brokenDriver)
		s.wait(3 * time.Hour)
		assert.Equal(s, 3, left())
		assert.Contains(s, s.standing("rollout_stopped").Message, "lacks a healthy")

		mig.SetNode(batch)
		nodes := s.nomad.Nodes()
		for _, m := range s.world.Machines() {
			if m.NodeID == nodes[len(nodes)-1].ID {
				mig.Preempt(m.Name)
			}
		}
		s.within(20*time.Minute, "it goes on", func() bool { return left() == 0 })
	})
}

func TestReplacementsThatDieStopARollout(t *testing.T) {
	for name, c := range map[string]struct {
		image cloudtest.NodeConfig
		lives time.Duration
		left  int
	}{
		"before they take over": {brokenDriver, 0, 12},
		"soon afterwards":       {batch, 2 * time.Minute, 8},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				mig := s.addMIG(fakegce.MIGConfig{Size: 12})
				s.run(zonal(rollingOut))
				s.demand.set(noData)
				left, joinedAt := s.oldMachines(), map[string]time.Time{}
				mig.SetTemplate(newImage, c.image)
				old := len(s.nomad.Nodes())
				for range 2 * time.Hour / (5 * time.Second) {
					s.wait(5 * time.Second)
					for _, n := range s.nomad.Nodes()[old:] {
						if joinedAt[n.ID].IsZero() {
							joinedAt[n.ID] = time.Now()
						} else if time.Since(joinedAt[n.ID]) > c.lives && n.Status == "ready" {
							s.nomad.StopClient(n.ID)
						}
					}
				}
				assert.GreaterOrEqual(s, left(), c.left)
				assert.Contains(s, s.standing("rollout_stopped").Message, "is down")
			})
		})
	}
}
