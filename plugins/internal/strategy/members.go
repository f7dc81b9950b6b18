package strategy

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

const (
	// graceEvaluations is how long a member has to show itself for the first time.
	graceEvaluations = 3
	// staleCapacity is how long a silent member's last count is believed. Past
	// it the others cover for machines that may no longer exist.
	staleCapacity = time.Hour

	conditionNodeDown    = "node_down"
	conditionCordoned    = "cordoned"
	conditionNeverJoined = "never_joined"
)

// readChain gives the members, and the name of any that is still within its
// start-up grace. It leaves e.own nil if the ledger cannot be used.
func (e *evaluation) readChain(ctx context.Context) (members chain, awaited string) {
	records := e.readRecords(ctx)
	if !e.isCurrent(records[e.Group]) {
		if e.own = e.dryRunRecord(ctx); e.own != nil {
			return e.dryRunMembers(ctx, records), ""
		}
	}
	known := e.memory.update(e, records)
	for i, link := range e.Chain {
		if known[i].record == nil && known[i].countedAt.IsZero() && e.memory.missed(e, link.Group) <= graceEvaluations {
			awaited = link.Group
		}
	}

	if !e.isCurrent(records[e.Group]) {
		e.warnOnce("no record", "the ledger has no current record of the group, so the chain goes by what it last knew", "ledger", e.records.String())
		return e.lastKnownMembers(known), awaited
	}
	e.ended("no record")
	e.own = records[e.Group]
	if awaited == "" {
		e.logAbsences(ctx, known)
	}
	return e.membersAt(e.now, known), awaited
}

// readRecords gives all that the ledger has or nothing, since a member whose
// record alone cannot be read would soon be taken for gone.
func (e *evaluation) readRecords(ctx context.Context) map[string]*ledger.Group {
	records := map[string]*ledger.Group{}
	for _, link := range e.Chain {
		var err error
		if records[link.Group], err = e.records.ReadGroup(ctx, link.Group); err != nil {
			return nil // The ledger logs its own faults.
		}
	}
	return records
}

// dryRunRecord gives the record of a dry run of the group, if this check may be that run's.
func (e *evaluation) dryRunRecord(ctx context.Context) *ledger.Group {
	if r, _ := e.records.ReadDryRun(ctx, e.Group); e.isCurrent(r) { // The ledger logs its own faults.
		return r
	}
	return nil
}

// dryRunMembers gives the chain as it would be if its dry runs were live.
// Nothing of it is remembered, lest a live member count on them.
func (e *evaluation) dryRunMembers(ctx context.Context, live map[string]*ledger.Group) chain {
	known := make([]lastKnown, len(e.Chain))
	for i, link := range e.Chain {
		known[i].record = live[link.Group]
		if r, _ := e.records.ReadDryRun(ctx, link.Group); r != nil && r.Fresh(e.now) {
			known[i].record = r
		}
	}
	known[position(e.Chain, e.Group)].record = e.own
	return e.membersAt(e.now, known)
}

// isCurrent reports whether the group's own record is being kept up. Its target
// has just answered the agent, and would have published a changed count first.
func (e *evaluation) isCurrent(own *ledger.Group) bool {
	return own != nil && own.Fresh(e.now) && (own.Count == e.count || e.now.Sub(own.Written) < own.Interval)
}

func (e *evaluation) logAbsences(ctx context.Context, known []lastKnown) {
	for i, link := range e.Chain {
		switch r, subject := known[i].record, "member "+link.Group; {
		case r == nil:
			e.warnOnce(subject, "chain member has no record: it is misspelt, disabled or uses another ledger",
				"member", link.Group, "nearest_group", e.nearestGroup(ctx, link.Group))
		case !r.Fresh(e.now):
			e.warnOnce(subject, "chain member's record is stale: its policy is disabled or its agent is down",
				"member", link.Group, "last_written", r.Written.UTC().Format(time.RFC3339))
		case e.ended(subject):
			e.log.Info("chain member is back", "member", link.Group)
		}
	}
}

// nearestGroup suggests what a misspelt member was meant to be.
func (e *evaluation) nearestGroup(ctx context.Context, name string) string {
	listed, _ := e.records.RecentGroups(ctx) // The ledger logs its own faults.
	var others []string
	for _, r := range listed {
		if position(e.Chain, r.Name) < 0 {
			others = append(others, r.Name)
		}
	}
	return settings.Nearest(name, others)
}

