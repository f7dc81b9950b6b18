package status

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/redact"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// reportVersion changes only if a field goes or changes its meaning. Scripts
// rely on these types, which is why they embed none of the ledger's.
const reportVersion = 1

// Report is one reading of the ledgers.
type Report struct {
	Version int            `json:"version"`
	Time    time.Time      `json:"time"`
	Ledgers []ledgerReport `json:"ledgers"`
	Groups  []group        `json:"groups"`
	// OtherDemand has the answers to queries that name no group in the ledger.
	OtherDemand []demand `json:"other_demand"`
}

type ledgerReport struct {
	Location string   `json:"location"`
	Errors   []string `json:"errors"`
	inNomad  bool
}

type counts struct {
	Count    int `json:"count"`
	Running  int `json:"running"`
	Joined   int `json:"joined"`
	Trying   int `json:"trying"`
	Parked   int `json:"parked"`
	Draining int `json:"draining"`
}

type group struct {
	Name   string `json:"name"`
	Driver string `json:"driver"`
	// DryRun is set for a dry run's own record, which may have a live group's name.
	DryRun bool   `json:"dry_run"`
	Ledger string `json:"ledger"`
	// LeaseHolder is the agent that may write to the pools, or empty.
	LeaseHolder string    `json:"lease_holder"`
	Written     time.Time `json:"written"`
	State       state     `json:"state"`
	Reason      string    `json:"reason"`
	// Wanted is the most that a check of capacity-aware asks for, if any does.
	Wanted *int `json:"wanted"`
	Goal   int  `json:"goal"`
	counts
	Shortfall   int         `json:"shortfall"`
	NotReady    string      `json:"not_ready"`
	Pools       []pool      `json:"pools"`
	Holds       []hold      `json:"holds"`
	Conditions  []condition `json:"conditions"`
	Replacement replacement `json:"replacement"`
	// Demand is nil unless a policy asks nomad-demand how many nodes the group needs.
	Demand *demand `json:"demand"`
}

type pool struct {
	Name     string `json:"name"`
	ID       string `json:"id"`
	Priority int    `json:"priority"`
	counts
	Unreadable string `json:"unreadable"`
}

type hold struct {
	Pool     string    `json:"pool"`
	Class    string    `json:"class"`
	Code     string    `json:"code"`
	Message  string    `json:"message"`
	Scope    string    `json:"scope"`
	Since    time.Time `json:"since"`
	NextTry  time.Time `json:"next_try"`
	Active   bool      `json:"active"`
	Failures int       `json:"failures"`
}

func describe(r *ledger.Group, demands []*ledger.Demand, need *demand, location string, now time.Time) group {
	g := group{
		Name: r.Name, Driver: r.Driver, Ledger: location, Written: r.Written.UTC(), Goal: r.Goal,
		DryRun: r.DryRun, LeaseHolder: r.LeaseHolder, Conditions: conditionsOf(r), Demand: need, Replacement: replacementOf(r.Replacement),
		counts: countsOf(r.Counts), Shortfall: r.Shortfall(), NotReady: redact.Hide(r.NotReady), Pools: []pool{}, Holds: []hold{},
	}
	for _, d := range demands {
		if d.Fresh(now) && (g.Wanted == nil || d.Wanted > *g.Wanted) {
			g.Wanted = &d.Wanted
		}
	}
	for _, p := range r.Pools {
		g.Pools = append(g.Pools, pool{p.Name, p.ID, p.Priority, countsOf(p.Counts), redact.Hide(p.Unreadable)})
	}
	for _, h := range r.Holds {
		g.Holds = append(g.Holds, holdOf(h, now))
	}
	// What blocks a group may be another group's hold.
	if r.Blocked != nil && !slices.Contains(g.Holds, holdOf(*r.Blocked, now)) {
		g.Holds = append(g.Holds, holdOf(*r.Blocked, now))
	}
	g.State, g.Reason = diagnose(r, g, now)
	return g
}

func countsOf(c ledger.Counts) counts {
	return counts{c.Count, c.Running, c.Joined, c.Trying, c.Parked, c.Draining}
}

func holdOf(h refusal.Hold, now time.Time) hold {
	return hold{
		Pool: h.Pool, Class: string(h.Class), Code: h.Code, Message: redact.Hide(h.Message), Scope: h.Scope.String(),
		Since: h.Since.UTC(), NextTry: h.Until.UTC(), Active: h.Active(now), Failures: h.Failures,
	}
}

// Failed reports whether a ledger, or a record in one, could not be read.
func (r Report) Failed() bool {
	return slices.ContainsFunc(r.Ledgers, func(l ledgerReport) bool { return len(l.Errors) > 0 })
}

// WriteJSON prints the report as one line.
func (r Report) WriteJSON(out io.Writer) error {
	encoded, err := json.Marshal(r)
	if err != nil {
		return err
	}
	// JSON lets through controls above ASCII, on which some terminals act.
	var line strings.Builder
	for _, c := range string(encoded) {
		if unicode.IsPrint(c) {
			line.WriteRune(c)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			fmt.Fprintf(&line, `\u%04x`, unit)
		}
	}
	_, err = fmt.Fprintln(out, line.String())
	return err
}
