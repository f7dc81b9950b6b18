package holds

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// hastenedShare is the part of backoff_max that a hastened hold lasts. By default
// that is 40 seconds, since the clouds' own retries come about once a minute.
const hastenedShare = 3

// Hasten is for a group with nowhere else to go, where each second of a hold is a
// second of shortage. It shortens the holds whose retry costs only a call, and
// ends them together, so that one round of requests goes by the pools' priority.
func (hs *Holds) Hasten(now time.Time) {
	backoff := hs.Config.Backoff
	backoff.Max = max(backoff.Initial, backoff.Max/hastenedShare)

	var first *refusal.Hold
	hastened := slices.DeleteFunc(slices.Clone(hs.own), func(h *refusal.Hold) bool { return !h.Active(now) || !hs.shortage(h) })
	for _, h := range hastened {
		if h.Until.Sub(h.At) > backoff.Max {
			h.Until = h.At.Add(backoff.Delay(h.Failures, hs.jitter()))
		}
		first = endsFirst(first, h)
	}
	for _, h := range hastened {
		// What has only just been refused sits this round out.
		if first.Until.Sub(h.At) >= backoff.Delay(1, 1) {
			h.Until = first.Until
		}
	}
}

// shortage reports whether the hold is for want of stock or quota, and no machine
// was paid for to find that out.
func (hs *Holds) shortage(h *refusal.Hold) bool {
	return (h.Class == refusal.Capacity || h.Class == refusal.Quota) && !neverJoined(h) && hs.diedAtLaunch[hs.inventory.Pool(h.Pool)].IsZero()
}

// spansZones reports whether one request may try all of the pool's sites. Any
// error but a shortage may fail a request as a whole because of one of them.
func spansZones(hs *Holds, p *inventory.Pool, a inventory.Access) bool {
	if !p.Seen.SpansZones || len(a.Sites) < 2 || slices.ContainsFunc(a.Sites, func(s inventory.Site) bool { return !s.Suspect }) {
		return false
	}
	open := a.Offerings()
	return !slices.ContainsFunc(hs.own, func(h *refusal.Hold) bool { return !hs.shortage(h) && slices.ContainsFunc(open, h.Scope.Covers) })
}
