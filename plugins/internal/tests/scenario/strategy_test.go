package scenario

import (
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"
	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

func TestTheStrategyHoldsARaiseBackAndSaysWhy(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 2})
		s.quota(4)
		idle := virtual.Check{Strategy: "pass-through", Metric: func() float64 { return 1 }}
		s.demand.set(10)
		policy := s.run(checked(zonal(keys{"backoff_initial": "10m"}), aware(s.demand.get, nil), idle))
		s.wait(5 * time.Minute)

		action := policy.Action(0)
		assert.EqualValues(s, sdk.ScaleDirectionUp, action.Direction)
		assert.EqualValues(s, 4, action.Count)
		assert.Regexp(s, `raise to 10: quota QUOTA_EXCEEDED .*N2D_CPUS.*europe-west1.*next try at 2000-01-01T00:`, action.Reason)
		assert.Len(s, policy.Scales(), 1)
		s.throughout(time.Hour, "the other check cannot shrink a starved group", func() bool { return s.joined() == 4 })
	})
}

func TestDemandThatFellDuringAHoldIsNotLaunched(t *testing.T) {
	for name, tc := range map[string]struct{ first, second, want int }{
		"one check":               {5, 0, 5},
		"the highest check":       {5, 7, 7},
		"not below what is there": {1, 1, 4},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.addMIG(fakegce.MIGConfig{Size: 2})
				s.quota(4)
				var second gauge
				s.demand.set(10)
				s.run(cooling(checked(zonal(nil), aware(s.demand.get, nil), aware(second.get, nil)), 24*time.Hour))
				s.wait(time.Hour) // Past goal_ttl: the strategy's records renew the goal.

				s.demand.set(float64(tc.first))
				second.set(float64(tc.second))
				s.wait(2 * interval)
				peak := s.peak()
				s.quota(100)
				s.wait(5 * time.Minute)
				assert.Equal(s, []int{tc.want, tc.want}, []int{s.machines(), peak()})
			})
		})
	}
}

// twoClouds is a chain of EC2 spot and then a MIG.
type twoClouds struct {
	*setup
	mig      *fakegce.MIG
	ec2, gce *virtual.Running
}

func (s *setup) chain(metric func() float64, config keys) twoClouds {
	c := twoClouds{setup: s, mig: s.addMIG(fakegce.MIGConfig{})}
	member := func(name string, p virtual.Policy) *virtual.Running {
		p.Target["capacity_group"] = name
		return s.run(checked(cooling(p, time.Minute), aware(metric, merged(keys{"capacity_group": name, "chain": "ec2:0-50, gce"}, config))))
	}
	c.ec2 = member("ec2", s.instant(keys{"capacity_type": "spot"}))
	s.wait(3 * time.Second) // Policies do not tick together.
	c.gce = member("gce", zonal(nil))
	return c
}

func (c twoClouds) stock(n int) { c.aws.SetStock(fakeaws.EC2Offering{}, n) }

func (c twoClouds) reaches(ec2, gce int, limit time.Duration) {
	c.Helper()
	c.settles(ec2+gce, limit)
	assert.Equal(c, []int{ec2, gce}, []int{c.spot(), c.mig.Running()})
}

func TestAChainShiftsExactlyTheShortfallAndGivesItUpFirst(t *testing.T) {
	play(t, func(s *setup) {
		c, peak := s.chain(s.demand.get, nil), s.peak()
		c.stock(3)
		s.demand.set(8)
		s.within(time.Minute, "GCE is asked", func() bool { return len(c.gce.Scales()) > 0 })
		c.stock(-1) // EC2's own retry must not now launch the same five.
		c.reaches(3, 5, 2*time.Minute)
		assert.Equal(s, 8, peak())

		shift := c.gce.Scales()[0].Action
		assert.Contains(s, shift.Reason, "5 shifted from ec2: capacity InsufficientInstanceCapacity")
		assert.Equal(s, "ec2", shift.Meta["capacity_aware.shifted_from"])

		s.demand.set(3)
		c.reaches(3, 0, 2*time.Minute)
	})
}

