package need

import (
	"maps"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/cluster"
)

// bars is the work that a group's nodes have been seen not to take, whatever
// their shape suggests.
type bars map[cluster.TaskGroup]bar

type bar struct {
	reason  string
	version uint64
	at      time.Time
}

func (b *bars) add(now time.Time, w cluster.Waiting, reason string) {
	if *b == nil {
		*b = bars{}
	}
	(*b)[cluster.TaskGroupOf(w.Work)] = bar{reason, w.Version, now}
}

// review lifts a bar when its job changes or its time passes, and adds one for
// each misfit that had room in the group.
func (b *bars) review(now time.Time, s *Survey, members []member, ttl time.Duration) {
	maps.DeleteFunc(*b, func(id cluster.TaskGroup, old bar) bool {
		return s.waiting[id].Version != old.version || now.Sub(old.at) >= ttl
	})
	for id, m := range s.misfits {
		if _, barred := (*b)[id]; barred || now.Sub(m.at) >= ttl || !slices.ContainsFunc(members, func(n member) bool { return m.nodes[n.ID] }) {
			continue
		}
		reason := "Nomad did not place it within a minute on a node that seemed to have room; see nomad job status"
		if w := s.waiting[id].Work; w.Unjudged != "" {
			reason += ". It needs " + w.Unjudged
		}
		b.add(m.at, s.waiting[id], reason)
	}
}
