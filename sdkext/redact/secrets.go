package redact

import (
	"net/http"
	"slices"
	"strings"
	"sync"
)

const (
	// minSecretLength keeps a made-up secret such as "test" from eating words.
	minSecretLength = 8
	// maxSent covers the tokens in use for many regions and roles. Older ones have expired.
	maxSent = 64
	// maxRemembered is enough for a large group whose every request was refused.
	maxRemembered = 4096
)

// Secrets are those that a process is known to have, whatever their form. The
// zero value is ready for use, from any number of goroutines.
type Secrets struct {
	mu               sync.Mutex
	configured, sent []string
	// messages spares searching the same refusals again at every poll.
	messages map[string]string
}

// Configure notes the secrets among a plugin block's values.
func (s *Secrets) Configure(block map[string]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, value := range block {
		if IsSecretKey(key) && isNew(s.configured, value) {
			s.configured = append(s.configured, value)
			clear(s.messages)
		}
	}
}

func isNew(known []string, secret string) bool {
	return len(secret) >= minSecretLength && !slices.Contains(known, secret)
}

// Watch notes the tokens that go through a transport, since a proxy or a cloud
// may quote a request in its error.
func (s *Secrets) Watch(transport http.RoundTripper) http.RoundTripper {
	return &watchedTransport{s, transport}
}

type watchedTransport struct {
	secrets *Secrets
	next    http.RoundTripper
}

func (t *watchedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		t.secrets.noteSent(token)
	}
	t.secrets.noteSent(r.Header.Get("X-Amz-Security-Token"))
	t.secrets.noteSent(r.Header.Get("X-Nomad-Token"))
	return t.next.RoundTrip(r)
}

func (s *Secrets) noteSent(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if isNew(s.sent, token) {
		s.sent = append(s.sent[max(0, len(s.sent)+1-maxSent):], token)
		clear(s.messages)
	}
}

func (s *Secrets) recall(text string) (string, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	message, ok := s.messages[text]
	return message, ok
}

func (s *Secrets) remember(text, message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.messages == nil || len(s.messages) >= maxRemembered {
		s.messages = map[string]string{}
	}
	if len(text) <= 2*MaxLength {
		s.messages[text] = message
	}
}

func (s *Secrets) hide(text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, secret := range slices.Concat(s.configured, s.sent) {
		text = strings.ReplaceAll(text, secret, hidden)
	}
	return text
}
