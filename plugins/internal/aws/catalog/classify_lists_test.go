package catalog

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

func TestCodesOfAWSsLists(t *testing.T) {
	for class, codes := range map[refusal.Class][]string{
		refusal.Transient:  {"IdempotentCallInProgress", "IdempotentCallInProgressFault", "IDPCommunicationError", "IncorrectState"},
		refusal.Permission: {"IDPRejectedClaim", "RegionDisabledException", "CustomerKeyHasBeenRevoked", "InvalidSecurity.RequestHasExpired"},
		refusal.Capacity:   {"UnavailableHostRequirements", "InsufficientAddressCapacity"},
		refusal.Config:     {"VolumeTypeNotAvailableInZone", "VPCResourceNotSpecified", "ZonesMismatched", "TagLimitExceeded"},
		refusal.Quota:      {"HostLimitExceeded", "LimitExceeded"},
		refusal.Unknown:    {codeTokenReused},
	} {
		for _, code := range codes {
			assert.Equal(t, class, explain(code, "").Class, code)
			assert.Equal(t, class, explain("", "12:00:01 ERROR could not launch, "+code+": new words").Class, code)
		}
	}
}

func TestErrorsWithNoCodeOfTheirOwn(t *testing.T) {
	const (
		signIn = "operation error EC2: CreateFleet, get identity: get credentials: failed to refresh cached credentials, "
		sts    = signIn + "operation error STS: AssumeRoleWithWebIdentity, https response error "
		budget = "failed to get rate limit token, retry quota exceeded, 0 available, 5 requested"
	)
	for message, want := range map[string]refusal.Class{
		budget: refusal.Throttle,
		budget + ", https response error StatusCode: 500, api error InsufficientInstanceCapacity: none": refusal.Capacity,

		sts + "StatusCode: 400, InvalidIdentityToken: No OpenIDConnect provider found":      refusal.Permission,
		sts + "StatusCode: 400, api error ValidationError: Request ARN is invalid":          refusal.Permission,
		sts + "StatusCode: 400, api error Throttling: Rate exceeded":                        refusal.Throttle,
		sts + "StatusCode: 0, request send failed, dial tcp: lookup sts: no such host":      refusal.Transient,
		signIn + "no EC2 IMDS role found, request canceled, context deadline exceeded":      refusal.Permission,
		signIn + "the SSO session has expired or is invalid":                                refusal.Permission,
		"failed to describe AWS Autoscaling Group: static credentials are empty":            refusal.Permission,
		`Unable to locate credentials. You can configure them by running "aws configure".`:  refusal.Permission,
		"operation error EC2: CreateFleet, https response error StatusCode: 502, api error": refusal.Transient,

		"fleet errors, UnfulfillableCapacity: Failed to fulfill capacity. Please review errors in the response.; " +
			"VcpuLimitExceeded: no": refusal.Quota,
		"Could not launch Spot Instances. UnfulfillableCapacity - Failed to fulfill capacity. Please review errors in the response.": refusal.Noise,

		"<Error><Code>PendingVerification</Code></Error>":                             refusal.Permission,
		"AMI ami-1 is pending, and cannot be run. Launching EC2 instance failed.":     refusal.Transient,
		"The requested Availability Zone is no longer supported.":                     refusal.Config,
		"You are not subscribed to this service.":                                     refusal.Permission,
		"Cannot find Load Balancer a. Validating load balancer configuration failed.": refusal.Config,
		"The security group ThrottledApps does not exist.":                            refusal.Config,
	} {
		assert.Equal(t, want, explain("", message).Class, message)
	}
}

// An instant pool takes any class but unknown for a launch that failed.
func TestOrdinaryEndsOfAnInstanceAreUnknown(t *testing.T) {
	for code, message := range map[string]string{
		"Client.UserInitiatedShutdown":     "User initiated shutdown",
		"Client.InstanceInitiatedShutdown": "Instance initiated shutdown",
		"Server.SpotInstanceShutdown":      "Spot instance shutdown",
		"Server.ScheduledStop":             "Stopped due to scheduled retirement",
	} {
		assert.Equal(t, refusal.Unknown, explain(code, code+": "+message).Class, code)
	}
}

func TestUnsupportedHoldsOnlyTheTypeThatWasAskedFor(t *testing.T) {
	asked := refusal.Offering{Pool: "p", Zone: "eu-north-1a", MachineType: "c7i.large", Market: refusal.Spot}
	other := asked
	other.MachineType = "m7i.large"
	for _, message := range []string{"The requested configuration is currently not supported.", "new words"} {
		r := Refuse("Unsupported", message, asked)
		assert.Equal(t, refusal.Config, r.Class)
		assert.True(t, r.Scope.Covers(asked), message)
		assert.False(t, r.Scope.Covers(other), message)
	}
}

func TestTheStatusOfAReply(t *testing.T) {
	for _, test := range []struct {
		code, message string
		status        int
		want          refusal.Class
	}{
		{"New", "", http.StatusBadRequest, refusal.Config},
		{"New", "", http.StatusForbidden, refusal.Permission},
		{"New", "The request must be repeated.", http.StatusInternalServerError, refusal.Transient},
		{"New", "You have reached your limit.", http.StatusTooManyRequests, refusal.Throttle},
		{"InsufficientInstanceCapacity", "", http.StatusInternalServerError, refusal.Capacity},
		{"RequestLimitExceeded", "", http.StatusServiceUnavailable, refusal.Throttle},
		{codeTokenReused, "The tokens do not match.", http.StatusBadRequest, refusal.Unknown},
	} {
		assert.Equal(t, test.want, ClassOfReply(Refuse(test.code, test.message), test.status), "%v", test)
	}
}
