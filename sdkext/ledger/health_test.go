package ledger

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/redact"
)

func TestAProxysErrorPageIsLoggedShortAndWithoutTheToken(t *testing.T) {
	s := &setup{T: t}
	s.useNomad("http://nomad.invalid", "3f1c9a52-made-up", nil)
	s.intercept = func(r *http.Request) (*http.Response, error) {
		page := "no upstream for " + r.Header.Get("X-Nomad-Token") + strings.Repeat(" and so on", 1000)
		return &http.Response{StatusCode: http.StatusBadGateway, Body: io.NopCloser(strings.NewReader(page)), Request: r}, nil
	}
	assert.Nil(t, s.open().Group(t.Context(), "batch"))
	s.requireOneWarning("no upstream for (hidden)")
	assert.Less(t, len(s.log.lines()[0]), 2*redact.MaxLength)
}
