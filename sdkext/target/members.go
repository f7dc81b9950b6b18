package target

import (
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// members is the group as the nomad-demand APM needs to know it.
func (l *loop) members(s plan.Summary) ledger.Members {
	block := l.policy.block
	m := ledger.Members{
		Group: l.key.name, DryRun: l.key.dryRun, Interval: l.evaluations.interval(), GoalTTL: l.policy.plan.GoalTTL,
		Goal: s.Goal, Count: s.Count, Coming: s.Roster.Coming, Blocked: s.Blocked != nil, Paused: s.NoGrowth,
		NodeClass: block[sdk.TargetConfigKeyClass], Datacenter: block[sdk.TargetConfigKeyDatacenter], NodePool: block[sdk.TargetConfigKeyNodePool],
		Revisions: map[string]string{},
	}
	for pool, revision := range s.Roster.Revisions {
		// A provider's revision may be of any length.
		if m.Revisions[pool] = ""; revision != "" {
			m.Revisions[pool] = digest([]string{revision})
		}
	}
	for _, set := range s.Roster.Sets {
		m.Nodes = append(m.Nodes, ledger.NewNodeSet(ledger.NodeKind(set.NodeKind), set.IDs))
	}
	return m
}
