package main

import (
	"context"
	"fmt"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

const (
	machineType = "n2d-standard-4"
	// tasksPerNode is how many of the fake Nomad's tasks one of its nodes takes.
	tasksPerNode = 4
)

// addServedMIG gives an empty group, and a policy that sizes it by waiting work.
func (c *cluster) addServedMIG(name string, priority int, spot bool) (*fakegce.MIG, rig.Policy) {
	mig := fakegce.In(c.world).AddMIG(fakegce.MIGConfig{
		Project: "acme", Zone: gceZone, Name: name, Node: cloudtest.NodeConfig{Class: class, Idle: true},
		Template: fakegce.InstanceTemplate{MachineType: machineType, Spot: spot},
	})
	checks := awareCheck(name, nil)
	checks[0].Source = "nomad-demand"
	checks[0].Query = fmt.Sprintf("group=%s priority=%d cpu=4000 memory=8192 idle_delay=2s", name, priority)
	return mig, rig.Policy{Name: name, Checks: checks, Driver: "gce-mig", Target: rig.Keys{
		"capacity_group": name, "node_class": class, "project": "acme", "zone": gceZone, "mig_name": name,
	}}
}

// queueStory has no metric but the jobs that Nomad cannot place.
func queueStory(ctx context.Context, t *timeline) (err error) {
	const jobs, spotLeft = 8, 3
	t.introduce("4. A queue of jobs is served from zero, through a stock-out",
		"A spot and an on-demand group start empty, and nomad-demand counts the nodes that waiting work needs. (Recorded during story 1.)")

	c := newCluster()
	defer c.finish(&err)
	nomad := fakenomad.In(c.world)
	spot, first := c.addServedMIG("spot", 1, true)
	onDemand, second := c.addServedMIG("on-demand", 2, false)
	fakegce.In(c.world).SetStock(gceZone, machineType, true, spotLeft)
	if err := c.start(rig.OptionsFor(first, second), 0); err != nil {
		return err
	}
	var submitted []string
	tasks := func() (all fakenomad.JobStatus) {
		for _, id := range submitted {
			job := nomad.JobStatus(id)
			all.Queued, all.Running, all.Evicted = all.Queued+job.Queued, all.Running+job.Running, all.Evicted+job.Evicted
		}
		return all
	}
	t.begin(0, panel{title: "nomad-demand, capacity-aware and gce-mig", heading: "queued  running  spot  on-demand  nodes", cluster: c, row: func() string {
		return fmt.Sprintf("%6d  %7d  %4d  %9d  %5d", tasks().Queued, tasks().Running, spot.Running(), onDemand.Running(), c.nodes())
	}})
	t.until(ctx, "both policies have asked", c.ticked(4))

	rose := t.setDemand(jobs, "%d jobs of %d tasks arrive, a node's worth each; %d spot VMs are in stock", jobs, tasksPerNode, spotLeft)
	for i := range jobs {
		submitted = append(submitted, fmt.Sprint("render-", i))
		nomad.Submit(fakenomad.Job{ID: submitted[i], Count: tasksPerNode})
	}
	placed := t.until(ctx, "every task runs", func() bool { return tasks().Running == jobs*tasksPerNode })
	fromSpot, fromOnDemand := spot.Running(), onDemand.Running()
	t.expect("spot VMs", fromSpot, spotLeft)
	t.expect("on-demand VMs", fromOnDemand, jobs-spotLeft)

	fell := t.setDemand(0, "The jobs end")
	for _, node := range nomad.Nodes() {
		nomad.FinishWork(node.ID)
	}
	emptied := t.until(ctx, "both groups are empty", c.settledAt(0))
	t.expect("tasks evicted", tasks().Evicted, 0)

	t.conclude("All %d tasks ran %.0fs after they arrived, on %d spot and %d on-demand VMs. Both groups were back at zero %.0fs after the jobs ended.",
		jobs*tasksPerNode, placed.Sub(rose).Seconds(), fromSpot, fromOnDemand, emptied.Sub(fell).Seconds())
	return t.err
}
