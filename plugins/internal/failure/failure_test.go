package failure

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

func TestClass(t *testing.T) {
	for message, want := range map[string]refusal.Class{
		"https response error StatusCode: 502, RequestID: 1, api error New: an invalid gateway": refusal.Transient,
		"503 SERVICE UNAVAILABLE":                                refusal.Transient,
		"got HTTP response code 429 with body: <html>":           refusal.Throttle,
		"Error 403: this project must be enrolled":               refusal.Permission,
		"Error 403: you have reached your limit of widgets":      refusal.Quota,
		"status code: 400, request id: 1":                        refusal.Config,
		"status code 400: status code 503":                       refusal.Transient,
		"Authentication Failure. Launching EC2 instance failed.": refusal.Permission,
		"Error 409: conflict":                                    refusal.Unknown,
		"x509: certificate is not valid for any names":           refusal.Transient,
		`Post "https://example.invalid/": EOF`:                   refusal.Transient,
		"There is not enough spare capacity. Try again later":    refusal.Capacity,
		"This image does not support the network card":           refusal.Config,
		"Limit: 500.0, 403 GB in use":                            refusal.Unknown,
		"Instance 'invalid-forbidden-1' was stopped":             refusal.Unknown,
		"": refusal.Unknown,
	} {
		assert.Equal(t, want, Class("", message), message)
	}
	assert.Equal(t, refusal.Permission, Class("401", "new words"))
}
