package need

import (
	"maps"
	"slices"
	"time"
)

// idleTimes is since when each of a group's empty nodes counts as empty. The
// target may remove any empty node, not the one that has been so longest. That
// one then takes over the time of the one that went, or it would go on to cost
// the group all the others before their delay.
type idleTimes map[string]idleTime

type idleTime struct{ seen, counted time.Time }

// apply changes the members to the times that count.
func (t *idleTimes) apply(members []member) {
	gone, empty := *t, idleTimes{}
	for _, m := range members {
		if old, ok := gone[m.ID]; ok && old.seen.Equal(m.emptySince) {
			empty[m.ID] = old
		} else if !m.emptySince.IsZero() {
			empty[m.ID] = idleTime{m.emptySince, m.emptySince}
		}
		delete(gone, m.ID)
	}
	if len(gone) > 0 {
		empty.inherit(gone)
	}
	for i, m := range members {
		if counted := empty[m.ID].counted; !counted.Equal(m.emptySince) {
			members[i].use = new(*m.use) // The survey's own is shared.
			members[i].emptySince = counted
		}
	}
	*t = empty
}

// inherit leaves the times as if the oldest had gone.
func (t idleTimes) inherit(gone idleTimes) {
	var times []time.Time
	for _, nodes := range []idleTimes{t, gone} {
		for _, node := range nodes {
			times = append(times, node.counted)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	for i, id := range slices.SortedFunc(maps.Keys(t), func(a, b string) int { return t[a].counted.Compare(t[b].counted) }) {
		t[id] = idleTime{t[id].seen, times[len(gone)+i]}
	}
}
