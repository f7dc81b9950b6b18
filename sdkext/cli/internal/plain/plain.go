// Package plain makes text from clouds, files and ledgers fit to print.
package plain

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/redact"
)

// Line hides secrets, and spells out every character that a terminal would act
// on or not show, so that the text cannot pass for a line of ours.
func Line(text string) string {
	var line strings.Builder
	for _, r := range redact.Hide(text) {
		if unicode.IsPrint(r) {
			line.WriteRune(r)
		} else {
			line.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return line.String()
}

// Count gives "1 policy" or "2 policies".
func Count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return strconv.Itoa(n) + " " + many
}

// OneOf puts "a" or "an" before a kind of plugin.
func OneOf(kind string) string {
	if strings.HasPrefix(kind, "a") {
		return "an " + kind
	}
	return "a " + kind
}

// WriteJSON prints the value as one line.
func WriteJSON(out io.Writer, value any) error {
	encoded, err := json.Marshal(value)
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

// Span gives a duration in whole seconds, and at least one.
func Span(d time.Duration) string { return max(d.Round(time.Second), time.Second).String() }

// Some lists the names that are known of a count of things.
func Some(names []string, count int) string {
	switch unnamed := count - len(names); {
	case len(names) == 0:
		return strconv.Itoa(count)
	case unnamed > 0:
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), unnamed)
	default:
		return strings.Join(names, ", ")
	}
}
