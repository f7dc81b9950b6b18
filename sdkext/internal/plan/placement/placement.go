// Package placement says where growth goes and which machines leave. It is
// functions only: they keep nothing, and change nothing that they are given.
package placement

import "github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"

// Situation is a group at one moment.
type Situation struct {
	*inventory.Inventory
	// Goal is what the group wants, and Filled the part that has had machines.
	Goal, Filled int
	// Confirmed is as much of the goal as may be launched now.
	Confirmed int
	// Leaving has the units of each pool that growth is to take as already gone.
	Leaving map[*inventory.Pool]int
	// Access says where a pool can be asked.
	Access func(*inventory.Pool) inventory.Access
	// MayProbe is set if a pool that has failed may be tried while others work.
	MayProbe bool
}
