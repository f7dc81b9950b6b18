package mig

import (
	"context"
	"errors"
	"sync/atomic"

	"cloud.google.com/go/auth"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/failure"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/gce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// tokens stands before the library's cached source of access tokens.
type tokens struct {
	source auth.TokenProvider
	last   atomic.Pointer[auth.Token]
}

// Token classifies a failure, which would otherwise pass for a dropped connection.
func (t *tokens) Token(ctx context.Context) (*auth.Token, error) {
	token, err := t.source.Token(ctx)
	if err == nil {
		t.last.Store(token)
		return token, nil
	}
	// Of a refused federation or impersonation the library gives only text.
	class := gce.Refuse("", err.Error(), refusal.Offering{}).Class
	if reply, ok := errors.AsType[*auth.Error](err); ok && reply.Response != nil {
		class = failure.OfCredentials(classOfStatus(reply.Response.StatusCode))
	}
	if class != refusal.Permission && class != refusal.Throttle {
		return nil, err
	}
	return nil, refusal.List{{Class: class, Code: "TokenRefused", Message: err.Error()}}
}

// renew makes sure that the next call need not wait for a token, and reports
// whether that took a call of its own.
func (t *tokens) renew(ctx context.Context) (fetched bool, err error) {
	before := t.last.Load()
	token, err := t.Token(ctx)
	return token != before, err
}
