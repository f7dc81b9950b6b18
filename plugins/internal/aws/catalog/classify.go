package catalog

import (
	"regexp"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/failure"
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

// codeTokenReused is unknown on purpose. The first call may have launched, and
// a pause lets its instances be listed.
const codeTokenReused = "IdempotentParameterMismatch"

// rules are tried in order. AWS's wording is no contract, so a code decides
// wherever it has only one meaning. They follow EC2's list of error codes, the
// errors of Auto Scaling and STS, and Auto Scaling's troubleshooting pages.
var rules = []rule{
	// Messages that AWS sends under a code which means something else.
	byText(filler, `review (the )?errors in the response`),
	byText(subnetFull, `(enough|sufficient) free (\w+ )?addresses`),
	byText(notOffered, `not supported in your requested availability zone`),
	byText(ownStockOut, `limit of instances in this \w+ placement group`),
	// What a launch says when it may not use the volume's KMS key.
	byText(denied, `client error on launch`),
	byText(passing, `is pending, and cannot be run`),

	byCode(throttled, `RequestLimitExceeded`, `.*Throttl.*`, `TooManyRequests.*`, `SlowDown`, `.*RateExceeded`,
		`(Request)?ResourceCountExceeded`, `BandwidthLimitExceeded`, `PriorRequestNotComplete`),
	byCode(subnetFull, `InsufficientFreeAddressesInSubnet`),
	byCode(kind{refusal.Capacity, reachZone}, `InsufficientVolumeCapacity`),
	byCode(ownStockOut, `SpotMaxPriceTooLow`, `ReservationCapacityExceeded`, `Insufficient.*(Host|Reserved).*`,
		`(Incompatible|Unavailable)HostRequirements`, `ReservedInstancesUnavailable`, `InvalidCapacityReservationState.PendingActivation`),
	byCode(stockOut, `Insufficient.*Capacity.*`, `UnfulfillableCapacity`),
	byCode(vCPUQuota, `VcpuLimitExceeded`, `InstanceLimitExceeded`),
	byCode(spotQuota, `MaxSpotInstanceCountExceeded`, `SpotInstanceCountLimitExceeded`),
	byCode(fleetQuota, `MaxFleetCountExceeded`, `MaxSpotFleetRequestCountExceeded`),
	byCode(volumeQuota, `VolumeLimitExceeded`, `MaxIOPSLimitExceeded`),
	byCode(kind{refusal.Quota, reachInterfaces}, `NetworkInterfaceLimitExceeded`),
	byCode(denied, `Unauthorized.*`, `NotAuthorized.*`, `AuthFailure.*`, `.*AccessDenied.*`, `OptInRequired`, `Blocked`,
		`PendingVerification`, `Expired.*Token.*`, `RequestExpired`, `InvalidSecurity.*`, `InvalidClientTokenId`,
		`InvalidAccessKeyId`, `Invalid(Identity)?Token`, `InvalidGrant.*`, `IDPRejectedClaim.*`, `RegionDisabled.*`,
		`SignatureDoesNotMatch`, `(Incomplete|Invalid)Signature.*`, `MissingAuthenticationToken.*`, `UnrecognizedClient.*`,
		`.*KMSKey.*`, `CustomerKeyHasBeenRevoked`, `IamFleetRoleInvalid`, `ServiceLinkedRoleFailure`, `OperationNotPermitted`),
	byText(misbuilt, `not a modifiable fleet request type`),
	byCode(passing, `Internal(Server|Service)?(Error|Failure).*`, `ServerInternal`, `(Service)?Unavailable(Exception)?`,
		`RequestTimeout.*`, `FleetNotInModifiableState`, `ResourceContention.*`, `Incorrect\w*State`, `ConcurrentTagAccess`,
		// For IdempotentCallInProgress the first call is still launching, so only its token may be used again.
		`.*InProgress.*`, `IDPCommunicationError.*`, `RequestError`, `RequestCanceled`),
	byCode(filler, `AllLaunchSpecsTemporarilyBlacklisted`, `FleetProgressHalted`),
	byCode(unknown, codeTokenReused),
	// These limit what one request may say, and no quota lifts them.
	byCode(misbuilt, `(Tag|Filter|Attachment|SecurityGroupsPer\w+)LimitExceeded`, `VolumeIOPSLimit`),

	// Activities and fleet history have no codes, or only vague ones.
	byText(filler, `all launch specifications are unusable`, `several attempts to launch instances have failed`),
	byText(throttled, `rate exceeded`, `request limit exceeded`, `been throttled`),
	byText(denied, `not authorized`, `(not|n't) have (the )?permission`, `access (is )?denied`, `kms key`,
		`account is (currently )?(blocked|being verified)`, `validate the provided access credentials`,
		`security token .*(expired|invalid)`, `accept terms and subscribe`, `not subscribed to`, `request has expired`,
		`signature (expired|we calculated)`, `resources in this region is being validated`),
	byText(spotQuota, `max spot instance count`, `spot max instance count`),
	byText(vCPUQuota, `vcpu limit`, `instance limit`, `quota allows for`, `instance\(s\) are already running`),
	byText(fleetQuota, `maximum fleet requests`),
	byText(volumeQuota, `volume limit`, `storage limit`),
	byText(ownStockOut, `spot .*price .*(lower|less) than`, `price-too-low`, `reservation does not have sufficient`,
		`host .* insufficient capacity`),
	byText(stockOut, `not have sufficient .*capacity`, `no spot capacity`, `insufficient (\w+ )?capacity`,
		`unable to fulfill (capacity|request)`, `capacity-(not-available|oversubscribed)`),
	byText(wrongType, `not eligible for free tier`, `architecture .*does not match`, `instance type .*(not support|does not exist)`,
		`not supported (for|on|with) .*instance type`, `(not|only) be used with .*instance(s of)? type`,
		`requested configuration is currently not supported`),
	byText(passing, `internal error`, `service (is )?unavailable`),

	// The general shapes of what is left. One type may be unsupported where the next is not.
	byCode(wrongType, `Unsupported.*`, `.*NotSupported.*`, `.*Unsupported`, `InvalidFleetConfiguration`),
	byCode(otherQuota, `.*(Limit|Count|Quota)Exceeded.*`),
	byCode(misbuilt, `Invalid.*`, `.*Invalid`, `Missing.*`, `Validation.*`, `Unknown(Parameter|VolumeType)`, `NoSuch.*`,
		`.*NotFound.*`, `.*DoesNotExist`, `.*Malformed.*`, `.*NotSpecified`, `.*NotAvailableInZone`, `.*Mismatch(ed)?`,
		`Disallowed.*`, `.*InUse`, `AlreadyExists`),
	byText(misbuilt, `placement group`, `smaller than +snapshot`, `duplicate instance pools`, `no default (vpc|subnet)`,
		`(above max|below min) value`, `min size constraint`, `load balancer configuration failed`, `belong to different networks`,
		`ami .*has been disabled`),
}

// vagueKinds are for errors of which only the class could be made out.
var vagueKinds = map[refusal.Class]kind{
	refusal.Throttle: throttled, refusal.Transient: passing, refusal.Permission: denied, refusal.Config: misbuilt,
	refusal.Quota: otherQuota, refusal.Capacity: {refusal.Capacity, reachPool}, refusal.Unknown: unknown,
}

// codeWord has two humps or more, which sets it apart from the first word of a sentence.
const codeWord = `((?:[A-Za-z][a-z]+|IDP|VPC)\.?[A-Z][\w.]*\w|Throttling|Unsupported|Unavailable|Blocked)`

var (
	// quotedCodes find the code in a message that passes on another call's error.
	quotedCodes = []*regexp.Regexp{
		regexp.MustCompile(`Error Code: ([A-Z][\w.]+)`),
		regexp.MustCompile(`Instances\. ([A-Z][\w.]+) - `),
		regexp.MustCompile(`\b((?:Client|Server)\.[A-Z][\w.]+):`),
		regexp.MustCompile(`api error ([A-Z][\w.]+):`),
		regexp.MustCompile(`error occurred \(([A-Z][\w.]+)\)`),
		regexp.MustCompile(`^` + codeWord + `(?::| - |$)`),
	}
	// likelyCode also finds words that are no codes, such as the names of calls.
	likelyCode = regexp.MustCompile(`(?:(?i:code)\W{1,6}|[(\[])` + codeWord + `\b|(?:^|[\s"',;])` + codeWord + `(?::| - |$)`)

	// fillerEntry hides the other entries of a fleet's reply once they are joined into one line.
	fillerEntry = regexp.MustCompile(`(?i)(UnfulfillableCapacity\W+)?(failed to fulfill capacity\. )?please review (the )?errors in the response`)
	// retryBudget is the SDK's own, and has nothing to do with a quota of the account.
	retryBudget = regexp.MustCompile(`(failed to get rate limit token, )?retry quota exceeded`)

	// noCredentials holds even if the last place that the SDK looked in did not answer.
	noCredentials = regexp.MustCompile(`(?i)no EC2 IMDS role found|NoCredentialProviders|no valid (providers in chain|credential sources)`)
	// aboutCredentials is a failure to obtain them, which may be the network's.
	aboutCredentials = regexp.MustCompile(`(?i)(get|retrieve|refresh|load|locate|find|resolve) (\w+ ){0,2}credentials|` +
		`credentials (are|is) empty|partial credentials|credential[_ ]process|WebIdentityErr|AssumeRole|\bSSO (session|token)|` +
		`token from sso|config profile|(Credentials|CredentialsProvider)Error`)
)

// classify gives an error's kind and its most telling code.
func classify(code, message string) (kind, string) {
	if cause := retryBudget.ReplaceAllString(message, ""); cause != message {
		if k, code := classify(code, cause); k != unknown {
			return k, code
		}
		return throttled, code
	}
	if others := fillerEntry.ReplaceAllString(message, ""); others != message && code == "" {
		if k, code := findCode(others); k != unknown {
			return k, code
		}
	}
	text := code + ": " + message
	if noCredentials.MatchString(text) {
		return denied, code
	}
	k, code := lookUp(code, message)
	if aboutCredentials.MatchString(text) {
		k = vagueKinds[failure.OfCredentials(k.class)]
	}
	return k, code
}

func lookUp(code, message string) (kind, string) {
	for _, form := range quotedCodes {
		if match := form.FindStringSubmatch(message); match != nil && known(match[1]) {
			code = match[1]
			break
		}
	}
	if !known(code) {
		if k, found := findCode(message); k != unknown {
			return k, found
		}
		if failure.Unanswered(message) {
			return passing, code
		}
	}
	if k, ok := firstMatch(code, message); ok {
		return k, code
	}
	return vagueKinds[failure.Class(code, message)], code
}

// findCode goes by the first word in the message that the rules know as a code.
func findCode(message string) (kind, string) {
	for _, match := range likelyCode.FindAllStringSubmatch(message, -1) {
		if code := match[1] + match[2]; known(code) {
			k, _ := firstMatch(code, message)
			return k, code
		}
	}
	return unknown, ""
}

func known(code string) bool {
	_, ok := firstMatch(code, "")
	return ok
}

func firstMatch(code, message string) (kind, bool) {
	code, message = strings.ToLower(strings.TrimSpace(code)), strings.ToLower(message)
	code = strings.TrimPrefix(strings.TrimPrefix(code, "client."), "server.")
	for _, r := range rules {
		if r.code != nil && r.code.MatchString(code) || r.message != nil && r.message.MatchString(message) {
			return r.kind, true
		}
	}
	return unknown, false
}

// ClassOfReply gives the class of a refused call whose HTTP status is known.
func ClassOfReply(r refusal.Refusal, status int) refusal.Class {
	switch byStatus := failure.ClassOfStatus(status); {
	case r.Code == codeTokenReused:
	case r.Class == refusal.Unknown:
		return byStatus
	case (byStatus == refusal.Transient || byStatus == refusal.Throttle) && !known(r.Code):
		// The write may have happened, or the pool may be sound. A code can rule that out, but no guess from words.
		return byStatus
	}
	return r.Class
}

// explain classifies an error from its text. The code may be empty.
func explain(code, message string) refusal.Explanation {
	k, _ := classify(code, message)
	return refusal.Explanation{Class: k.class, Scope: string(k.reach)}
}
