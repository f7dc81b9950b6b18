// Package plain makes text from clouds, files and ledgers fit to print.
package plain

import (
	"strconv"
	"strings"
	"unicode"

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
