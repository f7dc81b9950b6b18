package fakeaws

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Market is how an EC2 instance is bought.
type Market string

// The markets, spelt as EC2 does.
const (
	OnDemand Market = "on-demand"
	Spot     Market = "spot"
)

var ec2Markets = []Market{OnDemand, Spot}

// EC2Offering selects launches. An empty field matches anything.
type EC2Offering struct {
	Type   string
	Zone   string
	Market Market
}

// selectors lists what matches the offering, most specific first.
func (o EC2Offering) selectors() [8]EC2Offering {
	t, z, m := o.Type, o.Zone, o.Market
	return [8]EC2Offering{{t, z, m}, {t, z, ""}, {"", z, m}, {t, "", m}, {"", z, ""}, {t, "", ""}, {"", "", m}, {}}
}

// SetStock says how many more instances can be launched, in all, of whatever o
// matches. An instance that ends does not return to stock. The most specific
// setting applies, and a negative n is unlimited.
func (a *AWS) SetStock(o EC2Offering, n int) {
	a.w.Lock()
	defer a.w.Unlock()
	a.stock[o] = &n
}

// SetOffered says whether a zone offers an instance type. Either may be empty
// to mean all. At first every well-formed type is offered everywhere.
func (a *AWS) SetOffered(instanceType, zone string, offered bool) {
	a.w.Lock()
	defer a.w.Unlock()
	a.unsupported[EC2Offering{Type: instanceType, Zone: zone}] = !offered
}

// SetQuota limits the vCPUs of the quota family that instanceType belongs to.
// A negative limit lifts it. A "large" has 2 vCPUs and an "xlarge" 4.
func (a *AWS) SetQuota(region, instanceType string, market Market, vCPUs int) {
	a.w.Lock()
	defer a.w.Unlock()
	a.region(region).quotas[vCPUQuotaOf(instanceType, market)] = vCPUs
}

// FailLaunches refuses whatever o matches with the given error, in fleets and
// groups alike, and returns the function that ends this.
func (a *AWS) FailLaunches(o EC2Offering, code, message string) (lift func()) {
	a.w.Lock()
	defer a.w.Unlock()
	failure := &launchFailure{o, awsErrorf(code, "%s", message)}
	a.failures = append(a.failures, failure)
	return func() {
		a.w.Lock()
		defer a.w.Unlock()
		a.failures = slices.DeleteFunc(a.failures, func(f *launchFailure) bool { return f == failure })
	}
}

// FillPlacementGroup makes launches into a placement group fail as a stock-out
// does. The message does not name the group.
func (a *AWS) FillPlacementGroup(name string) {
	a.w.Lock()
	defer a.w.Unlock()
	a.fullPlacementGroups[name] = true
}

// DisruptZone starts or ends an outage. The zone launches nothing, and calls
// that name its instances fail, as does every DescribeInstances of the region
// that names none. Its instances run on unless the test ends them.
func (a *AWS) DisruptZone(zone string, disrupted bool) {
	a.w.Lock()
	defer a.w.Unlock()
	if delete(a.disruptedZones, zone); disrupted {
		a.disruptedZones[zone] = true
	}
}

func zoneDisrupted() *awsError {
	return &awsError{http.StatusServiceUnavailable, "Unavailable", "The service is unavailable. Please try again shortly."}
}

type launchFailure struct {
	selector EC2Offering
	err      *awsError
}

var ec2TypeForm = regexp.MustCompile(`^[a-z]+[-\d][-a-z\d]*\.(nano|micro|small|medium|large|\d*xlarge|metal[-\dxl]*)$`)

// ec2VCPUs returns 0 for a malformed type.
func ec2VCPUs(instanceType string) int {
	form := ec2TypeForm.FindStringSubmatch(instanceType)
	switch {
	case form == nil:
		return 0
	case form[1] == "large":
		return 2
	case strings.HasPrefix(form[1], "metal"):
		return 96
	case strings.HasSuffix(form[1], "xlarge"):
		n, _ := strconv.Atoi(strings.TrimSuffix(form[1], "xlarge"))
		return 4 * max(n, 1)
	}
	return 1
}

type vCPUQuota struct {
	family string
	market Market
}

func vCPUQuotaOf(instanceType string, market Market) vCPUQuota {
	family := instanceType
	if end := strings.IndexAny(instanceType, "0123456789-"); end >= 0 {
		family = instanceType[:end]
	}
	switch family {
	case "a", "c", "d", "h", "i", "m", "r", "t", "z", "im", "is", "cc", "cr", "hi", "hs":
		family = "standard"
	case "gr", "vt":
		family = "g"
	case "p":
		if market == Spot && strings.HasPrefix(instanceType, "p5") {
			family = "p5"
		}
	}
	return vCPUQuota{family, market}
}

