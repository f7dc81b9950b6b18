package catalog

import (
	"regexp"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// rule matches either an error's code or its message, in lower case.
type rule struct {
	kind          kind
	code, message *regexp.Regexp
}

func byCode(k kind, forms ...string) rule {
	return rule{kind: k, code: regexp.MustCompile(`^(?:` + strings.ToLower(strings.Join(forms, "|")) + `)$`)}
}

func byText(k kind, fragments ...string) rule {
	return rule{kind: k, message: regexp.MustCompile(strings.Join(fragments, "|"))}
}

// rules are tried in order. AWS's wording is no contract, so a code decides
// wherever it has only one meaning.
var rules = []rule{
	// Messages that AWS sends under a code which means something else.
	byText(filler, `review (the )?errors in the response`),
	byText(subnetFull, `(enough|sufficient) free (\w+ )?addresses`),
	byText(notOffered, `not supported in your requested availability zone`),
	// What a launch says when it may not use the volume's KMS key.
	byText(denied, `client error on launch`),

	byCode(throttled, `RequestLimitExceeded`, `.*Throttl.*`, `TooManyRequests.*`, `SlowDown`,
		`(Request)?ResourceCountExceeded`, `BandwidthLimitExceeded`, `PriorRequestNotComplete`),
	byCode(subnetFull, `InsufficientFreeAddressesInSubnet`),
	byCode(kind{refusal.Capacity, reachZone}, `InsufficientVolumeCapacity`),
	byCode(ownStockOut, `SpotMaxPriceTooLow`, `ReservationCapacityExceeded`, `Insufficient.*(Host|Reserved).*`),
	byCode(stockOut, `Insufficient.*Capacity.*`, `UnfulfillableCapacity`),
	byCode(vCPUQuota, `VcpuLimitExceeded`, `InstanceLimitExceeded`),
	byCode(spotQuota, `MaxSpotInstanceCountExceeded`, `SpotInstanceCountLimitExceeded`),
	byCode(fleetQuota, `MaxFleetCountExceeded`, `MaxSpotFleetRequestCountExceeded`),
	byCode(volumeQuota, `VolumeLimitExceeded`, `MaxIOPSLimitExceeded`),
	byCode(kind{refusal.Quota, reachInterfaces}, `NetworkInterfaceLimitExceeded`),
	byCode(denied, `Unauthorized.*`, `AuthFailure.*`, `.*AccessDenied.*`, `OptInRequired`, `Blocked`,
		`PendingVerification`, `ExpiredToken.*`, `RequestExpired`, `InvalidClientTokenId`, `InvalidIdentityToken`,
		`SignatureDoesNotMatch`, `IncompleteSignature`, `MissingAuthenticationToken`, `UnrecognizedClient.*`,
		`InvalidKMSKey.*`, `IamFleetRoleInvalid`, `ServiceLinkedRoleFailure`, `OperationNotPermitted`),
	byText(misbuilt, `not a modifiable fleet request type`),
	byCode(passing, `Internal(Error|Failure)`, `ServerInternal`, `(Service)?Unavailable`, `RequestTimeout.*`,
		`FleetNotInModifiableState`, `ScalingActivityInProgress.*`, `ResourceContention.*`, `IncorrectInstanceState`,
		`InstanceRefreshInProgress.*`, `ConcurrentTagAccess`),
	byCode(filler, `AllLaunchSpecsTemporarilyBlacklisted`, `FleetProgressHalted`),
	// The first call may have launched. Pausing lets its instances be listed.
	byCode(unknown, `IdempotentParameterMismatch`),

	// Activities and fleet history have no codes, or only vague ones.
	byText(filler, `all launch specifications are unusable`, `several attempts to launch instances have failed`),
	byText(throttled, `rate exceeded`, `request limit exceeded`, `been throttled`),
	byText(denied, `not authorized`, `(not|n't) have (the )?permission`, `access (is )?denied`, `kms key`,
		`account is (currently )?(blocked|being verified)`, `validate the provided access credentials`,
		`security token .*(expired|invalid)`, `accept terms and subscribe`),
	byText(spotQuota, `max spot instance count`, `spot max instance count`),
	byText(vCPUQuota, `vcpu limit`, `instance limit`, `quota allows for`, `instance\(s\) are already running`),
	byText(fleetQuota, `maximum fleet requests`),
	byText(volumeQuota, `volume limit`, `storage limit`),
	byText(ownStockOut, `spot .*price .*(lower|less) than`, `reservation does not have sufficient`, `host .* insufficient capacity`),
	byText(stockOut, `not have sufficient .*capacity`, `no spot capacity`, `insufficient (\w+ )?capacity`,
		`unable to fulfill (capacity|request)`, `capacity-not-available`),
	byText(wrongType, `not eligible for free tier`, `architecture .*does not match`, `instance type .*(not support|does not exist)`,
		`not supported (for|on|with) .*instance type`),
	byText(passing, `internal error`, `service (is )?unavailable`),

	// The general shapes of what is left.
	byCode(otherQuota, `.*(Limit|Count|Quota)Exceeded.*`),
	byCode(misbuilt, `Invalid.*`, `.*Invalid`, `Unsupported.*`, `Missing.*`, `Validation.*`, `UnknownParameter`,
		`.*NotFound.*`, `.*Malformed.*`, `.*NotSupported`, `VPCIdNotSpecified`),
	byText(otherQuota, `(exceeded|reached) (your|the) .*(quota|limit)`, `(quota|limit) (exceeded|reached)`),
	byText(misbuilt, `does not exist`, `not (currently )?supported`, `\binvalid\b`, `not valid`, `does not match`,
		`not found`, `placement group`, `smaller than +snapshot`, `duplicate instance pools`, `no default (vpc|subnet)`,
		`(above max|below min) value`, `min size constraint`),
}

// quotedCodes find the code in a message that passes on another call's error.
var quotedCodes = []*regexp.Regexp{
	regexp.MustCompile(`Error Code: ([A-Z][\w.]+)`),
	regexp.MustCompile(`Instances\. ([A-Z][\w.]+) - `),
	regexp.MustCompile(`\b((?:Client|Server)\.[A-Z][\w.]+):`),
	regexp.MustCompile(`api error ([A-Z][\w.]+):`),
	regexp.MustCompile(`error occurred \(([A-Z][\w.]+)\)`),
	regexp.MustCompile(`^([A-Za-z][a-z]+[A-Z][\w.]+|Throttling|Unsupported|Unavailable|Blocked)(?::| - |$)`),
}

// classify gives an error's kind and its most telling code.
func classify(code, message string) (kind, string) {
	for _, form := range quotedCodes {
		if match := form.FindStringSubmatch(message); match != nil {
			if k := firstMatch(match[1], message); k != unknown || code == "" {
				return k, match[1]
			}
		}
	}
	return firstMatch(code, message), code
}

func firstMatch(code, message string) kind {
	code, message = strings.ToLower(strings.TrimSpace(code)), strings.ToLower(message)
	code = strings.TrimPrefix(strings.TrimPrefix(code, "client."), "server.")
	for _, r := range rules {
		if r.code != nil && r.code.MatchString(code) || r.message != nil && r.message.MatchString(message) {
			return r.kind
		}
	}
	return unknown
}

// explain classifies an error from its text. The code may be empty.
func explain(code, message string) refusal.Explanation {
	k, _ := classify(code, message)
	return refusal.Explanation{Class: k.class, Scope: string(k.reach)}
}
