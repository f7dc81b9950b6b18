package fakeaws

import (
	"cmp"
	"crypto/sha256"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	fleetInstant  = "instant"
	fleetRequest  = "request"
	fleetMaintain = "maintain"

	fleetTerminatesExcess = "termination"
	fleetKeepsExcess      = "no-termination"

	fleetIDTag = "aws:ec2:fleet-id"
	// fleetMemory is how long history, client tokens and instant fleets last.
	fleetMemory = 48 * time.Hour
)

var fleetStrategies = map[Market][]string{
	OnDemand: {"", "lowest-price", "prioritized"},
	Spot:     {"", "lowest-price", "diversified", "capacity-optimized", "capacity-optimized-prioritized", "price-capacity-optimized"},
}

var fleetOptionFields = map[Market]string{OnDemand: "OnDemandOptions", Spot: "SpotOptions"}

// fleetPool is a launchSpec with the words in which the client asked for it.
type fleetPool struct {
	*launchSpec
	sent     wireFleetPool
	priority float64
}

// fleetTarget is in weight units.
type fleetTarget struct {
	Total    int    `xml:"totalTargetCapacity"`
	OnDemand int    `xml:"onDemandTargetCapacity"`
	Spot     int    `xml:"spotTargetCapacity"`
	Default  Market `xml:"defaultTargetCapacityType"`
}

// wanted gives the default market whatever the other one does not claim.
func (t fleetTarget) wanted(m Market) int {
	claimed := min(t.OnDemand, t.Total)
	if t.Default == OnDemand {
		claimed = min(t.Spot, t.Total)
	}
	if m == t.Default {
		return t.Total - claimed
	}
	return claimed
}

// updated applies the fields that were sent.
func (t fleetTarget) updated(q awsQuery) (fleetTarget, *awsError) {
	const invalid = "InvalidTargetCapacitySpecification"
	t.Total, t.Default = q.number("TotalTargetCapacity", -1), cmp.Or(Market(q.get("DefaultTargetCapacityType")), t.Default)
	onDemand, spot := q.number("OnDemandTargetCapacity", 0), q.number("SpotTargetCapacity", 0)
	switch {
	case t.Total < 0 || onDemand < 0 || spot < 0:
		return t, awsErrorf(invalid, "TotalTargetCapacity is required, and no target capacity may be negative.")
	case onDemand+spot > t.Total:
		return t, awsErrorf(invalid, "The sum of the On-Demand and Spot target capacities exceeds the total target capacity.")
	case !slices.Contains(ec2Markets, t.Default):
		return t, awsErrorf(invalid, "DefaultTargetCapacityType must be spot or on-demand.")
	}
	t.OnDemand, t.Spot = q.number("OnDemandTargetCapacity", t.OnDemand), q.number("SpotTargetCapacity", t.Spot)
	t.OnDemand, t.Spot = min(t.OnDemand, t.wanted(OnDemand)), min(t.Spot, t.wanted(Spot))
	return t, nil
}

// fleetReceipt is what a client token was first used for.
type fleetReceipt struct {
	parameters [sha256.Size]byte
	reply      wireFleetLaunch
	at         time.Time
}

func (c *awsCall) createFleet() (any, *awsError) {
	token, parameters := c.get("ClientToken"), sha256.Sum256([]byte(c.values.Encode()))
	if len(token) > 64 {
		return nil, awsErrorf("InvalidParameterValue", "The client token must not exceed 64 ASCII characters.")
	}
	if receipt, ok := c.clientTokens[token]; ok {
		if receipt.parameters != parameters {
			return nil, awsErrorf("IdempotentParameterMismatch", "The client token was already used with different parameters.")
		}
		if c.w.Now().Sub(receipt.at) >= c.behavior.FleetInProgress {
			return receipt.reply, nil
		}
		busy := &awsError{http.StatusInternalServerError, "IdempotentCallInProgress", "A request with this client token is still being processed."}
		if c.behavior.InProgressAsEntry {
			return wireFleetLaunch{ID: receipt.reply.ID, Errors: []wireFleetError{{Code: busy.code, Message: busy.message}}}, nil
		}
		return nil, busy
	}
	f, err := c.parseFleet()
	if err != nil {
		return nil, err
	}
	if f.kind != fleetInstant {
		f.open()
	} else if err := c.launchInstant(f); err != nil {
		return nil, err
	}
	if token != "" {
		tokens := c.clientTokens
		tokens[token] = fleetReceipt{parameters, f.launch, c.w.Now()}
		c.w.At(c.w.Now().Add(fleetMemory), func() { delete(tokens, token) })
	}
	return f.launch, nil
}

func (c *awsCall) parseFleet() (*Fleet, *awsError) {
	f := c.newFleet("", cmp.Or(c.get("Type"), fleetMaintain))
	f.excessPolicy = cmp.Or(c.get("ExcessCapacityTerminationPolicy"), fleetTerminatesExcess)
	if !slices.Contains([]string{fleetInstant, fleetRequest, fleetMaintain}, f.kind) {
		return nil, awsErrorf("InvalidParameterValue", "Invalid value '%s' for Type.", f.kind)
	}
	var err *awsError
	if f.target, err = f.target.updated(c.under("TargetCapacitySpecification")); err != nil {
		return nil, err
	}
	if f.pools, err = c.parsePools("LaunchTemplateConfigs", f.kind); err != nil {
		return nil, err
	}
	for _, m := range ec2Markets {
		options := c.under(fleetOptionFields[m])
		f.strategies[m] = options.get("AllocationStrategy")
		if !slices.Contains(fleetStrategies[m], f.strategies[m]) {
			return nil, awsErrorf("InvalidParameterValue", "Invalid value '%s' for %s.AllocationStrategy.", f.strategies[m], fleetOptionFields[m])
		}
		single := options.get("SingleInstanceType") == "true" || options.get("SingleAvailabilityZone") == "true"
		if least := options.number("MinTargetCapacity", 0); least > 0 && (f.kind != fleetInstant || least > 1000 || !single) {
			return nil, awsErrorf("InvalidParameterValue", "MinTargetCapacity is at most 1000, and needs a fleet of type instant "+
				"with SingleInstanceType or SingleAvailabilityZone.")
		}
	}
	return f, c.parseInstanceTags(f)
}

