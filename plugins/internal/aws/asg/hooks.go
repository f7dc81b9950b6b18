package asg

import (
	"context"
	"slices"
	"sync"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
)

const (
	launchTransition = "autoscaling:EC2_INSTANCE_LAUNCHING"
	// hookInterval is how long a reading of the hooks serves. Withdraw makes its own.
	hookInterval = 5 * time.Minute
)

// hooks is what is known of the group's lifecycle hooks. The pool and its postponer
// share it from two goroutines, and each decides when it needs a new reading.
type hooks struct {
	client *autoscaling.Client
	group  string

	mu   sync.Mutex
	last hookReading
}

// hookReading is the last answer, which stands after a failure.
type hookReading struct {
	known, denied bool
	all           []types.LifecycleHook
	askedAt       time.Time
}

func (h *hooks) read(ctx context.Context) error {
	askedAt := time.Now()
	reply, err := aws.Classified(h.client.DescribeLifecycleHooks(ctx, &autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: &h.group}, retryRead))
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case askedAt.Before(h.last.askedAt):
		// A slow reply must not hide a launch hook that a later one has shown.
	case err != nil:
		h.last.denied = h.last.denied || aws.Denial(err) != nil
	default:
		h.last = hookReading{known: true, all: reply.LifecycleHooks, askedAt: askedAt}
	}
	return err
}

func (h *hooks) reading() hookReading {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.last
}

// named gives the zero value if the group has no such hook.
func (r hookReading) named(name string) types.LifecycleHook {
	for _, hook := range r.all {
		if awssdk.ToString(hook.LifecycleHookName) == name {
			return hook
		}
	}
	return types.LifecycleHook{}
}

func (r hookReading) atLaunch() bool {
	return slices.ContainsFunc(r.all, func(hook types.LifecycleHook) bool {
		return awssdk.ToString(hook.LifecycleTransition) == launchTransition
	})
}

// launchHooks finds whether the group has a launch lifecycle hook. Protection from
// scale-in starts only at InService, and an instance that waits in such a hook
// can join Nomad and take work before then. If it had landed after a withdrawal,
// it would be the one instance that AWS may terminate.
type launchHooks struct {
	hooks  *hooks
	readAt time.Time
	// refused is set once there has been a request to withdraw.
	refused bool
}

// follow is called while the group is short.
func (l *launchHooks) follow(ctx context.Context, refused bool) {
	l.refused = l.refused || refused
	if r := l.hooks.reading(); !r.known && !r.denied || time.Since(l.readAt) >= hookInterval {
		_ = l.read(ctx) // The last answer stands.
	}
}

func (l *launchHooks) read(ctx context.Context) error {
	err := l.hooks.read(ctx)
	l.readAt = time.Now()
	return err
}

// ruledOut reports whether the group is known to have none.
func (l *launchHooks) ruledOut() bool {
	r := l.hooks.reading()
	return r.known && !r.atLaunch()
}

// whyNotLower says why a late launch would not be safe, or is empty.
func (l *launchHooks) whyNotLower() string {
	switch r := l.hooks.reading(); {
	case r.denied:
		return "the role lacks autoscaling:DescribeLifecycleHooks, which a withdrawal needs beside " + actionProtect
	case r.atLaunch():
		return "AWS does not protect an instance that waits in the group's launch lifecycle hook"
	case !r.known:
		return "the group's lifecycle hooks have not been read"
	}
	return ""
}

func (l *launchHooks) warning() string {
	if r := l.hooks.reading(); l.refused && (r.denied || r.atLaunch()) {
		return parked + l.whyNotLower()
	}
	return ""
}
