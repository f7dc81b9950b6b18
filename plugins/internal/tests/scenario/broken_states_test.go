package scenario

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

// brokenState is something that an operator would want to know of, or for a few, would not.
type brokenState struct {
	begin func(*setup)
	// After so long, status has the state and says the text, and exactly these alerts fire.
	after       time.Duration
	state, says string
	alerts      []string
}

func withPolicy(config fakegce.MIGConfig, p virtual.Policy, then func(*setup)) func(*setup) {
	return func(s *setup) {
		s.addMIG(config)
		s.run(p)
		s.wait(time.Minute)
		then(s)
	}
}

func demandOf(count float64) func(*setup) { return func(s *setup) { s.demand.set(count) } }

var brokenStates = map[string]brokenState{
	"min is 2, and the APM cannot measure an empty pool": {
		begin: func(s *setup) {
			s.addMIG(fakegce.MIGConfig{})
			s.demand.set(noData)
			p := zonal(nil)
			p.Min = 2
			s.run(p)
		},
		after: 20 * time.Minute, state: "empty", says: "even the policy's min is not applied", alerts: []string{"CapacityStaysEmpty warning"},
	},
	"a group that the policy has emptied": {
		begin: withPolicy(sized(2), zonal(nil), demandOf(0)),
		after: 20 * time.Minute, state: "steady",
	},
	"an empty group whose checks work": {
		begin: func(s *setup) { s.serve(class, nodeSize, sized(0)) },
		after: 20 * time.Minute, state: "steady",
	},
	"every node has work or is kept": {
		begin: func(s *setup) {
			mig := s.addMIG(fakegce.MIGConfig{Size: 1, Node: cloudtest.NodeConfig{Meta: keys{"capacity_keep": "true"}}})
			mig.SetNode(batch)
			s.run(zonal(keys{"node_selector_strategy": "empty"}))
			s.demand.set(3)
			s.settles(3, 2*time.Minute)
			s.demand.set(1)
		},
		after: 70 * time.Minute, state: "cannot-shrink", alerts: []string{"CapacityCannotShrink warning"},
		says: `workers-\w+: its node has capacity_keep\n +\S+workers-\w+, \S+workers-\w+: it has work, and only empty nodes may go`,
	},
	"the token cannot see every allocation": {
		begin: withPolicy(sized(3), zonal(nil), func(s *setup) {
			for _, op := range []string{"acl", "policies.list", "job.info"} {
				s.world.Inject(cloudtest.Fault{Service: fakenomad.Service, Op: op, Status: 403})
			}
			s.demand.set(1)
		}),
		after: 70 * time.Minute, state: "cannot-shrink", says: "workers-.*lacks read-job", alerts: []string{"CapacityCannotShrink warning"},
	},
	"a node was drained by hand": {
		begin: withPolicy(sized(3), zonal(nil), func(s *setup) { s.nomad.Drain(s.nomad.Nodes()[0].ID, api.DrainSpec{}, nil) }),
		after: 70 * time.Minute, state: "cordoned", says: `machines: \S*workers-`, alerts: []string{"CapacityNodeCordoned warning"},
	},
	"a node is down": {
		begin: withPolicy(sized(3), zonal(nil), func(s *setup) { s.nomad.Partition(s.nomad.Nodes()[0].ID) }),
		after: 20 * time.Minute, state: "node-down", says: `machines: \S*workers-`, alerts: []string{"CapacityNodeDown warning"},
	},
	"no machine ever joins": {
		begin: withPolicy(fakegce.MIGConfig{Node: broken}, zonal(nil), demandOf(2)),
		after: 20 * time.Minute, state: "not-joining", alerts: []string{"CapacityNotJoining critical"},
		says: `workers-\w+, \S*workers-\w+: no node of it has become ready`,
	},
	"machines join with another class": {
		begin: withPolicy(fakegce.MIGConfig{Node: cloudtest.NodeConfig{Class: "other"}}, zonal(nil), demandOf(2)),
		after: 10 * time.Minute, state: "not-joining", says: "is not in the policy's node_class", alerts: []string{"CapacityNotJoining critical"},
	},
	"the role may not terminate": {
		begin: func(s *setup) {
			_, policy := s.asg(fakeaws.ASGConfig{Desired: 3})
			s.aws.Deny("autoscaling:TerminateInstanceInAutoScalingGroup")
			s.run(cooling(policy, time.Hour))
			s.demand.set(1)
		},
		after: 30 * time.Minute, state: "denied", says: "not authorized to perform", alerts: []string{"CapacityRemovalDenied warning"},
	},
	"hours on the fallback, across a restart": {
		begin: func(s *setup) {
			s.twoTiers()
			s.spotStock(0)
			s.run(tiered(nil))
			s.demand.set(3)
			s.wait(2 * time.Hour)
			s.Restart()
		},
		after: 70 * time.Minute, state: "on-fallback", says: "on_fallback in pool standard, for 3h", alerts: []string{"CapacityOnFallback warning"},
	},
	"a quota": {
		begin: withPolicy(sized(2), zonal(nil), func(s *setup) { s.quota(2); s.demand.set(4) }),
		after: 20 * time.Minute, state: "blocked", says: "N2D_CPUS",
		alerts: []string{"CapacityQuotaReached warning N2D_CPUS europe-west1", "CapacityShortfall critical"},
	},
	"a forgotten pause of a group that was short": {
		begin: withPolicy(sized(2), zonal(keys{"goal_ttl": "24h"}), func(s *setup) {
			s.quota(2)
			s.demand.set(4)
			s.wait(time.Minute)
			s.command("pause", class)
		}),
		after: 250 * time.Minute, state: "paused", says: "until it is resumed", alerts: []string{"CapacityPauseForgotten warning"},
	},
	"one zone does not offer one type, and every machine launches": {
		begin: func(s *setup) {
			s.aws.SetOffered("c5.large", fourZones[0], false)
			s.run(s.instant(keys{"instance_types": "c5.large, m5.large", "subnet_ids": "subnet-0, subnet-1"}))
			s.demand.set(4)
		},
		after: 8 * time.Minute, state: "degraded", says: "a config error in pool default", alerts: []string{"CapacityPoolMisconfigured warning"},
	},
	"no zone offers the type": {
		begin: func(s *setup) {
			s.aws.SetOffered("m5.large", fourZones[0], false)
			s.run(s.instant(nil))
			s.demand.set(4)
		},
		after: 8 * time.Minute, state: "blocked", says: "waiting will not cure it",
		alerts: []string{"CapacityNeedsOperator critical", "CapacityPoolMisconfigured warning"},
	},
}

