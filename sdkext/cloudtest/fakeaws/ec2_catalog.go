package fakeaws

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

type awsSubnet struct {
	id, zone   string
	size, used int
}

// AddSubnet adds a subnet with addresses to spare.
func (a *AWS) AddSubnet(id, zone string) {
	a.w.Lock()
	defer a.w.Unlock()
	a.subnet(id, zone)
}

// SetFreeAddresses says how many more instances fit in a subnet.
func (a *AWS) SetFreeAddresses(subnetID string, n int) {
	a.w.Lock()
	defer a.w.Unlock()
	if s := a.subnets[subnetID]; s != nil {
		s.size = s.used + n
	} else {
		a.w.Failf("there is no subnet %s", subnetID)
	}
}

func (a *AWS) subnet(id, zone string) *awsSubnet {
	if a.subnets[id] == nil {
		a.subnets[id] = &awsSubnet{id: id, zone: zone, size: math.MaxInt32}
	}
	return a.subnets[id]
}

// placement resolves the ID of a subnet, or else a zone, whose default subnet
// is "subnet-" plus its name.
func (a *AWS) placement(subnetOrZone string) *awsSubnet {
	if s := a.subnets[subnetOrZone]; s != nil {
		return s
	}
	return a.subnet("subnet-"+subnetOrZone, subnetOrZone)
}

func (r *awsRegion) findSubnet(id string) (*awsSubnet, *awsError) {
	if s := r.subnets[id]; s != nil && awsRegionOf(s.zone) == r.name {
		return s, nil
	}
	return nil, awsErrorf("InvalidSubnetID.NotFound", "The subnet ID '%s' does not exist", id)
}

func (r *awsRegion) ownSubnets() (own []*awsSubnet) {
	for _, s := range r.subnets {
		if awsRegionOf(s.zone) == r.name {
			own = append(own, s)
		}
	}
	slices.SortFunc(own, func(a, b *awsSubnet) int { return cmp.Compare(a.id, b.id) })
	return own
}

func (r *awsRegion) zones() []string {
	zones := awsMap(r.ownSubnets(), func(s *awsSubnet) string { return s.zone })
	slices.Sort(zones)
	return slices.Compact(zones)
}

func (c *awsCall) describeSubnets() (any, *awsError) {
	ids := c.list("SubnetId")
	for _, id := range ids {
		if _, err := c.findSubnet(id); err != nil {
			return nil, err
		}
	}
	all := slices.DeleteFunc(c.ownSubnets(), func(s *awsSubnet) bool { return len(ids) > 0 && !slices.Contains(ids, s.id) })
	page, next, err := awsPage(c, all, awsFields[*awsSubnet]{named: map[string]func(*awsSubnet) string{
		"subnet-id":         func(s *awsSubnet) string { return s.id },
		"availability-zone": func(s *awsSubnet) string { return s.zone },
	}}, math.MaxInt, 1000)
	type subnet struct {
		ID    string `xml:"subnetId"`
		Zone  string `xml:"availabilityZone"`
		Free  int    `xml:"availableIpAddressCount"`
		State string `xml:"state"`
		Owner string `xml:"ownerId"`
	}
	return struct {
		Subnets []subnet `xml:"subnetSet>item"`
		Next    string   `xml:"nextToken,omitempty"`
	}{awsMap(page, func(s *awsSubnet) subnet { return subnet{s.id, s.zone, s.size - s.used, "available", Account} }), next}, err
}

