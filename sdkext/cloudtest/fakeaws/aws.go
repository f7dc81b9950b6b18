// Package fakeaws is the AWS account of a [cloudtest.World]. EC2 (the ec2_ files)
// and Auto Scaling (the asg files) are one package because a group's members are
// EC2 instances, which draw on the same stock, quotas and addresses.
package fakeaws

import (
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

// The services, as calls and faults name them.
const (
	ServiceEC2         cloudtest.Service = "ec2"
	ServiceAutoScaling cloudtest.Service = "autoscaling"
	ServiceSQS         cloudtest.Service = "sqs"
	ServiceSTS         cloudtest.Service = "sts"
)

// Account is the account that owns everything in the fake AWS.
const Account = "123456789012"

// AWS is the fake EC2, EC2 Auto Scaling, SQS and STS. A request's region is read
// from its signature, which is not verified. A zone is named as its region
// plus one letter. Stock, quotas and addresses are unlimited until they are set.
//
// A [cloudtest.Call] is named as its Action. Its Resource is the fleet, Auto Scaling
// group, queue, launch template or first instance that the request names.
type AWS struct {
	w        *cloudtest.World
	behavior Behavior

	regions   map[string]*awsRegion
	subnets   map[string]*awsSubnet
	instances map[string]*ec2Instance
	// serial orders whatever is listed, and keeps IDs apart.
	serial int

	stock       map[EC2Offering]*int
	unsupported map[EC2Offering]bool
	failures    []*launchFailure
	scripts     []fleetScript
	knownTypes  map[string]bool
	// images holds the values of SSM parameters.
	images map[string]string
	// fullPlacementGroups and disruptedZones are sets of names.
	fullPlacementGroups, disruptedZones map[string]bool

	limits   map[string]bucketLimit
	policy   iamPolicy
	sessions map[string]roleSession
}

// Behavior holds the lags that only AWS has, and a switch for each point
// that its documentation leaves open. The zero value has no lags, and otherwise
// does what is likeliest or, in doubt, what is hardest on a client.
type Behavior struct {
	// PageSize caps every page, whatever the client asks for.
	PageSize int
	// RequiredRole, an ARN, denies EC2 and Auto Scaling to all other callers.
	RequiredRole string
	// ExternalID is what AssumeRole must be given.
	ExternalID string

	// ListLag is how long DescribeInstances omits a new instance, and how long
	// its ID is "not found" there and in TerminateInstances.
	ListLag time.Duration
	// Fillers says where the real cause stands among an instant fleet's errors.
	Fillers FillerOrder
	// EchoZone adds the zone to overrides that were sent with only a subnet.
	EchoZone bool
	// ThrottleWholeFleet answers 503 to an instant fleet that is larger than
	// what [BucketLaunches] holds. Otherwise it is filled in part.
	ThrottleWholeFleet bool
	// FleetInProgress is how long a repeated client token is answered with
	// IdempotentCallInProgress: as HTTP 500, or with InProgressAsEntry among the
	// errors of a fleet.
	FleetInProgress   time.Duration
	InProgressAsEntry bool

	// FleetListLag is how far DescribeFleetInstances is behind.
	FleetListLag time.Duration
	// HistoryLag is the most by which a history record is late. EC2 allows 30 s.
	HistoryLag time.Duration
	// Modify is how long a fleet is "modifying" and works to its old target.
	Modify time.Duration
	// FleetRetry replaces [cloudtest.Delays].Retry for fleets.
	FleetRetry time.Duration
	// SilentHistory keeps failed launches out of a fleet's history.
	SilentHistory bool
	// NoErrorStatus leaves a failing fleet "pending_fulfillment".
	NoErrorStatus bool
	// TrueLastEvaluatedTime reports a real time in place of 1970.
	TrueLastEvaluatedTime bool
	// OnlyTotalTarget makes ModifyFleet refuse On-Demand and Spot targets.
	OnlyTotalTarget bool
	// KeepTerminationPolicy makes a ModifyFleet that names no policy use the
	// fleet's own. Otherwise it terminates the excess.
	KeepTerminationPolicy bool
	// FulfilledCountsFlagged puts the instances of [Fleet.FlagForRebalance] in
	// their fleet's FulfilledCapacity.
	FulfilledCountsFlagged bool

	// ASGReaction is how long a group takes to act on a change.
	ASGReaction time.Duration
	// ASGPending is how long a group's new instance is listed as Pending.
	ASGPending time.Duration
	// BareActivityMessages leaves the error code out of failed activities.
	BareActivityMessages bool
	// ProtectAnyState lets SetInstanceProtection take instances that are not
	// InService, EnteringStandby or Standby.
	ProtectAnyState bool
	// ScaleInSparesPending makes a group pick only InService victims.
	ScaleInSparesPending bool
	// DecrementByOne makes a termination lower the desired capacity by one, not
	// by the instance's weight.
	DecrementByOne bool
	// RefuseRepeatedTermination fails a request to terminate an instance that is
	// already terminating. Otherwise the desired capacity is lowered again.
	RefuseRepeatedTermination bool
	// RefuseSuspendedTermination fails a request to terminate an instance while
	// the Terminate process is suspended.
	RefuseSuspendedTermination bool
}

// In returns the World's AWS. The first call attaches it, and a Nomad for its
// machines to join.
func In(w *cloudtest.World) *AWS {
	fakenomad.In(w)
	return cloudtest.Attach(w, newAWS)
}

func newAWS(w *cloudtest.World) *AWS {
	return &AWS{
		w:                   w,
		fullPlacementGroups: map[string]bool{},
		disruptedZones:      map[string]bool{},
		regions:             map[string]*awsRegion{},
		subnets:             map[string]*awsSubnet{},
		instances:           map[string]*ec2Instance{},
		stock:               map[EC2Offering]*int{},
		unsupported:         map[EC2Offering]bool{},
		knownTypes:          map[string]bool{},
		images:              map[string]string{},
		limits:              map[string]bucketLimit{},
		sessions:            map[string]roleSession{},
	}
}

// SetBehavior replaces all lags and switches, for what happens from now on.
func (a *AWS) SetBehavior(b Behavior) {
	a.w.Lock()
	defer a.w.Unlock()
	a.behavior = b
}

func (a *AWS) nextSerial() int {
	a.serial++
	return a.serial
}

type awsRegion struct {
	*AWS
	name string

	templates []*ec2Template
	listed    instanceList
	byTag     map[awsTag]*instanceList

	quotas, vCPUsUsed map[vCPUQuota]int
	buckets           map[string]*tokenBucket

	fleets map[string]*Fleet
	// lastingFleets are those that are listed without being asked for by ID.
	lastingFleets []*Fleet
	clientTokens  map[string]fleetReceipt

	groups       map[string]*ASG
	groupMembers map[string]*asgMember

	queues []*Queue
}

func (a *AWS) region(name string) *awsRegion {
	if a.regions[name] == nil {
		a.regions[name] = &awsRegion{
			AWS:          a,
			name:         name,
			byTag:        map[awsTag]*instanceList{},
			quotas:       map[vCPUQuota]int{},
			vCPUsUsed:    map[vCPUQuota]int{},
			buckets:      map[string]*tokenBucket{},
			fleets:       map[string]*Fleet{},
			clientTokens: map[string]fleetReceipt{},
			groups:       map[string]*ASG{},
			groupMembers: map[string]*asgMember{},
		}
	}
	return a.regions[name]
}

func awsRegionOf(zone string) string { return strings.TrimRight(zone, "abcdefghijklmnopqrstuvwxyz") }
