// Package source finds the ledgers that a command is about, and a group in them.
package source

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

// Timeout is how long a person waits for a ledger.
const Timeout = 15 * time.Second

// Source is a ledger to read.
type Source struct {
	Place   agentfiles.LedgerPlace
	Records *ledger.Ledger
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
		if !slices.ContainsFunc(sources, func(s Source) bool { return s.Place == source.Place }) {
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
	return Source{Place: place, Records: records, named: !place.InNomad() && block["state_dir"] != ""}, err
}

// Location says where the ledger is.
func (s Source) Location() string { return redact.Hide(s.Place.String()) }

// Groups gives the ledger's groups, and all that could not be read.
func (s Source) Groups(ctx context.Context) (groups []*ledger.Group, faults []error) {
	groups, faults, err := s.Records.Inspect(ctx)
	return groups, s.withFault(faults, err)
}

// Histories is Groups for their histories.
func (s Source) Histories(ctx context.Context) (histories []*ledger.History, faults []error) {
	histories, faults, err := s.Records.InspectHistories(ctx)
	return histories, s.withFault(faults, err)
}

func (s Source) withFault(faults []error, err error) []error {
	if s.named && err == nil {
		_, err = os.Stat(s.Place.Dir)
	}
	if err != nil {
		faults = append(faults, err)
	}
	return faults
}

// WhyEmpty suggests why a ledger that should have groups has none.
func (s Source) WhyEmpty() string {
	if s.Place.InNomad() {
		return "Nomad also lists nothing if NOMAD_NAMESPACE is wrong, or NOMAD_TOKEN may not list the variables."
	}
	return "If the agent runs as another user or as a Nomad job, name its ledger with -state-dir or -ledger=nomad."
}
