package asg

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

const (
	// settleTime is how long after a withdrawal a launch that AWS had already
	// begun may still appear.
	settleTime = 90 * time.Second
	// recheckInterval matters when a lifecycle hook keeps a launch open for hours.
	recheckInterval = 10 * time.Second
	// maxProtectedPerCall is AWS's limit.
	maxProtectedPerCall = 50

	actionProtect = "autoscaling:SetInstanceProtection"
	actionTag     = "autoscaling:CreateOrUpdateTags"

	codeInvalid = "ValidationError"
)

// Withdraw lowers desired capacity with every live instance protected. No read
// can rule out a launch that lands just before the write, and AWS would then
// terminate an instance of its own choice: the oldest, by default.
func (p *pool) Withdraw(ctx context.Context, removal provider.Removal) error {
	before, err := p.describe(ctx)
	if err != nil {
		return err
	}
	if max(removal.Size, before.min, before.capacity()) >= before.desired {
		return nil
	}
	if err := p.launchHooks.read(ctx); err != nil {
		return err
	}
	if reason := cmp.Or(p.launchHooks.whyNotLower(), p.protection.whyNotLower(before)); reason != "" {
		return notLowered(reason)
	}
	if err := p.protectAll(ctx, before); err != nil {
		return err
	}

	// Protecting a large group takes many calls.
	now, err := p.describe(ctx)
	if err != nil {
		return err
	}
	if now.desired != before.desired {
		return notLowered("someone else changed it")
	}
	protected := map[string]bool{}
	for _, in := range before.live {
		protected[in.id] = true
	}
	for _, in := range now.live {
		if !protected[in.id] {
			return notLowered(in.id + " has just arrived")
		}
	}
	defer func() { p.protection.changedAt = time.Now() }()
	return p.setDesired(ctx, max(removal.Size, now.min, now.capacity()))
}

func notLowered(reason string) refusal.List {
	return refusal.List{{Class: refusal.Transient, Message: "desired capacity was not lowered: " + reason}}
}

// protectAll also has the group protect what it launches from now on. A late
// launch is then safe once it is in service, even if we are not there to see it
// land. AWS may end it before that, but with no launch hook it has only just
// started, and holds no work.
func (p *pool) protectAll(ctx context.Context, g group) error {
	if !p.protection.held {
		if err := p.probeProtection(ctx); err != nil {
			return p.protection.withdraw.note(actionProtect, err)
		}
	}
	r := p.protection.toRecord(g)
	if err := p.writeTags(ctx, r.tags()); err != nil {
		return p.protection.withdraw.note(actionTag, err)
	}
	p.protection.hold(r)
	if r.all {
		if err := p.protectNew(ctx, true); err != nil {
			return err
		}
	}
	// Ours are protected again in case the reading predates their release.
	var ours []string
	for _, in := range g.live {
		if p.protection.isOurs(in.id) {
			ours = append(ours, in.id)
		}
	}
	return p.protection.withdraw.note(actionProtect, p.setProtection(ctx, ours, true))
}

// probeProtection learns whether the role may change protection, by naming an
// instance that does not exist. The stock role could set tags and protect new
// instances, and then never undo either.
func (p *pool) probeProtection(ctx context.Context) error {
	err := p.setProtection(ctx, []string{aws.NoInstance}, false)
	if err != nil && aws.Refusals(err)[0].Code == codeInvalid {
		return nil
	}
	return err
}

func (p *pool) protectNew(ctx context.Context, protected bool) error {
	_, err := aws.Classified(p.client.UpdateAutoScalingGroup(ctx,
		&autoscaling.UpdateAutoScalingGroupInput{AutoScalingGroupName: &p.name, NewInstancesProtectedFromScaleIn: &protected}))
	return err
}

// note records how an action went, and passes its error on.
func (d *denial) note(action string, err error) error {
	switch refused := aws.Refusals(err); {
	case err == nil:
		*d = denial{}
	case refused.Has(refusal.Permission):
		*d = denial{action: action, at: time.Now()}
	}
	return err
}

func (p *pool) setProtection(ctx context.Context, ids []string, protected bool) error {
	for batch := range slices.Chunk(ids, maxProtectedPerCall) {
		_, err := p.client.SetInstanceProtection(ctx,
			&autoscaling.SetInstanceProtectionInput{AutoScalingGroupName: &p.name, InstanceIds: batch, ProtectedFromScaleIn: &protected})
		if refused := aws.Refusals(err); err != nil {
			// An instance has left service since we read the group.
			if refused[0].Code == codeInvalid {
				refused[0].Class = refusal.Transient
			}
			return refused
		}
	}
	return nil
}

