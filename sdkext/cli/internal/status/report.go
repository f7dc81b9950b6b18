package status

import (
	"io"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/plain"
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
	whyEmpty string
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
	// Since is when the state began, if that is known, and Advice what to do about it.
	Since  *time.Time `json:"since"`
	Advice string     `json:"advice"`
	// LoadedAt is when the target first saw the present target block.
	LoadedAt *time.Time `json:"loaded_at"`
	Pauses   []pause    `json:"pauses"`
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
	// Min and Max are the pool line's, and CloudMax the cloud's own.
	Min      int        `json:"min"`
	Max      *int       `json:"max"`
	CloudMax *int       `json:"cloud_max"`
	Machines []machines `json:"machines"`
}

type machines struct {
	Zone   string `json:"zone"`
	Type   string `json:"type"`
	Market string `json:"market"`
	Count  int    `json:"count"`
}

type pause struct {
	// Pool is empty for the whole group.
	Pool   string     `json:"pool"`
	By     string     `json:"by"`
	Reason string     `json:"reason"`
	Since  time.Time  `json:"since"`
	Until  *time.Time `json:"until"`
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
		LoadedAt: orNull(r.LoadedAt), Pauses: []pause{},
	}
	for _, p := range r.Pauses {
		if !p.Over(now) {
			g.Pauses = append(g.Pauses, pause{p.Pool, redact.Hide(p.By), redact.Hide(p.Reason), p.Since.UTC(), orNull(p.Until)})
		}
	}
	for _, d := range demands {
		if d.Fresh(now) && (g.Wanted == nil || d.Wanted > *g.Wanted) {
			g.Wanted = &d.Wanted
		}
	}
	for _, p := range r.Pools {
		g.Pools = append(g.Pools, poolOf(p))
	}
	for _, h := range r.Holds {
		g.Holds = append(g.Holds, holdOf(h, now))
	}
	// What blocks a group may be another group's hold.
	if r.Blocked != nil && !slices.Contains(g.Holds, holdOf(*r.Blocked, now)) {
		g.Holds = append(g.Holds, holdOf(*r.Blocked, now))
	}
	d := diagnose(r, g, now)
	g.State, g.Reason, g.Since, g.Advice = d.state, d.reason, orNull(d.since), d.advice
	return g
}

func orNull(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC())
}

func poolOf(p ledger.Pool) pool {
	described := pool{
		Name: p.Name, ID: p.ID, Priority: p.Priority, counts: countsOf(p.Counts), Unreadable: redact.Hide(p.Unreadable),
		Min: p.Min, Max: p.Max, CloudMax: p.CloudMax, Machines: []machines{},
	}
	for _, m := range p.Machines {
		described.Machines = append(described.Machines, machines(m))
	}
	return described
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
func (r Report) WriteJSON(out io.Writer) error { return plain.WriteJSON(out, r) }
