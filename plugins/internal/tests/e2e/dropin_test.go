package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
)

// dropInStory is played twice on each cloud: by the built-in driver, and by ours.
type dropInStory struct {
	group groupShape
	// target has keys beside those that name the group.
	target keys
	// driver, if set, is the only one that has those keys.
	driver string
	// evicts is the fewest allocations that the story can cost.
	evicts int
	play   func(*dropIn)
}

var leastBusy = keys{"node_selector_strategy": "least_busy"}

var dropInStories = map[string]dropInStory{
	"growth, a second burst and a scale-in": {
		group: groupShape{size: 3, zones: 1}, target: leastBusy, evicts: 1,
		play: func(d *dropIn) {
			d.place(d.world.Machines(), 3, 1, 2)
			d.demand(5)
			d.until("the first burst has started", func() bool { return d.machines() == 5 })
			d.demand(8)
			d.restsAt(8)
			d.demand(2)
			d.restsAt(2)
		},
	},

	"idle nodes in the smaller zone": {
		group: groupShape{size: 5, zones: 2}, target: leastBusy,
		play: func(d *dropIn) {
			d.place(d.inFullestZone(), 1, 1, 1)
			d.demand(3)
			d.restsAt(3)
		},
	},

	"idle nodes in the smaller zone of a group that rebalances": {
		group: groupShape{size: 5, zones: 2, rebalances: true}, target: leastBusy, evicts: 1,
		play: func(d *dropIn) {
			d.place(d.inFullestZone(), 1, 1, 1)
			d.demand(3)
			// The work that the cloud ends to get there counts too.
			d.until("the zones are even", func() bool { return d.machines() == 3 && len(d.inFullestZone()) == 2 })
			d.restsAt(3)
		},
	},

	"a second burst while the first is stuck": {
		group: groupShape{size: 2, zones: 1}, target: keys{"ignore_asg_events": "true"}, driver: "aws-asg",
		play: func(d *dropIn) {
			d.aws.SetBehavior(fakeaws.Behavior{ASGPending: forever})
			d.group.setNode(cloudtest.NodeConfig{NeverJoin: true})
			d.demand(3)
			d.until("the first burst has started", func() bool { return d.machines() == 3 })
			d.aws.SetBehavior(fakeaws.Behavior{})
			d.group.setNode(idle)
			d.demand(6)
			d.until("the second burst has joined", func() bool { return d.joined() == 5 })
			d.evaluates(3)
		},
	},

	"a cordoned node": {
		group: groupShape{size: 3, zones: 1},
		play: func(d *dropIn) {
			d.place(d.world.Machines(), 1, 1, 1)
			d.cordon(d.world.Machines()[0])
			d.demand(4)
			d.restsAt(4)
		},
	},

	"a stock-out that passes": {
		group: groupShape{size: 2, zones: 1}, target: shortHolds,
		play: func(d *dropIn) {
			d.place(d.world.Machines(), 1, 1)
			d.runsOutOfStock(2, 7)
			d.group.setStock(-1)
			d.restsAt(7)
		},
	},

	"demand that falls during a stock-out": {
		group: groupShape{size: 4, zones: 1}, target: leastBusy.With(shortHolds), evicts: 1,
		play: func(d *dropIn) {
			d.place(d.world.Machines(), 1, 2, 2, 2)
			d.runsOutOfStock(2, 8)
			d.demand(3)
			// The built-in gce-mig does not shrink until there is stock again.
			d.evaluates(restEvaluations)
			d.group.setStock(-1)
			d.restsAt(3)
		},
	},
}

// TestNobodyWhoSwitchesFromTheBuiltInDriverIsWorseOff gives both drivers the
// same files, the same demand and the role written for the built-in one. Only
// the contents of plugin_dir differ.
func TestNobodyWhoSwitchesFromTheBuiltInDriverIsWorseOff(t *testing.T) {
	t.Parallel()
	for driver := range addGroup {
		for name, story := range dropInStories {
			if story.driver != "" && story.driver != driver {
				continue
			}
			t.Run(driver+"/"+name, func(t *testing.T) {
				t.Parallel()
				var builtIn, ours outcome
				// The group returns once both of its parallel tests have.
				t.Run("played by", func(t *testing.T) {
					t.Run("the built-in driver", func(t *testing.T) { builtIn = story.run(t, driver, false) })
					t.Run("ours", func(t *testing.T) { ours = story.run(t, driver, true) })
				})
				if !builtIn.finished || !ours.finished {
					return // One has failed, or was skipped, and has said why.
				}
				t.Logf("built-in: %v; ours: %v", builtIn, ours)
				assert.LessOrEqual(t, ours.evicted, builtIn.evicted, "allocations evicted")
				assert.Equal(t, story.evicts, ours.evicted, "allocations evicted, however many the built-in driver does")
				assert.Subset(t, builtIn.errors, ours.errors, "errors logged")
				assert.Equal(t, builtIn.machines, ours.machines-ours.cordoned, "machines at the end, apart from those that ours has made up for")
			})
		}
	}
}
