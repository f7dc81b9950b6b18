package aws

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

var deniedAction = regexp.MustCompile(`not authorized to perform: ([\w-]+:\w+)`)

// Tried judges the answer to a call that was made only to see whether IAM allows
// it. consequence says what happens without the action.
func Tried(action, consequence string, err error) []provider.Finding {
	if err == nil || passedIAM(err) {
		return nil
	}
	if !DeniedByIAM(err) {
		return Unchecked("the permission "+action, err)
	}
	// One call may need several actions, as a launch needs iam:PassRole.
	message, _, _ := strings.Cut(Refusals(err)[0].Message, " Encoded authorization failure message")
	if named := deniedAction.FindStringSubmatch(message); named != nil {
		action = named[1]
	}
	return []provider.Finding{{Fatal: true, Message: fmt.Sprintf("the role lacks %s, so %s. AWS says: %s", action, consequence, message)}}
}

// DeniedByIAM is narrower than Denial, which takes in bad credentials and blocked accounts.
func DeniedByIAM(err error) bool {
	if err == nil {
		return false
	}
	code := Refusals(err)[0].Code
	return strings.HasSuffix(code, "UnauthorizedOperation") || strings.HasPrefix(code, "AccessDenied")
}

// passedIAM knows the errors that AWS gives only to a caller whom it has let in. Any
// other complaint about the request may have come before IAM was asked.
func passedIAM(err error) bool {
	r := Refusals(err)[0]
	message := strings.ToLower(r.Message)
	return r.Code == "DryRunOperation" || r.Code == "ValidationError" && (strings.Contains(message, "instance id not found") ||
		strings.Contains(message, "not part of auto scaling group") || strings.Contains(message, "no active lifecycle action"))
}
