package main

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

const (
	gceRegion   = "europe-west1"
	gceZone     = gceRegion + "-b"
	quotaMetric = "N2D_CPUS"
	vCPUsPerVM  = 4

	stockAgentHCL = `target "gce-mig" { driver = "gce-mig" }`
)

var migKeys = rig.Keys{"project": "acme", "zone": gceZone, "mig_name": "workers", "node_class": class}

func (c *cluster) addMIG(size int) *fakegce.MIG {
	return fakegce.In(c.world).AddMIG(fakegce.MIGConfig{Project: "acme", Zone: gceZone, Name: "workers", Size: size, Node: batchNode})
}

// quotaStory gives the built-in driver and ours the same group, quota and demand.
func quotaStory(ctx context.Context, t *timeline) (err error) {
	const usual, allowed, high, low = 4, 6, 10, 2
	t.introduce("1. A managed instance group meets its quota", fmt.Sprintf(
		"The group has %d VMs, under a quota that allows %d. Size is what Google has been asked for, and status is what the target tells the agent.", usual, allowed))

	limitedPanel := func(c *cluster, title string, width int) panel {
		fakegce.In(c.world).SetQuota(gceRegion, quotaMetric, allowed*vCPUsPerVM)
		mig := c.addMIG(usual)
		return panel{title: title, heading: "size  VMs  nodes  status", width: width, cluster: c, row: func() string {
			return fmt.Sprintf("%4d  %3d  %5d  %s", mig.TargetSize(), mig.Running(), c.nodes(), c.readiness())
		}}
	}
	var panels []panel
	stock, ours := newCluster(), newCluster()
	defer stock.finish(&err)
	defer ours.finish(&err)
	policy := rig.Policy{Name: class, Min: 1, Cooldown: 5 * time.Second, Driver: "gce-mig", Target: migKeys}

	compare := runtime.GOOS == "linux"
	if compare {
		panels = append(panels, limitedPanel(stock, "stock: the built-in gce-mig", 27))
		policy.Checks = []rig.Check{{Query: demandQuery, Strategy: "pass-through"}}
		if err := stock.start(rig.Options{AgentHCL: stockAgentHCL, Policies: map[string]string{class: policy.HCL()}}, usual); err != nil {
			return err
		}
	} else {
		paragraph(t.out, "The stock side is left out: the built-in gce-mig can be pointed at a fake only on Linux.")
	}
	panels = append(panels, limitedPanel(ours, "ours: gce-mig and capacity-aware", 0))
	policy.Checks = awareCheck(class, nil)
	policy.Target = migKeys.With(rig.Keys{"capacity_group": class, "backoff_initial": "6s"})
	if err := ours.start(rig.OptionsFor(policy), usual); err != nil {
		return err
	}

	t.begin(usual, panels...)
	t.until(ctx, "the agent has looked at the group", ours.ticked(2))

	rose := t.setDemand(high, "Demand rises to %d, past the quota", high)
	named := t.until(ctx, "the log names the quota", ours.logged("[warn]", "capacity refused", quotaMetric))
	t.until(ctx, "the VMs that fit have joined", ours.settledAt(allowed))
	t.until(ctx, "the strategy backs off", ours.logged("holding back a raise"))
	t.until(ctx, "a retry has been refused", ours.logged("refused again"))
	t.until(ctx, "the second hold is under way", ours.ticked(3))

	fell := t.setDemand(low, "Demand falls to %d", low)
	shrank := t.until(ctx, "the group has shrunk", ours.settledAt(low))
	t.until(ctx, "the group has rested", ours.ticked(14))
	t.expect("VMs in the end", len(ours.world.Machines()), low)

	if compare {
		t.conclude("Stock: %d VMs still run %.0fs after demand fell to %d. The agent skipped %d evaluations as not ready, and %d lines of its log name the quota.",
			len(stock.world.Machines()), time.Since(fell).Seconds(), low, stock.Log.Count(rig.NotReady), stock.Log.Count(quotaMetric))
	}
	t.conclude("Ours: named the quota %.0fs after demand rose. It drained %d nodes, and was down to %d VMs %.0fs after demand fell.",
		named.Sub(rose).Seconds(), ours.world.Count(cloudtest.Match{Op: "node.drain"}), len(ours.world.Machines()), shrank.Sub(fell).Seconds())
	return t.err
}
