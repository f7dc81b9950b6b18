// Package status tells an operator what the ledger says of each group.
package status

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/source"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/redact"
)

// Read reports on the ledgers. A fault is part of the report.
func Read(ctx context.Context, sources []source.Source) Report {
	ctx, cancel := context.WithTimeout(ctx, source.Timeout)
	defer cancel()
	report := Report{Version: reportVersion, Time: time.Now().UTC(), Groups: []group{}, OtherDemand: []demand{}}
	for _, s := range sources {
		place := ledgerReport{Location: s.Location(), Errors: []string{}, whyEmpty: s.WhyEmpty()}
		records, faults := s.Groups(ctx)
		for _, err := range faults {
			place.Errors = append(place.Errors, redact.Hide(err.Error()))
		}
		report.add(ctx, s.Records, records, place.Location)
		report.Ledgers = append(report.Ledgers, place)
	}
	slices.SortStableFunc(report.Groups, func(a, b group) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.title(), b.title())) })
	return report
}

// add describes the groups of one ledger, with what the strategy and the APM say of them.
func (r *Report) add(ctx context.Context, records *ledger.Ledger, groups []*ledger.Group, location string) {
	needs, _ := records.Needs(ctx) // A ledger that fails has done so for the groups.
	needs = slices.DeleteFunc(needs, func(n *ledger.Need) bool { return !n.Fresh(r.Time) })
	for _, g := range groups {
		var demands []*ledger.Demand
		var need *demand
		besideLive := g.DryRun && slices.ContainsFunc(groups, func(live *ledger.Group) bool { return !live.DryRun && live.Name == g.Name })
		if besideLive && !g.Fresh(r.Time) {
			continue // The policy has gone live.
		}
		// Their records are the live group's, if there is one of that name.
		if !besideLive {
			demands = records.Demands(ctx, g.Name)
			need, needs = takeDemand(needs, g.Name)
		}
		r.Groups = append(r.Groups, describe(g, demands, need, location, r.Time))
	}
	for _, n := range needs {
		r.OtherDemand = append(r.OtherDemand, demandOf(n))
	}
}
