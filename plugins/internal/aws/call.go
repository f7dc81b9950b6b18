package aws

import (
	"errors"
	"fmt"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/catalog"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

const readRetryDelay = 100 * time.Millisecond

// ReadRetryer is for calls that change nothing. It tries twice, so that one
// idle connection which AWS has closed does not cost an evaluation. Throttling
// is left to the caller, whose back-off covers all of a group's calls.
var ReadRetryer = retry.NewStandard(func(o *retry.StandardOptions) {
	o.MaxAttempts = 2
	o.RateLimiter = ratelimit.None
	o.Backoff = retry.BackoffDelayerFunc(func(int, error) (time.Duration, error) { return readRetryDelay, nil })
	o.Retryables = []retry.IsErrorRetryable{retry.IsErrorRetryableFunc(func(err error) awssdk.Ternary {
		return awssdk.BoolTernary(Refusals(err).Has(refusal.Transient))
	})}
})

// Classified passes on the results of an SDK call, with its error as refusals.
func Classified[Out any](output Out, err error) (Out, error) {
	if err != nil {
		return output, Refusals(err)
	}
	return output, nil
}

// Refusals classifies an error from the SDK. It gives nil only for nil.
func Refusals(err error, candidates ...refusal.Offering) refusal.List {
	if err == nil {
		return nil
	}
	if list, ok := errors.AsType[refusal.List](err); ok {
		return list
	}
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		// The SDK's text quotes the program's output, keys and all.
		return refusal.List{{Class: refusal.Permission, Message: "the profile's credential_process gave no usable credentials"}}
	}
	answer, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return refusal.List{{Class: unansweredClass(err), Message: err.Error()}}
	}
	r := catalog.Refuse(answer.ErrorCode(), answer.ErrorMessage(), candidates...)
	if reply, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		r.Class = catalog.ClassOfReply(r, reply.HTTPStatusCode())
	}
	return refusal.List{r}
}

// unansweredClass tells missing credentials, which wait for an operator, from
// a network that failed. The SDK has no error type for the former.
func unansweredClass(err error) refusal.Class {
	if class := catalog.Refuse("", err.Error()).Class; class == refusal.Permission || class == refusal.Throttle {
		return class
	}
	return refusal.Transient
}

// Misconfigured is a refusal of our own, for a pool that cannot work as it is.
func Misconfigured(format string, args ...any) refusal.List {
	return refusal.List{{Class: refusal.Config, Message: fmt.Sprintf(format, args...)}}
}

// NoSuchPool is the error of a read to which AWS has said that the pool does not exist.
func NoSuchPool(format string, args ...any) refusal.List {
	refused := Misconfigured(format, args...)
	refused[0].NoSuchPool = true
	return refused
}

// NoInstance is well formed and names no instance. A call on it changes nothing,
// and shows whether such calls are allowed and answered.
const NoInstance = "i-00000000000000000"

// Denial gives the error if it is for want of permission, and otherwise nil.
func Denial(err error) error {
	if refused := Refusals(err); refused.Has(refusal.Permission) {
		return refused
	}
	return nil
}
