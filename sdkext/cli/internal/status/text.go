package status

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/plain"
)

// page takes only whole lines and cells, so that none is printed unescaped.
type page struct{ strings.Builder }

func (p *page) line(format string, args ...any) {
	p.WriteString(plain.Line(fmt.Sprintf(format, args...)) + "\n")
}

func (p *page) table(indent string, rows [][]any) {
	aligned := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = plain.Line(fmt.Sprint(cell))
		}
		_, _ = fmt.Fprintln(aligned, indent+strings.Join(cells, "\t")) // A Builder cannot fail.
	}
	_ = aligned.Flush()
}

// WriteText prints a table of the groups, and below it why each is as it is.
func (r Report) WriteText(out io.Writer) error {
	var p page
	for _, l := range r.Ledgers {
		p.line("Ledger: %s, read at %s", l.Location, r.Time.Format(time.RFC3339))
		for _, fault := range l.Errors {
			p.line("  cannot be read: %s", fault)
		}
	}
	switch {
	case len(r.Groups) > 0:
		p.overview(r.Groups)
	case !r.Failed() && len(r.OtherDemand) == 0:
		p.nothing(r.Ledgers[0])
	}
	for _, g := range r.Groups {
		p.details(g, r.Time)
	}
	for _, d := range r.OtherDemand {
		p.WriteString("\n")
		p.line("query %q, which names no group in the ledger:", d.Query)
		p.demand(d)
	}
	_, err := io.WriteString(out, p.String())
	return err
}

func (p *page) nothing(l ledgerReport) {
	p.WriteString("\n")
	p.line("No groups. A target publishes one at its policy's first evaluation.")
	if l.inNomad {
		p.line("Nomad also lists nothing if NOMAD_NAMESPACE is wrong, or NOMAD_TOKEN may not list the variables.")
	} else {
		p.line("If the agent runs as another user or as a Nomad job, name its ledger with -state-dir or -ledger=nomad.")
	}
}

func (p *page) overview(groups []group) {
	rows := [][]any{{"GROUP", "DRIVER", "WANTED", "GOAL", "RUNNING", "JOINED", "SHORTFALL", "STATE"}}
	for _, g := range groups {
		wanted := "-"
		if g.Wanted != nil {
			wanted = strconv.Itoa(*g.Wanted)
		}
		rows = append(rows, []any{g.title(), g.Driver, wanted, g.Goal, g.Running, g.Joined, g.Shortfall, g.State})
	}
	p.WriteString("\n")
	p.table("", rows)
}

func (g group) title() string {
	if g.DryRun {
		return g.Name + " (dry run)"
	}
	return g.Name
}

func (p *page) details(g group, now time.Time) {
	p.WriteString("\n")
	p.line("%s: %s", g.title(), g.Reason)
	if g.State == stale {
		return // Its holds and next tries would pass for current ones.
	}
	if g.LeaseHolder != "" {
		p.line("  lease held by %s", g.LeaseHolder)
	}
	if g.Demand != nil {
		p.demand(*g.Demand)
	}
	p.replacement(g.Replacement)
	for _, c := range g.Conditions {
		p.condition(c, now)
	}
	for _, h := range g.Holds {
		p.line("  hold on %s: %s", h.Scope, strings.TrimSpace(h.Class+" "+h.Code))
		if h.Message != "" {
			p.line("    %s", h.Message)
		}
		p.line("    pool %s, %s in %s, %s", h.Pool, plain.Count(h.Failures, "refusal", "refusals"), span(now.Sub(h.Since)), h.nextTry(now))
	}
	rows := [][]any{{"POOL", "PRIORITY", "RUNNING", "JOINED", "TRYING", "PARKED", "DRAINING", "ID"}}
	for _, pool := range g.Pools {
		if pool.Unreadable != "" {
			p.line("  pool %s cannot be read: %s", pool.Name, pool.Unreadable)
		}
		rows = append(rows, []any{pool.Name, pool.Priority, pool.Running, pool.Joined, pool.Trying, pool.Parked, pool.Draining, pool.ID})
	}
	if len(g.Pools) > 1 || g.State != steady || g.Parked > 0 {
		p.table("  ", rows)
	}
}