// membersAt reads the records as they stood at the given time.
func (e *evaluation) membersAt(at time.Time, known []lastKnown) chain {
	var longest time.Duration
	for _, k := range known {
		if k.record != nil {
			longest = max(longest, k.record.Interval)
		}
	}
	members := make(chain, len(known))
	for i, k := range known {
		if k.record != nil && k.record.Fresh(at) {
			members[i] = e.presentMember(at, k.record, longest)
		} else {
			members[i] = absentMember(at, k)
		}
		members[i].Link = e.Chain[i]
	}
	return members
}

func absentMember(at time.Time, k lastKnown) *member {
	m := &member{absent: true}
	switch r := k.record; {
	case k.countedSinceRecord():
		m.assume(k.count)
	case r != nil && at.Sub(r.Expires) <= staleCapacity:
		m.assume(min(r.Running, r.Count))
		m.joined = min(r.Joined, r.Count)
	}
	return m
}

func (k lastKnown) countedSinceRecord() bool {
	return !k.countedAt.IsZero() && (k.record == nil || !k.countedAt.Before(k.record.Written))
}

func (e *evaluation) presentMember(at time.Time, r *ledger.Group, longestInterval time.Duration) *member {
	if r.Paused() {
		// It can neither grow nor shrink, and keeps what it has.
		m := &member{absent: true, passedBy: "it is paused"}
		m.assume(r.Count)
		m.joined = min(r.Joined, r.Count)
		return m
	}
	m := &member{count: min(r.Count, r.Goal), have: min(r.Count+r.Trying, r.Goal), joined: min(r.Joined, r.Count), room: r.Room}
	m.unfilled = max(0, m.have-min(r.Running, r.Count))
	if m.booting = r.Booting; r.NotReady == "" {
		m.draining = r.Draining
	}
	m.settled = r.NotReady == "" && r.Draining == 0 && m.joined == r.Count+r.Trying
	m.unusable, _ = machinesUnder(r, conditionNodeDown, conditionCordoned, conditionNeverJoined)

	shifts := func(class refusal.Class, since time.Time) bool {
		return slices.Contains(e.shiftOn, class) && at.Sub(since) >= e.fallbackDelay
	}
	if h := r.Blocked; h != nil {
		m.suspect = true
		// A hold may be shorter than an evaluation. It must last until the next
		// member has had its turn, or the demand would never reach it.
		if h.Active(at.Add(-2*longestInterval)) && shifts(h.Class, h.Since) {
			m.held, m.passedBy = true, describe(h)
		}
	}
	// What cut most of a member's nodes off would do the same to new ones, and
	// its cloud would deliver them without complaint.
	if down, since := machinesUnder(r, conditionNodeDown); !m.held && down > m.joined && shifts(refusal.Unknown, since) {
		m.suspect, m.passedBy = true, fmt.Sprintf("%d of its nodes are down", down)
	}
	return m
}

func machinesUnder(r *ledger.Group, kinds ...string) (count int, since time.Time) {
	for _, c := range r.Conditions {
		if slices.Contains(kinds, c.Kind) {
			count += c.Count
			if since.IsZero() || c.Since.Before(since) {
				since = c.Since
			}
		}
	}
	return count, since
}

// lastKnownMembers stands in for a ledger that cannot be used. Time stops at the
// newest record, so that all members still agree on who takes growth.
func (e *evaluation) lastKnownMembers(known []lastKnown) chain {
	var newest time.Time
	for _, k := range known {
		if k.record != nil && k.record.Written.After(newest) {
			newest = k.record.Written
		}
	}
	members := e.membersAt(newest, known)
	if newest.IsZero() {
		members[0].absent, members[0].room = false, Unbounded
		return members
	}

	// Other agents cannot learn this one's counts. Where they can work out the
	// same demand without them, all keep to the records, and the shares add up.
	keepToRecords := modes[e.Mode].absolute && slices.ContainsFunc(known, func(k lastKnown) bool { return k.record != nil && k.countedAt.IsZero() })
	for i, m := range members {
		if m.absent {
			continue
		}
		count, limit := m.have, m.have+m.room
		if known[i].countedSinceRecord() {
			count = known[i].count
		}
		if keepToRecords {
			m.assume(m.have)
			m.count = count
		} else {
			m.assume(count)
		}
		m.room = max(0, limit-m.have)
	}
	return members
}
