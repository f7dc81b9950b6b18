// Package status tells an operator what the ledger says of each group.
package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/agentfiles"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/redact"
)

const readTimeout = 15 * time.Second

// Source is a ledger to read.
type Source struct {
	place   agentfiles.LedgerPlace
	records *ledger.Ledger
	// named is set for a directory that was asked for by name, and so should exist.
	named bool
}

// FromKeys opens the ledger of a plugin that has these keys, under an agent
// that has no nomad block.
func FromKeys(keys map[string]string) ([]Source, error) {
	source, err := open(agentfiles.NewAgent().Config(&agentfiles.Plugin{Keys: agentfiles.Keys{Values: keys}}))
	return []Source{source}, err
}

// FromAgent opens each ledger that the plugins in an agent's files use.
func FromAgent(paths []string, hasLedger func(driver string) bool) ([]Source, error) {
	var files agentfiles.Files
	for _, path := range paths {
		files.Read(path)
	}
	if files.Broken > 0 {
		return nil, errors.New(files.Findings.Of(agentfiles.Error)[0].String())
	}
	agent := cmp.Or(files.Agent, agentfiles.NewAgent())
	var sources []Source
	for _, p := range agent.Plugins {
		if !hasLedger(p.Driver) {
			continue
		}
		if isTemplated(agent.Config(p)) {
			return nil, fmt.Errorf("%s: a template says where this plugin's ledger is; name it with -state-dir or -ledger=nomad", p.Position)
		}
		source, err := open(agent.Config(p))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.Position, err)
		}
		if !slices.ContainsFunc(sources, func(s Source) bool { return s.place == source.place }) {
			sources = append(sources, source)
		}
	}
	if len(sources) == 0 {
		return nil, errors.New("-config names no agent file with a block for one of these plugins")
	}
	return sources, nil
}

func isTemplated(block map[string]string) bool {
	for key, value := range block {
		decides := key == "ledger" || key == "state_dir" || strings.EqualFold(block["ledger"], "nomad") && strings.HasPrefix(key, "nomad_")
		if decides && agentfiles.IsTemplated(value) {
			return true
		}
	}
	return false
}

func open(block map[string]string) (Source, error) {
	place, err := agentfiles.LedgerOf(block)
	if err != nil {
		return Source{}, err
	}
	records, err := ledger.Open(block, hclog.NewNullLogger(), nil)
	return Source{place: place, records: records, named: !place.InNomad() && block["state_dir"] != ""}, err
}

// Read reports on the ledgers. A fault is part of the report.
func Read(ctx context.Context, sources []Source) Report {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	report := Report{Version: reportVersion, Time: time.Now().UTC(), Groups: []group{}, OtherDemand: []demand{}}
	for _, s := range sources {
		place := ledgerReport{Location: redact.Hide(s.place.String()), Errors: []string{}, inNomad: s.place.InNomad()}
		records, faults, err := s.records.Inspect(ctx)
		if s.named && err == nil {
			_, err = os.Stat(s.place.Dir)
		}
		for _, err := range append(faults, err) {
			if err != nil {
				place.Errors = append(place.Errors, redact.Hide(err.Error()))
			}
		}
		report.add(ctx, s.records, records, place.Location)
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
		// Their records are the live group's, if there is one of that name.
		if !g.DryRun || !slices.ContainsFunc(groups, func(live *ledger.Group) bool { return !live.DryRun && live.Name == g.Name }) {
			demands = records.Demands(ctx, g.Name)
			need, needs = takeDemand(needs, g.Name)
		}
		r.Groups = append(r.Groups, describe(g, demands, need, location, r.Time))
	}
	for _, n := range needs {
		r.OtherDemand = append(r.OtherDemand, demandOf(n))
	}
}
