// Package failure classes an error by what the errors of every cloud have in
// common: the HTTP status, a network that failed, and plain English. The
// clouds' own tables turn to it when they do not know an error.
package failure

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

func anyOf(forms ...string) *regexp.Regexp {
	return regexp.MustCompile(strings.Join(forms, "|"))
}

var (
	noAnswer = anyOf(
		`dial (tcp|udp)`, `connection (refused|reset|timed out|closed|aborted|was closed)`, `no such host`,
		`i/o timeout`, `handshake timeout`, `client\.timeout`, `(read|connect) timeout`, `deadline exceeded`,
		`context canceled`, `broken pipe`, `(: |unexpected )eof\b`, `no route to host`, `network is unreachable`,
		`(request send|send request) failed`, `could not connect to the endpoint`, `unable to execute http request`,
		`http2: `, `stream error`, `\btls: `, `\bx509: `, `proxyconnect`, `name resolution`, `socket hang up`,
		`\be(connreset|connrefused|timedout|notfound)\b`, `deserialization failed`,
	)

	// A number is a status only beside a word that says so: limits and sizes are numbers too.
	statusInText = anyOf(
		`(?:status(?: ?code)?|http(?:/[\d.]+| ?error)?|error|code|response|fetch token)\W{1,4}([45]\d\d)\b`,
		`\b([45]\d\d):? (?:bad|unauthorized|forbidden|not found|request timeout|too many|internal|service|gateway)`,
	)

	// A quoted word is a name that an operator chose, and may be anything.
	quotedName = regexp.MustCompile(`'[^'\s]*'`)

	// wordings are tried in order, from the most telling to the least.
	wordings = []struct {
		class refusal.Class
		forms *regexp.Regexp
	}{
		{refusal.Throttle, anyOf(`\bthrottl(ed|ing)\b`, `rate limit`, `rate exceeded`, `too many requests`, `slow down`)},
		{refusal.Permission, anyOf(
			`\b(un|not )auth(orized|enticated)\b`, `\bforbidden\b`, `\bdenied\b`, `\bprohibited\b`, `\bpermissions?\b`,
			`(not|n't) have access`, `not permitted`, `authentication fail`,
			`(account|project) .*\b(suspended|blocked|disabled|closed)\b`,
			`(token|credentials?) .*\b(expired|revoked)\b`,
		)},
		{refusal.Quota, anyOf(
			`(exceed(s|ed)?|reached) (your|the) .*(quota|limit)`, `(quota|limit) (\w+ ){0,2}(exceeded|reached)`,
			`(insufficient|not enough|out of) (\w+ )?quota`,
		)},
		{refusal.Capacity, anyOf(
			`(insufficient|(not|n't) (have )?enough|no|out of|lack of) (\w+ ){0,2}(capacity|resources)\b`, `out of stock`,
			`capacity (is )?(not |un)available`,
		)},
		{refusal.Transient, anyOf(
			`internal (server )?(error|failure)`, `(service|server|backend) (is )?(\w+ )?unavailable`, `bad gateway`,
			`temporar(y|ily)`, `timed out`, `time ?out while`, `deadline expired`, `\bin progress\b`, `not (yet )?ready`, `try again later`,
		)},
		{refusal.Config, anyOf(
			`\b(invalid|malformed|unsupported|incompatible|deprecated|obsolete|missing)\b`,
			`(not|n't|no longer) (be )?(currently )?(support|exist|match|valid|found|allow|compatible|eligible|specified)`,
			`(cannot|can't|could not|couldn't|unable to) (find|specify|use)\b`, `(cannot|can't|may not) be (used|set|\w+er than)`,
			`\b(can|may) only\b`, `\bonly (be )?(support|allow|valid|available)`, `\bmust\b`, `\b(is|are) required\b`, `\brequires\b`,
			`already (exists|in use|being used)`, `\btoo (large|long|small|many)\b`,
		)},
	}
)

// Unanswered reports whether the text is that of a call which got no reply.
func Unanswered(message string) bool { return noAnswer.MatchString(strings.ToLower(message)) }

// ClassOfStatus gives refusal.Unknown for a status that says too little.
func ClassOfStatus(status int) refusal.Class {
	switch status {
	case http.StatusTooManyRequests:
		return refusal.Throttle
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired:
		return refusal.Permission
	case http.StatusRequestTimeout:
		return refusal.Transient
	case http.StatusBadRequest, http.StatusNotFound:
		return refusal.Config
	}
	if status >= http.StatusInternalServerError && status < 600 {
		return refusal.Transient
	}
	return refusal.Unknown
}

// Class is the last resort before refusal.Unknown. The code may be an HTTP status.
func Class(code, message string) refusal.Class {
	if Unanswered(message) {
		return refusal.Transient
	}
	message = quotedName.ReplaceAllString(strings.ToLower(message), "''")
	byStatus := ClassOfStatus(status(code, message))
	// Quotas and stock-outs come as 400 and 403 too, so there the words go first.
	if byStatus == refusal.Transient || byStatus == refusal.Throttle {
		return byStatus
	}
	for _, w := range wordings {
		vaguer := byStatus == refusal.Permission && (w.class == refusal.Transient || w.class == refusal.Config)
		if !vaguer && w.forms.MatchString(message) {
			return w.class
		}
	}
	return byStatus
}

// OfCredentials classes a failure to obtain credentials. Unless their source
// is down or busy it waits for an operator, whatever it is called.
func OfCredentials(class refusal.Class) refusal.Class {
	if class == refusal.Transient || class == refusal.Throttle {
		return class
	}
	return refusal.Permission
}

// status gives the last status in the text, which is that of the innermost cause, or 0.
func status(code, message string) int {
	if all := statusInText.FindAllStringSubmatch(message, -1); all != nil {
		code = strings.Join(all[len(all)-1][1:], "")
	}
	number, _ := strconv.Atoi(code) // Most codes are words.
	return number
}
