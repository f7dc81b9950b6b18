package inventory

import (
	"maps"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// noticeLives are how long a notice stands. A machine that outlives an
// interruption by so long was not interrupted after all.
var noticeLives = map[provider.NoticeKind]time.Duration{
	provider.Interruption: 10 * time.Minute, provider.AtRisk: 6 * time.Hour, provider.Maintenance: 60 * 24 * time.Hour,
}

// byGravity has the gravest kind last.
var byGravity = []provider.NoticeKind{"", provider.AtRisk, provider.Maintenance, provider.Interruption}

// Notice is the cloud's word on a machine, and when it came. Its JSON is a stored format.
type Notice struct {
	Machine string              `json:"machine"`
	Kind    provider.NoticeKind `json:"kind"`
	At      time.Time           `json:"at"`
}

// Notices are those that name the group's machines.
type Notices struct {
	// standing is by machine and kind.
	standing map[[2]string]Notice
	// answered has the interrupted members for which a hold has been asked.
	answered map[*Member]bool
}

// Add takes those of the notices that name a member, and gives the pools for
// which there is news.
func (ns *Notices) Add(v *Inventory, notices []Notice) (pools []*Pool) {
	if len(notices) == 0 {
		return nil
	}
	members := map[string]*Member{}
	for m := range v.Members {
		members[m.MachineID] = m
	}
	for _, n := range notices {
		if m := members[n.Machine]; m != nil && ns.add(n) {
			if n.Kind != provider.Changed {
				v.events.Add(event.Noticed{Pool: m.Pool.Name, Machine: m.ID, Kind: string(n.Kind)})
			}
			if m.Pool.recheck = true; !slices.Contains(pools, m.Pool) {
				pools = append(pools, m.Pool)
			}
		}
	}
	return pools
}

func (ns *Notices) add(n Notice) (isNew bool) {
	key := [2]string{n.Machine, string(n.Kind)}
	if old, known := ns.standing[key]; known && (n.Kind != provider.Changed || !n.At.After(old.At)) {
		return false
	}
	if ns.standing == nil {
		ns.standing = map[[2]string]Notice{}
	}
	ns.standing[key] = n
	return true
}

// Follow marks the members. It reports each interruption once, as a refusal of
// its offering, so that the replacement goes elsewhere.
func (ns *Notices) Follow(now time.Time, v *Inventory) (reports []Report) {
	gravest, present := map[string]provider.NoticeKind{}, map[string]bool{}
	for _, n := range ns.standing {
		if now.Sub(n.At) < noticeLives[n.Kind] && slices.Index(byGravity, n.Kind) > slices.Index(byGravity, gravest[n.Machine]) {
			gravest[n.Machine] = n.Kind
		}
	}
	answered := map[*Member]bool{}
	for m := range v.Members {
		// A slot stays Interrupted while the cloud starts the successor in it.
		if m.Notice = gravest[m.MachineID]; m.Interrupted && m.Ran {
			m.Notice = provider.Interruption
		}
		if len(ns.standing) > 0 {
			present[m.MachineID] = true
		}
		if m.Notice != provider.Interruption && !m.Interrupted || m.Departing() {
			continue
		}
		if answered[m] = true; !ns.answered[m] && goesElsewhere(v, m.Pool) {
			// A request that the cloud makes in its place is made up by another pool.
			m.refused = m.refused || m.State < provider.Starting
			reports = append(reports, interruptionOf(now, m))
		}
	}
	ns.answered = answered
	if !slices.ContainsFunc(v.Pools, func(p *Pool) bool { return !p.Observed() }) {
		maps.DeleteFunc(ns.standing, func(_ [2]string, n Notice) bool { return !present[n.Machine] })
	}
	return reports
}

// goesElsewhere is false if a hold would only delay the replacement: any hold
// closes the whole of a pool that picks its offerings itself.
func goesElsewhere(v *Inventory, p *Pool) bool {
	if p.Seen.ReplacesInterrupted {
		return false
	}
	return !p.Seen.Sized && len(p.Seen.Offerings) > 1 || slices.ContainsFunc(v.Pools, func(other *Pool) bool { return other != p && other.Room() > 0 })
}

func interruptionOf(now time.Time, m *Member) Report {
	o := m.Offering
	return Report{Pool: m.Pool, Failures: []Failure{{
		AskedAt: now, Offerings: []refusal.Offering{o}, Unasked: true,
		Causes: refusal.List{{
			Class: refusal.Capacity, Code: CodeInterrupted, Message: "the cloud is taking back " + m.ID, Zone: o.Zone,
			Scope: refusal.Scope{Account: o.Account, Region: o.Region, Zone: o.Zone, MachineType: o.MachineType, Market: o.Market},
		}},
	}}}
}

// Stored gives the notices that a successor could not get again.
func (ns *Notices) Stored() (stored []Notice) {
	for _, key := range slices.SortedFunc(maps.Keys(ns.standing), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		if n := ns.standing[key]; n.Kind != provider.Changed {
			stored = append(stored, n)
		}
	}
	return stored
}

// Restore takes over from an earlier process.
func (ns *Notices) Restore(now time.Time, stored []Notice) {
	for _, n := range stored {
		n.At = Past(now, n.At)
		ns.add(n)
	}
}
