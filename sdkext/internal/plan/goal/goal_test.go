package goal_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/goal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory/inventorytest"
)

const (
	interval = 10 * time.Second
	ttl      = 30 * time.Minute
)

func start(members string) (*inventorytest.Group, *goal.Goal) {
	world := inventorytest.New(inventorytest.Pool{Members: members})
	g := goal.New(world.Inventory, world.Events)
	g.TTL = ttl
	g.Adopt(world.Now, world.Pools, true)
	g.Follow(world.Now)
	return world, g
}

func TestWhenUnfilledGrowthLapses(t *testing.T) {
	for name, c := range map[string]struct {
		members            string
		demand             goal.Demand
		cooldown, heldBack bool
		evaluations        int
		count, confirmed   int
	}{
		"the evaluation under way":  {members: "joined", evaluations: 1, count: 9, confirmed: 9},
		"one has passed in silence": {members: "joined", evaluations: 2, count: 9, confirmed: 1},
		"the third":                 {members: "joined", evaluations: 3, count: 1, confirmed: 1},
		"held back by the strategy": {members: "joined", heldBack: true, evaluations: 20, count: 9, confirmed: 1},
		"in a cooldown":             {members: "joined", cooldown: true, evaluations: 179, count: 9, confirmed: 9},
		"past goal_ttl":             {members: "joined", cooldown: true, evaluations: 180, count: 1, confirmed: 1},
		"with no node":              {evaluations: 500, count: 9, confirmed: 9},
		"the policy's min":          {members: "joined", demand: goal.Demand{AtMin: true}, evaluations: 500, count: 9, confirmed: 9},
	} {
		world, g := start(c.members)
		c.demand.Count = 9
		g.Set(world.Now, c.demand)
		g.Agent.MayBeCoolingDown = c.cooldown
		for range c.evaluations {
			world.Read(interval)
			g.Follow(world.Now)
			g.Evaluated(world.Now, interval, c.heldBack)
		}
		assert.Equal(t, []int{c.count, c.confirmed}, []int{g.Count, g.Confirmed()}, name)
	}
}

func TestHowMuchOfAStoredGoalMayBeLaunched(t *testing.T) {
	for name, c := range map[string]struct {
		members     string
		floor, want int
	}{"nothing": {"joined", 0, 0}, "the min": {"joined", 3, 3}, "one for the metrics": {"", 0, 1}} {
		world, g := start(c.members)
		g.Restore(world.Now, goal.Stored{Count: 100, Filled: 100, Floor: c.floor})
		assert.Equal(t, c.want, g.Confirmed(), name)
		g.Set(world.Now, goal.Demand{Count: 7})
		assert.Equal(t, 7, g.Confirmed(), name)
	}
}

func TestStoredCountsDoNotConfirmAStoredGoal(t *testing.T) {
	events := &event.Recorder{}
	unread := inventory.New(events, inventorytest.NoJitter)
	unread.Configure([]inventory.PoolConfig{{ID: "p", Name: "p"}}, inventorytest.LaunchTimeout)
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	unread.Restore(now, map[string]inventory.StoredPool{"p": {Counted: 1000}})

	g := goal.New(unread, events)
	g.Restore(now, goal.Stored{Count: 8, Filled: 1000})
	g.Follow(now)
	assert.Equal(t, []int{8, 1}, []int{g.Count, g.Confirmed()})
}

func TestAStoredTimeInTheFutureDoesNotProlongAGoal(t *testing.T) {
	world, g := start("joined")
	g.Restore(world.Now, goal.Stored{Count: 9, AskedAt: world.Now.Add(24 * time.Hour)})
	g.Follow(world.Now.Add(ttl))
	assert.Equal(t, 1, g.Count)
}

func TestAMachineThatCanTakeNoWorkLeavesTheGoalUntilItReturns(t *testing.T) {
	for name, c := range map[string]struct{ before, away, askedMeanwhile, back int }{
		"at the goal":           {3, 2, 0, 3},
		"short of it":           {8, 7, 0, 8},
		"with a surplus":        {2, 2, 0, 3},
		"the policy is content": {3, 2, 2, 3},
		"it wants more":         {3, 2, 8, 8},
	} {
		world, g := start("joined joined joined")
		setEligible := func(eligible bool) {
			world.Node("p1").Eligible = eligible
			world.Read(interval)
			g.FollowUsability(world.Now, world.Usability.Follow(world.Now, world.Inventory))
		}
		setEligible(true)
		g.Set(world.Now, goal.Demand{Count: c.before})
		setEligible(false)
		assert.Equal(t, c.away, g.Count, name)
		if c.askedMeanwhile > 0 {
			g.Set(world.Now, goal.Demand{Count: c.askedMeanwhile})
		}
		setEligible(true)
		assert.Equal(t, c.back, g.Count, name)
	}
}

func TestAChainMemberYieldsWhatItsPeersHaveTakenOn(t *testing.T) {
	world, g := start("joined joined")
	g.Set(world.Now, goal.Demand{Count: 10, Strategy: true, Peers: []string{"other"}, Total: 10})
	g.YieldTo([]inventory.Neighbour{{Name: "other", Pursued: 6}, {Name: "stranger", Pursued: 50}})
	assert.Equal(t, 4, g.Count)
	g.Revise(world.Now, 0)
	assert.Equal(t, 2, g.Count, "what runs is the policy's to scale in")
}