// launchSpec is one way to launch an instance, in either market.
type launchSpec struct {
	template     *ec2TemplateVersion
	instanceType string
	vCPUs        int
	subnet       *awsSubnet
	weight       float64
}

func (a *AWS) newLaunchSpec(t *ec2TemplateVersion, instanceType string, subnet *awsSubnet, weight float64) *launchSpec {
	instanceType = cmp.Or(instanceType, t.InstanceType)
	a.knownTypes[instanceType] = true
	return &launchSpec{t, instanceType, ec2VCPUs(instanceType), subnet, cmp.Or(weight, 1)}
}

func (s *launchSpec) offering(m Market) EC2Offering {
	return EC2Offering{s.instanceType, s.subnet.zone, m}
}

func (a *AWS) offered(instanceType, zone string) bool {
	for _, selector := range (EC2Offering{Type: instanceType, Zone: zone}).selectors() {
		if unsupported, ok := a.unsupported[selector]; ok {
			return !unsupported
		}
	}
	return true
}

func (a *AWS) checkOffered(s *launchSpec) *awsError {
	if s.vCPUs > 0 && a.offered(s.instanceType, s.subnet.zone) {
		return nil
	}
	return awsErrorf("InvalidFleetConfiguration",
		"Your requested instance type (%s) is not supported in your requested Availability Zone (%s).", s.instanceType, s.subnet.zone)
}

// stockOf returns nil if there is no limit.
func (a *AWS) stockOf(o EC2Offering) *int {
	for _, selector := range o.selectors() {
		if n := a.stock[selector]; n != nil {
			if *n < 0 {
				return nil
			}
			return n
		}
	}
	return nil
}

// reserve takes the stock, quota and address of one instance, or says why not.
func (r *awsRegion) reserve(s *launchSpec, m Market) *awsError {
	if err := r.checkOffered(s); err != nil {
		return err
	}
	selectors := s.offering(m).selectors()
	for _, f := range r.failures {
		if slices.Contains(selectors[:], f.selector) {
			return f.err
		}
	}
	quota, stock := vCPUQuotaOf(s.instanceType, m), r.stockOf(s.offering(m))
	limit, limited := r.quotas[quota]
	overQuota := limited && limit >= 0 && r.vCPUsUsed[quota]+s.vCPUs > limit
	soldOut := stock != nil && *stock == 0 || r.fullPlacementGroups[s.template.PlacementGroup] || r.disruptedZones[s.subnet.zone]
	switch {
	case overQuota && m == Spot:
		return awsErrorf("MaxSpotInstanceCountExceeded", "Max spot instance count exceeded")
	case overQuota:
		return awsErrorf("VcpuLimitExceeded", "You have requested more vCPU capacity than your current vCPU limit of %d allows for the "+
			"instance bucket that the specified instance type belongs to. Please visit http://aws.amazon.com/contact-us/ec2-request "+
			"to request an adjustment to this limit.", limit)
	case s.subnet.used >= s.subnet.size:
		return awsErrorf("InsufficientFreeAddressesInSubnet",
			"There are not enough free addresses in subnet '%s' to satisfy the requested number of instances.", s.subnet.id)
	case soldOut && m == Spot:
		return awsErrorf("InsufficientInstanceCapacity", "There is no Spot capacity available that matches your request.")
	case soldOut:
		return r.soldOut(s)
	}
	if stock != nil {
		*stock--
	}
	r.occupy(s, m)
	return nil
}

// occupy takes quota and an address, whether or not any is left.
func (r *awsRegion) occupy(s *launchSpec, m Market) {
	r.vCPUsUsed[vCPUQuotaOf(s.instanceType, m)] += s.vCPUs
	s.subnet.used++
}

// soldOut names the other zones too, which misleads a careless parser.
func (r *awsRegion) soldOut(s *launchSpec) *awsError {
	err := awsErrorf("InsufficientInstanceCapacity", "We currently do not have sufficient %s capacity in the Availability Zone you "+
		"requested (%s). Our system will be working on provisioning additional capacity.", s.instanceType, s.subnet.zone)
	if others := slices.DeleteFunc(r.zones(), func(z string) bool { return z == s.subnet.zone }); len(others) > 0 {
		err.message += " You can currently get " + s.instanceType +
			" capacity by not specifying an Availability Zone in your request or choosing " + strings.Join(others, ", ") + "."
	}
	return err
}

// release gives back the quota and address of an instance that has ended.
func (r *awsRegion) release(s *launchSpec, m Market) {
	r.vCPUsUsed[vCPUQuotaOf(s.instanceType, m)] -= s.vCPUs
	s.subnet.used--
}

// unreserve undoes a reservation that was never used.
func (r *awsRegion) unreserve(s *launchSpec, m Market) {
	r.release(s, m)
	if stock := r.stockOf(s.offering(m)); stock != nil {
		*stock++
	}
}