// describeInstanceTypeOfferings knows the types that it is asked about or has
// met, and the zones that have a subnet.
func (c *awsCall) describeInstanceTypeOfferings() (any, *awsError) {
	type offering struct {
		Type         string `xml:"instanceType"`
		LocationType string `xml:"locationType"`
		Location     string `xml:"location"`
	}
	locationType := cmp.Or(c.get("LocationType"), "region")
	if locationType != "region" && locationType != "availability-zone" {
		return nil, awsErrorf("InvalidParameterValue", "cloudtest does not serve the location type %s", locationType)
	}
	for _, f := range c.filters() {
		if f.name == "instance-type" {
			maps.Copy(c.knownTypes, f.exact)
		}
	}
	var all []offering
	zones := c.zones()
	for _, instanceType := range slices.Sorted(maps.Keys(c.knownTypes)) {
		for _, zone := range zones {
			if ec2VCPUs(instanceType) == 0 || !c.offered(instanceType, zone) {
				continue
			}
			if locationType == "region" {
				all = append(all, offering{instanceType, locationType, c.name})
				break
			}
			all = append(all, offering{instanceType, locationType, zone})
		}
	}
	page, next, err := awsPage(c, all, awsFields[offering]{named: map[string]func(offering) string{
		"instance-type": func(o offering) string { return o.Type },
		"location":      func(o offering) string { return o.Location },
	}}, 1000, 1000)
	return struct {
		Offerings []offering `xml:"instanceTypeOfferingSet>item"`
		Next      string     `xml:"nextToken,omitempty"`
	}{page, next}, err
}

// LaunchTemplate describes one version of an EC2 launch template.
type LaunchTemplate struct {
	Region string
	Name   string
	// ID is made up if it is empty.
	ID string
	// InstanceType and Subnet serve overrides that name none. They default to
	// "m5.large" and to the region's zone "a".
	InstanceType string
	Subnet       string
	// InstanceProfile, if set, makes launches need iam:PassRole.
	InstanceProfile string
	// PlacementGroup is for [AWS.FillPlacementGroup].
	PlacementGroup string
	// ImageParameter, if set, is an SSM parameter that names its image. See [AWS.PublishImage].
	ImageParameter string
	// DiesWith, if set, ends its instances while they are pending, with this
	// state reason, such as "Client.VolumeLimitExceeded".
	DiesWith string
	// Tags are put on its instances.
	Tags map[string]string
	Node cloudtest.NodeConfig
}

// AddLaunchTemplate adds a template and returns its ID. If the name is taken it
// adds a version, and the first stays the default.
func (a *AWS) AddLaunchTemplate(t LaunchTemplate) (id string) {
	a.w.Lock()
	defer a.w.Unlock()
	r := a.region(t.Region)
	id = r.addTemplate(t).ID
	r.followTemplates()
	return id
}

const ec2Image = "ami-0123456789abcdef0"

// ec2Template is a template's versions, of which there is at least one.
type ec2Template struct {
	versions       []*ec2TemplateVersion
	defaultVersion int
}

type ec2TemplateVersion struct {
	LaunchTemplate
	number int
}

func (r *awsRegion) addTemplate(config LaunchTemplate) *ec2TemplateVersion {
	config.InstanceType, config.Tags = cmp.Or(config.InstanceType, "m5.large"), maps.Clone(config.Tags)
	t, _ := r.findTemplate("", config.Name)
	if t == nil {
		t = &ec2Template{defaultVersion: 1}
		r.templates = append(r.templates, t)
		config.ID = cmp.Or(config.ID, fmt.Sprintf("lt-%017x", r.nextSerial()))
	} else {
		config.ID = t.versions[0].ID
	}
	v := &ec2TemplateVersion{config, len(t.versions) + 1}
	t.versions = append(t.versions, v)
	return v
}

func (r *awsRegion) findTemplate(id, name string) (*ec2Template, *awsError) {
	if (id == "") == (name == "") {
		return nil, awsErrorf("InvalidParameterCombination", "Either a launch template ID or a launch template name must be specified, but not both.")
	}
	for _, t := range r.templates {
		if first := t.versions[0]; first.ID == id || name != "" && first.Name == name {
			return t, nil
		}
	}
	if id != "" {
		return nil, awsErrorf("InvalidLaunchTemplateId.NotFound", "The specified launch template, with template ID %s, does not exist.", id)
	}
	return nil, awsErrorf("InvalidLaunchTemplateName.NotFoundException", "The specified launch template, with template name %s, does not exist.", name)
}

