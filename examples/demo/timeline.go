package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"
)

const (
	lineWidth = 98
	// margin is the width of the time and demand columns.
	margin    = 12
	separator = " | "

	// heartbeat repeats an unchanged row, to show that time passes.
	heartbeat = 4500 * time.Millisecond
	waitLimit = 2 * time.Minute
)

// panel is the part of a timeline that shows one cluster.
type panel struct {
	title, heading string
	// width is left zero for the last panel, which takes the rest of the line.
	width   int
	cluster *cluster
	row     func() string
	notes   *notes
}

// timeline prints a row for each second in which its panels change. It only ever appends plain
// lines, so it reads the same in a pipe.
//
// Once a wait has failed, the later steps do nothing and err says why.
type timeline struct {
	out    io.Writer
	panels []panel
	demand int
	err    error

	began, printed time.Time
	lastRow        string
}

func (t *timeline) introduce(title, text string) {
	fmt.Fprintf(t.out, "\n%s\n%s\n", title, strings.Repeat("=", len(title)))
	paragraph(t.out, text)
}

func (t *timeline) begin(demand int, panels ...panel) {
	t.panels, t.demand, t.began = panels, demand, time.Now()
	rest := lineWidth - margin
	var titles, headings []string
	for i := range panels {
		p := &panels[i]
		if rest -= len(separator) + p.width; p.width == 0 {
			p.width = rest
		}
		p.notes = notesOf(p.cluster)
		titles, headings = append(titles, p.title), append(headings, p.heading)
	}
	fmt.Fprintln(t.out)
	t.line("", titles)
	t.line("time  demand", headings)
	fmt.Fprintln(t.out, strings.Repeat("-", lineWidth))
	t.sample()
}

// setDemand tells every cluster how many nodes are needed, and returns when it did.
func (t *timeline) setDemand(nodes int, narration string, args ...any) time.Time {
	if t.err == nil {
		text := "-- " + fmt.Sprintf(narration, args...) + " "
		fmt.Fprintln(t.out, text+strings.Repeat("-", max(0, lineWidth-len(text))))
		t.demand = nodes
		for _, p := range t.panels {
			p.cluster.Prometheus.Set(demandQuery, float64(nodes))
		}
	}
	return time.Now()
}

// until shows what happens until the condition holds, and returns when it did.
func (t *timeline) until(ctx context.Context, what string, holds func() bool) time.Time {
	for deadline := time.Now().Add(waitLimit); t.err == nil; {
		time.Sleep(time.Second - time.Since(t.began)%time.Second)
		done := holds()
		t.sample()
		switch {
		case done:
			return time.Now()
		case ctx.Err() != nil:
			t.err = context.Cause(ctx)
		case time.Now().After(deadline):
			t.err = fmt.Errorf("waited %s until %s", waitLimit, what)
		}
	}
	return time.Now()
}

func (t *timeline) expect(what string, got, want int) {
	if t.err == nil && got != want {
		t.err = fmt.Errorf("%s: got %d, want %d", what, got, want)
	}
}

// conclude prints a finding, unless the story has failed.
func (t *timeline) conclude(format string, args ...any) {
	if t.err == nil {
		paragraph(t.out, fmt.Sprintf(format, args...))
	}
}

func (t *timeline) sample() {
	var cells []string
	for _, p := range t.panels {
		cells = append(cells, p.row())
	}
	if row := fmt.Sprint(t.demand, cells); row != t.lastRow || time.Since(t.printed) >= heartbeat {
		t.lastRow, t.printed = row, time.Now()
		t.line(fmt.Sprintf("%3.0fs  %6d", time.Since(t.began).Seconds(), t.demand), cells)
	}
	for i, p := range t.panels {
		for _, note := range p.notes.next() {
			prefix := "> "
			for _, part := range wrap(note, p.width-len(prefix)) {
				cells := make([]string, len(t.panels))
				cells[i], prefix = prefix+part, "  "
				t.line("", cells)
			}
		}
	}
}

func (t *timeline) line(left string, cells []string) {
	text := fmt.Sprintf("%-*s", margin, left)
	for i, cell := range cells {
		text += fmt.Sprintf("%s%-*s", separator, t.panels[i].width, cell)
	}
	fmt.Fprintln(t.out, strings.TrimRight(text, " "))
}

func paragraph(out io.Writer, text string) {
	fmt.Fprintf(out, "\n%s\n", strings.Join(wrap(text, lineWidth), "\n"))
}

// wrap breaks at spaces, and within a word only if it is longer than a line.
func wrap(text string, width int) (lines []string) {
	for rest := strings.Join(strings.Fields(text), " "); rest != ""; {
		end := len(rest)
		if end > width {
			if end = strings.LastIndexByte(rest[:width+1], ' '); end < 0 {
				end = width
			}
		}
		lines, rest = append(lines, rest[:end]), strings.TrimPrefix(rest[end:], " ")
	}
	return lines
}
