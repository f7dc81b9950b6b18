package inventory

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// PoolReading is the answer of one pool.
type PoolReading struct {
	// At is when the answer came.
	At          time.Time
	Observation provider.Observation
	// Recreates is set if the provider can replace a machine in place.
	Recreates bool
	Err       error
}

// Query says how the pool should next be read.
func (p *Pool) Query() provider.Query {
	query := provider.Query{Fresh: p.recheck || p.Writes.Last.Open(), Since: Latest(p.Requests.ask.At, p.Requests.fullAt), Memo: p.memo}
	for _, other := range slices.Backward(p.inventory.Pools) {
		query.Pools = append(query.Pools, other.ID)
	}
	// Only a provider whose last read failed has any use for them.
	if p.Reads.Faults > 0 || !p.Observed() {
		query.Machines = p.knownMachines()
	}
	return query
}

func (p *Pool) knownMachines() (machines []provider.Identity) {
	for _, m := range p.Members {
		if m.MachineID != "" && m.State < provider.Stopped {
			machines = append(machines, provider.Identity{MachineID: m.MachineID, MemberID: m.ID, Zone: m.Offering.Zone})
		}
	}
	if !p.Observed() {
		ofNodes := p.inventory.Nomad.machinesInPool()
		if machines == nil {
			return ofNodes
		}
		machines = append(machines, ofNodes...)
	}
	return machines
}

// Observe takes in a reading. goal is the group's, and growing is set if an
// earlier process was waiting for machines to join.
func (p *Pool) Observe(now time.Time, r PoolReading, goal int, growing bool) Report {
	report, events := Report{Pool: p}, p.inventory.events
	if r.Err != nil {
		cause := refusal.From(r.Err)[0]
		if cause.NoSuchPool {
			return observeMissing(now, p, cause)
		}
		p.Reads.Fail(now, cause, p.inventory.jitter())
		events.Failed(event.Read, p.Name, cause)
		return report
	}
	p.Reads = Retry{}
	if events.Worked(event.Read, p.Name) {
		events.Add(event.PoolReadable{Pool: p.Name})
	}

	seen, known := r.Observation, p.Size.Known
	report.Resized = p.Size.follow(now, seen, p.Writes.Last)
	if p.Size.Outdated {
		return report
	}
	if report.Resized && known {
		p.Writes.Last, p.Requests.ask = nil, Ask{}
	}
	p.Seen, p.Recreates, p.recheck, p.memo = seen, r.Recreates, false, seen.Memo
	if strangers := p.takeMembers(now, growing, &report); strangers && !seen.Sized && p.Writes.Last == nil {
		report.Resized = true
	}
	p.Writes.follow(now, goal, &report)
	if !seen.Sized && len(seen.Rejected) > 0 {
		report.DiedAtLaunch = true
		report.Failures = append(report.Failures, Failure{Causes: seen.Rejected, AskedAt: now, Asked: len(seen.Rejected)})
	}
	if revision := p.Fingerprint + " " + seen.Revision; revision != p.revision {
		report.Redefined, p.revision = true, revision
	}

	warnings := map[string]event.Event{}
	for _, text := range append([]string{seen.NoGrowth, seen.NoRemoval}, seen.Warnings...) {
		if text != "" {
			warnings[text] = event.PoolWarning{Pool: p.Name, Text: text}
		}
	}
	events.Standing("warnings "+p.Name, warnings)
	return report
}

// takeMembers replaces the pool's members with those last seen, carrying their
// history over. It reports whether any new one was not launched by us.
func (p *Pool) takeMembers(now time.Time, growing bool, report *Report) (strangers bool) {
	listed := p.unlisted.addTo(now, p)
	first, before, launched := !p.Observed(), p.byID, p.unlisted.times()
	p.Members, p.byID = make([]*Member, 0, len(listed)), make(map[string]*Member, len(listed))

	var arrivals []*Member
	for _, latest := range p.inventory.Claims.admit(now, p, listed, launched) {
		if p.byID[latest.ID] != nil {
			continue // Pages that shift under a reader repeat entries.
		}
		m := before[latest.ID]
		if m == nil || m.Ran && (m.MachineID != latest.MachineID || latest.State < provider.Starting) {
			m = p.Requests.newMember(now)
			at, ours := launched[latest.ID]
			if ours {
				m.AskedAt, m.Ours, m.retry = at, true, false
			} else if first && latest.State == provider.Running {
				m.AskedAt, m.Ours = time.Time{}, false
			}
			// A machine that was there before us may have been failing to join
			// for months, and must not freeze the policy at every start.
			m.expected = !first || ours || latest.State != provider.Running || growing
			if !first && !m.Ours {
				arrivals = append(arrivals, m)
			}
			strangers = strangers || !first && !ours && latest.State < provider.Stopped
			// The goal was lowered when the machine's own pool left the policy.
			report.Resized = report.Resized || latest.Former && latest.State < provider.Stopped
		}
		if m.Ran && latest.State == provider.Gone {
			m.Ran = false
			report.Freed = append(report.Freed, m.Offering)
		}
		m.update(now, latest, !first && m != before[latest.ID])
		p.Members, p.byID[m.ID] = append(p.Members, m), m
	}

	for id, m := range before {
		if m.Ran && p.byID[id] != m {
			report.Freed = append(report.Freed, m.Offering)
		}
	}
	p.Churn.arrived(now, arrivals)
	return strangers
}
