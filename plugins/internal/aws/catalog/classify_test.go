package catalog

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

const (
	dryZone = "We currently do not have sufficient c7i.4xlarge capacity in the Availability Zone you requested (eu-north-1b). " +
		"You can currently get c7i.4xlarge capacity by choosing eu-north-1a, eu-north-1c."
	notInZone = "Your requested instance type (c7i.4xlarge) is not supported in your requested Availability Zone (eu-north-1b)."
	overQuota = "You have requested more vCPU capacity than your current vCPU limit of 32 allows for the instance bucket."
)

func TestExplain(t *testing.T) {
	for _, test := range []struct {
		code, message string
		want          refusal.Class
	}{
		{"InsufficientInstanceCapacity", "", refusal.Capacity},
		{"Server.InsufficientHostCapacity", "", refusal.Capacity},
		{"UnfulfillableCapacity", "Unable to fulfill request due to MinTargetCapacity constraints.", refusal.Capacity},
		{"UnfulfillableCapacity", "Failed to fulfill capacity. Please review errors in the response.", refusal.Noise},
		{"InvalidParameterValue", "Not enough free addresses in subnet subnet-1", refusal.Capacity},
		{"InvalidParameterValue", "Value (x) for parameter groupId is invalid.", refusal.Config},
		{"InvalidLaunchTemplateName.NotFoundException", "", refusal.Config},
		{"RequestLimitExceeded", "Account 1 has been throttled on ec2:CreateFleet because it exceeded its request rate limit.", refusal.Throttle},
		{"RequestResourceCountExceeded", "", refusal.Throttle},
		{"Client.VolumeLimitExceeded", "", refusal.Quota},
		{"AddressLimitExceeded", "", refusal.Quota},
		{"InvalidClientTokenId", "The security token included in the request is invalid.", refusal.Permission},
		{"SsmAccessDenied", "", refusal.Permission},
		{"FleetNotInModifiableState", "The fleet is modifying.", refusal.Transient},
		{"FleetNotInModifiableState", "fleet-1 is not a modifiable fleet request type.", refusal.Config},
		{"ResourceContention", "", refusal.Transient},
		{"spotFleetRequestConfigurationInvalid", "c5.large, ami-1, Linux/UNIX: " + overQuota, refusal.Quota},
		{"launchSpecTemporarilyBlacklisted", "Error message: Spot Max Instance Count Exceeded", refusal.Quota},
		{"launchSpecTemporarilyBlacklisted", "Error message: no (Service: AmazonEC2; Error Code: InvalidAMIID.Unavailable)", refusal.Config},
		{"", dryZone + " Launching EC2 instance failed.", refusal.Capacity},
		{"", notInZone, refusal.Config},
		{"", "Could not launch Spot Instances. MaxSpotInstanceCountExceeded - Reworded. Launching EC2 instance failed.", refusal.Quota},
		{"", "20 instance(s) are already running. Launching EC2 instance failed.", refusal.Quota},
		{"", "The security group sg-1 does not exist. Launching EC2 instance failed.", refusal.Config},
		{"", "Termination Reason: Client.InternalError: Client error on launch", refusal.Permission},
		{"", "Termination Reason: Server.InternalError: Internal error on launch", refusal.Transient},
		{"", "operation error EC2: CreateFleet, https response error StatusCode: 400, api error VcpuLimitExceeded: no", refusal.Quota},
		{"", "An error occurred (Throttling) when calling the DescribeScalingActivities operation", refusal.Throttle},
		{"", "spotInstanceCountLimitExceeded", refusal.Quota},
		{"", "Instance failed to complete user's Lifecycle Action: Lifecycle Action with token 1 was abandoned", refusal.Unknown},
		{"Server.SpotInstanceTermination", "Server.SpotInstanceTermination: Spot instance termination", refusal.Unknown},
		{"SomethingNew", "Nobody has seen this.", refusal.Unknown},
		{"", "", refusal.Unknown},
	} {
		explanation := explain(test.code, test.message)
		assert.Equal(t, test.want, explanation.Class, "%s %s", test.code, test.message)
		assert.NotEmpty(t, explanation.Scope)
	}
}

