package status

import (
	"cmp"
	"fmt"
	"io"
	"slices"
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
		p.overview(r.Groups, r.Time)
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
	p.line("%s", l.whyEmpty)
}

func (p *page) overview(groups []group, now time.Time) {
	rows := [][]any{{"GROUP", "DRIVER", "WANTED", "GOAL", "RUNNING", "JOINED", "SHORTFALL", "STATE"}}
	for _, g := range groups {
		wanted := "-"
		if g.Wanted != nil {
			wanted = strconv.Itoa(*g.Wanted)
		}
		state := string(g.State)
		if g.Since != nil {
			state += " for " + plain.Span(now.Sub(*g.Since))
		}
		rows = append(rows, []any{g.title(), g.Driver, wanted, g.Goal, g.Running, g.Joined, g.Shortfall, state})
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
	for _, pause := range g.Pauses {
		p.pause(pause, now)
	}
	if g.State == stale {
		return // Its holds and next tries would pass for current ones.
	}
	if g.Advice != "" && !slices.ContainsFunc(g.Conditions, func(c condition) bool { return c.Advice == g.Advice }) {
		p.line("  to do: %s", g.Advice)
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
		p.line("    pool %s, %s in %s, %s", h.Pool, plain.Count(h.Failures, "refusal", "refusals"), plain.Span(now.Sub(h.Since)), h.nextTry(now))
	}
	p.pools(g.Pools)
	if g.LoadedAt != nil {
		p.line("  target block loaded at %s", g.LoadedAt.Format(time.RFC3339))
	}
	if g.LeaseHolder != "" {
		p.line("  lease held by %s", g.LeaseHolder)
	}
}

func (p *page) pause(pause pause, now time.Time) {
	what, until, why := "paused", "until it is resumed", ""
	if pause.Pool != "" {
		what = "pool " + pause.Pool + " paused"
	}
	if pause.Until != nil {
		until = fmt.Sprintf("until %s (%s from now)", pause.Until.Format(time.RFC3339), plain.Span(pause.Until.Sub(now)))
	}
	if pause.Reason != "" {
		why = ": " + pause.Reason
	}
	p.line("  %s by %s %s ago, %s%s", what, pause.By, plain.Span(now.Sub(pause.Since)), until, why)
}

func (p *page) pools(pools []pool) {
	rows := [][]any{{"POOL", "PRIORITY", "MAX", "RUNNING", "JOINED", "TRYING", "PARKED", "DRAINING", "ID"}}
	kinds := [][]any{{"POOL", "ZONE", "TYPE", "MARKET", "MACHINES"}}
	for _, pool := range pools {
		if pool.Unreadable != "" {
			p.line("  pool %s cannot be read: %s", pool.Name, pool.Unreadable)
		}
		rows = append(rows, []any{pool.Name, pool.Priority, pool.limit(), pool.Running, pool.Joined, pool.Trying, pool.Parked, pool.Draining, pool.ID})
		for _, m := range pool.Machines {
			kinds = append(kinds, []any{pool.Name, cmp.Or(m.Zone, "-"), cmp.Or(m.Type, "-"), cmp.Or(m.Market, "-"), m.Count})
		}
	}
	if p.table("  ", rows); len(kinds) > 1 {
		p.table("  ", kinds)
	}
}

// limit is the lower of the pool's two maximums.
func (p pool) limit() string {
	switch {
	case p.CloudMax != nil && (p.Max == nil || *p.CloudMax < *p.Max):
		return fmt.Sprintf("%d (cloud)", *p.CloudMax)
	case p.Max != nil:
		return strconv.Itoa(*p.Max)
	default:
		return "-"
	}
}
