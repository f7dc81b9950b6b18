// Package history tells an operator what groups have done, and why.
package history

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/go-logfmt/logfmt"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/plain"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/source"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/redact"
)

// event is an entry as scripts know it, which is why it embeds none of the ledger's types.
type event struct {
	Time     time.Time         `json:"time"`
	Last     time.Time         `json:"last"`
	Count    int               `json:"count"`
	Group    string            `json:"group"`
	Kind     string            `json:"kind"`
	Message  string            `json:"message"`
	Fields   map[string]string `json:"fields"`
	Machines []string          `json:"machines"`
}

// Events are in the order in which they began.
type Events []event

// Read gives the events of a group, or with an empty name of all, that went on
// within the given time, or at any if it is zero. It gives all that it could read.
func Read(ctx context.Context, sources []source.Source, group string, since time.Duration) (events Events, err error) {
	ctx, cancel := context.WithTimeout(ctx, source.Timeout)
	defer cancel()
	if group != "" {
		found, err := source.Find(ctx, sources, group)
		if err != nil {
			return nil, err
		} else if found.Pool != "" {
			return nil, fmt.Errorf("events takes a whole group, such as %q", found.Group.Name)
		}
		sources = []source.Source{found.Source}
	}
	var faults []error
	for _, s := range sources {
		histories, unusable := s.Histories(ctx)
		faults = append(faults, unusable...)
		for _, h := range histories {
			for _, e := range h.Entries {
				if (group == "" || h.Group == group) && (since == 0 || time.Since(e.Last) <= since) {
					events = append(events, eventOf(h.Group, e))
				}
			}
		}
	}
	slices.SortStableFunc(events, func(a, b event) int { return a.Time.Compare(b.Time) })
	return events, errors.Join(faults...)
}

func eventOf(group string, e ledger.Entry) event {
	fields := map[string]string{}
	for key, value := range e.Fields {
		fields[key] = redact.Hide(value)
	}
	return event{e.At.UTC(), e.Last.UTC(), e.Count, group, e.Kind, e.Message, fields, append([]string{}, e.Machines...)}
}

// WriteJSON prints one line for each event.
func (events Events) WriteJSON(out io.Writer) error {
	for _, e := range events {
		if err := plain.WriteJSON(out, e); err != nil {
			return err
		}
	}
	return nil
}

// WriteText prints a table.
func (events Events) WriteText(out io.Writer) error {
	if len(events) == 0 {
		_, err := fmt.Fprintln(out, "No events.")
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "TIME\tGROUP\tKIND\tEVENT") // Flush reports any failure.
	for _, e := range events {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", e.Time.Format(time.RFC3339), plain.Line(e.Group), plain.Line(e.Kind), plain.Line(e.text()))
	}
	return table.Flush()
}

// A line has the leading fields in the order of a sentence, the others by name, and
// the long ones last. Those left out are in the JSON.
var (
	leading  = []string{"command", "condition", "from", "to", "pool", "units", "class", "code", "asked", "got"}
	trailing = []string{"detail", "error"}
	leftOut  = []string{"next_try", "request", "scope"}
)

func (e event) text() string {
	text := e.Message
	if e.Count > 1 {
		text += fmt.Sprintf(" (%d times, until %s)", e.Count, e.Last.Format(time.TimeOnly))
	}
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(e.Fields)), func(key string) bool {
		return slices.Contains(slices.Concat(leading, trailing, leftOut), key)
	})
	var pairs []any
	for _, key := range slices.Concat(leading, others, trailing) {
		if value, ok := e.Fields[key]; ok {
			pairs = append(pairs, key, value)
		}
	}
	if len(e.Machines) > 0 {
		pairs = append(pairs, "machines", strings.Join(e.Machines, ","))
	}
	if fields, _ := logfmt.MarshalKeyvals(pairs...); len(fields) > 0 { // Only a damaged record has a key that it rejects.
		text += ": " + string(fields)
	}
	return text
}
