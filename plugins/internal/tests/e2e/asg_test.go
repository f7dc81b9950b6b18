package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

func TestAnASGOutOfCapacityNamesTheCauseAndShrinksOnAStockPolicy(t *testing.T) {
	t.Parallel()
	for name, actions := range map[string][]string{"on the stock role": fakeaws.StockASGActions(), "with protection": {"*"}} {
		t.Run(name, func(t *testing.T) {
			s := newSetup(t)
			s.aws.AllowOnly(actions...)
			group := s.aws.AddASG(fakeaws.ASGConfig{Name: "workers", Zones: awsZones[:1], Desired: 4, Node: batch})
			s.aws.SetStock(fakeaws.EC2Offering{}, 2)
			s.run(cooling(policy("aws-asg", keys{"aws_asg_name": "workers"}), 5*time.Second))

			s.demand(10)
			s.awaitLog("[warn]", "capacity refused", "class=capacity", "InsufficientInstanceCapacity")
			s.awaitMore(2, rig.NoOp)
			assert.Equal(t, 6, s.joined())
			assert.Equal(t, 1, s.logged(rig.CooldownBegan))

			s.shrinksPromptly(3)
			assert.Equal(t, 3, s.calls("node.drain"))
			assert.Equal(t, 3, group.Capacity())
		})
	}
}
