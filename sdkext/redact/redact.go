// Package redact keeps secrets out of text that came from a cloud, from Nomad
// or from a file, before it is logged, stored or printed.
package redact

import (
	"regexp"
	"strings"
	"unicode"
)

const (
	hidden = "(hidden)"
	// secretName ends the names of keys such as nomad_token and aws_secret_access_key.
	secretName = `(?:secret|password|token|(?:access|secret|private|api)[_-]?key(?:_?id)?|http[_-]auth)`

	// MaxLength is the most bytes that Message gives. Encoded authorization
	// failures and the error pages of proxies run to many times that.
	MaxLength = 1000
	// maxSearched spares searching a whole error page. A secret that it cuts in
	// two lies far past MaxLength, unless nearly all before it is hidden too.
	maxSearched = 16 << 10
)

var (
	secretKey = regexp.MustCompile(`(?i)` + secretName + `$`)
	// Each form's first group is what leads up to the secret, and is kept.
	secretForms = []*regexp.Regexp{
		regexp.MustCompile(`(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----).+`),
		regexp.MustCompile(`(?i)(` + secretName + `(?:\s*=\s*|\\?"\s*:\s*|:))(?:\\?"[^"]*"?|[^\s"&]+)`),
		// After a space only length tells a secret from the rest of a sentence.
		regexp.MustCompile(`(?i)(` + secretName + `:?\s+['"]?)[\w+/~-][\w.+/=~-]{23,}`),
		regexp.MustCompile(`(?i)(\bBearer\s+|Authorization:\s*Basic\s+)[\w.+/=~-]{16,}`),
		regexp.MustCompile(`(?i)((?:signature|assertion|[?&]key)=)[^\s"&,]+`),
		regexp.MustCompile(`(?i)(<\w*` + secretName + `>)[^<]+`),
		regexp.MustCompile(`(://)[^/\s:@"]*:[^/\s@"]+@`),
		// AWS's key IDs and session tokens; Google's access and refresh tokens and API keys; any JWT.
		regexp.MustCompile(`()\b(?:A[KS]IA[A-Z0-9]{16}\b|(?:IQoJ|F[Qw]oG)[\w+/=]{40,}|ya29\.[\w.-]+|1//[\w-]{20,}|AIza[\w-]{35}|eyJ[\w-]{8,}\.[\w-]+\.[\w-]*)`),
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

// Message gives the text as one line of at most MaxLength bytes, without the
// known secrets or anything in the form of one.
func (s *Secrets) Message(text string) string {
	if text == "" {
		return ""
	}
	if message, ok := s.recall(text); ok {
		return message
	}
	message := oneLine(s.hide(text))
	s.remember(text, message)
	return message
}

func oneLine(text string) string {
	text = Hide(text[:min(len(text), maxSearched)])
	words := strings.FieldsFunc(strings.ToValidUTF8(text, ""), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	if text = strings.Join(words, " "); len(text) <= MaxLength {
		return text
	}
	const more = "..."
	return strings.ToValidUTF8(text[:MaxLength-len(more)], "") + more
}
