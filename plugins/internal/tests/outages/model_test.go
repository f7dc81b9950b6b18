//go:build bench

package outages

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

// model is what the contenders that are only rules have in common. They launch
// through the same API as the plugins, but see the cluster without a call or a
// delay, and never miscount.
type model struct {
	*trial
	aws    *fakeaws.AWS
	ec2    *ec2.Client
	demand int
	// throttled is set by a throttled launch, until the demand is next read.
	throttled bool
	// leaving counts the warned machines that are being drained.
	leaving atomic.Int64
}

// runModel reads the demand at the given pace. It calls grow then, and each
// second in between, while the cluster is short and nothing throttles it.
func runModel(t *trial, pace time.Duration, grow func(*model)) *model {
	m := &model{trial: t, aws: fakeaws.In(t.world), demand: t.wanted(), ec2: ec2.New(ec2.Options{
		Region: region, BaseEndpoint: new("http://127.0.0.1"), HTTPClient: &http.Client{Transport: t.world},
		Credentials: credentials.NewStaticCredentialsProvider("key", "secret", ""), Retryer: aws.NopRetryer{},
	})}
	start, ticks := time.Now(), time.Tick(time.Second)
	go func() {
		for {
			select {
			case <-t.Context().Done():
				return
			case <-ticks:
			}
			if time.Since(start)%pace == 0 {
				m.demand, m.throttled = t.wanted(), false
			}
			if short := m.short(); short > 0 && !m.throttled {
				grow(m)
			} else if short < 0 {
				m.shrink(-short)
			}
		}
	}()
	return m
}

func (m *model) short() int { return m.demand - m.aws.CountInstances() + int(m.leaving.Load()) }

// launch asks one instant fleet, and gives the code of each refused offering.
func (m *model) launch(count int, offerings []fakeaws.EC2Offering) map[fakeaws.EC2Offering]string {
	if count <= 0 || len(offerings) == 0 {
		return nil
	}
	market := offerings[0].Market
	config := ec2types.FleetLaunchTemplateConfigRequest{
		LaunchTemplateSpecification: &ec2types.FleetLaunchTemplateSpecificationRequest{LaunchTemplateName: new(class), Version: new("$Default")},
	}
	for _, o := range offerings {
		config.Overrides = append(config.Overrides, ec2types.FleetLaunchTemplateOverridesRequest{
			InstanceType: ec2types.InstanceType(o.Type), SubnetId: new(subnet(o.Zone)),
		})
	}
	input := &ec2.CreateFleetInput{
		Type: ec2types.FleetTypeInstant, LaunchTemplateConfigs: []ec2types.FleetLaunchTemplateConfigRequest{config},
		TargetCapacitySpecification: &ec2types.TargetCapacitySpecificationRequest{
			TotalTargetCapacity: new(int32(count)), DefaultTargetCapacityType: ec2types.DefaultTargetCapacityType(market),
		},
	}
	if market == fakeaws.Spot {
		// Otherwise all would land in the first zone, and be lost together.
		input.SpotOptions = &ec2types.SpotOptionsRequest{AllocationStrategy: ec2types.SpotAllocationStrategyDiversified}
	}
	reply, err := m.ec2.CreateFleet(m.Context(), input)
	if !assert.NoError(m, err) {
		return nil
	}
	refused := map[fakeaws.EC2Offering]string{}
	for _, entry := range reply.Errors {
		o := entry.LaunchTemplateAndOverrides.Overrides
		refused[fakeaws.EC2Offering{Type: string(o.InstanceType), Zone: strings.TrimPrefix(*o.SubnetId, subnet("")), Market: market}] = *entry.ErrorCode
		m.throttled = m.throttled || *entry.ErrorCode == "RequestLimitExceeded"
	}
	return refused
}

// shrink takes the newest machines.
func (m *model) shrink(count int) {
	instances := m.aws.Instances()
	m.remove(instances[len(instances)-count:])
}

// replace drains machines in the background. They count no longer.
func (m *model) replace(instances []fakeaws.EC2Instance) {
	m.leaving.Add(int64(len(instances)))
	go func() {
		m.remove(instances)
		m.leaving.Add(-int64(len(instances)))
	}()
}

// remove ends machines after as long as a drain lasts.
func (m *model) remove(instances []fakeaws.EC2Instance) {
	var ids, nodes []string
	for _, instance := range instances {
		ids = append(ids, instance.ID)
	}
	for _, machine := range m.world.Machines() {
		if machine.NodeID != "" && slices.Contains(ids, machine.ID) {
			fakenomad.In(m.world).SetEligible(machine.NodeID, false)
			nodes = append(nodes, machine.NodeID)
		}
	}
	time.Sleep(delays.Drain + delays.AllocStop)
	for _, node := range nodes {
		fakenomad.In(m.world).FinishWork(node)
	}
	_, err := m.ec2.TerminateInstances(m.Context(), &ec2.TerminateInstancesInput{InstanceIds: ids})
	assert.NoError(m, err)
}
