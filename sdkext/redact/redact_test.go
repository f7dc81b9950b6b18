package redact

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSecretsAreHiddenByTheirForm(t *testing.T) {
	const secret = "Zq8x0Zq8x1Zq8x2Zq8x3Zq8x4Zq8x5Zq8x6Zq8x7Zq8x8"
	for _, text := range []string{
		"Authorization: Bearer %", "bearer % was refused", "Authorization: Basic %", "X-Nomad-Token: %", "invalid token '%'",
		"the canonical string was 'x-amz-security-token:%\n'", "GET /?X-Amz-Signature=%&a=b", "GET /v1?key=%", "assertion=%",
		`{"access_token": "%"}`, `{\"SecretAccessKey\":\"%\"}`, "<SessionToken>%</SessionToken>", "https://me:%@proxy",
		"ya29.% has expired", "1//%", "IQoJ%", "eyJhbGciOiJSUzI1NiJ9.%.%", "-----BEGIN PRIVATE KEY-----\n%",
	} {
		assert.NotContains(t, new(Secrets).Message(strings.ReplaceAll(text, "%", secret)), "Zq8x", text)
	}
}

func TestOrdinaryMessagesStayWhole(t *testing.T) {
	for _, text := range []string{
		"Quota 'N2D_CPUS' exceeded. Limit: 16.0 in region europe-west1.",
		"cannot fetch token: 400 Bad Request",
		"The security token included in the request is invalid.",
		"Request had invalid authentication credentials. Expected OAuth 2 access token, login cookie or other valid authentication credential.",
		"User: arn:aws:sts::123456789012:assumed-role/autoscaler/i-0123456789abcdef0 is not authorized to perform: ec2:CreateFleet",
	} {
		assert.Equal(t, text, new(Secrets).Message(text))
	}
}

type refusing struct{}

func (refusing) RoundTrip(r *http.Request) (*http.Response, error) {
	return nil, errors.New("refused " + strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
}

func TestKnownSecretsAreHiddenInAnyForm(t *testing.T) {
	var s Secrets
	s.Configure(map[string]string{"aws_secret_access_key": "correct horse", "aws_region": "us-east-1", "nomad_token": "in"})
	assert.Equal(t, "(hidden) in us-east-1", s.Message("correct horse in us-east-1"))

	_, err := s.Watch(refusing{}).RoundTrip(&http.Request{Header: http.Header{"Authorization": {"Bearer battery-staple"}}}) //nolint:bodyclose // There is no reply.
	assert.Equal(t, "refused (hidden)", s.Message(err.Error()))
}

func FuzzMessage(f *testing.F) {
	f.Add("a\x1b[2J\r\nb\xff")
	f.Add(strings.Repeat("é", 1<<20))
	f.Fuzz(func(t *testing.T, text string) {
		message := new(Secrets).Message(text)
		require.LessOrEqual(t, len(message), MaxLength)
		require.True(t, utf8.ValidString(message))
		require.False(t, strings.ContainsFunc(message, func(r rune) bool { return !unicode.IsPrint(r) }))
	})
}
