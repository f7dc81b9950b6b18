// Package plain makes text from clouds, files and ledgers fit to print.
package plain

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

const (
	hidden = "(hidden)"
	// secretName ends the names of keys such as nomad_token and aws_secret_access_key.
	secretName = `(?:secret|password|token|(?:access|secret|private|api)[_-]key(?:_id)?|http[_-]auth)`
)

var (
	secretKey = regexp.MustCompile(`(?i)` + secretName + `$`)
	// Each form's first group is what leads up to the secret, and is kept.
	secretForms = []*regexp.Regexp{
		regexp.MustCompile(`(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----).+`),
		regexp.MustCompile(`(?i)(` + secretName + `(?:\s*=\s*|\\?"\s*:\s*|:))(?:\\?"[^"]*"?|[^\s"&]+)`),
		regexp.MustCompile(`(://)[^/\s:@"]*:[^/\s@"]+@`),
		regexp.MustCompile(`()\bA[KS]IA[A-Z0-9]{16}\b`),
	}
)

// IsSecretKey reports whether a key's name says that its value is a secret.
func IsSecretKey(key string) bool { return secretKey.MatchString(key) }

// Hide replaces whatever has the form of a secret.
func Hide(text string) string {
	for _, form := range secretForms {
		text = form.ReplaceAllString(text, "${1}"+hidden)
	}
	return text
}

// Line hides secrets, and spells out every character that a terminal would act
// on or not show, so that the text cannot pass for a line of ours.
func Line(text string) string {
	var line strings.Builder
	for _, r := range Hide(text) {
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
