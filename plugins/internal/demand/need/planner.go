package need

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/query"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// forgetAfter is how long the shapes of a group that has gone silent are kept.
const forgetAfter = 24 * time.Hour

// Planner holds what is known of every group. The zero value is ready for use,
// by one goroutine at a time.
type Planner struct {
	groups map[string]*group
}

// View is what a query is answered from.
type View struct {
	// Survey is nil without a recent reading of Nomad.
	Survey *Survey
	// Doubt is why nodes that seem idle may not be, or why there is no survey.
	Doubt string
}

// Restore takes over from an earlier process.
func (p *Planner) Restore(now time.Time, records []*ledger.Need) {
	for _, record := range records {
		q, _, err := query.Parse(record.Query)
		if err != nil || now.Sub(record.Expires) > forgetAfter {
			continue
		}
		g := p.groups[q.Subject()]
		if g == nil {
			g = p.group(now, q)
			g.until, g.firstAsked = now.Add(restoredFor), time.Time{}
		}
		if _, known := g.shapes.known(); !known {
			g.shapes = restoreShapes(record.Shapes)
		}
	}
}

func (p *Planner) group(now time.Time, q query.Query) *group {
	g := p.groups[q.Subject()]
	if g == nil {
		if p.groups == nil {
			p.groups = map[string]*group{}
		}
		maps.DeleteFunc(p.groups, func(_ string, g *group) bool { return now.Sub(g.until) > forgetAfter })
		g = &group{query: q, firstAsked: now}
		p.groups[q.Subject()] = g
	}
	return g
}

// Others names the capacity groups whose records bear on a query's answer. With
// no work waiting there are none.
func (p *Planner) Others(now time.Time, q query.Query, v View) (names []string) {
	if v.Survey == nil || len(v.Survey.left) == 0 {
		return nil
	}
	for _, g := range p.rivals(now, p.groups[q.Subject()]) {
		names = append(names, g.query.Group)
	}
	return names
}

// rivals are the other capacity groups that are still being asked about.
func (p *Planner) rivals(now time.Time, own *group) (groups []*group) {
	for _, g := range p.groups {
		if g != own && g.query.Group != "" && now.Before(g.until) {
			groups = append(groups, g)
		}
	}
	return groups
}

// ShortestGoalTTL is the soonest that any group may buy again for work that Nomad would not place.
func (p *Planner) ShortestGoalTTL() time.Duration {
	var ttls []time.Duration
	for _, g := range p.groups {
		ttls = append(ttls, g.goalTTL())
	}
	if len(ttls) == 0 {
		return defaultGoalTTL
	}
	return slices.Min(ttls)
}

// NodesNeeded answers a query, given the targets' records by group. The result
// is also the record to publish, at the interval.
func (p *Planner) NodesNeeded(now time.Time, q query.Query, v View, records map[string]*ledger.Members) (n ledger.Need, interval time.Duration, err error) {
	own := p.group(now, q)
	own.query, own.until = q, now.Add(silentFor)
	p.observe(now, records)
	if records[q.Group] == nil && own.latest != nil {
		// The target may have grown since the last record, whose count would undo that.
		own.latest = new(*own.latest)
		own.latest.Expires = now
	}
	record := own.record(now)
	switch {
	case !own.countable(now):
		return n, 0, errNoTarget(q)
	case record == nil && own.latest != nil && v.Survey != nil && own.selectsOthers(v.Survey, p.rivals(now, own)):
		return n, 0, fmt.Errorf("the ledger has no fresh record of group %q, and the query selects other nodes too", q.Group)
	case v.Survey == nil && record == nil:
		// The nodes as last read may be fewer than there are, and would shrink the group.
		return n, 0, errors.New(v.Doubt)
	case v.Survey == nil:
		n = ledger.Need{Needed: record.Count, Count: record.Count, Unsure: v.Doubt}
		own.charges.needNothing(now)
	default:
		n = p.plan(now, own, v)
	}
	own.answered = n.Needed
	n.Group, n.Subject, n.Query, n.Shapes = q.Group, q.Subject(), q.Text, own.shapes.store()
	return n, own.interval(), nil
}

func (p *Planner) observe(now time.Time, records map[string]*ledger.Members) {
	for name, record := range records {
		// Queries read the ledger side by side, so an older record may come later.
		if g := p.groups[name]; g != nil && record != nil && (g.record(now) == nil || !record.Written.Before(g.latest.Written) || record.DryRun != g.latest.DryRun) {
			g.latest = record
		}
	}
}

func (p *Planner) plan(now time.Time, own *group, v View) ledger.Need {
	var shares []*share
	var ours *share
	for _, g := range slices.SortedFunc(maps.Values(p.groups), (*group).compare) {
		if g != own && (len(v.Survey.left) == 0 || !now.Before(g.until) || !g.countable(now)) {
			g.charges = nil
			continue
		}
		m := membershipOf(v.Survey, g.record(now), g.query.Selector)
		if m.count >= g.answered {
			g.charges.bought(now)
		}
		if g.followDefinitions(now, v.Survey); g == own {
			g.shapes.learn(m.members)
		}
		sh := g.share(now, v.Survey, m)
		sh.awaitFingerprints(now)
		if shares = append(shares, sh); g == own {
			ours = sh
		}
	}
	if own.awaitsOthers(now) {
		return ledger.Need{Needed: ours.count, Count: ours.count}
	}
	n := divide(now, v.Survey, shares).answer(ours, own.query, v.Doubt)
	own.charges.answered(now)
	return n
}

// Percent answers a query for one of the percentages. No value would keep a group
// at its size under every strategy, so any doubt is an error.
func (p *Planner) Percent(now time.Time, q query.Query, v View, record *ledger.Members) (float64, error) {
	g := p.group(now, q)
	if !now.Before(g.until) {
		g.query, g.until = q, now // It is remembered, but takes no waiting work from other groups.
	}
	p.observe(now, map[string]*ledger.Members{q.Group: record})
	switch {
	case g.record(now) == nil && len(valuesOf(q.Selector)) == 0:
		return 0, errNoTarget(q)
	case v.Doubt != "":
		return 0, errors.New(v.Doubt)
	}
	m := membershipOf(v.Survey, g.record(now), q.Selector)
	g.followDefinitions(now, v.Survey)
	g.shapes.learn(m.members)
	g.bars.review(now, v.Survey, m.members, g.goalTTL())
	return g.share(now, v.Survey, m).percent(v.Survey, q), nil
}

func errNoTarget(q query.Query) error {
	return fmt.Errorf("the ledger has no fresh record of group %q: check that it is a target's capacity_group and that the "+
		"plugins share a ledger; with a stock target, select nodes by node_class instead", q.Group)
}
