package holds

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// choice is the least that a request can ask for: one offering, or the whole of
// a pool that picks offerings itself.
type choice struct {
	pool                      *inventory.Pool
	zone, subnet, machineType string
	market                    refusal.Market
}

func choiceOf(p *inventory.Pool, o refusal.Offering) choice {
	if p.Seen.Sized {
		return choice{pool: p}
	}
	return choice{p, o.Zone, o.Subnet, o.MachineType, o.Market}
}

type attempt struct {
	offering refusal.Offering
	at       time.Time
}

// proofs keeps what is known apart from what is guessed. A hold is proved only
// for what was asked and refused; the rest of its scope comes from the words of
// an error, which may mislead.
type proofs struct {
	// refused has the choices that were refused themselves.
	refused map[choice]attempt
	// probed has the probes that have had no answer, and lastProbe the latest of all.
	probed    map[choice]attempt
	lastProbe time.Time
	// works has the choices in which a probe filled. Holds do not cover them.
	works map[choice]attempt
}

func newProofs() proofs {
	return proofs{refused: map[choice]attempt{}, probed: map[choice]attempt{}, works: map[choice]attempt{}}
}

func (pr *proofs) exempts(p *inventory.Pool, o refusal.Offering) bool {
	_, works := pr.works[choiceOf(p, o)]
	return works
}

// narrows reports whether the member came where a probe was needed, and so says
// nothing about what was refused.
func (pr *proofs) narrows(m *inventory.Member) bool {
	for _, attempts := range []map[choice]attempt{pr.probed, pr.works} {
		for c, a := range attempts {
			if c.pool == m.Pool && (m.Pool.Seen.Sized || inventory.SameOffering(a.offering, m.Offering)) {
				return true
			}
		}
	}
	return false
}

// failed notes which of the offerings asked for the cause is proved for. A
// request for several may fail as a whole because of one.
func (pr *proofs) failed(now time.Time, p *inventory.Pool, cause refusal.Refusal, asked []refusal.Offering) {
	whole := asked == nil
	if whole {
		asked = p.Seen.Offerings
	}
	allWorked := !slices.ContainsFunc(asked, func(o refusal.Offering) bool { return !pr.exempts(p, o) })
	for _, o := range asked {
		if !cause.Scope.Covers(o) {
			continue
		}
		c := choiceOf(p, o)
		proved := p.Seen.Sized || len(asked) == 1 || cause.Scope.MachineType != ""
		if proved {
			pr.refused[c] = attempt{o, now}
		}
		if proved || allWorked || whole {
			delete(pr.works, c)
			delete(pr.probed, c)
		}
	}
}

// follow notes the probes that have filled, and forgets what no hold is about.
func (pr *proofs) follow(now time.Time, v *inventory.Inventory, held func(refusal.Offering) bool) {
	for c, a := range pr.probed {
		if slices.ContainsFunc(c.pool.Members, func(m *inventory.Member) bool {
			return m.State == provider.Running && !m.AskedAt.Before(a.at) && (c.pool.Seen.Sized || inventory.SameOffering(a.offering, m.Offering))
		}) {
			pr.works[c] = a
			delete(pr.probed, c)
			delete(pr.refused, c)
		} else if v.Overdue(now, a.at) || !c.pool.Writes.Last.Open() && c.pool.Tally().Unfilled() == 0 {
			// One that came to nothing and was not refused, as when throttled, proves nothing.
			delete(pr.probed, c)
		}
	}
	for _, attempts := range []map[choice]attempt{pr.refused, pr.works} {
		maps.DeleteFunc(attempts, func(c choice, a attempt) bool { return v.Pool(c.pool.Name) != c.pool || !held(a.offering) })
	}
}

// likeness is how much the offering has in common with the most similar one
// that was refused. A market says most, then a zone.
func (pr *proofs) likeness(o refusal.Offering) (most int) {
	for _, a := range pr.refused {
		score := 0
		for _, same := range []bool{a.offering.Market == o.Market, a.offering.Zone == o.Zone, a.offering.MachineType == o.MachineType, a.offering.Pool == o.Pool} {
			if score *= 2; same {
				score++
			}
		}
		most = max(most, score)
	}
	return most
}

