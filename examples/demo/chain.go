package main

import (
	"context"
	"fmt"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

// chainStory has the strategy shift demand between two target processes.
func chainStory(ctx context.Context, t *timeline) (err error) {
	const high, inStock = 8, 3
	t.introduce("3. What EC2 cannot give comes from GCE",
		`Two policies form the chain "ec2, gce", under capacity-aware. (Recorded during story 1.)`)

	c := newCluster()
	defer c.finish(&err)
	mig := c.addMIG(0)
	fakeaws.In(c.world).SetStock(fakeaws.EC2Offering{}, inStock)
	member := func(name, driver string, target rig.Keys) rig.Policy {
		return rig.Policy{
			Name: name, Max: 50, Checks: awareCheck(name, rig.Keys{"chain": "ec2:0-50, gce"}),
			Driver: driver, Target: target.With(rig.Keys{"capacity_group": name}),
		}
	}
	if err := c.start(rig.OptionsFor(member("ec2", "aws-ec2-fleet", c.addLaunchTemplate()), member("gce", "gce-mig", migKeys)), 0); err != nil {
		return err
	}
	ec2 := func() int { return len(fakeaws.In(c.world).Instances()) }
	t.begin(0, panel{title: "aws-ec2-fleet, gce-mig and capacity-aware", heading: "EC2  GCE  nodes", cluster: c, row: func() string {
		return fmt.Sprintf("%3d  %3d  %5d", ec2(), mig.Running(), c.nodes())
	}})

	rose := t.setDemand(high, "Demand rises to %d; EC2 has %d instances in stock", high, inStock)
	joined := t.until(ctx, "both clouds have delivered", c.settledAt(high))
	t.until(ctx, "the chain has rested", c.ticked(4))
	fromEC2, fromGCE := ec2(), mig.Running()
	t.expect("VMs on GCE", fromGCE, high-inStock)

	fell := t.setDemand(inStock, "Demand falls to %d", inStock)
	shrank := t.until(ctx, "the chain has shrunk", c.settledAt(inStock))
	t.expect("VMs left on GCE", mig.Running(), 0)

	t.conclude("EC2 gave %d and GCE %d, all joined %.0fs after demand rose. GCE was back to %d VMs %.0fs after it fell, and EC2 kept its %d.",
		fromEC2, fromGCE, joined.Sub(rose).Seconds(), mig.Running(), shrank.Sub(fell).Seconds(), ec2())
	return t.err
}
