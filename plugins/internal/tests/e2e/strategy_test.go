package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

func TestDemandThatFellDuringAHoldIsNotLaunched(t *testing.T) {
	s := newSetup(t)
	mig := s.addMIG(fakegce.MIGConfig{Size: 2})
	s.quota(4)
	s.run(cooling(aware(zonal(shortHolds), nil), forever))
	s.demand(10)
	s.awaitLog("holding back a raise to 10")

	s.demand(5)
	s.awaitLog("lowering goal", "to=5")
	s.until("a retry for the old goal is over", func() bool { return mig.TargetSize() <= 5 })
	s.quota(100)
	s.settles(5)
	assert.EqualValues(t, 5, s.peak.Load())
	assert.Equal(t, 1, s.logged(rig.ScaleCalled), "in the cooldown only the ledger tells the target")
}

func TestASecondCheckCannotShrinkAStarvedGroup(t *testing.T) {
	s := newSetup(t)
	s.addMIG(fakegce.MIGConfig{Size: 2})
	s.quota(4)
	p := aware(zonal(endlessHolds), nil)
	// Within a group the agent ignores "none", so only "up" outvotes a "down".
	p.Checks[0].Group = "load"
	p.Checks = append(p.Checks, rig.Check{Query: "second", Strategy: "pass-through", Group: "load"})
	s.run(p)
	s.demand(10)
	s.agent.Prometheus.Set("second", 10)
	s.awaitLog("[warn]", "capacity refused")

	s.agent.Prometheus.Set("second", 1)
	s.awaitLog("holding back a raise to 10")
	s.settles(4)
	assert.Zero(t, s.calls("node.drain"))

	// The hold itself keeps no machine.
	s.demand(1)
	s.settles(1)
}

func TestAChainShiftsExactlyTheShortfallToAnotherCloudAndGivesItUpFirst(t *testing.T) {
	s := newSetup(t)
	mig := s.addMIG(fakegce.MIGConfig{})
	s.aws.SetStock(fakeaws.EC2Offering{}, 3)
	member := func(name string, p rig.Policy) rig.Policy {
		p.Name, p.Cooldown = name, 0
		return aware(p, keys{"chain": "ec2:0-50, gce"})
	}
	s.run(member("ec2", s.instant(shortHolds)), member("gce", zonal(nil)))

	s.demand(8)
	s.awaitLog(rig.Evaluated, "target=gce-mig", "to=5", "5 shifted from ec2: capacity InsufficientInstanceCapacity")
	s.settles(8)
	fromEC2 := s.aws.Instances()
	assert.Equal(t, []int{3, 5}, []int{len(fromEC2), mig.TargetSize()})

	// The hold ends, and EC2 must not now launch the same five.
	s.aws.SetStock(fakeaws.EC2Offering{}, -1)
	s.awaitMore(restEvaluations, rig.Evaluated, "target=aws-ec2-fleet")
	assert.EqualValues(t, 8, s.peak.Load())

	s.demand(3)
	s.settles(3)
	assert.Zero(t, mig.TargetSize())
	assert.Equal(t, fromEC2, s.aws.Instances())
	assert.Zero(t, s.logged("[warn]", "skipping a node"), "the other cloud's nodes are no cause for alarm")
}
