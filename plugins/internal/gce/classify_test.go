package gce

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

func TestErrorsWithNoCodeOfTheirOwn(t *testing.T) {
	const call = `Get "https://compute.googleapis.com/compute/v1/projects/p/zones/z/instanceGroupManagers/g?prettyPrint=false": `
	for message, want := range map[string]refusal.Class{
		call + `credentials: status code 400: {"error":"invalid_request","error_description":"Invalid value for \"audience\""}`: refusal.Permission,
		call + `impersonate: status code 404: {"error":{"status":"NOT_FOUND"}}`:                                                 refusal.Permission,

		call + "credentials: status code 503: try later":                          refusal.Transient,
		call + "credentials: status code 429: ":                                   refusal.Throttle,
		call + "auth: cannot fetch token: dial tcp: i/o timeout":                  refusal.Transient,
		call + `credentials: failed to open credential file "/token"`:             refusal.Permission,
		call + "http2: client connection lost":                                    refusal.Transient,
		"oauth2: cannot fetch token: 400 Bad Request":                             refusal.Permission,
		"google: could not find default credentials.":                             refusal.Permission,
		`GCE metadata "instance/service-accounts/default/token" not defined`:      refusal.Permission,
		"googleapi: Error 403: Request is prohibited by organization's policy.":   refusal.Permission,
		"googleapi: Error 403: new words":                                         refusal.Permission,
		"googleapi: got HTTP response code 502 with body: <html>":                 refusal.Transient,
		"Resource exhausted (HTTP 429): QUOTA_EXCEEDED":                           refusal.Quota,
		"Windows VM instances are not included with free trial. Enable billing.":  refusal.Permission,
		"Machine type with name 'c4-standard-2' does not exist in zone 'r1-a'.":   refusal.Config,
		"The minimum CPU platform must match this, but was Intel Skylake.":        refusal.Config,
		"This boot disk source does not support gVNIC.":                           refusal.Config,
		"Instance 'invalid-unsupported-1' creation failed: something new went on": refusal.Unknown,
	} {
		assert.Equal(t, want, explain("", message).Class, message)
	}
}

func TestCodesOfGooglesLists(t *testing.T) {
	for class, codes := range map[refusal.Class][]string{
		refusal.Permission: {"SERVICE_DISABLED", "CONSUMER_SUSPENDED", "ACCESS_TOKEN_SCOPE_INSUFFICIENT", "USER_PROJECT_DENIED", "invalid_grant", "401"},
		refusal.Transient:  {"SERVICE_UNAVAILABLE_FOR_LOCATION", "ABORTED", "504"},
		refusal.Throttle:   {"RESOURCE_EXHAUSTED", "dailyLimitExceeded"},
		refusal.Config:     {"MISSING_REQUIRED_FIELD", "FIELD_SIZE_TOO_LARGE", "FAILED_PRECONDITION"},
		refusal.Capacity:   {"RESERVATION_CAPACITY_LIMIT_EXCEEDED"},
	} {
		for _, code := range codes {
			assert.Equal(t, class, explain(code, "").Class, code)
		}
	}
}

func TestAFullReservationHoldsNoOtherPool(t *testing.T) {
	o := refusal.Offering{Pool: "p", Account: "gce:acme", Zone: "r1-a", MachineType: "n2-standard-2"}
	r := Refuse("", "Reservation does not have enough resources for the request.", o)
	assert.Equal(t, refusal.Capacity, r.Class)
	assert.Equal(t, "p", r.Scope.Pool)
}