func (c *awsCall) parseInstanceTags(f *Fleet) *awsError {
	for _, spec := range c.objects("TagSpecification") {
		resource := spec.get("ResourceType")
		if resource != "fleet" && f.kind != fleetInstant {
			return awsErrorf("InvalidParameterValue", "'%s' is not a valid taggable resource type for this operation.", resource)
		}
		tags := spec.objects("Tag")
		if len(tags) > awsMaxTags {
			return awsErrorf("TagLimitExceeded", "The maximum number of Tags for a resource has been reached.")
		}
		for _, q := range tags {
			tag := awsTag{q.get("Key"), q.get("Value")}
			if problem := tag.problem(); problem != "" {
				return awsErrorf("InvalidParameterValue", "%s", problem)
			}
			if resource == "instance" {
				f.instanceTags[tag.Key] = tag.Value
			}
		}
	}
	return nil
}

func (c *awsCall) parsePools(field, kind string) (pools []*fleetPool, _ *awsError) {
	seen := map[EC2Offering]bool{}
	for _, config := range c.objects(field) {
		q := config.under("LaunchTemplateSpecification")
		sent := wireTemplateRef{q.get("LaunchTemplateId"), q.get("LaunchTemplateName"), q.get("Version")}
		template, err := c.findTemplateVersion(sent)
		if err != nil {
			return nil, err
		}
		overrides := config.objects("Overrides")
		if len(overrides) == 0 {
			overrides = []awsQuery{config.under("Overrides")}
		}
		for _, q := range overrides {
			override := wireFleetOverride{
				q.get("InstanceType"), q.get("SubnetId"), q.get("AvailabilityZone"), q.get("WeightedCapacity"), q.get("Priority"), q.get("MaxPrice"),
			}
			subnets := []string{override.Subnet}
			if kind != fleetInstant {
				subnets = strings.Split(override.Subnet, ",")
			}
			for _, subnet := range subnets {
				p, err := c.newPool(template, wireFleetPool{sent, override}, strings.TrimSpace(subnet))
				if err != nil {
					return nil, err
				}
				if seen[p.offering("")] {
					return nil, awsErrorf("InvalidFleetConfig", "The fleet configuration contains duplicate instance pools.")
				}
				seen[p.offering("")] = true
				pools = append(pools, p)
			}
		}
	}
	if len(pools) == 0 {
		return nil, awsErrorf("MissingParameter", "The request must contain the parameter LaunchTemplateConfigs.")
	}
	return pools, nil
}

func (r *awsRegion) findTemplateVersion(ref wireTemplateRef) (*ec2TemplateVersion, *awsError) {
	t, err := r.findTemplate(ref.ID, ref.Name)
	if err != nil {
		return nil, err
	}
	if ref.Version == "" {
		return nil, awsErrorf("MissingParameter", "The request must contain the parameter LaunchTemplateSpecification.Version.")
	}
	return t.version(ref.Version)
}

func (r *awsRegion) newPool(t *ec2TemplateVersion, sent wireFleetPool, subnetID string) (*fleetPool, *awsError) {
	zone := sent.Override.Zone
	if zone != "" && (awsRegionOf(zone) != r.name || zone == r.name) {
		return nil, awsErrorf("InvalidParameterValue", "Invalid availability zone: [%s]", zone)
	}
	if subnetID = cmp.Or(subnetID, t.Subnet); subnetID == "" {
		subnetID = r.placement(cmp.Or(zone, r.name+"a")).id
	}
	subnet, err := r.findSubnet(subnetID)
	if err != nil {
		return nil, err
	}
	if zone != "" && zone != subnet.zone {
		return nil, awsErrorf("InvalidParameterValue", "Value (%s) for parameter availabilityZone is invalid. Subnet '%s' is in the availability zone %s",
			zone, subnet.id, subnet.zone)
	}
	weight, _ := strconv.ParseFloat(cmp.Or(sent.Override.Weight, "1"), 64)
	if !(weight > 0) {
		return nil, awsErrorf("InvalidParameterValue", "WeightedCapacity must be greater than 0.")
	}
	priority, notSent := strconv.ParseFloat(sent.Override.Priority, 64)
	if notSent != nil {
		priority = math.Inf(1)
	}
	if r.behavior.EchoZone {
		sent.Override.Zone = subnet.zone
	}
	return &fleetPool{r.newLaunchSpec(t, sent.Override.Type, subnet, weight), sent, priority}, nil
}

type wireTemplateRef struct {
	ID      string `xml:"launchTemplateId,omitempty"`
	Name    string `xml:"launchTemplateName,omitempty"`
	Version string `xml:"version"`
}

type wireFleetOverride struct {
	Type     string `xml:"instanceType,omitempty"`
	Subnet   string `xml:"subnetId,omitempty"`
	Zone     string `xml:"availabilityZone,omitempty"`
	Weight   string `xml:"weightedCapacity,omitempty"`
	Priority string `xml:"priority,omitempty"`
	MaxPrice string `xml:"maxPrice,omitempty"`
}

type wireFleetPool struct {
	Template wireTemplateRef   `xml:"launchTemplateSpecification"`
	Override wireFleetOverride `xml:"overrides"`
}
