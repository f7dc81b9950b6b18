package asg

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

const (
	terminateTransition = "autoscaling:EC2_INSTANCE_TERMINATING"
	// shortestTimeout is the least HeartbeatTimeout that AWS allows, and so is
	// safe when the hook's own is unknown.
	shortestTimeout = 30 * time.Second
	// beatsPerTimeout leaves time to repeat a heartbeat that fails.
	beatsPerTimeout = 3
	// timeoutInterval is how often the hook is read while instances wait in it.
	timeoutInterval = time.Minute
	timeoutDeadline = 2 * time.Second
)

// postponer works the group's termination hook. It shares nothing with the pool
// but the client and the hooks, and holds no lock during a call.
type postponer struct {
	client      *autoscaling.Client
	hooks       *hooks
	group, hook string

	mu         sync.Mutex
	hookReadAt time.Time
	beatAt     map[string]time.Time
	// released have been let go, though another hook may keep them waiting.
	released map[string]bool
}

func newPostponer(client *autoscaling.Client, hooks *hooks, group, hook string) *postponer {
	return &postponer{client: client, hooks: hooks, group: group, hook: hook, beatAt: map[string]time.Time{}, released: map[string]bool{}}
}

// holds takes all the instances that wait in some hook, and gives those that may
// wait in ours.
func (p *postponer) holds(waiting map[string]bool) map[string]bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.beatAt, func(id string, _ time.Time) bool { return !waiting[id] })
	maps.DeleteFunc(p.released, func(id string, _ bool) bool { return !waiting[id] })
	held := maps.Clone(waiting)
	maps.DeleteFunc(held, func(id string, _ bool) bool { return p.released[id] })
	return held
}

func (p *postponer) Postpone(ctx context.Context, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	p.followHook(ctx, timeoutInterval)
	var refused refusal.List
	for _, id := range p.due(ids) {
		sent := time.Now()
		_, err := p.client.RecordLifecycleActionHeartbeat(ctx,
			&autoscaling.RecordLifecycleActionHeartbeatInput{AutoScalingGroupName: &p.group, LifecycleHookName: &p.hook, InstanceId: &id}, retryRead)
		if err == nil || noAction(err) {
			p.mu.Lock()
			p.beatAt[id] = sent
			p.mu.Unlock()
		} else if refused = append(refused, aws.Refusals(err)...); failsForAll(refused) {
			break
		}
	}
	return asError(refused)
}

// due puts the longest wait first, so that throttling starves no instance. One
// that is new to us is due at once: it may have waited since before a restart.
func (p *postponer) due(ids []string) []string {
	timeout := time.Duration(awssdk.ToInt32(p.hooks.reading().named(p.hook).HeartbeatTimeout)) * time.Second
	p.mu.Lock()
	defer p.mu.Unlock()
	interval := max(timeout, shortestTimeout) / beatsPerTimeout
	due := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return p.released[id] || time.Since(p.beatAt[id]) < interval })
	slices.SortStableFunc(due, func(a, b string) int { return p.beatAt[a].Compare(p.beatAt[b]) })
	return due
}

// warnings names a hook that is not there. AWS would answer each heartbeat as if
// the instance no longer waited, while the real hook timed out under its work.
func (p *postponer) warnings(ctx context.Context) []string {
	p.followHook(ctx, hookInterval)
	if mistake := p.mistake(); mistake != "" {
		return []string{mistake}
	}
	return nil
}

func (p *postponer) followHook(ctx context.Context, interval time.Duration) {
	p.mu.Lock()
	fresh := time.Since(p.hookReadAt) < interval
	p.mu.Unlock()
	if fresh {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeoutDeadline)
	defer cancel()
	_ = p.hooks.read(ctx) // The last answer stands.

	p.mu.Lock()
	defer p.mu.Unlock()
	p.hookReadAt = time.Now()
}

func (p *postponer) LetGo(ctx context.Context, removal provider.Removal) error {
	var refused refusal.List
	for _, m := range removal.Members {
		confirmed, err := removal.Confirm(ctx, []provider.Member{m})
		if err != nil {
			return append(refused, aws.Refusals(err)...)
		}
		if len(confirmed) == 0 {
			continue
		}
		// ABANDON would skip the group's other hooks.
		_, err = p.client.CompleteLifecycleAction(ctx, &autoscaling.CompleteLifecycleActionInput{
			AutoScalingGroupName: &p.group, LifecycleHookName: &p.hook, InstanceId: &m.ID, LifecycleActionResult: new("CONTINUE"),
		})
		if err == nil || noAction(err) {
			p.mu.Lock()
			p.released[m.ID] = true
			p.mu.Unlock()
		} else if refused = append(refused, aws.Refusals(err)...); failsForAll(refused) {
			break
		}
	}
	return asError(refused)
}

func (p *postponer) mistake() string {
	reading := p.hooks.reading()
	switch hook := reading.named(p.hook); {
	case !reading.known:
		return ""
	case hook.LifecycleHookName == nil:
		return fmt.Sprintf("lifecycle_hook: the group has no hook %q", p.hook)
	case awssdk.ToString(hook.LifecycleTransition) != terminateTransition:
		return fmt.Sprintf("lifecycle_hook: %q is not a termination hook", p.hook)
	default:
		return ""
	}
}

func (p *postponer) check(ctx context.Context) []provider.Finding {
	if err := p.hooks.read(ctx); err != nil {
		return aws.Unchecked("lifecycle_hook", err)
	}
	if mistake := p.mistake(); mistake != "" {
		return []provider.Finding{{Fatal: true, Message: mistake}}
	}
	return nil
}

func noAction(err error) bool {
	return strings.Contains(strings.ToLower(aws.Refusals(err)[0].Message), "no active lifecycle action")
}

func failsForAll(refused refusal.List) bool {
	return refused.Has(refusal.Throttle) || refused.Has(refusal.Transient) || refused.Has(refusal.Permission)
}

// asError keeps an empty list from becoming an error that is not nil.
func asError(refused refusal.List) error {
	if len(refused) == 0 {
		return nil
	}
	return refused
}
