package aws

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

func TestTheSDKsErrorsAreClassedAsExplainClassesThem(t *testing.T) {
	reply := func(status int, code, message string) error {
		return &smithyhttp.ResponseError{
			Response: &smithyhttp.Response{Response: &http.Response{StatusCode: status}},
			Err:      &smithy.GenericAPIError{Code: code, Message: message},
		}
	}
	signIn := func(err error) error { return fmt.Errorf("failed to refresh cached credentials, %w", err) }
	for _, test := range []struct {
		err  error
		want refusal.Class
	}{
		{reply(http.StatusBadRequest, "New", "new words"), refusal.Config},
		{reply(http.StatusBadGateway, "New", "The upstream reply was invalid."), refusal.Transient},
		{reply(http.StatusBadRequest, "IdempotentCallInProgress", ""), refusal.Transient},
		{signIn(reply(http.StatusBadRequest, "IDPRejectedClaim", "")), refusal.Permission},
		{signIn(&fs.PathError{Op: "open", Path: "token", Err: syscall.ENOENT}), refusal.Permission},
		{signIn(errors.New("request send failed, dial tcp: connection refused")), refusal.Transient},
		{fmt.Errorf("failed to get rate limit token, %w", ratelimit.QuotaExceededError{Requested: 5}), refusal.Throttle},
		{errors.New("an invalid reply, cut short"), refusal.Transient},
	} {
		assert.Equal(t, test.want, Refusals(test.err)[0].Class, test.err.Error())
	}
}
