package gce

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

type form struct {
	pattern *regexp.Regexp
	verdict verdict
}

func when(pattern string, v verdict) form { return form{regexp.MustCompile(pattern), v} }

// Codes come as UPPER_SNAKE from instances and as lowerCamel from calls, and
// are matched in upper case without underscores.
var (
	// plainCodes settle the matter, whatever the wording.
	plainCodes = []form{
		when(`RATE(LIMIT)?EXCEEDED|^CONCURRENTOPERATIONS|^TOOMANYREQUESTS`, throttled),
		when(`^REGIONRESOURCEPOOLEXHAUSTED`, verdict{refusal.Capacity, theRegionsType}),
		when(`RESOURCEPOOLEXHAUSTED|STOCKOUT|INSUFFICIENTCAPACITY|CAPACITYINSUFFICIENT`, stockOut),
		when(`^IPSPACEEXHAUSTED`, subnetFull),
		when(`^(INTERNAL|BACKEND)(ERROR)?$|^(SERVICE)?UNAVAILABLE$|^RESOURCENOTREADY$|^DEADLINEEXCEEDED$`, transient),
		when(`^VMMINCOUNTNOTREACHED$|^NOTCRITICALERROR$`, verdict{refusal.Noise, nowhere}),
	}

	// wordings tell apart what shares a code. Rate limits come first, because
	// they too say "quota exceeded".
	wordings = []form{
		when(`rate limit|rate exceeded|too frequent|concurrent operations|quota exceeded for quota (metric|group)|too many requests`, throttled),
		when(`quota '?[a-z0-9_]+'? exceeded|exceeded limit '[a-z_]*quota`, overQuota),
		when(`does not have enough resources|is currently unavailable in the \S+ zone|state:\s*stockout|not enough resources available`, stockOut),
		when(`ip space of .* is exhausted|insufficient free ip addresses`, subnetFull),
		when(`reservation .*does not have available resources|reservations .*fully consumed`, reserved),
		when(`reservation .*ready state|resource .* is not ready|internal error|backend error|service is currently unavailable`, transient),
		when(`required '[^']+' permission|does not have (permission|access)|permission .*denied|invalid authentication|billing .*(disabled|enabled)`, denied),
		when(`constraint \S+ violated|invalid value for field|was not found|reservations? .*not exist|no available resources in specified reservations|exceeded limit '|is not allowed`, misconfig),
	}

	// broadCodes decide when the wording is not a known one.
	broadCodes = []form{
		when(`QUOTA`, overQuota),
		when(`PERMISSION|ACCESSDENIED|FORBIDDEN|UNAUTH|^AUTHERROR$|ACCESSNOTCONFIGURED|BILLING`, denied),
		when(`^INVALID|NOTFOUND$|CONDITION(NOTMET|FAILED)$|^BADREQUEST$|^LIMITEXCEEDED$|ALREADYEXISTS$|^RESOURCEINUSE|^REQUIRED`, misconfig),
	}

	// codeInText finds the code in an error that was pasted as one line.
	codeInText = regexp.MustCompile(`\b([A-Z]+(_[A-Z]+)+|[a-z]+([A-Z][a-z]+)+)\b`)
	quoted     = regexp.MustCompile(`'[^']*'`)
)

func classify(code, message string) verdict {
	codes := []string{code}
	if code == "" {
		codes = codeInText.FindAllString(quoted.ReplaceAllString(message, ""), -1)
	}
	for i, c := range codes {
		codes[i] = strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(c), "_", ""))
	}
	wording := strings.ToLower(strings.Join(strings.Fields(message), " "))
	return cmp.Or(match(plainCodes, codes...), match(wordings, wording), match(broadCodes, codes...), unknown)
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
