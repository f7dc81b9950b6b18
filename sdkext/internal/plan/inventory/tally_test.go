package inventory_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory/inventorytest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

func TestWhatCountsAsWhat(t *testing.T) {
	for name, c := range map[string]struct {
		pool inventorytest.Pool
		want inventory.Tally
	}{
		"machines": {
			inventorytest.Pool{Members: "joined running starting stopped leaving"},
			inventory.Tally{Running: 2, Joined: 1, Coming: 1, Machines: 4, Size: 4},
		},
		"named requests": {
			inventorytest.Pool{Members: "requested refused"},
			inventory.Tally{Coming: 1, Parked: 1, Size: 2},
		},
		"a size that no member explains": {
			inventorytest.Pool{Members: "joined", Seen: provider.Observation{Size: 2}},
			inventory.Tally{Running: 1, Joined: 1, Coming: 2, Unnamed: 2, Machines: 1, Size: 3},
		},
		"the same, refused": {
			inventorytest.Pool{Seen: provider.Observation{Size: 2, Refusals: refusal.List{{Class: refusal.Quota}}}},
			inventory.Tally{Parked: 2, Unnamed: 2, Size: 2},
		},
		"the same, throttled": {
			inventorytest.Pool{Seen: provider.Observation{Size: 2, Refusals: refusal.List{{Class: refusal.Throttle}}}},
			inventory.Tally{Trying: 2, Unnamed: 2, Size: 2},
		},
		"the surge of a rollout": {
			inventorytest.Pool{Members: "joined joined starting", Seen: provider.Observation{Size: -1, SelfTrims: true}},
			inventory.Tally{Running: 2, Joined: 2, Machines: 3, Size: 2},
		},
	} {
		assert.Equal(t, c.want, inventorytest.New(c.pool).Pools[0].Tally(), name)
	}
}

func TestRoomUnderTheCapOnOvershoot(t *testing.T) {
	for _, c := range []struct {
		members         string
		goal, max, want int
	}{
		{"", 1, 0, 6}, {"", 12, 0, 24}, {"joined refused refused", 2, 0, 4}, {"joined refused", 12, 3, 1},
		{"joined joined joined refused refused refused refused", 1, 0, 0},
	} {
		g := inventorytest.New(inventorytest.Pool{PoolConfig: inventory.PoolConfig{Max: c.max}, Members: c.members})
		assert.Equal(t, c.want, g.Pools[0].RoomUnderCap(c.goal), "%+v", c)
	}
}
