package fleet

import (
	"context"
	"slices"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/catalog"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

const (
	pageSize = 1000
	// EC2's limits on one call.
	maxFilterValues = 200
	maxTerminations = 1000
	// listingLag is how long EC2 may deny knowing an instance that it launched.
	listingLag = 5 * time.Minute
)

func filter(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}

// instances searches by filter even for known IDs, since one unknown ID among
// InstanceIds fails the whole call.
func (r *region) instances(ctx context.Context, filters ...types.Filter) ([]types.Instance, error) {
	var found []types.Instance
	listed := map[string]bool{}
	pages := ec2.NewDescribeInstancesPaginator(r.ec2, &ec2.DescribeInstancesInput{Filters: filters, MaxResults: new(int32(pageSize))})
	for pages.HasMorePages() {
		page, err := aws.Classified(pages.NextPage(ctx, retryRead))
		if err != nil {
			return found, err
		}
		for _, reservation := range page.Reservations {
			for _, instance := range reservation.Instances {
				// Pages can overlap when instances come and go between them.
				if id := awssdk.ToString(instance.InstanceId); id != "" && !listed[id] {
					listed[id] = true
					found = append(found, instance)
				}
			}
		}
	}
	return found, nil
}

func (r *region) subnets(ctx context.Context, ids []string) (map[string]types.Subnet, error) {
	found := map[string]types.Subnet{}
	for batch := range slices.Chunk(ids, maxFilterValues) {
		reply, err := aws.Classified(r.ec2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{Filters: []types.Filter{filter("subnet-id", batch...)}}, retryRead))
		if err != nil {
			return nil, err
		}
		for _, subnet := range reply.Subnets {
			if id := awssdk.ToString(subnet.SubnetId); slices.Contains(batch, id) {
				found[id] = subnet
			}
		}
	}
	return found, nil
}

// member describes an instance. base has the pool, account and region.
func member(instance types.Instance, base refusal.Offering) provider.Member {
	base.MachineType, base.Subnet = string(instance.InstanceType), awssdk.ToString(instance.SubnetId)
	if instance.Placement != nil {
		base.Zone = awssdk.ToString(instance.Placement.AvailabilityZone)
	}
	base.Market = refusal.OnDemand
	if instance.InstanceLifecycle == types.InstanceLifecycleTypeSpot {
		base.Market = refusal.Spot
	}
	m := running(*instance.InstanceId, catalog.Complete(base))
	if instance.State == nil {
		return m
	}
	switch instance.State.Name {
	case types.InstanceStateNameStopping, types.InstanceStateNameStopped:
		m.State = provider.Stopped
	case types.InstanceStateNameShuttingDown:
		m.State = provider.Leaving
	case types.InstanceStateNameTerminated:
		m.State = provider.Gone
	default:
		// A pending instance is delivered: EC2 has found the capacity for it.
	}
	return m
}

func running(id string, offering refusal.Offering) provider.Member {
	return provider.Member{ID: id, MachineID: id, State: provider.Running, Weight: 1, Offering: offering}
}

func departing(m provider.Member) bool {
	return m.State == provider.Leaving || m.State == provider.Gone
}

func hasTag(instance types.Instance, key, value string) bool {
	return slices.ContainsFunc(instance.Tags, func(tag types.Tag) bool {
		return awssdk.ToString(tag.Key) == key && awssdk.ToString(tag.Value) == value
	})
}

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

func (t *terminator) terminate(ctx context.Context, members []provider.Member) error {
	ids := make([]string, len(members))
	for i, m := range members {
		ids[i] = m.ID
	}
	var refused refusal.List
	for batch := range slices.Chunk(ids, maxTerminations) {
		refused = append(refused, t.terminateBatch(ctx, batch)...)
	}
	return asError(refused)
}

// terminateBatch halves a refused batch until the fault is alone, because one
// unknown or protected instance fails a whole call.
func (t *terminator) terminateBatch(ctx context.Context, ids []string) refusal.List {
	_, err := t.region.ec2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: ids})
	refused := aws.Refusals(err)
	switch {
	case err == nil, refused.Has(refusal.Throttle), refused.Has(refusal.Transient):
		return refused
	case len(ids) > 1:
		return append(t.terminateBatch(ctx, ids[:len(ids)/2]), t.terminateBatch(ctx, ids[len(ids)/2:])...)
	case strings.HasSuffix(refused[0].Code, "InvalidInstanceID.NotFound"):
		if !t.mayBeNew(ids[0]) {
			return nil
		}
		refused[0].Class = refusal.Transient
	}
	refused[0].Message = ids[0] + ": " + refused[0].Message
	return refused
}

// asError keeps an empty list from becoming an error that is not nil.
func asError(list refusal.List) error {
	if len(list) == 0 {
		return nil
	}
	return list
}
