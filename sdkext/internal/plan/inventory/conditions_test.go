package inventory_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory/inventorytest"
)

func TestAPreferredPoolThatIsFullMayOverflow(t *testing.T) {
	for name, c := range map[string]struct {
		members     string
		weight, max int
		onFallback  bool
	}{
		"it has room":                 {"joined joined", 4, 12, true},
		"no further machine fits":     {"joined joined", 4, 10, false},
		"its last machine is coming":  {"joined starting", 1, 2, false},
		"its last machine is refused": {"joined refused", 1, 2, true},
	} {
		t.Run(name, func(t *testing.T) {
			g := inventorytest.New(
				inventorytest.Pool{PoolConfig: inventory.PoolConfig{Name: "spot", Max: c.max}, Members: c.members},
				inventorytest.Pool{PoolConfig: inventory.PoolConfig{Name: "standard", Priority: 2}, Members: "joined"},
			)
			spot := g.Seen["spot"]
			for i := range spot.Members {
				spot.Members[i].Weight = c.weight
			}
			spot.Size *= c.weight
			g.Read(0)
			assert.Equal(t, c.onFallback, len(inventory.OnFallback(g.Inventory)) > 0)
		})
	}
}