func TestRefuseReachesOnlyAsFarAsIsProven(t *testing.T) {
	offering := func(instanceType, zone string, market refusal.Market) refusal.Offering {
		return Complete(refusal.Offering{Pool: "p", Account: "aws:1", Region: "eu-north-1", Zone: zone, MachineType: instanceType, Market: market})
	}
	compute, general := offering("c7i.4xlarge", "eu-north-1b", refusal.Spot), offering("m7i.large", "eu-north-1a", refusal.Spot)
	gpu, opaque := offering("g6.xlarge", "eu-north-1a", refusal.Spot), offering("", "eu-north-1b", "")
	nameless := compute
	nameless.Account = ""
	const region = " region=eu-north-1 account=aws:1"

	for name, test := range map[string]struct {
		code, message string
		suspects      []refusal.Offering
		scope         string
		vCPUs         int
	}{
		"a stock-out is in the zone asked for, not those recommended": {
			"", dryZone, []refusal.Offering{general, compute}, "type=c7i.4xlarge market=spot zone=eu-north-1b" + region, 16},
		"an unknown market keeps it to the pool": {
			"", dryZone, []refusal.Offering{opaque}, "zone=eu-north-1b pool=p", 16},
		"the message can supply the market": {
			"", "Could not launch On-Demand Instances. InsufficientInstanceCapacity - " + dryZone, []refusal.Offering{opaque},
			"type=c7i.4xlarge market=on-demand zone=eu-north-1b" + region, 16},
		"an unknown account keeps it to the pool": {
			"InsufficientInstanceCapacity", "", []refusal.Offering{nameless}, "zone=eu-north-1b pool=p", 16},
		"fleet history names type and zone": {
			"launchSpecTemporarilyBlacklisted", `specification "m7i.large, ami-1, Linux/UNIX, eu-north-1a while launching spot instance". no Spot capacity`,
			[]refusal.Offering{general, compute}, "type=m7i.large market=spot zone=eu-north-1a" + region, 2},
		"a type that a zone lacks as spot may be sold on demand": {
			"Unsupported", notInZone, []refusal.Offering{compute}, "type=c7i.4xlarge market=spot zone=eu-north-1b" + region, 16},
		"a full subnet": {
			"", "There are not enough free addresses in subnet 'subnet-0a1'", []refusal.Offering{opaque}, "subnet=subnet-0a1" + region, 0},
		"suspects of one family share its quota": {
			"MaxSpotInstanceCountExceeded", "", []refusal.Offering{general, compute}, "quota=vcpus-standard-spot" + region, 16},
		"suspects of two families do not": {
			"MaxSpotInstanceCountExceeded", "", []refusal.Offering{general, gpu}, "quota=vcpus pool=p", 4},
		"a volume quota binds every type": {
			"VolumeLimitExceeded", "", []refusal.Offering{opaque}, "quota=volumes" + region, 0},
		"a price limit is the pool's own": {
			"SpotMaxPriceTooLow", "", []refusal.Offering{gpu}, "type=g6.xlarge zone=eu-north-1a pool=p", 4},
		"no suspects": {"InsufficientInstanceCapacity", dryZone, nil, "", 0},
	} {
		r := Refuse(test.code, test.message, test.suspects...)
		assert.Equal(t, test.scope, r.Scope.String(), name)
		assert.Equal(t, test.vCPUs, r.VCPUs, name)
	}
}

func TestInstanceTypes(t *testing.T) {
	for _, test := range []struct {
		name, family string
		vCPUs        int
	}{
		{"m7i.large", "standard", 2}, {"im4gn.16xlarge", "standard", 64}, {"t3.micro", "standard", 2},
		{"t2.micro", "standard", 1}, {"c7i.metal-24xl", "standard", 96}, {"m5.metal", "standard", 0},
		{"inf2.xlarge", "inf", 4}, {"trn1.32xlarge", "trn", 128}, {"dl1.24xlarge", "dl", 96},
		{"gr6.4xlarge", "g-vt", 16}, {"vt1.3xlarge", "g-vt", 12}, {"u-6tb1.112xlarge", "high-memory", 448},
		{"p4d.24xlarge", "p", 96}, {"p5.48xlarge", "p5", 192}, {"hpc7g.4xlarge", "hpc", 0},
	} {
		o := Complete(refusal.Offering{MachineType: test.name, Market: refusal.Spot})
		assert.Equal(t, test.vCPUs, o.VCPUs, test.name)
		assert.Contains(t, o.Quotas, "vcpus-"+test.family+"-spot", test.name)
	}
	assert.Equal(t, []string{"vcpus-p-on-demand"}, familyQuota("p5.48xlarge", refusal.OnDemand))
	assert.Empty(t, familyQuota("", refusal.Spot))
}
