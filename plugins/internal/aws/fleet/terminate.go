package fleet

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// terminator terminates a pool's instances, and knows which of them are too
// new for "not found" to mean gone.
type terminator struct {
	region *region
	// lastLaunch starts as the present, since a process before this one may
	// have launched a moment ago.
	lastLaunch time.Time
	lastListed map[string]time.Time
}

func newTerminator(r *region) *terminator {
	return &terminator{region: r, lastLaunch: time.Now(), lastListed: map[string]time.Time{}}
}

func (t *terminator) noteLaunch() { t.lastLaunch = time.Now() }

func (t *terminator) noteListed(instances []types.Instance) {
	now := time.Now()
	for _, instance := range instances {
		t.lastListed[*instance.InstanceId] = now
	}
	for id, at := range t.lastListed {
		if now.Sub(at) > listingLag {
			delete(t.lastListed, id)
		}
	}
}

func (t *terminator) mayBeNew(id string) bool {
	_, listed := t.lastListed[id]
	return !listed && time.Since(t.lastLaunch) < listingLag
}

func (t *terminator) terminate(ctx context.Context, removal provider.Removal) error {
	// Only the first call follows the caller's own read of Nomad.
	first := true
	confirm := func(members []provider.Member) ([]provider.Member, error) {
		if first {
			first = false
			return members, nil
		}
		return removal.Confirm(ctx, members)
	}
	var refused refusal.List
	for batch := range slices.Chunk(removal.Members, maxInstanceIDs) {
		refused = append(refused, t.terminateBatch(ctx, batch, confirm)...)
	}
	return asError(refused)
}

// terminateBatch halves a refused batch until the fault is alone, because one
// unknown or protected instance fails a whole call.
func (t *terminator) terminateBatch(ctx context.Context, batch []provider.Member, confirm func([]provider.Member) ([]provider.Member, error)) refusal.List {
	batch, err := confirm(slices.Clone(batch))
	if err != nil || len(batch) == 0 {
		return aws.Refusals(err)
	}
	ids := make([]string, len(batch))
	for i, m := range batch {
		ids[i] = m.ID
	}
	_, err = t.region.ec2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: ids})
	refused := aws.Refusals(err)
	switch half := len(batch) / 2; {
	case err == nil, refused.Has(refusal.Throttle), refused.Has(refusal.Transient):
		return refused
	case half > 0:
		return append(t.terminateBatch(ctx, batch[:half], confirm), t.terminateBatch(ctx, batch[half:], confirm)...)
	case t.unknownToEC2(ctx, ids[0], refused[0].Code):
		if !t.mayBeNew(ids[0]) {
			return nil
		}
		refused[0].Class = refusal.Transient
	}
	refused[0].Message = ids[0] + ": " + refused[0].Message
	return refused
}

// unknownToEC2 looks behind a denial: an instance that EC2 does not know has no
// tags, so a role that may end only tagged instances is denied it.
func (t *terminator) unknownToEC2(ctx context.Context, id, code string) bool {
	if !strings.HasSuffix(code, "UnauthorizedOperation") {
		return strings.HasSuffix(code, codeNoInstance)
	}
	found, err := t.region.instances(ctx, filter("instance-id", id))
	return err == nil && len(found) == 0
}
