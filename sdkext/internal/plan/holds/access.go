package holds

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Access says where the pool can be asked.
func (hs *Holds) Access(now time.Time, p *inventory.Pool) inventory.Access {
	a := inventory.Access{Sites: []inventory.Site{{}}}
	own := hs.own.of(p)
	if p.Observed() {
		a = openSites(now, hs, p)
		if p.Seen.Sized && len(a.Sites) > 0 {
			a = wholePool(now, p, own, a.Sites[0])
		}
	}
	a.Refused, a.SpansZones = len(own) > 0, spansZones(hs, p, a)
	a.OneAtATime = slices.ContainsFunc(own, outOfJoinRounds)
	a.DelaysFallback = now.Before(failingSince(p, a, hs.own).Add(hs.Config.FallbackDelay))
	return a
}

// closing gives the hold that keeps the offering closed longest, or nil.
func closing(now time.Time, hs *Holds, p *inventory.Pool, o refusal.Offering) *refusal.Hold {
	if hs.proofs.exempts(p, o) {
		return hs.shared.turn(now, o)
	}
	return endsLast(hs.own.closing(now, o), hs.shared.closing(now, o))
}

func openSites(now time.Time, hs *Holds, p *inventory.Pool) inventory.Access {
	var a inventory.Access
	for _, o := range p.Seen.Offerings {
		if h := closing(now, hs, p, o); h != nil {
			a.ClosedBy = endsFirst(a.ClosedBy, h)
			continue
		}
		zone := o.Zone
		if p.Seen.Sized {
			zone = ""
		}
		i := slices.IndexFunc(a.Sites, func(s inventory.Site) bool { return s.Zone == zone })
		if i < 0 {
			i, a.Sites = len(a.Sites), append(a.Sites, inventory.Site{Zone: zone, Suspect: true})
		}
		a.Sites[i].Offerings = append(a.Sites[i].Offerings, o)
		a.Sites[i].Suspect = a.Sites[i].Suspect && hs.own.unresolved(o) && !hs.proofs.exempts(p, o)
	}
	if len(a.Sites) > 0 {
		a.ClosedBy = nil
	}
	return a
}

// wholePool decides for a pool that picks offerings itself. We cannot steer it
// round a held one, so any refusal of its own closes all of it. The exception
// is a group that keeps its zones even: while the refused requests stay parked
// in the dry zone, most new ones go elsewhere.
func wholePool(now time.Time, p *inventory.Pool, own list, whole inventory.Site) inventory.Access {
	var longest *refusal.Hold
	spills := len(own) > 0 && (p.Seen.Spreads || len(p.Seen.Rebalances) > 0) && p.Seen.ZonedRequests &&
		(!whole.Suspect || overlooksZone(p, own, whole))
	for _, h := range own {
		if h.Active(now) {
			longest = endsLast(longest, h)
			spills = spills && p.Requests.Within(h.Scope, inventory.Parked)
		}
	}
	switch {
	case spills:
		return inventory.Access{Sites: []inventory.Site{whole}, Spills: true}
	case longest != nil:
		return inventory.Access{ClosedBy: longest}
	default:
		whole.Suspect = whole.Suspect || len(own) > 0
		return inventory.Access{Sites: []inventory.Site{whole}}
	}
}

// overlooksZone reports whether the parked requests leave out a zone that has come
// off hold. The cloud retries only where they are, so it would never try that one.
func overlooksZone(p *inventory.Pool, own list, whole inventory.Site) bool {
	if p.Tally().Parked == 0 || slices.ContainsFunc(own, func(h *refusal.Hold) bool { return h.Scope.Zone == "" }) {
		return false
	}
	return slices.ContainsFunc(whole.Offerings, func(o refusal.Offering) bool {
		return !p.Requests.Within(refusal.Scope{Zone: o.Zone}, inventory.Parked)
	})
}

// failingSince is zero for a pool with a site that has not failed.
func failingSince(p *inventory.Pool, a inventory.Access, all list) (since time.Time) {
	if a.ClosedBy != nil {
		since = a.ClosedBy.Since
	} else if slices.ContainsFunc(a.Sites, func(s inventory.Site) bool { return !s.Suspect }) {
		return time.Time{}
	}
	for _, h := range all {
		if p.Offers(h.Scope) && (since.IsZero() || h.Since.Before(since)) {
			since = h.Since
		}
	}
	return since
}

// MayProbe is false just after a refusal. What a probe has failed to get goes
// to pools that work, or dry pools could pass it round among themselves for ever.
func (hs *Holds) MayProbe(now time.Time) bool {
	return now.Sub(hs.refusedAt) >= hs.Config.Backoff.Initial/2
}

// BlockedBy gives the hold that ends first if holds leave no pool to ask for the goal.
func (hs *Holds) BlockedBy(now time.Time, goal int) (first *refusal.Hold) {
	if !hs.Any() {
		return nil
	}
	for _, p := range hs.inventory.Pools {
		a := hs.Access(now, p)
		if a.Spills && p.Room() > 0 && p.RoomUnderCap(goal) == 0 {
			a.ClosedBy = hs.own.of(p)[0]
		}
		if a.ClosedBy == nil && p.Room() > 0 {
			return nil
		}
		first = endsFirst(first, a.ClosedBy)
	}
	return first
}

// NextOpening gives the time until a hold or a fallback delay ends, or zero.
func (hs *Holds) NextOpening(now time.Time) (wait time.Duration) {
	all := slices.Clone(hs.own)
	for i := range hs.shared {
		all = append(all, &hs.shared[i].Hold)
	}
	for _, h := range all {
		for _, at := range []time.Time{h.Until, h.Since.Add(hs.Config.FallbackDelay)} {
			if d := at.Sub(now); d > 0 && (wait == 0 || d < wait) {
				wait = d
			}
		}
	}
	return wait
}