// Probing notes a probe that is about to be sent.
func (hs *Holds) Probing(now time.Time, probe *inventory.Probe) {
	hs.proofs.probed[choiceOf(probe.Pool, probe.Offering)] = attempt{probe.Offering, now}
	hs.proofs.lastProbe = now
}

// NextProbe gives the probe that a group with nowhere else to go should send
// next, or nil. It may not be due yet. Of those that are, it is the one refused
// longest ago or never, and then the least like what was refused.
func (hs *Holds) NextProbe(now time.Time, goal int) (next *inventory.Probe) {
	if !hs.Any() {
		return nil
	}
	better := func(a, b *inventory.Probe) bool {
		refusedAt := func(p *inventory.Probe) time.Time { return hs.proofs.refused[choiceOf(p.Pool, p.Offering)].at }
		return cmp.Or(
			inventory.Latest(a.At, now).Compare(inventory.Latest(b.At, now)),
			refusedAt(a).Compare(refusedAt(b)),
			cmp.Compare(hs.proofs.likeness(a.Offering), hs.proofs.likeness(b.Offering)),
		) < 0
	}
	limit := inventory.Unlimited
	for _, p := range hs.inventory.Pools {
		if p.Priority >= limit {
			break
		}
		a := hs.Access(now, p)
		if a.DelaysFallback {
			limit = p.Priority + 1
		}
		if !mayProbe(now, hs, p, a, goal) {
			continue
		}
		for _, o := range p.Seen.Offerings {
			if probe := probeOf(now, hs, p, o); probe != nil && (next == nil || better(probe, next)) {
				next = probe
			}
		}
	}
	return next
}

func mayProbe(now time.Time, hs *Holds, p *inventory.Pool, a inventory.Access, goal int) bool {
	// A machine that starts and is of no use is paid for, and proves nothing.
	paid := !hs.diedAtLaunch[p].IsZero() || slices.ContainsFunc(hs.own.of(p), neverJoined)
	refusedWhole := p.Seen.Sized && (a.ClosedBy == nil || slices.ContainsFunc(hs.own.of(p), func(h *refusal.Hold) bool { return h.Active(now) }))
	t := p.Tally()
	return !paid && !refusedWhole && t.Trying+t.Parked == 0 && p.RoomUnderCap(goal) > 0
}

// probeOf is nil if the offering is open, or will be before a probe is due.
func probeOf(now time.Time, hs *Holds, p *inventory.Pool, o refusal.Offering) *inventory.Probe {
	h, backoff := closing(now, hs, p, o), hs.Config.Backoff
	c := choiceOf(p, o)
	if _, out := hs.proofs.probed[c]; h == nil || out || hs.shared.turn(now, o) != nil {
		return nil
	}
	at := inventory.Latest(h.Since, inventory.Latest(hs.refusedAt, hs.proofs.lastProbe)).Add(backoff.Initial / 2)
	if refused, known := hs.proofs.refused[c]; known {
		at = inventory.Latest(at, refused.at.Add(backoff.Max))
	} else if h.Scope.MachineType != "" || hs.inventory.Pool(h.Pool) == nil && h.Zone == o.Zone && h.VCPUs == o.VCPUs {
		// The same machine in the same place was refused to another pool or group.
		at = inventory.Latest(at, h.Since.Add(backoff.Max))
	}
	if !at.Before(h.Until) {
		return nil
	}
	return &inventory.Probe{Pool: p, Offering: o, At: at}
}

// Conditions names the pools in which a probe has filled.
func (hs *Holds) Conditions() (conditions []event.Condition) {
	for _, p := range hs.inventory.Pools {
		if slices.ContainsFunc(p.Seen.Offerings, func(o refusal.Offering) bool { return hs.proofs.exempts(p, o) }) {
			conditions = append(conditions, event.Condition{
				Kind: "hold_probed", Pool: p.Name, Message: "a probe filled within the scope of a hold, which no longer covers what was probed",
			})
		}
	}
	return conditions
}
