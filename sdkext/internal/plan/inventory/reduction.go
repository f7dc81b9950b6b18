package inventory

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Reduction is a write that takes capacity out of a pool.
type Reduction struct {
	Pool *Pool
	// Members are drained machines, and requests that have no machine.
	Members []*Member
	// Lower is set to withdraw by size, and unset to terminate the members.
	Lower bool
	// Recreate is set if the cloud is to replace the members, so that the size stays.
	Recreate bool
	// Size is the pool's size afterwards.
	Size int

	// replaced is the abandoned write whose place it took, if any.
	replaced *Write
}

// Removal gives the reduction as a provider takes it.
func (r *Reduction) Removal(token string) provider.Removal {
	removal := provider.Removal{Token: token, Size: r.Size}
	for _, m := range r.Members {
		removal.Members = append(removal.Members, m.Member)
	}
	return removal
}

// BeginReduction records the reduction before it is sent.
func (ws *Writes) BeginReduction(now time.Time, r *Reduction) {
	if Uneven(ws.pool, ws.pool.Members) {
		ws.EvenedAt = now
	}
	size := ws.pool.Size.Units
	w := &Write{State: doubtful, At: now, From: size, To: r.Size, Top: max(size, ws.pool.Tally().Size)}
	if !r.Lower {
		for _, m := range r.Members {
			if w.Members = append(w.Members, m.ID); r.Recreate {
				w.Recreates = append(w.Recreates, m.MachineID)
			}
		}
		slices.Sort(w.Members)
	}
	r.replaced, ws.Last = ws.Last, w
}

// Cancel forgets a reduction that was recorded and then not sent.
func (r *Reduction) Cancel() { r.Pool.Writes.Last = r.replaced }

// CutShort follows EndReduction if members were taken out of the termination
// on the way. The provider may have stopped there, so the rest is in doubt.
func (r *Reduction) CutShort(kept []*Member) {
	w := r.Pool.Writes.Last
	w.Members = slices.DeleteFunc(slices.Clone(w.Members), func(id string) bool {
		return slices.ContainsFunc(kept, func(m *Member) bool { return m.ID == id })
	})
	if w.To < w.From {
		w.To = w.From
		for _, id := range w.Members {
			w.To = max(0, w.To-r.Pool.Member(id).Weight)
		}
	}
	if w.State == accepted {
		w.State = doubtful
	}
}

// EndReduction takes in the answer. A failed reduction is planned anew from a
// fresh read, never repeated: by then one of its requests may have become a machine.
func (ws *Writes) EndReduction(now time.Time, r *Reduction, err error) Report {
	p, events := ws.pool, ws.pool.inventory.events
	report := Report{Pool: p}
	if err != nil {
		call := event.Remove
		if len(r.Members) == 0 {
			call = event.Withdraw
		}
		ws.reductionRefused(now, call, refusal.From(err), &report)
		return report
	}
	ws.Last.State, ws.Retry = accepted, Retry{}
	events.Worked(event.Remove, p.Name)
	events.Worked(event.Withdraw, p.Name)
	if r.Lower {
		events.Add(event.SizeLowered{Pool: p.Name, Size: r.Size})
		return report
	}
	if r.Recreate {
		p.Requests.ask = Ask{At: now, Units: len(r.Members)}
		return report
	}
	for _, m := range r.Members {
		if m.Ran {
			p.Size.Peak -= m.Weight
			p.Churn.trimmed(now)
		} else if !m.Draining {
			events.Add(event.RequestWithdrawn{Pool: p.Name, Request: m.ID})
		}
	}
	return report
}

func (ws *Writes) reductionRefused(now time.Time, call event.Call, causes refusal.List, report *Report) {
	ws.Last.abandon(now)
	// Sent again before its effect shows, a removal could lower the size twice,
	// and the cloud would pick the second victim.
	if causes.Has(refusal.Transient) || causes.Has(refusal.Unknown) {
		ws.Last.State = doubtful
	}
	v, cause := ws.pool.inventory, causes[0]
	ws.Retry.Fail(now, cause, v.jitter())
	v.events.Failed(call, ws.pool.Name, cause)
	if cause.Class != refusal.Throttle && cause.Class != refusal.Transient {
		report.RemovalRefused = &cause
	}
}
