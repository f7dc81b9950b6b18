package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

func TestADryRunOfAChainShowsEachMembersShare(t *testing.T) {
	for name, firstIsDry := range map[string]string{"of both members": "true", "beside a live member": "false"} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				member := func(name, dryRun string) *virtual.Running {
					s.addMIG(fakegce.MIGConfig{Name: name})
					return s.run(checked(zonal(keys{"capacity_group": name, "mig_name": name, "dry-run": dryRun}),
						aware(s.demand.get, keys{"capacity_group": name, "chain": "first:0-3, second"})))
				}
				first, second := member("first", firstIsDry), member("second", "true")
				s.demand.set(8)
				s.wait(3 * time.Minute)
				assert.Equal(s, []int64{3, 5}, []int64{first.Action(0).Count, second.Action(0).Count})
				assert.Empty(s, s.Log.Lines("[warn]", "record of the group"))
			})
		})
	}
}
