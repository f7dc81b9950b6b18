package need

import (
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/cluster"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/query"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// member is a schedulable node of a group.
type member struct {
	*cluster.Node
	*use
	kind *ledger.NodeKind
}

// membership is a group's part of a survey.
type membership struct {
	// members are newest first.
	members []member
	// count and coming are in capacity units. So is unseen, the part of coming that
	// the target has seen join and we have yet to, so that its work still seems to wait.
	count, coming, unseen int
}

// selected is the kind of a node that no target has described.
var selected = &ledger.NodeKind{Weight: 1}

// membershipOf goes by the target's record, or without one by the selector.
func membershipOf(s *Survey, record *ledger.Members, selector query.Selector) membership {
	switch {
	case record == nil:
		return bySelector(s, selector)
	case record.NodesDropped:
		return membership{members: bySelector(s, describedBy(record, selector)).members, count: record.Count, coming: record.Coming}
	}

	m := membership{count: record.Count, coming: record.Coming}
	kinds := make(map[ledger.NodeKey]*ledger.NodeKind, min(record.Count, len(s.Nodes)))
	for _, set := range record.Nodes {
		kind := set.NodeKind
		kind.Weight = max(1, kind.Weight)
		for _, key := range set.Keys() {
			kinds[key] = &kind
		}
	}
	m.members = make([]member, 0, len(kinds))
	for i := range s.Nodes {
		if n := &s.Nodes[i]; n.Schedulable() && kinds[n.Key] != nil {
			m.members = append(m.members, member{n, &s.uses[i], kinds[n.Key]})
			delete(kinds, n.Key)
		}
	}
	for _, kind := range kinds {
		m.unseen += kind.Weight
	}
	m.coming += m.unseen
	return m
}

// bySelector counts cordoned nodes too, as a stock target does.
func bySelector(s *Survey, selector query.Selector) membership {
	var m membership
	wanted := valuesOf(selector)
	for i := range s.Nodes {
		if n := &s.Nodes[i]; n.Ready && !n.Retired && matches(n, wanted) {
			if m.count++; n.Schedulable() {
				m.members = append(m.members, member{n, &s.uses[i], selected})
			}
		}
	}
	return m
}

// describedBy adds what the target block says of the group's nodes.
func describedBy(record *ledger.Members, s query.Selector) query.Selector {
	if record != nil {
		for field, value := range map[*string]string{&s.NodeClass: record.NodeClass, &s.Datacenter: record.Datacenter, &s.NodePool: record.NodePool} {
			if *field == "" {
				*field = value
			}
		}
	}
	return s
}

// valuesOf gives the selector as names and values, as a constraint reads them.
func valuesOf(s query.Selector) (values [][2]string) {
	for _, pair := range [][2]string{{"node.class", s.NodeClass}, {"node.datacenter", s.Datacenter}, {"node.pool", s.NodePool}} {
		if pair[1] != "" {
			values = append(values, pair)
		}
	}
	for key, value := range s.Meta {
		values = append(values, [2]string{"meta." + key, value})
	}
	for key, value := range s.Attributes {
		values = append(values, [2]string{"attr." + key, value})
	}
	return values
}

func matches(n *cluster.Node, values [][2]string) bool {
	for _, wanted := range values {
		if value, _ := n.Value(wanted[0]); value != wanted[1] {
			return false
		}
	}
	return true
}
