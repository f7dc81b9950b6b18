package need

import (
	"maps"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/cluster"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/fit"
)

// placementTime is how long Nomad gets to place work for which a node has room.
const placementTime = time.Minute

// misfit is work that Nomad has not placed where it seemed to fit, for a reason
// that no node shows. More nodes of the same kind would stay empty too.
type misfit struct {
	at      time.Time
	version uint64
	// nodes had room for it.
	nodes map[string]bool
	// newestNode is the index at which the newest node had joined. Only a later
	// one may still give the work room.
	newestNode uint64
}

// suspect is queued work for which one and the same node has had room all along.
// In a busy queue some node always seems to, but never the same for long.
type suspect struct {
	since   time.Time
	nodeID  string
	version uint64
	placed  int
}

// misfits finds where our fit is wrong.
type misfits struct {
	suspects map[cluster.TaskGroup]suspect
	// found is shared with surveys, so it is replaced and never changed.
	found map[cluster.TaskGroup]misfit
}

// due reports whether time alone has changed anything.
func (m *misfits) due(asOf time.Time, ttl time.Duration) bool {
	for _, s := range m.suspects {
		if asOf.Sub(s.since) >= placementTime {
			return true
		}
	}
	for _, f := range m.found {
		if asOf.Sub(f.at) >= ttl {
			return true
		}
	}
	return false
}

// review clears or convicts the suspects. The rooms have had nothing placed in them.
func (m *misfits) review(now time.Time, r cluster.Reading, rooms []*fit.Room, ttl time.Duration) map[cluster.TaskGroup]misfit {
	if len(m.suspects)+len(m.found) == 0 {
		return nil
	}
	roomOf, busy := make(map[string]*fit.Room, len(rooms)), map[string]bool{}
	for i := range r.Nodes {
		if n := &r.Nodes[i]; n.Schedulable() {
			roomOf[n.ID], busy[n.ID] = rooms[i], n.Busy
		}
	}

	suspects, found := map[cluster.TaskGroup]suspect{}, map[cluster.TaskGroup]misfit{}
	for _, w := range r.Waiting {
		id := cluster.TaskGroupOf(w.Work)
		if f, ok := m.found[id]; ok && f.version == w.Version && r.AsOf.Sub(f.at) < ttl {
			found[id] = f
		}
		s, ok := m.suspects[id]
		switch room := roomOf[s.nodeID]; {
		case !ok || !w.Queued || s.version != w.Version || room == nil || room.Check(w.Work) != nil:
		case s.placed != w.Placed && busy[s.nodeID]: // The room may have been taken, and freed again.
		case r.AsOf.Sub(s.since) < placementTime:
			suspects[id] = s
		default:
			f := misfit{at: now, version: w.Version, nodes: map[string]bool{}, newestNode: r.Nodes[0].Joined}
			for nodeID, room := range roomOf {
				if room.Check(w.Work) == nil {
					f.nodes[nodeID] = true
				}
			}
			found[id] = f
		}
	}
	m.suspects, m.found = suspects, found
	return found
}

// suspect starts the clock for queued work that the survey found room for.
func (m *misfits) suspect(now time.Time, r cluster.Reading, surprising []cluster.Waiting) {
	// Work whose room has gone to other work is simply waiting its turn.
	still := map[cluster.TaskGroup]bool{}
	for _, w := range surprising {
		still[cluster.TaskGroupOf(w.Work)] = true
	}
	maps.DeleteFunc(m.suspects, func(id cluster.TaskGroup, _ suspect) bool { return !still[id] })
	surprising = slices.DeleteFunc(surprising, func(w cluster.Waiting) bool {
		_, known := m.suspects[cluster.TaskGroupOf(w.Work)]
		return known
	})
	if len(surprising) == 0 {
		return
	}

	if m.suspects == nil {
		m.suspects = map[cluster.TaskGroup]suspect{}
	}
	_, rooms := planOf(r.Nodes)
	// An empty node proves more, since its room cannot have been taken and freed again.
	for _, busy := range []bool{false, true} {
		// The node that had room for the last work is the likeliest to have it for the next.
		i := 0
		surprising = slices.DeleteFunc(surprising, func(w cluster.Waiting) bool {
			id := cluster.TaskGroupOf(w.Work)
			for range r.Nodes {
				if n := &r.Nodes[i]; n.Busy == busy && n.Schedulable() && n.Joined > m.found[id].newestNode && rooms[i].Check(w.Work) == nil {
					m.suspects[id] = suspect{since: now, nodeID: n.ID, version: w.Version, placed: w.Placed}
					return true
				}
				i = (i + 1) % len(r.Nodes)
			}
			return false
		})
	}
}
