package fleet

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/smithy-go/middleware"
	"golang.org/x/time/rate"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// The sizes of EC2's token buckets, and their refill rates per second.
const (
	readBurst, readRate     = 100, 20
	writeBurst, writeRate   = 50, 5
	launchBurst, launchRate = 1000, 2
)

const (
	// smallestBatch keeps a launch that has emptied the bucket from going on
	// with one call for each instance.
	smallestBatch = 20
	// longestPause is the longest that a call waits for its turn.
	longestPause = time.Second

	accountTimeout = 2 * time.Second
	accountRetry   = time.Minute
)

// region is what the pools of one account share in one region.
type region struct {
	name    string
	session *aws.Session
	ec2     *ec2.Client
	// launches mirrors EC2's bucket of instances.
	launches *rate.Limiter

	mu           sync.Mutex
	calls        map[string]*rate.Limiter
	accountID    string
	accountAsked time.Time
}

func newRegion(session *aws.Session, name string) *region {
	r := &region{
		name:     name,
		session:  session,
		launches: rate.NewLimiter(launchRate, launchBurst),
		calls:    map[string]*rate.Limiter{},
	}
	r.ec2 = ec2.NewFromConfig(session.Config(name), ec2.WithAPIOptions(r.paceCalls))
	return r
}

func retryRead(o *ec2.Options) { o.Retryer = aws.ReadRetryer }

// paceCalls keeps each action, retries included, within its own bucket of requests.
func (r *region) paceCalls(stack *middleware.Stack) error {
	action := stack.ID()
	return stack.Finalize.Insert(middleware.FinalizeMiddlewareFunc("PaceCalls",
		func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
			if err := r.awaitTurn(ctx, action); err != nil {
				return middleware.FinalizeOutput{}, middleware.Metadata{}, err
			}
			return next.HandleFinalize(ctx, in)
		}), "Retry", middleware.After)
}

func (r *region) awaitTurn(ctx context.Context, action string) error {
	turn := r.bucket(action).Reserve()
	delay := turn.Delay()
	if delay == 0 {
		return nil
	}
	if delay <= longestPause {
		select {
		case <-time.After(delay):
			return nil
		case <-ctx.Done():
		}
	}
	turn.Cancel()
	return refusal.List{{Class: refusal.Throttle, Message: "pacing " + action + " to EC2's request rate", RetryAfter: delay}}
}

func (r *region) bucket(action string) *rate.Limiter {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.calls[action] == nil {
		r.calls[action] = rate.NewLimiter(writeRate, writeBurst)
		if strings.HasPrefix(action, "Describe") {
			r.calls[action] = rate.NewLimiter(readRate, readBurst)
		}
	}
	return r.calls[action]
}

// budget gives the number of instances that EC2 is likely to launch now.
func (r *region) budget() int {
	if tokens := int(r.launches.Tokens()); tokens >= smallestBatch {
		return tokens
	}
	return 0
}

// spend may overdraw the bucket, as when two groups use the same budget.
func (r *region) spend(instances int) {
	r.launches.ReserveN(time.Now(), min(instances, launchBurst))
}

// throttled halves the budget. Other callers, and this one before a restart,
// draw on EC2's bucket unseen; without this the same large request would be
// refused until the bucket had refilled for all of it.
func (r *region) throttled() { r.spend(r.budget() / 2) }

// account gives the account, or "" while STS cannot be reached. Scaling goes
// on without it, but refusals then stay within their pools.
func (r *region) account(ctx context.Context) string {
	r.mu.Lock()
	id, asked := r.accountID, r.accountAsked
	r.mu.Unlock()
	if id != "" || time.Since(asked) < accountRetry {
		return id
	}

	ctx, cancel := context.WithTimeout(ctx, accountTimeout)
	defer cancel()
	id, err := r.session.Account(ctx, r.name)

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.accountAsked = time.Now(); err == nil {
		r.accountID = id
	}
	return r.accountID
}