func TestAChainOnOneUtilisationMetricConverges(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			config := cloudtest.Config{Seed: seed, Delays: delays}
			config.Delays.Jitter = 0.6
			playWith(t, config, nil, func(s *setup) {
				metric := func() float64 { return 100 * s.demand.get() / float64(max(1, s.joined())) }
				c := s.chain(metric, keys{"mode": "target-value", "target": "100", "return_to_preferred": "true"})
				s.demand.set(4)
				c.reaches(4, 0, 2*time.Minute)

				c.stock(2)
				peak := s.peak()
				s.demand.set(12)
				c.reaches(6, 6, 4*time.Minute)
				assert.Equal(s, 12, peak())

				c.stock(-1)
				s.throughout(30*time.Minute, "the demand is covered", func() bool { return s.joined() >= 12 })
				c.reaches(12, 0, time.Second)
				assert.LessOrEqual(s, peak(), 14, "one ahead, and one being deleted")

				s.demand.set(5)
				s.throughout(5*time.Minute, "the demand is covered", func() bool { return s.joined() >= 5 })
				c.reaches(5, 0, time.Second)
				assert.Equal(s, 6+7, s.calls("node.drain"), "no node was drained but to move or to shrink")
			})
		})
	}
}

func TestEveryModeShiftsAndReturns(t *testing.T) {
	for mode, config := range map[string]keys{
		"pass-through": nil,
		"fixed-value":  {"value": "6"},
		"threshold":    {"lower_bound": "1", "delta": "6", "within_bounds_trigger": "1"},
	} {
		t.Run(mode, func(t *testing.T) {
			play(t, func(s *setup) {
				s.aws.SetStock(fakeaws.EC2Offering{}, 2)
				metric := func() float64 { return 6 }
				if mode == "threshold" {
					config["value"], config["delta"] = "6", ""
					metric = func() float64 { return float64(6 - s.joined()) }
				}
				c := s.chain(metric, merged(config, keys{"mode": mode, "return_to_preferred": "true"}))
				c.reaches(2, 4, 3*time.Minute)
				c.stock(-1)
				s.throughout(20*time.Minute, "six, and at most one ahead", func() bool { return s.joined() == 6 || s.joined() == 7 })
				c.reaches(6, 0, time.Second)
			})
		})
	}
}

func TestWhatDoesNotShift(t *testing.T) {
	for name, tc := range map[string]struct {
		config  keys
		trouble func(twoClouds)
	}{
		"throttling":              {nil, func(c twoClouds) { c.world.Inject(cloudtest.Fault{Service: fakeaws.ServiceEC2, Status: 429}) }},
		"throttled launches":      {nil, func(c twoClouds) { c.world.Inject(cloudtest.Fault{Op: "CreateFleet", Status: 429}) }},
		"a class not in shift_on": {keys{"shift_on": "Quota, config"}, func(c twoClouds) { c.stock(0) }},
		"within fallback_delay":   {keys{"fallback_delay": "11m"}, func(c twoClouds) { c.stock(0) }},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				c := s.chain(s.demand.get, tc.config)
				tc.trouble(c)
				s.demand.set(4)
				s.wait(10 * time.Minute)
				assert.Zero(s, s.machines())
				if tc.config["fallback_delay"] != "" {
					c.reaches(0, 4, 3*time.Minute)
				}
			})
		})
	}
}

func TestAChainRespectsItsBounds(t *testing.T) {
	play(t, func(s *setup) {
		c := s.chain(s.demand.get, keys{"chain": "ec2:1-4,gce:2-"})
		s.demand.set(9)
		c.reaches(4, 5, 2*time.Minute)
		s.demand.set(0)
		c.reaches(1, 2, 2*time.Minute)
	})
}

func TestAChainGoesOnWithoutAMember(t *testing.T) {
	t.Run("misspelt", func(t *testing.T) {
		play(t, func(s *setup) {
			c := s.chain(s.demand.get, keys{"chain": "azrue:0-9, ec2:0-2, gce"})
			s.demand.set(5)
			c.reaches(2, 3, 2*time.Minute)
			assert.Len(s, s.Log.Lines("[warn] chain member has no record", "member=azrue"), 2, "once for each policy")
		})
	})
	t.Run("disabled", func(t *testing.T) {
		play(t, func(s *setup) {
			c := s.chain(s.demand.get, nil)
			s.demand.set(2)
			c.reaches(2, 0, 2*time.Minute)
			c.ec2.Stop()
			s.demand.set(5)
			c.reaches(2, 3, 3*time.Minute)
			assert.Len(s, s.Log.Lines("[warn] chain member's record is stale", "member=ec2"), 1)
		})
	})
}
