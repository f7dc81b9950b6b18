package telemetry

import (
	"maps"
	"time"
)

// reloadMargin keeps a rejection that belongs to the reload under way: the
// agent loads its policies and configures its plugins side by side.
const reloadMargin = 10 * time.Second

type rejection struct {
	at time.Time
	// memory is 0 for one that stands until a reload.
	memory time.Duration
}

// Rejected notes a target block that cannot be used. It is shown for as long as
// memory, or with 0 until Accepted or a reload, since the agent never asks again
// about a policy whose first Status failed.
func (r *Recorder) Rejected(group Group, memory time.Duration) {
	r.update(func() { r.rejected[group] = rejection{time.Now(), memory} })
}

// Accepted notes that the group has a target block that works.
func (r *Recorder) Accepted(group Group) {
	r.update(func() {
		if r.rejected[group].memory == 0 {
			delete(r.rejected, group)
		}
	})
}

func (r *Recorder) forgetRejectedAtReload() {
	maps.DeleteFunc(r.rejected, func(_ Group, e rejection) bool { return time.Since(e.at) > reloadMargin })
}

func (r *Recorder) emitRejected(emit emitter) {
	maps.DeleteFunc(r.rejected, func(_ Group, e rejection) bool { return e.memory > 0 && time.Since(e.at) > e.memory })
	for name := range r.rejected {
		emit := name.emitter(emit)
		emit(rejected, 1, name.Name)
		if g := r.groups[name]; g == nil || g.record == nil {
			emit(ready, 0, name.Name)
		}
	}
}
