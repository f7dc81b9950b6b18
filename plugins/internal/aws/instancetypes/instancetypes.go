// Package instancetypes looks up what EC2's instance types are, for validate.
package instancetypes

import (
	"context"
	"maps"
	"slices"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// perCall is the most types that EC2 describes in a page.
const perCall = 100

// Describer is the client's method, which keeps its other actions out of the binary.
type Describer func(context.Context, *ec2.DescribeInstanceTypesInput, ...func(*ec2.Options)) (*ec2.DescribeInstanceTypesOutput, error)

// DescribeInstanceTypes lets the SDK's paginator use it.
func (d Describer) DescribeInstanceTypes(ctx context.Context, in *ec2.DescribeInstanceTypesInput, options ...func(*ec2.Options)) (*ec2.DescribeInstanceTypesOutput, error) {
	return d(ctx, in, options...)
}

// LookUp takes the types' weights by name. It makes no call for a single type, and
// leaves out any that the region does not have.
func LookUp(ctx context.Context, describe Describer, weights map[string]int) (found []provider.MachineType, _ error) {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(weights)), func(name string) bool { return name == "" })
	if len(names) < 2 {
		return nil, nil
	}
	for batch := range slices.Chunk(names, perCall) {
		// As a filter, a misspelt name does not fail the call.
		pages := ec2.NewDescribeInstanceTypesPaginator(describe, &ec2.DescribeInstanceTypesInput{Filters: []types.Filter{{Name: new("instance-type"), Values: batch}}})
		for pages.HasMorePages() {
			page, err := aws.Classified(pages.NextPage(ctx, func(o *ec2.Options) { o.Retryer = aws.ReadRetryer }))
			if err != nil {
				return nil, err
			}
			for _, t := range page.InstanceTypes {
				if t.VCpuInfo != nil && t.MemoryInfo != nil {
					found = append(found, provider.MachineType{
						Name: string(t.InstanceType), Architecture: architecture(t.ProcessorInfo), Weight: weights[string(t.InstanceType)],
						VCPUs: int(awssdk.ToInt32(t.VCpuInfo.DefaultVCpus)), MemoryMiB: int(awssdk.ToInt64(t.MemoryInfo.SizeInMiB)),
					})
				}
			}
		}
	}
	return found, nil
}

// architecture passes over the i386 that older types list beside x86_64.
func architecture(processor *types.ProcessorInfo) string {
	if processor != nil {
		for _, a := range processor.SupportedArchitectures {
			if strings.Contains(string(a), "64") {
				return string(a)
			}
		}
	}
	return ""
}