func (p *pool) tags(values map[string]string) []types.Tag {
	var tags []types.Tag
	for _, key := range slices.Sorted(maps.Keys(values)) {
		tags = append(tags, types.Tag{
			ResourceId: &p.name, ResourceType: new("auto-scaling-group"),
			Key: &key, Value: new(values[key]), PropagateAtLaunch: new(false),
		})
	}
	return tags
}

func (p *pool) writeTags(ctx context.Context, values map[string]string) error {
	_, err := aws.Classified(p.client.CreateOrUpdateTags(ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: p.tags(values)}))
	return err
}

// mustRaiseDesired reports whether AWS would terminate a late launch if it could.
// The excess during an instance refresh is AWS's own, and not ours to keep.
func (p *pool) mustRaiseDesired(g group) bool {
	return g.wouldTerminate() && g.desiredForAll() > g.desired && p.refresh.active == ""
}

// Tidy keeps a late launch alive until it can be drained, and lifts our
// protection once no other can land.
func (p *pool) Tidy(ctx context.Context) error {
	settled := func() bool { return time.Since(p.protection.changedAt) >= settleTime }
	due := settled() && !time.Now().Before(p.protection.recheckAt)
	if !p.protection.held || !p.mustRaiseDesired(p.last) && !due {
		return nil
	}
	p.protection.recheckAt = time.Now().Add(recheckInterval)
	// Activities are read first: a launch that ends between the two reads then
	// shows in one of them.
	launching := true
	if !p.mustRaiseDesired(p.last) {
		read, err := readActivities(ctx, p.client, p.name, finished)
		if err != nil {
			return p.protection.release.note("autoscaling:DescribeScalingActivities", err)
		}
		launching = slices.ContainsFunc(read, func(a types.Activity) bool { return isLaunch(a) && !finished(a) })
	}
	g, err := p.describe(ctx)
	switch {
	case err != nil:
		return err
	case p.mustRaiseDesired(g):
		p.raisedTo = g.desiredForAll()
		return p.setDesired(ctx, p.raisedTo)
	case !settled():
		return nil
	case (launching || g.wouldTerminate()) && p.refresh.active == "":
		// A refresh always has both, and would wait on our protection for good.
		return nil
	}
	return p.release(ctx, g)
}

func (p *pool) release(ctx context.Context, g group) error {
	if p.protection.all && g.protectsNew() {
		// Only the next reading is sure to list all that this has protected.
		return p.protectNew(ctx, false)
	}
	var ids []string
	for _, listed := range g.Instances {
		in := instance{id: awssdk.ToString(listed.InstanceId), state: listed.LifecycleState}
		if !p.protection.isOurs(in.id) || !awssdk.ToBool(listed.ProtectedFromScaleIn) {
			continue
		}
		switch in.stage() {
		case "InService", "Standby", "EnteringStandby":
			ids = append(ids, in.id)
		case "Terminating", "Terminated", "Detaching", "Detached", "Warmed":
		default:
			// AWS takes no change in this state, and the instance will be back.
			return nil
		}
	}
	if err := p.setProtection(ctx, ids, false); err != nil {
		return p.protection.release.note(actionProtect, err)
	}
	if err := p.protection.release.note(actionTag, p.eraseRecord(ctx, g)); err != nil {
		return fmt.Errorf("cannot erase the record of a withdrawal: %w", err)
	}
	p.protection.held = false
	return nil
}

func (p *pool) eraseRecord(ctx context.Context, g group) error {
	blank := map[string]string{}
	for _, tag := range g.Tags {
		if key := awssdk.ToString(tag.Key); isRecordTag(key) {
			blank[key] = ""
		}
	}
	if len(blank) == 0 || p.protection.foreign {
		return nil
	}
	tags := p.tags(blank)
	for i := range tags {
		// With a value, AWS deletes only a tag that has it.
		tags[i].Value = nil
	}
	_, err := aws.Classified(p.client.DeleteTags(ctx, &autoscaling.DeleteTagsInput{Tags: tags}))
	if aws.Refusals(err).Has(refusal.Permission) {
		// An empty record reads as none.
		return p.writeTags(ctx, blank)
	}
	return err
}
