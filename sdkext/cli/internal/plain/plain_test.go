package plain

import (
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		"Quota 'N2D_CPUS' exceeded in Zürich":          "Quota 'N2D_CPUS' exceeded in Zürich",
		"a\x1b[2J\r\nb\tc\u009b\u202e\u2028\xff":       `a\x1b[2J\r\nb\tc\u009b\u202e\u2028` + "\ufffd",
		"zone=b nomad_token=hunter2 max=3":             "zone=b nomad_token=(hidden) max=3",
		`aws_secret_access_key = "hunter 2" and so on`: "aws_secret_access_key = (hidden) and so on",
		`{"private_key": "hunter2", "type": "x"}`:      `{"private_key": (hidden), "type": "x"}`,
		"-----BEGIN PRIVATE KEY-----\nhunter2":         "-----BEGIN PRIVATE KEY-----(hidden)",
		"Get https://me:hunter2@nomad:4646/v1":         "Get https://(hidden)nomad:4646/v1",
		"key AKIAIOSFODNN7EXAMPLE is unknown":          "key (hidden) is unknown",
		"cannot fetch token: 400 Bad Request":          "cannot fetch token: 400 Bad Request",
	} {
		assert.Equal(t, want, Line(text))
	}
}

func FuzzLine(f *testing.F) {
	f.Add("token=\x1b]0;title\a\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, r := range Line(text) {
			require.True(t, unicode.IsPrint(r), "%q", r)
		}
	})
}
