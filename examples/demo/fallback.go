package main

import (
	"context"
	"fmt"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

// addLaunchTemplate returns the keys of a target that launches from it.
func (c *cluster) addLaunchTemplate() rig.Keys {
	fakeaws.In(c.world).AddLaunchTemplate(fakeaws.LaunchTemplate{Region: "us-east-1", Name: "nomad-client", Node: batchNode})
	fakeaws.In(c.world).AddSubnet("subnet-0a", "us-east-1a")
	return rig.Keys{
		"node_class": class, "aws_region": "us-east-1", "launch_template_name": "nomad-client",
		"instance_types": "m6i.large", "subnet_ids": "subnet-0a",
	}
}

// fallbackStory sets two replies side by side that both speak of capacity, of
// which only one is a reason to pay for on-demand.
func fallbackStory(ctx context.Context, t *timeline) (err error) {
	const first, second, spotLeft = 4, 10, 2
	t.introduce("2. EC2 throttles, and then runs out of spot",
		"One policy has a spot pool, and an on-demand pool to fall back on. (Recorded during story 1.)")

	c := newCluster()
	defer c.finish(&err)
	policy := rig.Policy{
		Name: class, Checks: []rig.Check{{Query: demandQuery, Strategy: "pass-through"}},
		Driver: "aws-ec2-fleet", Target: c.addLaunchTemplate().With(rig.Keys{
			"capacity_group": class, "pool_spot": "priority=1 capacity_type=spot", "pool_on_demand": "priority=2",
		}),
	}
	if err := c.start(rig.OptionsFor(policy), 0); err != nil {
		return err
	}
	spot := func() int { return c.machines(func(m cloudtest.Machine) bool { return m.Spot }) }
	onDemand := func() int { return c.machines(func(m cloudtest.Machine) bool { return !m.Spot }) }
	t.begin(0, panel{title: "aws-ec2-fleet", heading: "spot  on-demand  nodes", cluster: c, row: func() string {
		return fmt.Sprintf("%4d  %9d  %5d", spot(), onDemand(), c.nodes())
	}})

	throttle := fakeaws.FleetError{Code: "RequestLimitExceeded", Message: "Request limit exceeded."}
	for range 2 {
		fakeaws.In(c.world).ScriptFleet(0, fakeaws.FleetFiller(), throttle, fakeaws.FleetFiller())
	}
	t.setDemand(first, "Demand rises to %d; two replies hide a throttle among UnfulfillableCapacity errors", first)
	t.until(ctx, "the throttled launch has joined", c.settledAt(first))
	movedByThrottle := onDemand()
	t.expect("on-demand instances after a throttle", movedByThrottle, 0)

	fakeaws.In(c.world).SetStock(fakeaws.EC2Offering{Market: fakeaws.Spot}, spotLeft)
	rose := t.setDemand(second, "Demand rises to %d; only %d more spot instances are to be had", second, spotLeft)
	joined := t.until(ctx, "the fallback has joined", c.settledAt(second))
	t.expect("spot instances", spot(), first+spotLeft)

	t.conclude("The throttle moved %d instances to on-demand. The stock-out moved %d, and all %d nodes had joined %.0fs after demand rose.",
		movedByThrottle, onDemand(), c.nodes(), joined.Sub(rose).Seconds())
	return t.err
}