func TestStatusNamesEachBrokenState(t *testing.T) {
	for name, b := range brokenStates {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				b.begin(s)
				s.wait(b.after)
				shown, text := s.state(), s.command("status")
				require.Equal(s, b.state, shown.State, text)
				assert.Regexp(s, b.says, text)
				if b.state != "steady" && b.state != "degraded" {
					assert.Greater(s, time.Since(*shown.Since), b.after/3, "its age")
					assert.Contains(s, text, "to do: "+shown.Advice)
					assert.NotEmpty(s, shown.Advice)
				}
			})
		})
	}
}

func TestAGroupThatCanShrinkAgainIsSteady(t *testing.T) {
	for name, mend := range map[string]func(*setup){
		"the policy stops asking": demandOf(3),
		"a node becomes empty":    func(s *setup) { s.demand.set(2); s.nomad.FinishWork(s.nomad.Nodes()[0].ID) },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				withPolicy(sized(3), zonal(keys{"node_selector_strategy": "empty"}), demandOf(1))(s)
				s.wait(10 * time.Minute)
				require.Equal(s, "cannot-shrink", s.state().State)
				mend(s)
				s.wait(2 * time.Minute)
				assert.Equal(s, "steady", s.state().State)
				assert.Len(s, s.Log.Lines("needs attention"), 1)
			})
		})
	}
}

func TestAPausedGroupShowsNoStateThatHasEnded(t *testing.T) {
	t.Run("empty", func(t *testing.T) {
		play(t, func(s *setup) {
			mig := s.addMIG(fakegce.MIGConfig{})
			s.demand.set(noData)
			s.run(zonal(nil))
			s.wait(5 * time.Minute)
			require.NotZero(s, s.standing("stays_empty"))
			s.command("pause", class)
			mig.Resize(1)
			s.wait(time.Minute)
			assert.Zero(s, s.standing("stays_empty"))
		})
	})
	t.Run("cannot shrink", func(t *testing.T) {
		play(t, func(s *setup) {
			withPolicy(sized(3), zonal(keys{"node_selector_strategy": "empty"}), demandOf(1))(s)
			s.wait(5 * time.Minute)
			require.NotZero(s, s.standing("cannot_shrink"))
			s.command("pause", class)
			s.wait(time.Minute)
			assert.Zero(s, s.standing("cannot_shrink"))
		})
	})
}
