package inventory_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory/inventorytest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

func TestWhenAMachineCanTakeNoWork(t *testing.T) {
	down := func(n *inventory.Node) { n.Ready, n.Down = false, true }
	for name, c := range map[string]struct {
		members string
		change  func(*inventory.Node)
		after   time.Duration
		want    inventory.Unusable
	}{
		"cordoned":            {"joined", func(n *inventory.Node) { n.Eligible = false }, 0, inventory.Cordoned},
		"down for a moment":   {"joined", down, time.Minute - time.Second, ""},
		"down for a minute":   {"joined", down, time.Minute, inventory.NodeDown},
		"disconnected":        {"joined", func(n *inventory.Node) { n.Ready = false }, time.Hour, ""},
		"booting":             {"running joined", nil, inventorytest.LaunchTimeout - time.Second, ""},
		"never joined":        {"running joined", nil, inventorytest.LaunchTimeout, inventory.NeverJoined},
		"and nor have others": {"running running", nil, time.Hour, ""},
	} {
		g := inventorytest.New(inventorytest.Pool{Members: c.members})
		g.Usability.Follow(g.Now, g.Inventory)
		if c.change != nil {
			c.change(g.Node("p1"))
		}
		for _, after := range []time.Duration{0, c.after} {
			g.Read(after)
			g.Usability.Follow(g.Now, g.Inventory)
		}
		assert.Equal(t, c.want, g.Member("p1").Unusable, name)
	}
}

func TestWhichMachineASurgeIsTakenFor(t *testing.T) {
	for name, c := range map[string]struct {
		cordonedFirst bool
		count         int
	}{"not one that was cordoned before": {true, 2}, "one that is cordoned since": {false, 3}} {
		g := inventorytest.New(inventorytest.Pool{Members: "joined joined joined"})
		steps := []func(){
			func() { g.Node("p1").Eligible, g.Node("p1").Cordoned = false, true },
			func() { g.Add("p", "joined"); g.Seen["p"].Surge = 1 },
		}
		if !c.cordonedFirst {
			slices.Reverse(steps)
		}
		for _, step := range steps {
			step()
			g.Read(time.Second)
			g.Usability.Follow(g.Now, g.Inventory)
		}
		assert.Equal(t, c.count, g.Tally().Joined, name)
	}
}

// A warm pool, or a standby pool, hands out machines that have had a node before.
func TestAMachineThatStartsAgainIsGivenTimeToRejoin(t *testing.T) {
	for name, members := range map[string]string{"it was listed as stopped": "joined stopped", "it was not listed": "joined"} {
		g := inventorytest.New(inventorytest.Pool{Members: members})
		g.Join("p2")
		g.Node("p2").Ready, g.Node("p2").Down = false, true
		follow := func(after time.Duration) {
			g.Read(after)
			g.Usability.Follow(g.Now, g.Inventory)
		}
		follow(time.Hour)

		g.Seen["p"].Members, g.Seen["p"].Size = g.Seen["p"].Members[:1], 2
		g.Add("p", "starting")
		follow(time.Second)
		g.Seen["p"].Members[1].State = provider.Running
		follow(time.Second)
		follow(2 * time.Minute)
		assert.Equal(t, inventory.Tally{Running: 2, Joined: 1, Expected: 1, Machines: 2, Size: 2}, g.Tally(), name)
		follow(inventorytest.LaunchTimeout)
		assert.Equal(t, inventory.NodeDown, g.Member("p2").Unusable, name)
	}
}

func TestANodeThatStartsOutIneligibleCountsUntilItHasBeenEligible(t *testing.T) {
	g := inventorytest.New(inventorytest.Pool{Members: "running"})
	g.Join("p1")
	for i, step := range []struct {
		eligible bool
		count    int
	}{{false, 1}, {true, 1}, {false, 0}, {true, 1}} {
		g.Node("p1").Eligible = step.eligible
		g.Read(time.Minute)
		g.Usability.Follow(g.Now, g.Inventory)
		assert.Equal(t, step.count, g.Tally().Count(), i)
	}
}
