package inventory

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Neighbour is what another group has published.
type Neighbour struct {
	Name          string
	QuotaPriority int
	// Short is set while part of its goal is not credibly on its way.
	Short bool
	// Pursued is what it has, expects or is trying for.
	Pursued int
	Holds   []refusal.Hold
	Freed   []Freed
}

// Freed says that a machine has left, and with it its share of any quota.
type Freed struct {
	At       time.Time
	Offering refusal.Offering
}
