package gce

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/failure"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

type form struct {
	pattern *regexp.Regexp
	verdict verdict
}

func when(v verdict, patterns ...string) form {
	return form{regexp.MustCompile(strings.Join(patterns, "|")), v}
}

// The forms follow Compute Engine's catalog of errors and its troubleshooting
// pages, and the reasons that all of Google's APIs share. Codes come as
// UPPER_SNAKE from instances and as lowerCamel from calls, and are matched in
// upper case without underscores.
var (
	// plainCodes settle the matter, whatever the wording.
	plainCodes = []form{
		when(throttled, `RATE(LIMIT)?EXCEEDED`, `^CONCURRENT(OPERATIONS|LIMIT)`, `^TOOMANYREQUESTS`, `^DAILYLIMIT`),
		when(verdict{refusal.Capacity, theRegionsType}, `^REGIONRESOURCEPOOLEXHAUSTED`),
		when(stockOut, `RESOURCEPOOLEXHAUSTED`, `STOCKOUT`, `INSUFFICIENTCAPACITY`, `CAPACITYINSUFFICIENT`),
		when(reserved, `^RESERVATIONCAPACITY`),
		when(subnetFull, `^IPSPACEEXHAUSTED`),
		when(transient, `^(INTERNAL|BACKEND)(ERROR)?$`, `^UNAVAILABLE$`, `^SERVICEUNAVAILABLE`, `NOTREADY$`, `^DEADLINEEXCEEDED$`),
		when(verdict{refusal.Noise, nowhere}, `^VMMINCOUNTNOTREACHED$`, `^NOTCRITICALERROR$`),
		when(denied, `^ACCESSNOTCONFIGURED$`, `^(SERVICE|BILLING|ACCOUNT)DISABLED$`, `^CONSUMER(SUSPENDED|INVALID)$`,
			`^ACCESSTOKEN(EXPIRED|SCOPE|TYPE)`, `^CREDENTIALSMISSING$`, `^(SECURITYPOLICY|ORGRESTRICTION)VIOLAT`),
	}

	// wordings tell apart what shares a code. Rate limits come first, because
	// they too say "quota exceeded".
	wordings = []form{
		when(throttled, `rate limit`, `rate exceeded`, `too frequent`, `concurrent operations`,
			`quota exceeded for quota (metric|group)`, `too many requests`),
		when(overQuota, `quota '?[a-z0-9_]+'? exceeded`, `exceeded limit '[a-z_]*quota`),
		when(reserved, `reservation .*does not have (available|enough) resources`, `reservations .*fully consumed`),
		when(stockOut, `does not have enough resources`, `is currently unavailable in the \S+ zone`, `state:\s*stockout`,
			`not enough resources available`),
		when(subnetFull, `ip space of .* is exhausted`, `insufficient free ip addresses`),
		when(transient, `reservation .*ready state`, `resource .* is not ready`, `internal error`, `backend error`,
			`service is currently unavailable`, `cannot accept requests`, `fingerprint does not match`),
		when(denied, `required '[^']+' permission`, `does not have (permission|access)`, `permission .*denied`,
			`(invalid|missing required) authentication`, `insufficient authentication scopes`, `invalid credentials`, `login required`,
			`billing .*(disabled|enabled|free tier)`, `enable billing`, `access not configured`, `has not been used in project`,
			`api\)? is not enabled`, `prohibited by organization`),
		when(misconfig, `constraint \S+ violated`, `invalid value for field`, `was not found`, `reservations? .*not exist`,
			`no available resources in specified reservations`, `exceeded limit '`, `is not allowed`),
	}

	// broadCodes decide when the wording is not a known one.
	broadCodes = []form{
		when(overQuota, `QUOTA`),
		when(throttled, `^RESOURCEEXHAUSTED$`),
		when(denied, `PERMISSION`, `DENIED`, `FORBIDDEN`, `UNAUTH`, `^AUTHERROR$`, `BILLING`),
		when(transient, `^ABORTED$`, `^TIMEOUT$`),
		when(misconfig, `^(CODEGCE)?INVALID`, `NOTFOUND$`, `CONDITION(NOTMET|FAILED)$`, `^FAILEDPRECONDITION$`, `^BADREQUEST$`,
			`^LIMITEXCEEDED$`, `ALREADYEXISTS$`, `^RESOURCEINUSE`, `^(MISSING)?REQUIRED`, `TOOLARGE$`, `^OUTOFRANGE$`, `POLICYVIOLAT`),
	}

	// vagueVerdicts are for errors of which only the class could be made out.
	vagueVerdicts = map[refusal.Class]verdict{
		refusal.Throttle: throttled, refusal.Transient: transient, refusal.Permission: denied, refusal.Config: misconfig,
		refusal.Quota: overQuota, refusal.Capacity: {refusal.Capacity, thePoolsZone}, refusal.Unknown: unknown,
	}

	// aboutCredentials is a failure to obtain a token, from a key, the metadata
	// server, federation or impersonation. It may be the network's.
	aboutCredentials = regexp.MustCompile(`\b(oauth2(/google)?|auth|credentials|impersonate|externalaccount): |` +
		`\b(invalid_(grant|client|scope|target|rapt)|unauthorized_client)\b|default credentials|service-accounts/\S+/token|` +
		`refresherror|reauthentication|refreshing your current auth tokens|impersonated credentials`)

	// codeInText finds the code in an error that was pasted as one line.
	codeInText = regexp.MustCompile(`\b([A-Z]+(_[A-Z]+)+|[a-z]+([A-Z][a-z]+)+)\b`)
	quoted     = regexp.MustCompile(`'[^']*'`)
)

func classify(code, message string) verdict {
	codes := []string{code}
	// An HTTP status in the place of the code says less than a code in the text.
	if strings.Trim(code, "0123456789") == "" {
		codes = codeInText.FindAllString(quoted.ReplaceAllString(message, ""), -1)
	}
	for i, c := range codes {
		codes[i] = strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(c), "_", ""))
	}
	wording := strings.ToLower(strings.Join(strings.Fields(message), " "))

	v := cmp.Or(match(plainCodes, codes...), match(wordings, wording))
	if v == (verdict{}) && failure.Unanswered(wording) {
		v = transient // The names in its URL are no codes.
	}
	v = cmp.Or(v, match(broadCodes, codes...), vagueVerdicts[failure.Class(code, wording)])
	if aboutCredentials.MatchString(strings.ToLower(code) + " " + wording) {
		return vagueVerdicts[failure.OfCredentials(v.class)]
	}
	return v
}

func match(forms []form, texts ...string) verdict {
	for _, f := range forms {
		if slices.ContainsFunc(texts, f.pattern.MatchString) {
			return f.verdict
		}
	}
	return verdict{}
}

func explain(code, message string) refusal.Explanation {
	v := classify(code, message)
	if name, place := quotaIn(message); v == overQuota && name != "" {
		return refusal.Explanation{Class: v.class, Scope: strings.TrimSpace("all that draws on " + name + " " + place)}
	}
	return refusal.Explanation{Class: v.class, Scope: string(v.reach)}
}
