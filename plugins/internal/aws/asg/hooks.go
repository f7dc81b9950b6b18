package asg

import (
	"context"
	"slices"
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

// hooks finds whether the group has a launch lifecycle hook. Protection from
// scale-in starts only at InService, and an instance that waits in such a hook
// can join Nomad and take work before then. If it had landed after a withdrawal,
// it would be the one instance that AWS may terminate.
type hooks struct {
	known, atLaunch, denied bool
	readAt                  time.Time
	// refused is set once there has been a request to withdraw.
	refused bool
}

// follow is called while the group is short.
func (h *hooks) follow(ctx context.Context, client *autoscaling.Client, name string, refused bool) {
	h.refused = h.refused || refused
	if !h.known && !h.denied || time.Since(h.readAt) >= hookInterval {
		// After a failure the last answer stands.
		_ = h.read(ctx, client, name)
	}
}

func (h *hooks) read(ctx context.Context, client *autoscaling.Client, name string) error {
	reply, err := aws.Classified(client.DescribeLifecycleHooks(ctx, &autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: &name}, retryRead))
	h.readAt = time.Now()
	if err != nil {
		h.denied = h.denied || aws.Denial(err) != nil
		return err
	}
	h.known, h.denied = true, false
	h.atLaunch = slices.ContainsFunc(reply.LifecycleHooks, func(hook types.LifecycleHook) bool {
		return awssdk.ToString(hook.LifecycleTransition) == launchTransition
	})
	return nil
}

// whyNotLower says why a late launch would not be safe, or is empty.
func (h *hooks) whyNotLower() string {
	switch {
	case h.denied:
		return "the role lacks autoscaling:DescribeLifecycleHooks, which a withdrawal needs beside " + actionProtect
	case h.atLaunch:
		return "AWS does not protect an instance that waits in the group's launch lifecycle hook"
	case !h.known:
		return "the group's lifecycle hooks have not been read"
	}
	return ""
}

func (h *hooks) warning() string {
	if h.refused && (h.denied || h.atLaunch) {
		return parked + h.whyNotLower()
	}
	return ""
}
