package fleet

import (
	"context"
	"slices"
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
	maxInstanceIDs  = 1000
	// listingLag is how long EC2 may deny knowing an instance that it launched.
	listingLag = 5 * time.Minute
)

func filter(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}

// instances searches by filter even for known IDs, since one unknown ID among
// InstanceIds fails the whole call.
func (r *region) instances(ctx context.Context, filters ...types.Filter) ([]types.Instance, error) {
	return r.describeInstances(ctx, &ec2.DescribeInstancesInput{Filters: filters, MaxResults: new(int32(pageSize))})
}

func (r *region) describeInstances(ctx context.Context, input *ec2.DescribeInstancesInput) ([]types.Instance, error) {
	var found []types.Instance
	listed := map[string]bool{}
	pages := ec2.NewDescribeInstancesPaginator(r.ec2, input)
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
	base.Zone, base.Market = zoneOf(instance), refusal.OnDemand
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

func zoneOf(instance types.Instance) string {
	if instance.Placement == nil {
		return ""
	}
	return awssdk.ToString(instance.Placement.AvailabilityZone)
}

func tagOf(instance types.Instance, key string) string {
	for _, tag := range instance.Tags {
		if awssdk.ToString(tag.Key) == key {
			return awssdk.ToString(tag.Value)
		}
	}
	return ""
}

// asError keeps an empty list from becoming an error that is not nil.
func asError(list refusal.List) error {
	if len(list) == 0 {
		return nil
	}
	return list
}
