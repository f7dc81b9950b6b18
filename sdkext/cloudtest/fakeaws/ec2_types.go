package fakeaws

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
)

var ec2Graviton = regexp.MustCompile(`^([a-z]+\d+g|a1\.)`)

// describeInstanceTypes knows the types that it is asked about or has met, and
// works out what they are from their names.
func (c *awsCall) describeInstanceTypes() (any, *awsError) {
	type instanceType struct {
		Name          string   `xml:"instanceType"`
		Architectures []string `xml:"processorInfo>supportedArchitectures>item"`
		VCPUs         int      `xml:"vCpuInfo>defaultVCpus"`
		MemoryMiB     int      `xml:"memoryInfo>sizeInMiB"`
	}
	for _, f := range c.filters() {
		if f.name == "instance-type" {
			maps.Copy(c.knownTypes, f.exact)
		}
	}
	var all []instanceType
	for _, name := range slices.Sorted(maps.Keys(c.knownTypes)) {
		t := instanceType{Name: name, Architectures: []string{"x86_64"}, VCPUs: ec2VCPUs(name)}
		if t.VCPUs == 0 {
			continue
		}
		if ec2Graviton.MatchString(name) {
			t.Architectures = []string{"arm64"}
		}
		t.MemoryMiB = t.VCPUs * cmp.Or(map[byte]int{'c': 2048, 'r': 8192}[name[0]], 4096)
		all = append(all, t)
	}
	page, next, err := awsPage(c, all, awsFields[instanceType]{named: map[string]func(instanceType) string{
		"instance-type": func(t instanceType) string { return t.Name },
	}}, 100, 100)
	return struct {
		Types []instanceType `xml:"instanceTypeSet>item"`
		Next  string         `xml:"nextToken,omitempty"`
	}{page, next}, err
}