func (t *ec2Template) version(name string) (*ec2TemplateVersion, *awsError) {
	n, _ := strconv.Atoi(name)
	switch name {
	case "$Default":
		n = t.defaultVersion
	case "$Latest":
		n = len(t.versions)
	}
	if n < 1 || n > len(t.versions) {
		return nil, awsErrorf("InvalidLaunchTemplateId.VersionNotFound", "Could not find launch template version %s.", name)
	}
	return t.versions[n-1], nil
}

func (c *awsCall) describeLaunchTemplateVersions() (any, *awsError) {
	t, err := c.findTemplate(c.get("LaunchTemplateId"), c.get("LaunchTemplateName"))
	if err != nil {
		return nil, err
	}
	var asked []*ec2TemplateVersion
	for _, name := range c.list("LaunchTemplateVersion") {
		v, err := t.version(name)
		if err != nil {
			return nil, err
		}
		asked = append(asked, v)
	}
	if asked == nil {
		asked = t.versions
	}
	page, next, err := awsPage(c, asked, awsFields[*ec2TemplateVersion]{}, 200, 200)
	versions := awsMap(page, (*ec2TemplateVersion).wire)
	for n, v := range page {
		versions[n].Default = v.number == t.defaultVersion
		if v.ImageParameter == "" || c.get("ResolveAlias") != "true" {
			continue
		}
		parameter := iamResource{arn: "arn:aws:ssm:" + c.name + ":" + Account + ":parameter/" + strings.TrimPrefix(v.ImageParameter, "/")}
		if !c.policy.allows("ssm:GetParameters", parameter) {
			return nil, awsErrorf("SsmAccessDenied", "Access denied to SSM")
		}
		versions[n].Data.Image = c.imageOf(v)
	}
	return struct {
		Versions []wireTemplateVersion `xml:"launchTemplateVersionSet>item"`
		Next     string                `xml:"nextToken,omitempty"`
	}{versions, next}, err
}

type wireTemplateVersion struct {
	ID      string `xml:"launchTemplateId"`
	Name    string `xml:"launchTemplateName"`
	Number  int    `xml:"versionNumber"`
	Default bool   `xml:"defaultVersion"`
	Data    struct {
		Image      string                  `xml:"imageId"`
		Type       string                  `xml:"instanceType"`
		Profile    *string                 `xml:"iamInstanceProfile>name"`
		Placement  *string                 `xml:"placement>groupName"`
		Interfaces []wireTemplateInterface `xml:"networkInterfaceSet>item"`
		Tags       []wireTemplateTags      `xml:"tagSpecificationSet>item"`
	} `xml:"launchTemplateData"`
}

type wireTemplateInterface struct {
	Subnet string `xml:"subnetId"`
}

type wireTemplateTags struct {
	ResourceType string   `xml:"resourceType"`
	Tags         []awsTag `xml:"tagSet>item"`
}

func (v *ec2TemplateVersion) wire() wireTemplateVersion {
	out := wireTemplateVersion{ID: v.ID, Name: v.Name, Number: v.number}
	out.Data.Image, out.Data.Type = ec2Image, v.InstanceType
	if v.ImageParameter != "" {
		out.Data.Image = "resolve:ssm:" + v.ImageParameter
	}
	if v.InstanceProfile != "" {
		out.Data.Profile = &v.InstanceProfile
	}
	if v.PlacementGroup != "" {
		out.Data.Placement = &v.PlacementGroup
	}
	if v.Subnet != "" {
		out.Data.Interfaces = []wireTemplateInterface{{v.Subnet}}
	}
	if len(v.Tags) > 0 {
		out.Data.Tags = []wireTemplateTags{{"instance", sortedAWSTags(v.Tags)}}
	}
	return out
}
