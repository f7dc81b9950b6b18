package holds

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// list is a group's own holds, oldest first.
type list []*refusal.Hold

// find gives the hold that the cause repeats, or nil.
func (l list) find(p *inventory.Pool, cause refusal.Refusal) *refusal.Hold {
	for _, h := range l.of(p) {
		if h.Class == cause.Class && h.Scope == cause.Scope && neverJoined(h) == (cause.Code == inventory.CodeNeverJoined) {
			return h
		}
	}
	return nil
}

// of gives the holds that come of asking the pool.
func (l list) of(p *inventory.Pool) (own list) {
	for _, h := range l {
		if h.Pool == p.Name {
			own = append(own, h)
		}
	}
	return own
}

// unresolved reports whether the offering failed and has not succeeded since.
func (l list) unresolved(o refusal.Offering) bool {
	return slices.ContainsFunc(l, func(h *refusal.Hold) bool { return h.Scope.Covers(o) })
}

// closing gives the hold that keeps the offering closed longest, or nil.
func (l list) closing(now time.Time, o refusal.Offering) (longest *refusal.Hold) {
	for _, h := range l {
		if h.Active(now) && h.Scope.Covers(o) {
			longest = endsLast(longest, h)
		}
	}
	return longest
}

func endsLast(a, b *refusal.Hold) *refusal.Hold {
	if a == nil || b != nil && b.Until.After(a.Until) {
		return b
	}
	return a
}

func endsFirst(a, b *refusal.Hold) *refusal.Hold {
	if a == nil || b != nil && b.Until.Before(a.Until) {
		return b
	}
	return a
}
